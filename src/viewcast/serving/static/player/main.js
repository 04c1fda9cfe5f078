// Starts the page: it finds out what to play, and joins the player to the screen and the service.

import { Encode } from "../shared/encode.js";
import { serviceForecaster } from "../shared/steering.js";
import { Viewcast } from "../viewcast.js";
import { addControls, autoplay } from "./controls.js";
import { announce, element, messageOf, setList, setText, sleep } from "./dom.js";
import { EncodePanel } from "./encode_panel.js";
import { EncodePlayer } from "./encode_player.js";
import { FilePlayer } from "./file_player.js";
import { followProgramme, openProgramme } from "./programme.js";
import { Renderer } from "./renderer.js";
import { PlayerScreen } from "./screen.js";

const RETRY_MS = 1000;
const FILE_MEANING =
  "This is your file as it is, so no bits are saved, and the page shows only the forecast of " +
  "where you will look. To spend the bits there, run viewcast encode, and then viewcast play.";
const INSECURE =
  "Browsers offer VR only over HTTPS or from localhost. Start the service with --tls-cert and " +
  "--tls-key, or connect the headset by USB and use adb reverse.";

/** @typedef {import("./programme.js").Programme} Programme */

const video = element("video", HTMLVideoElement);
const picture = element("view", HTMLCanvasElement);

/** @param {Programme} programme */
function describe({ video: id, model, audience_viewers: viewers, is_generated, notes }) {
  const kind = is_generated ? "simulated" : "earlier";
  const audience = `${viewers.toLocaleString("en")} ${kind} viewer${viewers === 1 ? "" : "s"}`;
  const name = is_generated ? "A generated 360° scene" : id;
  setText("about", `${name} · ${viewers ? audience : "no audience yet"} · forecasts by ${model}`);
  setList("notes", isSecureContext ? notes : [...notes, INSECURE]);
}

/**
 * @param {string} indexUrl
 * @param {Viewcast} client
 * @param {import("./programme.js").Tour} [tour]
 */
async function playEncode(indexUrl, client, tour) {
  const encode = await openEncode(indexUrl);
  const renderer = new Renderer(picture, video, encode.info);
  const forecaster = serviceForecaster(client);
  const player = new EncodePlayer(encode, indexUrl, video, forecaster, renderer.largestFrame);
  new PlayerScreen(client, renderer, encode.info, tour).panel = new EncodePanel(encode, player);
  video.addEventListener("error", () => {
    const cause = video.error?.message || "it gave no reason";
    announce("video", `This browser cannot decode the video here (${cause}). Is a file damaged?`);
  });
  await player.start();
  addControls(video, player.sounds.length > 0);
}

/** @param {string} indexUrl */
async function openEncode(indexUrl) {
  for (;;) {
    try {
      const encode = await Encode.open(indexUrl);
      announce("video", null);
      return encode;
    } catch (error) {
      announce("video", `The encode cannot be opened: ${messageOf(error)}`);
      await sleep(RETRY_MS);
    }
  }
}

/**
 * @param {string} url
 * @param {Viewcast} client
 * @param {import("./programme.js").Geometry} geometry
 */
function playFile(url, client, geometry) {
  const renderer = new Renderer(picture, video, geometry);
  const player = new FilePlayer(url, video, renderer.largestFrame);
  new PlayerScreen(client, renderer, geometry);
  setText("meaning", FILE_MEANING);
  addControls(video, true);
  return player;
}

async function main() {
  addEventListener("hashchange", () => location.reload());
  const opened = await openProgramme();
  if (!opened) return;
  const { programme, token } = opened;
  const { media } = programme;
  /** @type {FilePlayer | undefined} */
  let filePlayer;
  describe(programme);
  followProgramme(programme, token, { onanswer: describe, onreturn: () => filePlayer?.recover() });

  const url = new URL(".", location.href).href;
  // The page's poses are yaw and pitch, however the service's own players write theirs.
  const client = new Viewcast({ url, video: programme.video, token, convention: "viewcast" });
  const mediaUrl = new URL(programme.media_folder + media.name, url).href;
  // The generated scene's sound is only tones, which nobody should get unasked.
  Object.assign(video, { loop: programme.is_generated, muted: programme.is_generated });
  if (media.kind === "file") filePlayer = playFile(mediaUrl, client, media);
  else await playEncode(mediaUrl, client, media.tour);
  await autoplay(video);
}

main().catch((error) => announce("start", messageOf(error)));
