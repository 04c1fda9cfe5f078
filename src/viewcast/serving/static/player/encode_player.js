// Plays an encode through Media Source Extensions: it chooses rungs, and steers between versions.

import { Steerer } from "../shared/steerer.js";
import { Track } from "./track.js";

/** Seconds to buffer when there is nothing to steer, or no margin for it. */
const DEEP_BUFFER_S = 12;
/** The service is usually on the same machine or network, so the first segment may be a good one. */
const FIRST_THROUGHPUT_BPS = 20e6;
/** The weight of the newest download in the estimate of the time that a bit takes. */
const NEWEST_WEIGHT = 0.4;
/** A quicker download is mostly the wait for its first byte, so it never counts against the link. */
const QUICK_DOWNLOAD_S = 0.5;
/** A rung is chosen only if the link carries this many times its mean bit rate. */
const RUNG_MARGIN = 1.5;

/** @typedef {import("../shared/encode.js").Rung} Rung */
/** @typedef {import("../shared/encode.js").SoundTrack} SoundTrack */
/**
 * @typedef {import("./track.js").SegmentOrder & {rung: Rung, version: number | null}} VideoOrder
 *   The version is null for the ordinary encode.
 */

/** An iPhone has only the managed kind, whose interface is the same. */
const Source = globalThis.MediaSource ?? Reflect.get(globalThis, "ManagedMediaSource");

/** @type {(rung: Rung) => string} */
const videoType = (rung) => `video/mp4; codecs="${rung.codecs}"`;
/** @type {(sound: SoundTrack) => string} */
const soundType = (sound) => `audio/mp4; codecs="${sound.codecs}"`;

export class EncodePlayer {
  /** @type {(order: VideoOrder, bytes: number) => void} */
  onfetched = () => {};
  #encode;
  #video;
  #steerer;
  /** @type {Track<VideoOrder> | undefined} */
  #videoTrack;
  /** @type {Track<import("./track.js").SegmentOrder> | undefined} */
  #soundTrack;
  #secondsPerBit = 1 / FIRST_THROUGHPUT_BPS;
  /** @type {Rung | undefined} */
  #fixedRung;
  #sound;
  #showsOrdinary = false;
  /** @type {VideoOrder | undefined} What to show again on a switch back from the ordinary encode. */
  #compared;
  #newestVersion = 0;

  /**
   * @param {import("../shared/encode.js").Encode} encode
   * @param {string} indexUrl The address of its `encode.json`.
   * @param {HTMLVideoElement} video
   * @param {import("../shared/steering.js").Forecaster} forecaster
   * @param {number} largestFrame The most pixels across or down that can be drawn.
   */
  constructor(encode, indexUrl, video, forecaster, largestFrame) {
    this.#encode = encode;
    this.#video = video;
    /** Those that this browser can play, lowest first. */
    this.rungs = playableRungs(encode.info.rungs, largestFrame);
    /** Likewise, with the default first. Ambisonics would be heard as wrongly placed channels. */
    this.sounds = encode.info.sound
      .filter((sound) => !sound.is_ambisonic && Source.isTypeSupported(soundType(sound)))
      .sort((a, b) => Number(b.is_default) - Number(a.is_default));
    this.#sound = this.sounds[0];
    const adapter = {
      media: () => video,
      manifestUrl: () => indexUrl,
      throughputBps: () => 1 / this.#secondsPerBit,
      maxBandwidthBps: () => this.#fixedRung?.mean_bps ?? Number.POSITIVE_INFINITY,
      setBufferGoal: () => {},
    };
    this.#steerer = new Steerer(adapter, forecaster, {
      onsegment: ({ version }) => {
        this.#newestVersion = version;
      },
      // The page says by itself when forecasts fail.
      onerror: () => {},
    });
  }

  /** What was fetched for the picture that is on show. */
  get playing() {
    return this.#videoTrack?.playing;
  }

  get hasOrdinary() {
    return this.rungs.every((rung) => rung.matched_name);
  }

  async start() {
    const source = new Source();
    const address = URL.createObjectURL(source);
    this.#video.src = address;
    await new Promise((resolve) => source.addEventListener("sourceopen", resolve, { once: true }));
    URL.revokeObjectURL(address);
    source.duration = this.#encode.info.duration_s;

    this.#videoTrack = new Track(this.#encode, this.#video, source, {
      kind: "video",
      type: videoType(this.#chooseRung()),
      goalS: () => this.#steerer.bufferGoalS ?? DEEP_BUFFER_S,
      order: (index) => this.#orderVideo(index),
      onfetched: (order, bytes, seconds) => {
        this.#measureLink(bytes, seconds);
        this.onfetched(order, bytes);
      },
    });
    if (this.#sound) {
      this.#soundTrack = new Track(this.#encode, this.#video, source, {
        kind: "sound",
        type: soundType(this.#sound),
        goalS: () => DEEP_BUFFER_S,
        order: (index) => this.#orderSound(index),
      });
    }
    const tracks = [this.#videoTrack, this.#soundTrack].filter((track) => track !== undefined);
    const endIfComplete = () => {
      const isComplete = tracks.every((track) => track.isComplete);
      if (isComplete && source.readyState === "open") source.endOfStream();
    };
    for (const track of tracks) track.run(endIfComplete);
  }

  /** @param {string} name A rung's name. Any other lets the link's speed decide. */
  setRung(name) {
    this.#fixedRung = this.rungs.find((rung) => rung.name === name);
    this.#compared = undefined;
    this.#videoTrack?.restart();
  }

  /** @param {string} name A sound track's name. */
  setSound(name) {
    this.#sound = this.sounds.find((sound) => sound.name === name) ?? this.#sound;
    this.#soundTrack?.restart();
  }

  /** @param {boolean} isShown Whether to play the ordinary encode of the same size. */
  showOrdinary(isShown) {
    if (isShown) this.#compared = this.playing ?? this.#compared;
    this.#showsOrdinary = isShown;
    this.#videoTrack?.restart();
  }

  /**
   * @param {number} bytes
   * @param {number} seconds
   */
  #measureLink(bytes, seconds) {
    const slowing = seconds / (8 * bytes || 1) - this.#secondsPerBit;
    // A link that beats the first guess is believed at once, so that steering can begin.
    const beatsGuess = slowing < 0 && this.#secondsPerBit === 1 / FIRST_THROUGHPUT_BPS;
    if (slowing < 0 || seconds > QUICK_DOWNLOAD_S) {
      this.#secondsPerBit += (beatsGuess ? 1 : NEWEST_WEIGHT) * slowing;
    }
  }

  #chooseRung() {
    const fits = (/** @type {Rung} */ rung) =>
      RUNG_MARGIN * rung.mean_bps * this.#secondsPerBit <= 1;
    return this.#fixedRung ?? this.rungs.findLast(fits) ?? this.rungs[0];
  }

  /**
   * @param {number} index
   * @returns {VideoOrder}
   */
  #orderVideo(index) {
    const compared = this.#compared?.index === index ? this.#compared : undefined;
    const rung = compared?.rung ?? this.#chooseRung();
    const common = { index, rung, type: videoType(rung) };
    if (this.#showsOrdinary && rung.matched_name) {
      const stream = rung.matched_name;
      return { ...common, stream, url: this.#encode.segmentUrl(stream, index), version: null };
    }
    this.#compared = undefined;
    if (compared && compared.version !== null) return compared;
    this.#newestVersion = 0;
    const url = this.#steerer.address(this.#encode.segmentUrl(rung.name, index));
    return { ...common, stream: rung.name, url, version: this.#newestVersion };
  }

  /** @param {number} index */
  #orderSound(index) {
    const { name } = this.#sound;
    const url = this.#encode.segmentUrl(name, index);
    return { index, stream: name, type: soundType(this.#sound), url };
  }
}

/**
 * @param {Rung[]} rungs
 * @param {number} largestFrame
 */
function playableRungs(rungs, largestFrame) {
  if (!Source) throw new Error("This browser lacks Media Source Extensions. Use a newer one.");
  const decodable = rungs.filter((rung) => Source.isTypeSupported(videoType(rung)));
  if (decodable.length === 0) {
    throw new Error(
      `This browser cannot decode the video's codec, ${rungs[0].codecs}. ` +
        "Use another browser, or encode the video as H.264.",
    );
  }
  const drawable = decodable.filter(
    (rung) => Math.max(rung.frame_width, rung.frame_height) <= largestFrame,
  );
  if (drawable.length === 0) {
    throw new Error(
      `This device draws frames of at most ${largestFrame} pixels. Add a lower rung.`,
    );
  }
  return drawable;
}
