// Reads the files that `viewcast encode` writes beside its manifests.

const FORMAT_VERSION = 1;
/** Enough for the playhead's page and the next of each kind, so memory stays flat for hours. */
const KEPT_FILES = 8;
/** A request that hangs must end, or it would be waited for in place of a new try. */
const TIMEOUT_MS = 20_000;
const SEGMENT_PATH = /\/([^/]+)\/([^/]+)\/(\d+)\.m4s$/;

/**
 * @typedef {object} Rung
 * @property {string} name
 * @property {number} height One eye's, in pixels.
 * @property {number} crf
 * @property {number} frame_width
 * @property {number} frame_height
 * @property {string} codecs
 * @property {number} mean_bps
 * @property {number} peak_bps
 * @property {number | null} ordinary_mean_bps
 * @property {string | null} matched_name The folder of an ordinary encode of about this size.
 * @property {number | null} matched_mean_bps
 */

/**
 * @typedef {object} SoundTrack
 * @property {string} name
 * @property {string} label
 * @property {string} language
 * @property {string} codecs
 * @property {number} channels
 * @property {boolean} is_default
 * @property {boolean} is_ambisonic
 * @property {number} mean_bps
 */

/**
 * @typedef {object} EncodeInfo The contents of `encode.json`.
 * @property {number} format_version
 * @property {string} video
 * @property {string} folder
 * @property {number} duration_s
 * @property {number} segment_s
 * @property {number} segments
 * @property {number} page_segments
 * @property {"mono" | "top-bottom" | "side-by-side"} layout
 * @property {boolean} half_sphere
 * @property {number} versions How many there are besides the audience's.
 * @property {number} audience_viewers
 * @property {boolean} has_audience_pages
 * @property {Rung[]} rungs Lowest bit rate first.
 * @property {SoundTrack[]} sound
 */

/**
 * @typedef {object} SegmentSize One segment of one rung.
 * @property {number[]} bytes In each version.
 * @property {number | null} ordinary_bytes In an ordinary encode at the same CRF.
 * @property {number | null} matched_bytes In the ordinary encode of about the same size.
 */

/** One video's encode. Files are fetched when first needed. */
export class Encode {
  #url;
  #requestInit;
  /** @type {Map<string, Promise<any>>} Least recently used first. */
  #files = new Map();

  /**
   * @param {string | URL} url The address of `encode.json`, or of a manifest beside it. Its query,
   *   such as a CDN's token, is sent with every request.
   * @param {RequestInit} [requestInit] For every request, such as `headers` or `credentials`.
   */
  static async open(url, requestInit = {}) {
    const given = new URL(url, globalThis.location?.href);
    const infoUrl = new URL(`encode.json${given.search}`, given);
    // This file is replaced by a new encode, so a cached copy is checked.
    const response = await download(infoUrl, { cache: "no-cache", ...requestInit });
    /** @type {EncodeInfo} */
    const info = await response.json();
    if (info.format_version !== FORMAT_VERSION) {
      throw new Error(
        `${infoUrl.pathname} has format ${info.format_version}, and this player reads ` +
          `${FORMAT_VERSION}. Use the same release of viewcast to encode and to play.`,
      );
    }
    return new Encode(infoUrl, info, requestInit);
  }

  /**
   * @param {URL} url The address of `encode.json`.
   * @param {EncodeInfo} info
   * @param {RequestInit} [requestInit]
   */
  constructor(url, info, requestInit = {}) {
    this.info = info;
    this.#url = url;
    this.#requestInit = requestInit;
  }

  /** @param {string} path A file of this encode, such as `video-768-crf26/init.mp4`. */
  url(path) {
    return new URL(`${this.info.folder}/${path}${this.#url.search}`, this.#url).href;
  }

  /**
   * @param {string} name A rung's, an ordinary encode's or a sound track's name.
   * @param {number} index The segment's index, from 0.
   */
  segmentUrl(name, index, version = 0) {
    return withVersion(this.url(`${name}/${index}.m4s`), version);
  }

  /**
   * Which video segment an address names, on whichever host. Null for any other file.
   * @param {string} url
   * @returns {{rung: Rung, index: number} | null}
   */
  identify(url) {
    const [, folder, name, index] = SEGMENT_PATH.exec(url.split(/[?#]/)[0]) ?? [];
    const rung = this.info.rungs.find((candidate) => candidate.name === name);
    return rung && folder === this.info.folder ? { rung, index: Number(index) } : null;
  }

  /**
   * A segment's start and duration in seconds.
   * @param {number} index
   */
  span(index) {
    const start = index * this.info.segment_s;
    const isLast = index === this.info.segments - 1;
    return { start, duration: isLast ? this.info.duration_s - start : this.info.segment_s };
  }

  /**
   * The index of the segment that plays at a media time, or of the nearest.
   * @param {number} timeS
   */
  indexAt(timeS) {
    return Math.max(0, Math.min(Math.floor(timeS / this.info.segment_s), this.info.segments - 1));
  }

  /**
   * A segment's costs for `chooseVersion`, with version 0 first. Only an encode with versions has
   * them.
   * @param {number} index
   * @returns {Promise<Uint8Array[]>}
   */
  async costs(index) {
    const page = await this.#page("pages", index);
    return page.segments[index - page.first_segment].costs.map(fromBase64);
  }

  /**
   * Each version's quantiser offsets from the ordinary encode's, row-major from the top left.
   * @param {number} index
   * @returns {Promise<{maps: Int8Array[], mapGrid: [rows: number, cols: number]}>}
   */
  async maps(index) {
    const page = await this.#page("maps", index);
    /** @type {string[]} */
    const packed = page.segments[index - page.first_segment].maps;
    const maps = packed.map((text) => new Int8Array(fromBase64(text).buffer));
    return { maps, mapGrid: page.map_grid };
  }

  /**
   * A segment's bytes in each version, by the rung's name.
   * @param {number} index
   * @returns {Promise<Record<string, SegmentSize>>}
   */
  async measurements(index) {
    const page = await this.#page("measurements", index);
    return page.segments[index - page.first_segment];
  }

  /**
   * The number of the page that covers a media time, or of the nearest.
   * @param {number} timeS
   */
  pageAt(timeS) {
    return Math.floor(this.indexAt(timeS) / this.info.page_segments);
  }

  /** @param {number} page */
  async audiencePage(page) {
    return (await download(this.url(`audience/${page}.bin`), this.#requestInit)).arrayBuffer();
  }

  /**
   * @param {"pages" | "maps" | "measurements"} kind
   * @param {number} index A segment on the page.
   */
  #page(kind, index) {
    const path = `${kind}/${Math.floor(index / this.info.page_segments)}.json`;
    let file = this.#files.get(path);
    if (!file) {
      file = download(this.url(path), this.#requestInit).then((response) => response.json());
      file.catch(() => this.#files.delete(path));
    }
    this.#files.delete(path);
    this.#files.set(path, file);
    if (this.#files.size > KEPT_FILES) this.#files.delete([...this.#files.keys()][0]);
    return file;
  }
}

/**
 * The address of another version of a segment. The host and the query stay as they are.
 * @param {string} url The address of version 0.
 * @param {number} version
 */
export function withVersion(url, version) {
  return version === 0 ? url : url.replace(/^([^?#]*)\.m4s/, `$1.v${version}.m4s`);
}

/**
 * @param {string | URL} url
 * @param {RequestInit} requestInit
 */
async function download(url, requestInit) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS), ...requestInit });
  if (!response.ok) {
    throw new Error(
      `${new URL(url).pathname} gave status ${response.status}. ` +
        "Publish the whole folder that `viewcast encode` wrote.",
    );
  }
  return response;
}

/** @param {string} text */
function fromBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
