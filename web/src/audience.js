// The audience that `viewcast encode` publishes, and the slice of it that the graph takes.

import { RATE_HZ } from "./pose-buffer.js";

/** The slice's rows sum the steps between these, counted from the present. */
const EDGES = [-300, -50, -15, -10, -5, 0, 5, 10, 15, 20, 25, 35, 75, 300];
const ROW_WIDTH = 54;
export const SLICE_SHAPE = [EDGES.length - 1, ROW_WIDTH];

const MAGIC = "VCAP";
const FORMAT_VERSION = 1;
const HEADER_BYTES = 28;
const UNITS = 3;

/** @typedef {{firstStep: number, stepsPerRow: number, sums: Float32Array}} AudiencePage */

/** The pages of one encode's audience around the playhead. */
export class Audience {
  /** @type {Map<number, Promise<AudiencePage>>} */
  #pages = new Map();

  /** @param {import("./shared/encode.js").Encode} encode */
  constructor(encode) {
    this.encode = encode;
  }

  /**
   * Fetch the pages that a forecast at this media time needs, and let go of the others.
   * @param {number} timeS
   * @param {number} speed
   */
  pagesAround(timeS, speed) {
    const [first, last] = [EDGES[0], EDGES[EDGES.length - 1]].map((edge) =>
      this.encode.pageAt(timeS + (speed * edge) / RATE_HZ),
    );
    const pages = new Map();
    for (let number = first; number <= last && this.encode.info.has_audience_pages; number++) {
      pages.set(number, this.#pages.get(number) ?? this.#load(number));
    }
    this.#pages = pages;
    return Promise.all(this.#pages.values());
  }

  /** @param {number} number */
  #load(number) {
    const page = this.encode.audiencePage(number).then(readAudiencePage);
    page.catch(() => this.#pages.delete(number));
    return page;
  }
}

/**
 * @param {ArrayBuffer} buffer The contents of `audience/<p>.bin`.
 * @returns {AudiencePage}
 */
export function readAudiencePage(buffer) {
  const view = new DataView(buffer);
  const isPage =
    buffer.byteLength >= HEADER_BYTES &&
    new TextDecoder().decode(buffer.slice(0, MAGIC.length)) === MAGIC &&
    view.getUint16(4, true) === FORMAT_VERSION &&
    buffer.byteLength === HEADER_BYTES + view.getUint32(12, true) * (2 + ROW_WIDTH);
  if (!isPage) {
    throw new Error("A page of the audience is damaged, or from another release of viewcast.");
  }
  const rows = view.getUint32(12, true);
  const means = new Int8Array(buffer, HEADER_BYTES + 2 * rows);
  const sums = Float32Array.from(means, (mean, index) => {
    const viewers = view.getUint16(HEADER_BYTES + 2 * Math.floor(index / ROW_WIDTH), true);
    const unitIndex = Math.floor((index % ROW_WIDTH) / (ROW_WIDTH / UNITS));
    return viewers * mean * view.getFloat32(16 + 4 * unitIndex, true);
  });
  return { firstStep: view.getUint32(8, true), stepsPerRow: view.getUint16(6, true), sums };
}

/**
 * The graph's `audience` input. Steps that no page holds count as zeros.
 * @param {AudiencePage[]} pages
 * @param {number} timeS Media time.
 * @param {number} speed Of playback.
 */
export function audienceSlice(pages, timeS, speed) {
  const present = Math.floor(timeS * RATE_HZ + 0.5);
  // Row i takes the steps from starts[i] up to, but without, starts[i + 1].
  const starts = EDGES.map((edge) => present + Math.floor(speed * edge + 0.5) + 1);
  const slice = new Float32Array(SLICE_SHAPE[0] * ROW_WIDTH);
  for (const { firstStep, stepsPerRow, sums } of pages) {
    for (let row = 0; row < SLICE_SHAPE[0]; row++) {
      const end = Math.min(starts[row + 1] - firstStep, (sums.length / ROW_WIDTH) * stepsPerRow);
      let step = Math.max(starts[row] - firstStep, 0);
      while (step < end) {
        const pageRow = Math.floor(step / stepsPerRow);
        const steps = Math.min((pageRow + 1) * stepsPerRow, end) - step;
        for (let column = 0; column < ROW_WIDTH; column++) {
          slice[row * ROW_WIDTH + column] += steps * sums[pageRow * ROW_WIDTH + column];
        }
        step += steps;
      }
    }
  }
  return slice;
}
