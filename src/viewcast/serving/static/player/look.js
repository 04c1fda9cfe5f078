// Turns the view with a mouse, fingers or the arrow keys.

import { FIELD_OF_VIEW } from "./camera.js";

const KEY_STEP_DEG = 6;
/** @type {Record<string, [number, number] | undefined>} */
const KEY_TURNS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Look {
  yaw = 0;
  pitch = 0;
  /** @type {Map<number, {x: number, y: number}>} Each finger's own last place. */
  #pointers = new Map();
  #surface;
  #tour;
  /** The view before the present touch, to go back to if that becomes a scroll of the page. */
  #beforeTouch = { yaw: 0, pitch: 0 };

  /**
   * @param {HTMLElement} surface
   * @param {import("./programme.js").Tour} [tour] Followed until the viewer turns the view.
   */
  constructor(surface, tour) {
    this.#surface = surface;
    this.#tour = tour;
    surface.addEventListener("pointerdown", (event) => this.#press(event));
    surface.addEventListener("pointermove", (event) => this.#drag(event));
    surface.addEventListener("pointerup", (event) => this.#pointers.delete(event.pointerId));
    surface.addEventListener("pointercancel", (event) => {
      if (this.#pointers.delete(event.pointerId)) Object.assign(this, this.#beforeTouch);
    });
    surface.addEventListener("keydown", (event) => {
      const turn = KEY_TURNS[event.key];
      if (!turn || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.#turn(turn[0] * KEY_STEP_DEG, turn[1] * KEY_STEP_DEG);
    });
  }

  get isTouring() {
    return this.#tour !== undefined;
  }

  /** @param {number} timeS The media time. */
  followTour(timeS) {
    if (!this.#tour) return;
    const { path, rate_hz: rateHz } = this.#tour;
    const step = Math.min(Math.floor(timeS * rateHz), path.length - 2);
    const part = Math.min(timeS * rateHz - step, 1);
    const [from, to] = [path[step], path[step + 1]];
    [this.yaw, this.pitch] = from.map((angle, axis) => angle + part * (to[axis] - angle));
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return;
    if (this.#pointers.size === 0) this.#beforeTouch = { yaw: this.yaw, pitch: this.pitch };
    this.#surface.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  }

  /** @param {PointerEvent} event */
  #drag({ pointerId, clientX: x, clientY: y }) {
    const last = this.#pointers.get(pointerId);
    if (!last) return;
    this.#pointers.set(pointerId, { x, y });
    // Fingers share the turn, so the view follows their middle, and a pinch leaves it still.
    const longerSide = Math.max(this.#surface.clientWidth, this.#surface.clientHeight);
    const degreesPerPixel = FIELD_OF_VIEW / longerSide / this.#pointers.size;
    this.#turn((last.x - x) * degreesPerPixel, (y - last.y) * degreesPerPixel);
  }

  /**
   * @param {number} right Degrees.
   * @param {number} up Degrees.
   */
  #turn(right, up) {
    this.#tour = undefined;
    this.yaw += right;
    this.pitch = Math.max(-90, Math.min(this.pitch + up, 90));
  }
}
