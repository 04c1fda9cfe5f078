// Head poses from WebXR and three.js, in viewcast's degrees.

const DEGREES = 180 / Math.PI;
/** three.js's sphere, turned inside out by `scale(-1, 1, 1)`, has the frame's centre on -x. */
const THREE_SPHERE_YAW_OFFSET = 90;

/**
 * @typedef {object} Orientation In degrees.
 * @property {number} yaw 0 at the frame's centre, growing to the right, in -180..180.
 * @property {number} pitch Growing upward.
 * @property {number} roll Growing towards the right shoulder.
 */

/**
 * @typedef {object} PoseOptions
 * @property {number} [yawOffset] Degrees added to the yaw: the frame's yaw that lies on -z.
 */

/** @typedef {{matrixWorld: {elements: ArrayLike<number>}}} ThreeObject */
/** @typedef {[number, number, number]} Vector */

/**
 * From a rotation in WebXR's and three.js's axes: x is right, y is up, and -z is the frame's centre.
 * @param {{x: number, y: number, z: number, w: number}} quaternion Of length 1.
 * @param {PoseOptions} [options]
 */
export function poseFromQuaternion({ x, y, z, w }, { yawOffset = 0 } = {}) {
  return orientation(
    [1 - 2 * (y * y + z * z), 2 * (x * y + z * w), 2 * (x * z - y * w)],
    [2 * (x * y - z * w), 1 - 2 * (x * x + z * z), 2 * (y * z + x * w)],
    [2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)],
    yawOffset,
  );
}

/**
 * The viewer's pose in a frame of a WebXR session, or null while tracking is lost.
 * @template Space
 * @param {{getViewerPose(space: Space): {transform: {orientation: DOMPointReadOnly}} | null | undefined}} frame
 *   An `XRFrame`.
 * @param {Space} referenceSpace The `XRReferenceSpace` in which the video is fixed.
 * @param {PoseOptions} [options]
 */
export function poseFromXRFrame(frame, referenceSpace, options) {
  const pose = frame.getViewerPose(referenceSpace);
  return pose ? poseFromQuaternion(pose.transform.orientation, options) : null;
}

/**
 * Where a three.js camera looks on the video's sphere, as last rendered, in a WebXR session too.
 * @param {ThreeObject} camera
 * @param {ThreeObject} sphere The mesh that shows the video on a `SphereGeometry`, turned inside
 *   out by a scale of -1 along x, of the geometry or of the mesh. It may be rotated in any way.
 */
export function poseFromThreeCamera(camera, sphere) {
  const [, sphereY, sphereZ] = axesOf(sphere);
  // With x rebuilt from y and z, a mirrored mesh reads the same as a mirrored geometry.
  const basis = [cross(sphereY, sphereZ), sphereY, sphereZ];
  const [right, up, back] = axesOf(camera).map(
    (axis) => /** @type {Vector} */ (basis.map((base) => dot(axis, base))),
  );
  return orientation(right, up, back, THREE_SPHERE_YAW_OFFSET);
}

/**
 * @param {Vector} right The head's axes, each of length 1.
 * @param {Vector} up
 * @param {Vector} back
 * @param {number} yawOffset
 * @returns {Orientation}
 */
function orientation(right, up, back, yawOffset) {
  const yaw = Math.atan2(-back[0], back[2]) * DEGREES + yawOffset;
  return {
    yaw: yaw - 360 * Math.round(yaw / 360),
    pitch: Math.atan2(-back[1], Math.hypot(back[0], back[2])) * DEGREES,
    roll: Math.atan2(-right[1], up[1]) * DEGREES,
  };
}

/**
 * An object's x, y and z in the world, each of length 1.
 * @param {ThreeObject} object
 */
function axesOf({ matrixWorld: { elements } }) {
  return [0, 4, 8].map((column) => {
    const axis = [elements[column], elements[column + 1], elements[column + 2]];
    const length = Math.hypot(...axis);
    return /** @type {Vector} */ (axis.map((value) => value / length));
  });
}

/** @type {(a: Vector, b: Vector) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(a: Vector, b: Vector) => Vector} */
const cross = (a, b) => [
  a[1] * b[2] - a[2] * b[1],
  a[2] * b[0] - a[0] * b[2],
  a[0] * b[1] - a[1] * b[0],
];
