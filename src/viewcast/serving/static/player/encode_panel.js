// What the page offers and says about an encode: its menus, its switch and its quality map.

import { announce, element, setText } from "./dom.js";
import { Ledger } from "./ledger.js";
import { qualityLayer } from "./maps.js";

/** @typedef {import("./encode_player.js").VideoOrder} VideoOrder */

export class EncodePanel {
  /** @type {ImageData | null} The quality map of the picture that is on show. */
  layer = null;
  #encode;
  #player;
  #switch = element("ordinary", HTMLButtonElement);
  /** @type {VideoOrder | undefined} */
  #described;

  /**
   * @param {import("../shared/encode.js").Encode} encode
   * @param {import("./encode_player.js").EncodePlayer} player
   */
  constructor(encode, player) {
    this.#encode = encode;
    this.#player = player;
    const ledger = new Ledger(encode);
    player.onfetched = (order, bytes) => ledger.add(order, bytes);
    this.#switch.hidden = !player.hasOrdinary;
    this.#switch.onclick = () => this.toggleOrdinary();
    const rungs = player.rungs.map((rung) => new Option(rungText(rung), rung.name));
    if (rungs.length > 1) {
      fillMenu("rung", [new Option("Automatic", ""), ...rungs], (name) => player.setRung(name));
    }
    const sounds = player.sounds.map((sound) => new Option(sound.label, sound.name));
    if (sounds.length > 1) fillMenu("track", sounds, (name) => player.setSound(name));
    if (encode.info.sound.length > 0 && sounds.length === 0) {
      announce("no-sound", "This browser can play none of the video's sound tracks.");
    }
    for (const id of ["bytes", "quality-panel"]) element(id, HTMLElement).hidden = false;
    setText("meaning", meaning(encode.info.versions, player.hasOrdinary));
  }

  toggleOrdinary() {
    if (this.#switch.hidden) return;
    const isShown = this.#switch.ariaPressed !== "true";
    this.#switch.ariaPressed = String(isShown);
    this.#player.showOrdinary(isShown);
  }

  /** Follow the segment at the playhead. */
  async update() {
    const order = this.#player.playing;
    if (!order || order === this.#described) return;
    this.#described = order;
    const { index, rung, version } = order;
    const place = `Segment ${index + 1} of ${this.#encode.info.segments}, ${rungText(rung)}`;
    setText("segment", `${place}: ${versionText(version, this.#encode.info.versions)}`);
    announce("ordinary", version === null ? ordinaryText(rung) : null);
    if (version === null) {
      this.layer = null;
      return;
    }
    try {
      const { maps, mapGrid } = await this.#encode.maps(index);
      if (order === this.#described) this.layer = qualityLayer(maps[version], mapGrid[1]);
    } catch {
      // Better no map than an earlier segment's. The next update asks again.
      this.layer = null;
      this.#described = undefined;
    }
  }
}

/**
 * @param {string} id
 * @param {HTMLOptionElement[]} options
 * @param {(value: string) => void} onchange
 */
function fillMenu(id, options, onchange) {
  const menu = element(id, HTMLSelectElement);
  menu.replaceChildren(...options);
  menu.onchange = () => onchange(menu.value);
  menu.parentElement?.removeAttribute("hidden");
}

/** @param {number} bps */
function rateText(bps) {
  return bps < 1e6 ? `${Math.round(bps / 1e3)} kbit/s` : `${(bps / 1e6).toFixed(1)} Mbit/s`;
}

/** @param {import("../shared/encode.js").Rung} rung */
function rungText(rung) {
  return `${rung.height} rows at ${rateText(rung.mean_bps)}`;
}

/** @param {import("../shared/encode.js").Rung} rung */
function ordinaryText(rung) {
  const [ordinary, ours] = [rung.matched_mean_bps ?? 0, rung.mean_bps].map(rateText);
  return `The ordinary encode, at ${ordinary} against viewcast's ${ours}`;
}

/**
 * @param {number | null} version
 * @param {number} versions
 */
function versionText(version, versions) {
  if (version === null) return "the ordinary encode, which treats all directions alike.";
  if (version > 0) return `version ${version} of ${versions}, chosen by your forecast.`;
  return versions > 0 ? "the version that suits most viewers." : "the same for all viewers.";
}

/**
 * @param {number} versions
 * @param {boolean} hasOrdinary
 */
function meaning(versions, hasOrdinary) {
  return [
    "You see only a small part of a 360° video at a time, so this one spends its bits where " +
      "people are likely to look, and is coarser elsewhere.",
    versions > 0 &&
      `Each segment also has ${versions} versions that are sharp in other directions, and the ` +
        "player fetches the one that suits the forecast of your own view.",
    hasOrdinary && "Press Ordinary to see what the same bits give when they are spread evenly.",
  ]
    .filter(Boolean)
    .join(" ");
}
