// The bar over the picture: play, position, sound and full screen.

import { announce, element, setText } from "./dom.js";

const IDLE_MS = 3000;
const SEEK_KEY_S = 5;
/** @type {Record<string, number | undefined>} */
const SEEK_KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };

/** @param {HTMLVideoElement} video */
export function togglePlay(video) {
  if (!video.paused) return video.pause();
  // If this is refused, the play button stays on show.
  video.play().catch(() => {});
}

/**
 * Start with sound if the browser allows it, else silently, else by the play button.
 * @param {HTMLVideoElement} video
 */
export async function autoplay(video) {
  const isRefused = () =>
    video.play().then(
      () => false,
      (error) => error.name === "NotAllowedError",
    );
  if (!(await isRefused())) return;
  video.muted = true;
  if (await isRefused()) video.muted = false;
}

/**
 * @param {HTMLVideoElement} video
 * @param {boolean} hasSound
 */
export function addControls(video, hasSound) {
  addPlayButtons(video);
  addSeekBar(video);
  addFullScreen();
  const sound = element("sound", HTMLButtonElement);
  sound.hidden = !hasSound;
  sound.onclick = () => {
    video.muted = !video.muted;
  };
  follow(video, ["volumechange"], () =>
    setSwitch(sound, !video.muted, "Mute", "Turn the sound on"),
  );
  element("bar", HTMLElement).hidden = false;
}

/** @param {HTMLVideoElement} video */
function addPlayButtons(video) {
  const [small, big] = ["play", "big-play"].map((id) => element(id, HTMLButtonElement));
  small.onclick = () => togglePlay(video);
  big.onclick = () => togglePlay(video);
  element("view", HTMLCanvasElement).addEventListener("keydown", (event) => {
    if (event.key !== " ") return;
    event.preventDefault();
    togglePlay(video);
  });
  follow(video, ["play", "pause", "emptied", "ended", "seeking"], () => {
    setSwitch(small, !video.paused, "Pause", "Play");
    // In the middle of the video, it would hide the paused picture that the viewer is studying.
    big.hidden = !video.paused || (video.currentTime > 0 && !video.ended);
  });
}

/** @param {HTMLVideoElement} video */
function addSeekBar(video) {
  const seek = element("seek", HTMLInputElement);
  seek.oninput = () => {
    video.currentTime = seek.valueAsNumber;
  };
  seek.onkeydown = (event) => {
    const direction = SEEK_KEYS[event.key];
    if (!direction) return;
    event.preventDefault();
    video.currentTime += direction * SEEK_KEY_S;
  };
  follow(video, ["timeupdate", "durationchange", "seeking"], () => {
    if (!Number.isFinite(video.duration)) return;
    const position = `${clockText(video.currentTime)} / ${clockText(Math.round(video.duration))}`;
    seek.max = String(video.duration);
    seek.valueAsNumber = video.currentTime;
    seek.ariaValueText = position;
    setText("time", position);
  });
}

function addFullScreen() {
  const [stage, button] = [
    element("stage", HTMLElement),
    element("full-screen", HTMLButtonElement),
  ];
  button.hidden = !document.fullscreenEnabled;
  button.onclick = () => {
    const change = document.fullscreenElement
      ? document.exitFullscreen()
      : stage.requestFullscreen();
    change.then(
      () => announce("screen", null),
      () => announce("screen", "The browser refused full screen."),
    );
  };
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  follow(stage, ["pointermove", "pointerdown", "keydown"], () => {
    stage.classList.remove("is-idle");
    clearTimeout(timer);
    timer = setTimeout(() => stage.classList.add("is-idle"), IDLE_MS);
  });
}

/**
 * Call `update` now, and on each of these events.
 * @param {EventTarget} target
 * @param {string[]} events
 * @param {() => void} update
 */
function follow(target, events, update) {
  for (const event of events) target.addEventListener(event, update);
  update();
}

/**
 * @param {HTMLButtonElement} button
 * @param {boolean} isOn
 * @param {string} labelWhenOn
 * @param {string} labelWhenOff
 */
function setSwitch(button, isOn, labelWhenOn, labelWhenOff) {
  button.classList.toggle("is-on", isOn);
  button.ariaLabel = isOn ? labelWhenOn : labelWhenOff;
}

/** @param {number} seconds */
function clockText(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const pad = (/** @type {number} */ value) => String(value).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}
