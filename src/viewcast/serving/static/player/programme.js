// Asks the service what to play, with the token from the page's address, and follows its changes.

import { announce, element, setText, sleep } from "./dom.js";

const FOLLOW_MS = 2000;
const RETRY_MS = 1000;
const TIMEOUT_MS = 10_000;
const UNAUTHORIZED = 401;
const TOKEN_CHARACTERS = /^[!-~]+$/;
/** What browsers escape by themselves in an address's fragment: " < > and the backtick. */
const BROWSER_ESCAPES = /%(22|3C|3E|60)/g;

export const OUT_OF_REACH = "The service is out of reach. The video goes on once it is back.";

/**
 * @typedef {object} Geometry How a frame holds the sphere.
 * @property {"mono" | "top-bottom" | "side-by-side"} layout
 * @property {boolean} half_sphere
 * @property {boolean} [right_eye_first]
 */

/** @typedef {{rate_hz: number, path: [number, number][]}} Tour A simulated viewer's angles. */

/**
 * @typedef {{kind: "encode" | "preparing", name: string, tour?: Tour}
 *   | ({kind: "file", name: string} & Geometry)} Media
 */

/**
 * @typedef {object} Programme
 * @property {string} video
 * @property {string} model
 * @property {number} audience_viewers
 * @property {boolean} is_generated
 * @property {string} media_folder
 * @property {Media} media
 * @property {string[]} notes
 */

/**
 * Wait until the service has something to play. Null means that the page now asks for a token.
 * @returns {Promise<{programme: Programme, token: string | undefined} | null>}
 */
export async function openProgramme() {
  const offered = tokensInAddress();
  const untried = [...offered.filter((token) => TOKEN_CHARACTERS.test(token)), undefined];
  while (untried.length > 0) {
    const answer = await ask(untried[0]);
    if (answer === UNAUTHORIZED) untried.shift();
    else if (answer && answer.media.kind !== "preparing") {
      return { programme: answer, token: untried[0] };
    } else {
      if (answer) announce("service", "Encoding the generated scene. This is done only once.");
      await sleep(RETRY_MS);
    }
  }
  askForToken(offered.length > 0);
  return null;
}

/**
 * Keep asking. If the service now plays something else, nothing of this page may stay.
 * @param {Programme} first
 * @param {string | undefined} token
 * @param {{onanswer(programme: Programme): void, onreturn(): void}} listeners `onreturn` is called
 *   when the service answers again after an outage.
 */
export async function followProgramme(first, token, { onanswer, onreturn }) {
  let wasOutOfReach = false;
  for (;;) {
    await sleep(wasOutOfReach ? RETRY_MS : FOLLOW_MS);
    const answer = await ask(token);
    if (answer === UNAUTHORIZED || (answer && identity(answer) !== identity(first))) {
      return location.reload();
    }
    if (answer) onanswer(answer);
    if (answer && wasOutOfReach) onreturn();
    wasOutOfReach = !answer;
  }
}

/** @param {Programme} programme */
function identity({ video, model, media_folder, media }) {
  return JSON.stringify([video, model, media_folder, media]);
}

/**
 * Null stands for a failure, which has been announced.
 * @param {string | undefined} token
 * @returns {Promise<Programme | typeof UNAUTHORIZED | null>}
 */
async function ask(token) {
  try {
    const response = await fetch("v1/page", {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (response.status === UNAUTHORIZED) return UNAUTHORIZED;
    const answer = await response.json();
    announce("service", response.ok ? null : (answer.detail ?? OUT_OF_REACH));
    return response.ok ? answer : null;
  } catch {
    announce("service", OUT_OF_REACH);
    return null;
  }
}

/** A token may hold `%`, and may or may not have been escaped, so each reading of it is tried. */
function tokensInAddress() {
  const written = /^#token=(.+)/.exec(location.hash)?.[1];
  if (written === undefined) return [];
  const asTyped = written.replace(BROWSER_ESCAPES, decodeURIComponent);
  const unescaped = written.replace(/%[2-7][0-9a-f]/gi, decodeURIComponent);
  return [...new Set([written, asTyped, unescaped])];
}

/** @param {boolean} wasWrong */
function askForToken(wasWrong) {
  const form = element("token-form", HTMLFormElement);
  const problem = wasWrong ? "That token is wrong." : "This service needs a token.";
  setText("token-problem", `${problem} Enter the VIEWCAST_TOKEN that it was started with.`);
  form.hidden = false;
  element("player", HTMLElement).hidden = true;
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = `token=${encodeURIComponent(element("token", HTMLInputElement).value.trim())}`;
  };
}
