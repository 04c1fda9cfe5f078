// The viewer's picture of the sphere. Angles are viewcast's degrees. Axes are WebXR's: x is right,
// y is up, and -z is the frame's centre.

const RADIANS = Math.PI / 180;
/** Degrees across the picture's longer side, as in the view that encodes are measured by. */
export const FIELD_OF_VIEW = 100;

/** @typedef {[number, number, number]} Vector */
/** @typedef {[number, number]} Point Fractions of a picture, from its top left. */

/** @type {(a: Vector, b: Vector) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(yaw: number, pitch: number) => Vector} */
function direction(yaw, pitch) {
  const level = Math.cos(pitch * RADIANS);
  const [across, ahead] = [Math.sin(yaw * RADIANS), Math.cos(yaw * RADIANS)];
  return [level * across, Math.sin(pitch * RADIANS), -level * ahead];
}

/**
 * A direction's place in the equirectangular frame.
 * @type {(yaw: number, pitch: number) => Point}
 */
export function toFrame(yaw, pitch) {
  const u = 0.5 + yaw / 360;
  return [u - Math.floor(u), 0.5 - pitch / 180];
}

export class Camera {
  /**
   * @param {number} yaw
   * @param {number} pitch
   * @param {number} aspect The picture's width over its height.
   */
  constructor(yaw, pitch, aspect) {
    /** The head's right, up and back. */
    this.axes = [direction(yaw + 90, 0), direction(yaw, pitch + 90), direction(yaw + 180, -pitch)];
    const longer = Math.tan((FIELD_OF_VIEW * RADIANS) / 2);
    /** How far the picture reaches from its centre, across and up, at a distance of 1. */
    this.reach = aspect >= 1 ? [longer, longer / aspect] : [longer * aspect, longer];
  }

  /** The picture's width and height in degrees. */
  get fov() {
    return this.reach.map((reach) => (2 * Math.atan(reach)) / RADIANS);
  }

  /**
   * The place in the frame that the picture shows at x, y in -1..1.
   * @param {number} x
   * @param {number} y
   */
  placeAt(x, y) {
    const [right, up, back] = this.axes;
    const [across, high, behind] = back.map(
      (value, axis) => x * this.reach[0] * right[axis] + y * this.reach[1] * up[axis] - value,
    );
    const pitch = Math.atan2(high, Math.hypot(across, behind));
    return toFrame(Math.atan2(across, -behind) / RADIANS, pitch / RADIANS);
  }

  /**
   * Where the picture shows a direction, or null if that is behind the viewer.
   * @param {number} yaw
   * @param {number} pitch
   * @returns {Point | null}
   */
  project(yaw, pitch) {
    const [x, y, behind] = this.axes.map((axis) => dot(axis, direction(yaw, pitch)));
    if (behind >= 0) return null;
    return [0.5 - x / behind / this.reach[0] / 2, 0.5 + y / behind / this.reach[1] / 2];
  }
}
