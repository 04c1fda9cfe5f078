// Counts the bytes of video that were fetched, beside the ordinary encode's for the same segments.

import { setText } from "./dom.js";

export class Ledger {
  #encode;
  #fetched = 0;
  #ordinary = 0;
  /** Bytes that have no counterpart, such as those of the ordinary encode itself. */
  #uncompared = 0;
  #isMeasured;

  /** @param {import("../shared/encode.js").Encode} encode */
  constructor(encode) {
    this.#encode = encode;
    this.#isMeasured = encode.info.rungs.every((rung) => rung.ordinary_mean_bps);
    this.#show();
  }

  /**
   * Both sums take a segment together, at the same rung, so no change of rung can skew them.
   * @param {import("./encode_player.js").VideoOrder} order
   * @param {number} bytes
   */
  async add({ index, rung, version }, bytes) {
    const isComparable = this.#isMeasured && version !== null;
    const sizes = isComparable ? await this.#encode.measurements(index).catch(() => null) : null;
    const ordinaryBytes = sizes?.[rung.name]?.ordinary_bytes;
    if (ordinaryBytes) {
      this.#fetched += bytes;
      this.#ordinary += ordinaryBytes;
    } else this.#uncompared += bytes;
    this.#show();
  }

  #show() {
    if (!this.#isMeasured) {
      setText("fetched", sizeText(this.#uncompared));
      setText(
        "bytes-meaning",
        "No ordinary encode was measured to compare with. Encode with --keep-ordinary for one.",
      );
      return;
    }
    setText("fetched", sizeText(this.#fetched));
    setText("ordinary-bytes", sizeText(this.#ordinary));
    if (this.#ordinary > 0) {
      const percent = Math.round(100 * (this.#fetched / this.#ordinary - 1));
      const direction = percent < 0 ? "less" : "more";
      setText("difference", percent === 0 ? "None" : `${Math.abs(percent)}% ${direction}`);
    }
    const aside =
      this.#uncompared > 0 ? `, nor are ${sizeText(this.#uncompared)} of other video` : "";
    setText(
      "bytes-meaning",
      "These are the video segments that this page fetched, and the same segments of an ordinary " +
        "encode with the same settings, which treats all directions alike. Sound and steering " +
        `files are not counted${aside}. For the saving at equal quality, run viewcast savings.`,
    );
  }
}

/** @param {number} bytes */
function sizeText(bytes) {
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(2)} MB`;
}
