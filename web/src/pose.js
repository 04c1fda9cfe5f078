const MAX_MEDIA_TIME_S = 48 * 3600;
const MAX_ANGLE = 1e9;

/**
 * @typedef {object} Pose Angles are in degrees. The service's client takes the same fields.
 * @property {number} time Media seconds: `video.currentTime`.
 * @property {number} yaw 0 at the frame's centre, growing to the right.
 * @property {number} pitch Growing upward, in -90..90.
 * @property {number} [roll] Growing towards the right shoulder.
 * @property {number | null} [gaze_yaw] Where the eyes look on the video. NaN or null in a blink.
 * @property {number | null} [gaze_pitch]
 * @property {number | null} [clock] Wall seconds from any origin, by default the present. Pass
 *   null when replaying a recording that has none.
 */

/**
 * @typedef {object} CheckedPose
 * @property {number} time
 * @property {number} yaw
 * @property {number} pitch
 * @property {number | null} roll
 * @property {[number, number] | null} gaze
 * @property {number | null} clock
 */

/**
 * Fill in a pose's defaults. Null means that tracking was lost, which a NaN shows.
 * @param {Pose} pose
 * @returns {CheckedPose | null}
 * @throws {RangeError} If the pose is impossible.
 */
export function checkPose(pose) {
  const { time, yaw, pitch, roll = null, clock = performance.now() / 1000 } = pose;
  const numbers = { time, yaw, pitch, roll: roll ?? 0, clock: clock ?? 0 };
  if (Object.values(numbers).some(Number.isNaN)) return null;
  /** @type {[number, number]} */
  const eyes = [pose.gaze_yaw ?? Number.NaN, pose.gaze_pitch ?? Number.NaN];
  const gaze = eyes.some(Number.isNaN) ? null : eyes;
  const given = gaze ? { ...numbers, gaze_yaw: gaze[0], gaze_pitch: gaze[1] } : numbers;

  for (const [name, value] of Object.entries(given)) {
    if (!Number.isFinite(value)) throw new RangeError(`${name} is ${value}, not a finite number.`);
    if (name.endsWith("pitch") && Math.abs(value) > 90) {
      throw new RangeError(`${name} ${value} is outside -90..90. Are yaw and pitch swapped?`);
    }
    if (name.endsWith("yaw") && Math.abs(value) > MAX_ANGLE) {
      throw new RangeError(`${name} ${value} is far too large. Give degrees.`);
    }
  }
  if (time < 0 || time > MAX_MEDIA_TIME_S) {
    throw new RangeError(
      `time ${time} is outside 0..${MAX_MEDIA_TIME_S}. Give seconds from the video's start.`,
    );
  }
  return { time, yaw: wrapDegrees(yaw), pitch, roll, gaze, clock };
}

/**
 * The same angle in -180..180.
 * @param {number} degrees
 */
export function wrapDegrees(degrees) {
  return degrees - 360 * Math.floor(degrees / 360 + 0.5);
}
