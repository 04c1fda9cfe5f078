// Draws the picture and the maps, and tells the service where the viewer looks.

import { STEERING_GRID } from "../shared/steering.js";
import { ViewcastError } from "../viewcast.js";
import { Camera } from "./camera.js";
import { togglePlay } from "./controls.js";
import { announce, element, setText } from "./dom.js";
import { Headset } from "./headset.js";
import { Look } from "./look.js";
import { chanceLayer, drawPathInView, paintLegends, SphereMap } from "./maps.js";

const MAPS_EVERY_MS = 200;
const HORIZON_S = 5;
/** The least degrees that the service takes for a side of the view. */
const LEAST_FOV = 10;
/** More pixels than this to a CSS pixel cost a phone much and show no more of the video. */
const MOST_PIXEL_RATIO = 2;

const video = element("video", HTMLVideoElement);
const [picture, overlay] = ["view", "overlay"].map((id) => element(id, HTMLCanvasElement));

export class PlayerScreen {
  /** @type {import("./encode_panel.js").EncodePanel | null} */
  panel = null;
  #client;
  #renderer;
  #look;
  #headset;
  #forecastMap;
  #qualityMap;
  /** @type {{path: import("./maps.js").Path, chances: ImageData} | null} */
  #forecast = null;
  #isAsking = false;
  /** What the picture and the overlay last showed. Drawing them again would only cost power. */
  #drawn = { view: "", path: /** @type {object | null} */ (null) };

  /**
   * @param {import("../viewcast.js").Viewcast} client
   * @param {import("./renderer.js").Renderer} renderer
   * @param {import("./programme.js").Geometry} geometry
   * @param {import("./programme.js").Tour} [tour]
   */
  constructor(client, renderer, geometry, tour) {
    this.#client = client;
    this.#renderer = renderer;
    this.#look = new Look(picture, tour);
    this.#headset = new Headset(renderer, {
      onpose: (pose) => this.#observe(pose),
      onjump: () => client.reset(),
      onselect: () => togglePlay(video),
      onsqueeze: () => this.panel?.toggleOrdinary(),
    });
    this.#forecastMap = new SphereMap(element("forecast-map", HTMLCanvasElement), video, geometry);
    this.#qualityMap = new SphereMap(element("quality-map", HTMLCanvasElement), video, geometry);
    paintLegends();
    this.#onframe();
    setInterval(() => this.#updateMaps(), MAPS_EVERY_MS);
  }

  get #camera() {
    return new Camera(this.#look.yaw, this.#look.pitch, picture.width / picture.height);
  }

  /** @param {{yaw: number, pitch: number}} pose */
  #observe(pose) {
    this.#client.observe({ time: video.currentTime, ...pose });
  }

  #onframe() {
    requestAnimationFrame(() => this.#onframe());
    if (this.#headset.isPresenting) return;
    const look = this.#look;
    look.followTour(video.currentTime);
    this.#observe({ yaw: look.yaw, pitch: look.pitch });

    fitToPage(picture, Math.min(devicePixelRatio, MOST_PIXEL_RATIO));
    fitToPage(overlay, 1);
    const { width, height } = picture;
    const view = [look.yaw, look.pitch, width, height].join();
    const hasMoved = view !== this.#drawn.view;
    if (this.#renderer.takePicture() || hasMoved) {
      this.#renderer.draw(this.#camera, { x: 0, y: 0, width, height });
    }
    const path = (element("show-path", HTMLInputElement).checked && this.#forecast?.path) || null;
    if (hasMoved || path !== this.#drawn.path) drawPathInView(overlay, this.#camera, path);
    this.#drawn = { view, path };
  }

  #updateMaps() {
    this.panel?.update();
    const quality = this.panel?.layer ?? null;
    this.#renderer.setTint(element("show-quality", HTMLInputElement).checked ? quality : null);
    if (document.hidden || document.fullscreenElement || this.#headset.isPresenting) {
      this.#forecast = null;
      return;
    }
    const tour = this.#look.isTouring ? "The view follows a simulated viewer. " : "";
    setText("hint", `${tour}Drag, or use the arrow keys, to look around.`);
    this.#askForecast();
    this.#forecastMap.draw(this.#forecast?.chances ?? null, this.#camera, this.#forecast?.path);
    if (this.panel) this.#qualityMap.draw(quality, this.#camera);
  }

  async #askForecast() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    const fov = this.#camera.fov.map((degrees) => Math.max(degrees, LEAST_FOV));
    try {
      const question = { tiles: { ...STEERING_GRID, duration: HORIZON_S }, fov };
      const { yaw, pitch, tiles } = await this.#client.forecast(question);
      this.#forecast = tiles ? { path: { yaw, pitch }, chances: chanceLayer(tiles.seen) } : null;
      announce("forecast", null);
    } catch (error) {
      this.#forecast = null;
      // An outage has its own message.
      const isRefusal = error instanceof ViewcastError && error.status > 0;
      announce("forecast", isRefusal ? `There is no forecast: ${error.message}` : null);
    } finally {
      this.#isAsking = false;
    }
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} pixelRatio
 */
function fitToPage(canvas, pixelRatio) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.max(1, Math.round(side * pixelRatio)),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}
