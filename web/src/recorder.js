import { checkPose } from "./pose.js";

const HEADER = "video,viewer,time_s,clock_s,yaw_deg,pitch_deg,roll_deg,gaze_yaw_deg,gaze_pitch_deg";
/** Twice the rate to which logs are resampled. More would only keep more of the viewer's motion. */
const INTERVAL_S = 0.1;
/** A longer wait between rows is a pause, of which only the end is kept. */
const PAUSE_S = 0.3;

/** Records one viewer's poses as CSV, which `viewcast import` reads with no options. */
export class Recorder {
  #ids;
  /** @type {string[]} */
  #rows = [];
  /** @type {import("./pose.js").CheckedPose | null} */
  #lastKept = null;
  /** @type {import("./pose.js").CheckedPose | null} */
  #lastSeen = null;
  /** @type {number | null} The log's clock starts at 0, so it does not tell when someone watched. */
  #firstClock = null;

  /**
   * @param {object} ids
   * @param {string} ids.video The video's id, as you will give it to `viewcast encode`.
   * @param {string} [ids.viewer] By default a random id, which is new for each recorder.
   */
  constructor({ video, viewer = randomId() }) {
    this.#ids = `${idCell("video", video)},${idCell("viewer", viewer)}`;
  }

  /**
   * Take a pose. Call it on every frame, also while paused. Ten a second of playback are kept.
   * @param {import("./pose.js").Pose} pose One that holds NaN is skipped.
   * @throws {RangeError} If the pose is impossible.
   */
  observe(pose) {
    const now = checkPose(pose);
    if (!now) return;
    const [kept, seen] = [this.#lastKept, this.#lastSeen];
    this.#lastSeen = now;
    if (kept && seen) {
      const waitedS = (seen.clock ?? 0) - (kept.clock ?? 0);
      const pauseEnded = waitedS > PAUSE_S && now.time !== seen.time;
      // Without it, a turn of the head during the pause would look like one during playback.
      if (pauseEnded) this.#keep(seen);
      if (Math.abs(now.time - kept.time) < INTERVAL_S - 1e-6) return;
    }
    this.#keep(now);
  }

  /**
   * The rows since the last call, under a header, or "" if there are none. Parts may be saved as
   * files in one folder, or appended to one file, also among other viewers' parts.
   */
  take() {
    const rows = this.#rows;
    this.#rows = [];
    return rows.length ? `${HEADER}\n${rows.join("\n")}\n` : "";
  }

  /** @param {import("./pose.js").CheckedPose} pose */
  #keep(pose) {
    const clock = pose.clock ?? pose.time;
    this.#firstClock ??= clock;
    const seconds = [pose.time, clock - this.#firstClock].map((value) => value.toFixed(3));
    const angles = [pose.yaw, pose.pitch, pose.roll, pose.gaze?.[0], pose.gaze?.[1]];
    const degrees = angles.map((value) => value?.toFixed(2) ?? "");
    this.#rows.push([this.#ids, ...seconds, ...degrees].join(","));
    this.#lastKept = pose;
  }
}

/**
 * @param {string} name
 * @param {string} id
 */
function idCell(name, id) {
  if (typeof id !== "string" || !id.trim() || /\p{Cc}/u.test(id)) {
    throw new TypeError(`${name} must be one line of text, not ${JSON.stringify(id)}.`);
  }
  // A spreadsheet would run these as formulas. `viewcast import` removes the apostrophe.
  const text = /^'*[=+\-@]/.test(id) ? `'${id}` : id;
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
