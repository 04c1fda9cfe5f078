/** Media time that stands still for longer is a pause, not a coarse clock. */
const STALL_S = 0.1;
const [SLOWEST, FASTEST] = [0.25, 4];

/** Measures the speed of playback over each second in which it is steady. */
export class PlaybackSpeed {
  speed = 1;
  #time = 0;
  #clock = 0;
  #steadyTime = 0;
  #steadyClock = 0;
  #advancedAt = 0;
  #isFirst = true;

  /**
   * @param {number} time Media seconds.
   * @param {number} clock Wall seconds.
   */
  follow(time, clock) {
    const [played, waited] = [time - this.#time, clock - this.#clock];
    const isStalled = played === 0 && clock - this.#advancedAt > STALL_S;
    const isSeek = played <= -STALL_S || played >= FASTEST * waited + 0.25;
    const isSteady = !(isStalled || isSeek || this.#isFirst || waited < 0);
    const span = clock - this.#steadyClock;
    if (isSteady && span >= 1) {
      // Players offer quarters, and rounding to them hides the jitter of both clocks.
      const quarters = Math.round((4 * (time - this.#steadyTime)) / span) / 4;
      const measured = Math.min(Math.max(quarters, SLOWEST), FASTEST);
      // A short seek or stall inside the second would mimic a speed that this step lacks.
      const miss = (/** @type {number} */ speed) => Math.abs(played - speed * waited);
      if (miss(measured) <= miss(this.speed) + 0.02) this.speed = measured;
    }
    if (!isSteady || span >= 1) [this.#steadyTime, this.#steadyClock] = [time, clock];
    if (played) this.#advancedAt = clock;
    [this.#time, this.#clock, this.#isFirst] = [time, clock, false];
  }
}
