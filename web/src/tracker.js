import { Audience, audienceSlice, SLICE_SHAPE } from "./audience.js";
import { GraphRunner } from "./graph-runner.js";
import { PlaybackSpeed } from "./playback-speed.js";
import { checkPose } from "./pose.js";
import { GAZE_STEPS, HISTORY_STEPS, PoseBuffer, RATE_HZ, REPLAY_JUMP_S } from "./pose-buffer.js";
import { spanShares } from "./span-shares.js";

/** @import { Encode } from "./shared/encode.js" */

const HORIZON_STEPS = 25;
const CLOSED = "The tracker is closed. Make a new one.";

/**
 * @typedef {object} Forecast The next 5 s, in 25 steps. Angles are in degrees.
 * @property {number} time The media time of the newest pose.
 * @property {number[]} times The media time of each step.
 * @property {number[]} yaw The best single path.
 * @property {number[]} pitch
 * @property {Float32Array} mixture 5 x 25 x 16: the weight, yaw, pitch, yaw spread and pitch spread
 *   of each step's 16 components.
 * @property {Float32Array} shares 25 x 12 x 24: each region's expected share of a view of 100° x
 *   100°, row-major from the frame's top left.
 * @property {number} runMs The time that the worker took.
 */

/** Forecasts where one viewer will look, on the device. No pose is sent anywhere. */
export class Tracker {
  #modelUrl;
  /** @type {GraphRunner | null} */
  #runner = null;
  /** @type {Audience | null} */
  #audience = null;
  #poses = new PoseBuffer();
  /** @type {PlaybackSpeed | null} Null while poses come without a clock. */
  #playback = null;
  #time = 0;
  #isFresh = true;
  #isClosed = false;

  /**
   * Nothing is downloaded until the first forecast, or `ready()`.
   * @param {object} [options]
   * @param {string | URL} [options.modelUrl] A graph from `viewcast export`. By default `crowd`.
   */
  constructor({ modelUrl = new URL("./crowd.onnx", import.meta.url) } = {}) {
    this.#modelUrl = new URL(modelUrl, globalThis.location?.href).href;
  }

  /** Download and start the model now. After a failure, the next call tries again. */
  async ready() {
    await this.#start();
  }

  /**
   * Take a pose, at any rate. Call it on every frame, also while paused.
   * @param {import("./pose.js").Pose} pose One that holds NaN, as when tracking is lost, is skipped.
   * @throws {RangeError} If the pose is impossible.
   */
  observe(pose) {
    const checked = checkPose(pose);
    if (!checked) return;
    const { time, yaw, pitch, gaze, clock } = checked;
    if (time < this.#time - REPLAY_JUMP_S) this.reset();
    if ((clock === null) !== (this.#playback === null)) {
      this.#poses.interrupt();
      this.#playback = clock === null ? null : new PlaybackSpeed();
    }
    if (clock !== null) this.#playback?.follow(time, clock);
    this.#poses.add(clock ?? time, [yaw, pitch], gaze ?? [yaw, pitch]);
    this.#time = time;
  }

  /**
   * Forecast from the newest pose.
   * @param {Encode} [encode] The video's encode, whose audience then informs the forecast.
   * @returns {Promise<Forecast>}
   */
  async forecast(encode) {
    if (encode && encode !== this.#audience?.encode) this.#audience = new Audience(encode);
    const [runner, pages] = await Promise.all([
      this.#start(),
      encode ? this.#audience?.pagesAround(this.#time, this.#speed) : [],
    ]);
    if (this.#poses.isEmpty) throw new Error("The tracker has no poses yet. Call observe() first.");

    const [time, speed, isFresh] = [this.#time, this.#speed, this.#isFresh];
    this.#isFresh = false;
    const inputs = graphInputs(this.#poses.takeInputs(), audienceSlice(pages ?? [], time, speed));
    const { outputs, runMs } = await runner.send({ inputs, isFresh });
    const steps = Array.from({ length: HORIZON_STEPS }, (_, step) => step);
    return {
      time,
      times: steps.map((step) => time + (speed * (step + 1)) / RATE_HZ),
      yaw: steps.map((step) => outputs.path[2 * step]),
      pitch: steps.map((step) => outputs.path[2 * step + 1]),
      mixture: outputs.mixture,
      shares: outputs.shares,
      runMs,
    };
  }

  /**
   * Each region's expected share of the view during a segment. The plug-ins call this.
   * @param {import("./shared/steering.js").SharesQuestion} question
   * @returns {Promise<import("./shared/steering.js").SharesAnswer>}
   */
  async shares({ start, duration, encode }) {
    const forecast = await this.forecast(encode);
    return { time: forecast.time, shares: spanShares(forecast, start, duration) };
  }

  /** Forget the viewer's past, as after a recentring. */
  reset() {
    this.#poses = new PoseBuffer();
    this.#playback = null;
    this.#time = 0;
    this.#isFresh = true;
  }

  /** End the worker. Forecasts are rejected from now on. */
  close() {
    this.#isClosed = true;
    this.#runner?.close(CLOSED);
  }

  get #speed() {
    return this.#playback?.speed ?? 1;
  }

  async #start() {
    if (this.#isClosed) throw new Error(CLOSED);
    this.#runner ??= new GraphRunner(this.#modelUrl);
    const runner = this.#runner;
    try {
      await runner.loaded;
      return runner;
    } catch (error) {
      runner.close("The model did not load.");
      if (this.#runner === runner) this.#runner = null;
      throw error;
    }
  }
}

/**
 * @param {ReturnType<PoseBuffer["takeInputs"]>} poses
 * @param {Float32Array} audience
 */
function graphInputs({ newSteps, history, known, gaze }, audience) {
  // The graph wants at least one row, and ignores those that the mask leaves out.
  const rows = newSteps.length ? newSteps : [[0, 0, 0, 0]];
  const mask = new Float32Array(rows.length).fill(newSteps.length ? 1 : 0);
  return {
    new_poses: { data: new Float32Array(rows.flat()), shape: [1, rows.length, 4] },
    new_mask: { data: mask, shape: [1, rows.length, 1] },
    history: { data: new Float32Array(history.flat()), shape: [1, HISTORY_STEPS, 2] },
    known: { data: Float32Array.of(known), shape: [1, 1] },
    gaze: { data: new Float32Array(gaze.flat()), shape: [1, GAZE_STEPS, 2] },
    audience: { data: audience, shape: [1, ...SLICE_SHAPE] },
  };
}
