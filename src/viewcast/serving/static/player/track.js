// Keeps one SourceBuffer, of video or of sound, filled ahead of the playhead.

import { announce, messageOf, sleep } from "./dom.js";
import { OUT_OF_REACH } from "./programme.js";

const POLL_MS = 50;
const RETRY_MS = 1000;
/** A download that brings no byte for this long is begun again. */
const SILENCE_MS = 10_000;
const KEEP_BEHIND_S = 8;
/** A frame of sound may begin a little before the segment that holds it. */
const SOUND_OVERLAP_S = 0.2;

/**
 * @typedef {object} SegmentOrder
 * @property {number} index
 * @property {string} stream The folder of its init file.
 * @property {string} type Its MIME type, with the codec.
 * @property {string} url
 */

/**
 * @template {SegmentOrder} Order
 * @typedef {object} TrackPlan What to fetch, and when.
 * @property {"video" | "sound"} kind
 * @property {string} type The MIME type to begin with.
 * @property {() => number} goalS A segment is requested when it starts within these seconds.
 * @property {(index: number) => Order} order
 * @property {(order: Order, bytes: number, seconds: number) => void} [onfetched]
 */

/** @template {SegmentOrder} Order */
export class Track {
  #encode;
  #video;
  #source;
  #plan;
  #buffer;
  /** @type {Map<number, {order: Order, isWhole: boolean}>} */
  #appended = new Map();
  /** @type {string | null} The stream whose init file the buffer last took. */
  #stream = null;
  /** @type {{index: number, abort: AbortController} | null} */
  #loading = null;
  #isEmptyingDue = false;

  /**
   * @param {import("../shared/encode.js").Encode} encode
   * @param {HTMLVideoElement} video
   * @param {MediaSource} source An open one.
   * @param {TrackPlan<Order>} plan
   */
  constructor(encode, video, source, plan) {
    this.#encode = encode;
    this.#video = video;
    this.#source = source;
    this.#plan = plan;
    this.#buffer = source.addSourceBuffer(plan.type);
    video.addEventListener("seeking", () => {
      if (this.#loading?.index !== this.#nextIndex()) this.#loading?.abort.abort();
    });
  }

  /** Whether it holds all from the playhead to the end, and is at rest. */
  get isComplete() {
    return this.#nextIndex() === null && !this.#buffer.updating && !this.#isEmptyingDue;
  }

  /** What was fetched for the segment at the playhead. */
  get playing() {
    return this.#appended.get(this.#encode.indexAt(this.#video.currentTime))?.order;
  }

  /** Throw away what is buffered, since the plan has changed. */
  restart() {
    this.#isEmptyingDue = true;
    this.#loading?.abort.abort();
  }

  /**
   * Runs until the video fails for good. Any fetch is tried again, however long that takes.
   * @param {() => void} onrest Called whenever there is nothing to fetch.
   */
  async run(onrest) {
    const topic = this.#plan.kind;
    while (!this.#video.error) {
      const abort = new AbortController();
      try {
        if (this.#isEmptyingDue) await this.#empty();
        const index = this.#nextIndex();
        if (index !== null && this.#isDue(index)) {
          this.#loading = { index, abort };
          await this.#load(index, abort.signal);
        } else {
          onrest();
          await sleep(POLL_MS);
        }
        announce(topic, null);
      } catch (error) {
        if (abort.signal.aborted || this.#video.error) continue;
        announce(topic, messageOf(error));
        await sleep(RETRY_MS);
      }
    }
  }

  /** @param {number} index */
  #isDue(index) {
    return this.#encode.span(index).start - this.#video.currentTime <= this.#plan.goalS();
  }

  #nextIndex() {
    const overlapS = this.#plan.kind === "sound" ? SOUND_OVERLAP_S : 0;
    let index = this.#encode.indexAt(this.#video.currentTime - overlapS);
    while (this.#holds(index)) index++;
    return index < this.#encode.info.segments ? index : null;
  }

  /**
   * A browser may drop what was appended, when it runs short of memory.
   * @param {number} index
   */
  #holds(index) {
    const segment = this.#appended.get(index);
    return segment !== undefined && (!segment.isWhole || this.#isBuffered(index));
  }

  /** @param {number} index */
  #isBuffered(index) {
    const { start, duration } = this.#encode.span(index);
    const { buffered } = this.#buffer;
    const middle = start + duration / 2;
    for (let range = 0; range < buffered.length; range++) {
      if (buffered.start(range) <= middle && middle <= buffered.end(range)) return true;
    }
    return false;
  }

  /**
   * @param {number} index
   * @param {AbortSignal} signal
   */
  async #load(index, signal) {
    await this.#dropPlayed();
    const order = this.#plan.order(index);
    if (order.stream !== this.#stream) {
      const init = await download(this.#encode.url(`${order.stream}/init.mp4`), signal);
      if (this.#stream !== null) this.#buffer.changeType(order.type);
      await this.#update(() => this.#buffer.appendBuffer(init));
      this.#stream = order.stream;
    }
    const began = performance.now();
    const media = await download(order.url, signal);
    this.#plan.onfetched?.(order, media.byteLength, (performance.now() - began) / 1000);
    await this.#update(() => this.#buffer.appendBuffer(media));
    // A file that was cut short would leave the parser waiting for its end.
    if (this.#source.readyState === "open") this.#buffer.abort();
    const isWhole = this.#isBuffered(index);
    this.#appended.set(index, { order, isWhole });
    if (!isWhole && this.#plan.kind === "video" && !this.#video.error) {
      announce(
        "length",
        `Segment ${index + 1} does not hold the video that encode.json promises at ` +
          `${this.#encode.span(index).start.toFixed(0)} s. Copy or encode the folder again.`,
      );
    }
  }

  async #dropPlayed() {
    const firstKept = this.#encode.indexAt(this.#video.currentTime - KEEP_BEHIND_S);
    const played = [...this.#appended.keys()].filter((index) => index < firstKept);
    if (played.length === 0) return;
    for (const index of played) this.#appended.delete(index);
    // Removing the least part of a keyframe would take its whole segment with it.
    const endS = this.#encode.span(firstKept).start - SOUND_OVERLAP_S;
    if (endS > 0) await this.#update(() => this.#buffer.remove(0, endS));
  }

  async #empty() {
    this.#isEmptyingDue = false;
    this.#appended.clear();
    await this.#update(() => this.#buffer.remove(0, Number.POSITIVE_INFINITY));
    // A seek drops the frames that are decoded already, so the change shows at once, even paused.
    const { currentTime } = this.#video;
    this.#video.currentTime = currentTime;
  }

  /** @param {() => void} change */
  #update(change) {
    return new Promise((resolve) => {
      change();
      this.#buffer.addEventListener("updateend", resolve, { once: true });
    });
  }
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 */
async function download(url, signal) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  /** @type {TransformStream<Uint8Array, Uint8Array>} */
  const watch = new TransformStream({
    transform(chunk, output) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS);
      output.enqueue(chunk);
    },
  });
  let status = 0;
  try {
    // Never from the cache, so that the count of bytes is of what crossed the network.
    const signals = AbortSignal.any([signal, silence.signal]);
    const response = await fetch(url, { cache: "no-store", signal: signals });
    status = response.status;
    if (response.ok) return await new Response(response.body?.pipeThrough(watch)).arrayBuffer();
  } catch {
    status = 0;
  } finally {
    clearTimeout(timer);
  }
  const name = url.split("/").slice(-2).join("/");
  throw new Error(status === 404 ? `The encode's folder lacks ${name}.` : OUT_OF_REACH);
}
