// Steers one player. It forecasts ahead of each request and keeps the choice at hand, so a request
// never waits: if the forecast failed or is late, it leaves at once for the audience's version.

import { Encode, withVersion } from "./encode.js";
import { BUFFER_POLICY, bufferGoal, chooseVersion } from "./steering.js";

const TICK_MS = 100;
/** A hidden tab's timers may fire only once a second, which is too seldom for a short buffer. */
const THROTTLED_MS = 500;
/** Some players copy all their settings to answer, so they are asked no more often than this. */
const LINK_EVERY_MS = 400;
/** Forecasts are renewed on every tick from this many seconds before a request is due. */
const RENEW_BEFORE_S = 0.6;
/** A forecast from a pose that is further than this from the playhead says too little. */
const STALE_S = 1;
/** After this much playback without an answer, a short buffer is all risk and no gain. */
const PATIENCE_S = 2;
/** After a version failed to arrive, steering rests for this many seconds of playback. */
const REST_S = 30;
const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 15_000;
/** Players are reconfigured only when the goal moves by this many seconds. */
const GOAL_STEP_S = 0.05;
/** Requests made before `encode.json` arrives are remembered, up to this many. */
const KEPT_EARLY_REQUESTS = 16;

/**
 * @typedef {object} PlayerAdapter All that steering needs from a player. Besides this, the player
 *   passes the address of every request through `Steerer.address`.
 * @property {() => Pick<HTMLMediaElement, "currentTime" | "playbackRate" | "buffered"> | null} media
 * @property {() => string | null} manifestUrl What is playing, if anything.
 * @property {() => number} throughputBps The player's own estimate.
 * @property {() => number} maxBandwidthBps The declared bit rate, mean or peak, of the highest
 *   rung that the player may choose next. Infinity will do if that is the top one.
 * @property {(goalS: number | null, segmentS: number) => void} setBufferGoal Request a segment
 *   only when no more than `goalS` is buffered. Null gives the player its own settings back.
 * @property {() => void} [detach] Called when steering stops for good.
 */

/**
 * @typedef {object} SegmentRequest
 * @property {number} index The segment's index, from 0.
 * @property {string} rung The rung's name.
 * @property {number} version 0 is the audience's.
 * @property {number} leadS Seconds from the playhead to the segment's start.
 */

/**
 * @typedef {object} SteeringOptions
 * @property {(request: SegmentRequest) => void} [onsegment] Called for each video segment.
 * @property {(error: unknown) => void} [onerror] Told once why steering pauses. Playback goes on.
 *   By default, a warning on the console.
 * @property {RequestInit} [requestInit] For the steering files, such as `credentials`.
 */

/** The core of the plug-ins. Give it a `PlayerAdapter` to steer another player. */
export class Steerer {
  #player;
  #forecaster;
  #options;
  #timer;
  /** @type {SteeredVideo | null} */
  #video = null;
  /** @type {number | null} */
  #goalS = null;
  #isStopped = false;
  #isThrottled = false;

  /**
   * @param {PlayerAdapter} player
   * @param {import("./steering.js").Forecaster} forecaster
   * @param {SteeringOptions} [options]
   */
  constructor(player, forecaster, options = {}) {
    if (typeof forecaster?.shares !== "function") {
      throw new TypeError("Steering needs a Tracker, or serviceForecaster(client).");
    }
    this.#player = player;
    this.#forecaster = forecaster;
    this.#options = { onerror: (/** @type {unknown} */ error) => console.warn(error), ...options };
    let tickedAtMs = performance.now();
    this.#timer = setInterval(() => {
      const isLate = performance.now() - tickedAtMs > THROTTLED_MS;
      tickedAtMs = performance.now();
      this.#isThrottled = isLate && globalThis.document?.hidden;
      this.#tick();
    }, TICK_MS);
  }

  /** The seconds of buffer that the player is held to, or null while it keeps its own. */
  get bufferGoalS() {
    return this.#goalS;
  }

  /** The version at hand for the next segment, and the media time of its forecast. */
  get choice() {
    return this.#video?.choice ?? null;
  }

  /**
   * The address to fetch in place of the one that the player wants. It never waits or throws.
   * @param {string} url
   */
  address(url) {
    if (this.#isStopped) return url;
    try {
      const video = this.#followManifest();
      const steered = video?.address(url, this.#player.media()?.currentTime ?? 0) ?? url;
      // A short segment may arrive before the next tick.
      this.#tick();
      return steered;
    } catch (error) {
      this.#options.onerror(error);
      return url;
    }
  }

  /** Stop steering, and give the player its own buffer back. */
  stop() {
    if (this.#isStopped) return;
    this.#isStopped = true;
    clearInterval(this.#timer);
    this.#setGoal(null);
    this.#player.detach?.();
  }

  #tick() {
    const video = this.#followManifest();
    // Asking the player may show that it is gone, upon which its plug-in stops this.
    if (this.#isStopped) return;
    this.#setGoal(this.#isThrottled ? null : (video?.update(this.#player) ?? null));
  }

  #followManifest() {
    const url = this.#player.manifestUrl();
    if (!url) this.#video = null;
    else if (url !== this.#video?.manifestUrl) {
      this.#video = new SteeredVideo(url, this.#forecaster, this.#options);
    }
    return this.#video;
  }

  /** @param {number | null} goalS */
  #setGoal(goalS) {
    const before = this.#goalS;
    const isNear = goalS !== null && before !== null && Math.abs(goalS - before) < GOAL_STEP_S;
    if (goalS === before || isNear) return;
    this.#goalS = goalS;
    this.#player.setBufferGoal(goalS, this.#video?.segmentS ?? Number.POSITIVE_INFINITY);
  }
}

/** What steering knows of the video that is playing. */
class SteeredVideo {
  /** @type {{index: number, version: number, time: number} | null} */
  choice = null;
  #forecaster;
  #options;
  /** @type {Encode | null} */
  #encode = null;
  /** @type {{url: string, playheadS: number}[] | null} Null once `encode.json` has answered. */
  #earlyRequests = [];
  /** @type {{rung: import("./encode.js").Rung, index: number, version: number} | null} */
  #lastRequest = null;
  /** @type {{throughputBps: number, maxBandwidthBps: number, atMs: number} | null} */
  #link = null;
  #playheadS = 0;
  /** Seconds of playback so far. Patience is counted in them, as a pause drains no buffer. */
  #playedS = 0;
  /** @type {number | null} */
  #unansweredSinceS = null;
  #restUntilS = 0;
  #isAsking = false;
  #failures = 0;
  #retryAtMs = 0;

  /**
   * @param {string} manifestUrl
   * @param {import("./steering.js").Forecaster} forecaster
   * @param {SteeringOptions} options
   */
  constructor(manifestUrl, forecaster, options) {
    this.manifestUrl = manifestUrl;
    this.#forecaster = forecaster;
    this.#options = options;
    this.#open().catch((error) => {
      this.#earlyRequests = null;
      options.onerror?.(error);
    });
  }

  /**
   * @param {string} url
   * @param {number} playheadS
   */
  address(url, playheadS) {
    if (this.#earlyRequests) {
      this.#earlyRequests = [...this.#earlyRequests, { url, playheadS }].slice(
        -KEPT_EARLY_REQUESTS,
      );
    }
    const segment = this.#encode?.identify(url);
    if (!this.#encode || !segment) return url;
    const { rung, index } = segment;
    const last = this.#lastRequest;
    // Asking again for no higher a rung means that the request failed, or was given up as too slow.
    const isRetry = last?.index === index && rung.mean_bps <= last.rung.mean_bps;
    if (isRetry && last.version > 0) this.#rest(`${index}.v${last.version}.m4s`);

    const leadS = this.#encode.span(index).start - playheadS;
    const { choice } = this;
    const isAtHand = choice?.index === index && Math.abs(playheadS - choice.time) <= STALE_S;
    const steers = isAtHand && leadS <= BUFFER_POLICY.maxLeadS && !this.#isResting;
    const version = steers ? choice.version : 0;
    this.#lastRequest = { rung, index, version };
    // The download before this one has just been measured.
    this.#link = null;
    this.#options.onsegment?.({ index, rung: rung.name, version, leadS });
    return withVersion(url, version);
  }

  /**
   * Renew the forecast if it is due, and return the buffer's goal.
   * @param {PlayerAdapter} player
   */
  update(player) {
    const media = player.media();
    const encode = this.#encode;
    if (media) this.#followPlayhead(media.currentTime);
    // Until the link is measured, keep the player from filling its buffer with version 0.
    const isOpening = this.#earlyRequests !== null && this.#playedS < PATIENCE_S;
    if (isOpening) return BUFFER_POLICY.leadS;
    if (!encode?.info.versions || this.#isResting) return null;
    if (!media?.buffered.length) return BUFFER_POLICY.leadS;
    if (!this.#lastRequest) return null;

    const { rungs, sound, segment_s: segmentS } = encode.info;
    const { throughputBps, maxBandwidthBps } = this.#readLink(player);
    const rung = rungs.findLast((each) => each.mean_bps <= maxBandwidthBps) ?? rungs[0];
    const speed = Math.max(1, media.playbackRate);
    // Sound is fetched just as late, over the same link.
    const rungBps = rung.mean_bps + (sound[0]?.mean_bps ?? 0);
    const goalS = bufferGoal({ throughputBps, rungBps, segmentS, speed });
    if (goalS === null) return null;

    this.#renewChoice(encode, this.#lastRequest.index + 1, goalS);
    const waitedS = this.#playedS - (this.#unansweredSinceS ?? this.#playedS);
    return waitedS > PATIENCE_S ? null : goalS;
  }

  get segmentS() {
    return this.#encode?.info.segment_s;
  }

  get #isResting() {
    return this.#playedS < this.#restUntilS;
  }

  async #open() {
    this.#encode = await Encode.open(this.manifestUrl, this.#options.requestInit);
    const requests = this.#earlyRequests ?? [];
    this.#earlyRequests = null;
    for (const { url, playheadS } of requests) this.address(url, playheadS);
  }

  /** @param {PlayerAdapter} player */
  #readLink(player) {
    const atMs = performance.now();
    if (!this.#link || atMs - this.#link.atMs >= LINK_EVERY_MS) {
      this.#link = {
        throughputBps: player.throughputBps(),
        maxBandwidthBps: player.maxBandwidthBps(),
        atMs,
      };
    }
    return this.#link;
  }

  /** @param {string} file The version that did not arrive. */
  #rest(file) {
    this.#restUntilS = this.#playedS + REST_S;
    const cure = "If this recurs, check that the server gives out the versions' files.";
    this.#options.onerror?.(new Error(`${file} did not arrive, so steering rests. ${cure}`));
  }

  /** @param {number} playheadS */
  #followPlayhead(playheadS) {
    // A seek counts for no more than a slow tick would.
    this.#playedS += Math.min(Math.max(playheadS - this.#playheadS, 0), STALE_S);
    this.#playheadS = playheadS;
  }

  /**
   * @param {Encode} encode
   * @param {number} index The next segment.
   * @param {number} goalS
   */
  #renewChoice(encode, index, goalS) {
    if (index >= encode.info.segments || this.#isAsking) return;
    if (performance.now() < this.#retryAtMs) return;
    // The first forecast for a segment comes early, since it may have files to fetch.
    const isFirst = this.choice?.index !== index;
    const isDue = encode.span(index).start - this.#playheadS <= goalS + RENEW_BEFORE_S;
    if (isFirst || isDue || this.#failures > 0) this.#ask(encode, index);
  }

  /**
   * @param {Encode} encode
   * @param {number} index
   */
  async #ask(encode, index) {
    this.#isAsking = true;
    this.#unansweredSinceS ??= this.#playedS;
    const askedAtS = this.#playheadS;
    try {
      const [costs, { time, shares }] = await Promise.all([
        encode.costs(index),
        this.#forecaster.shares({ ...encode.span(index), encode }),
      ]);
      const posesStopped = Math.abs(time - askedAtS) > STALE_S;
      if (posesStopped && Math.abs(time - this.#playheadS) > STALE_S) {
        throw new Error("The newest pose is far from the playhead. Call observe() on every frame.");
      }
      this.choice = { index, version: chooseVersion(shares, costs), time };
      this.#unansweredSinceS = null;
      this.#failures = 0;
    } catch (error) {
      const pauseMs = Math.min(FIRST_RETRY_MS * 2 ** this.#failures, LONGEST_RETRY_MS);
      this.#retryAtMs = performance.now() + pauseMs;
      // One failure alone is usual, as just after a seek.
      if (++this.#failures === 2) this.#options.onerror?.(error);
    } finally {
      this.#isAsking = false;
    }
  }
}
