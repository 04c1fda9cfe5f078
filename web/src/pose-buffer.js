// One viewer's recent poses, kept so that a seek, a pause or a gap never looks like a turn.
// This is the host's part of the graph's contract (docs/graph.md), and tests hold it to Python's.

import { wrapDegrees } from "./pose.js";

export const RATE_HZ = 5;
export const HISTORY_STEPS = 15;
export const GAZE_STEPS = 4;
/** A longer jump back in media time starts a new viewing; a shorter one is jitter. */
export const REPLAY_JUMP_S = 1;

/** Poses further apart are not joined, unless that is their usual interval. */
const MAX_GAP_S = 0.5;
const LONGEST_INTERVAL_S = 2.1;
const FINEST_S = 0.03;
const JITTER_S = 0.2;
/** No head turns faster, so this is a recentring or a jump of the camera. */
const FASTEST_DEG_S = 1000;
const SMALLEST_JUMP_DEG = 10;
const STILL_DEG = 3;
/** In steps: a pose that is meant to lie on the grid may miss it by a rounding error. */
const SLACK = 1e-3;
/** Ten minutes, by when the graph's memory has let go of a step. It bounds an idle tracker. */
const MOST_WAITING_STEPS = 3000;
const RADIANS = Math.PI / 180;

/** @typedef {[yaw: number, pitch: number]} Direction In degrees. */
/** @typedef {{clock: number, head: Direction, gaze: Direction}} TimedPose */

export class PoseBuffer {
  /** The clock of the newest pose, in seconds. */
  now = 0;
  /** Seconds between the last two poses. */
  interval = 0;
  /** @type {TimedPose[]} The unbroken motion of the last seconds. */
  #poses = [];
  /** @type {number[][]} Steps of the grid that the graph has yet to take in. */
  #waitingSteps = [];
  #nextStep = 0;
  #began = 0;
  /** @type {Direction} The head when the clock last advanced. */
  #anchor = [0, 0];
  #movedDeg = 0;

  get isEmpty() {
    return this.#poses.length === 0;
  }

  /**
   * @param {number} clock
   * @param {Direction} head
   * @param {Direction} gaze The head's direction again, if there is no gaze.
   */
  add(clock, head, gaze) {
    const poses = this.#poses;
    const elapsed = clock - this.now;
    const movedDeg = angleBetween(head, this.#anchor);
    if (this.isEmpty) {
      this.#begin(clock, head);
    } else if (elapsed > 0) {
      const usualLimit = Math.min(1.5 * this.interval, LONGEST_INTERVAL_S);
      this.interval = elapsed;
      const isGap = elapsed > MAX_GAP_S + 1e-6 && elapsed > usualLimit;
      const isJump = movedDeg > SMALLEST_JUMP_DEG && movedDeg > FASTEST_DEG_S * elapsed;
      if (isGap || isJump) {
        this.#begin(clock, head);
      } else {
        const isDense = poses.length > 1 && this.now - poses[poses.length - 2].clock < FINEST_S;
        if (isDense) poses.pop();
        [this.now, this.#anchor, this.#movedDeg] = [clock, head, movedDeg];
      }
    } else {
      const stillLimit = STILL_DEG + Math.min(1.5 * this.#movedDeg, SMALLEST_JUMP_DEG);
      // If the head went on moving while the clock stood still, playback was paused.
      if (elapsed < -JITTER_S || movedDeg > stillLimit) this.#begin(clock, head);
      else poses.pop();
    }
    this.#poses.push({ clock: this.now, head, gaze });
    if (this.now - this.#poses[0].clock > (2 * HISTORY_STEPS) / RATE_HZ) this.#catchUp();
  }

  /** End the motion so far. Its steps still reach the graph's memory. */
  interrupt() {
    if (!this.isEmpty) this.#catchUp();
    this.#poses = [];
  }

  /** The graph's inputs that come from poses. The new steps are handed over once. */
  takeInputs() {
    this.#catchUp();
    const newSteps = this.#waitingSteps;
    this.#waitingSteps = [];
    const steps = Math.floor((this.now - this.#began) * RATE_HZ + SLACK) + 1;
    const known = Math.min(steps, HISTORY_STEPS);
    const times = Array.from({ length: HISTORY_STEPS }, (_, step) => {
      return this.now - Math.min(HISTORY_STEPS - 1 - step, known - 1) / RATE_HZ;
    });
    const offsets = times.slice(-GAZE_STEPS).map((time) => {
      const [eyes, head] = [this.#at(time, "gaze"), this.#at(time, "head")];
      return [wrapDegrees(eyes[0] - head[0]), eyes[1] - head[1]];
    });
    // The network has only seen gaze that reaches the present, so a blink hides all of it.
    const gaze = offsets[GAZE_STEPS - 1].some(Boolean) ? offsets : offsets.map(() => [0, 0]);
    return { newSteps, history: times.map((time) => this.#at(time, "head")), known, gaze };
  }

  /**
   * @param {number} clock
   * @param {Direction} head
   */
  #begin(clock, head) {
    const wasPaused = !this.isEmpty && clock <= this.now && clock >= this.now - REPLAY_JUMP_S;
    this.interrupt();
    const firstStep = Math.ceil(clock * RATE_HZ - SLACK);
    this.#nextStep = wasPaused ? Math.max(this.#nextStep, firstStep) : firstStep;
    [this.now, this.#began, this.#anchor, this.#movedDeg] = [clock, clock, head, 0];
  }

  /** Read the grid's steps up to now, and drop the poses that only they needed. */
  #catchUp() {
    const firstStep = Math.ceil(this.#began * RATE_HZ - SLACK);
    for (; this.#nextStep <= this.now * RATE_HZ + SLACK; this.#nextStep++) {
      const stepBefore = Math.max(this.#nextStep - 1, firstStep);
      this.#waitingSteps.push([
        ...this.#at(this.#nextStep / RATE_HZ, "head"),
        ...this.#at(stepBefore / RATE_HZ, "head"),
      ]);
    }
    this.#waitingSteps.splice(0, this.#waitingSteps.length - MOST_WAITING_STEPS);
    const neededFrom = this.now - (HISTORY_STEPS - 1) / RATE_HZ + 1e-7;
    const firstInside = this.#poses.findIndex((pose) => pose.clock > neededFrom);
    this.#poses.splice(0, firstInside - 1);
  }

  /**
   * Interpolate, the shorter way round. Outside the poses' span, the nearest pose stands.
   * @param {number} time
   * @param {"head" | "gaze"} part
   * @returns {Direction}
   */
  #at(time, part) {
    const index = this.#poses.findLastIndex((pose) => pose.clock <= time);
    const before = this.#poses[Math.max(index, 0)];
    const after = this.#poses[index + 1] ?? before;
    if (after === before) return before[part];
    const weight = (time - before.clock) / (after.clock - before.clock);
    const [yaw, pitch] = before[part];
    return [
      yaw + weight * wrapDegrees(after[part][0] - yaw),
      pitch + weight * (after[part][1] - pitch),
    ];
  }
}

/**
 * The great-circle angle in degrees, by the haversine formula.
 * @param {Direction} a
 * @param {Direction} b
 */
function angleBetween([yawA, pitchA], [yawB, pitchB]) {
  const haversine = (/** @type {number} */ degrees) => Math.sin((degrees * RADIANS) / 2) ** 2;
  const narrowing = Math.cos(pitchA * RADIANS) * Math.cos(pitchB * RADIANS);
  const share = haversine(pitchB - pitchA) + narrowing * haversine(yawB - yawA);
  return (2 * Math.asin(Math.min(Math.sqrt(share), 1))) / RADIANS;
}
