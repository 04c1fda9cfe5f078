// Plays a plain video file, and takes it up again where it stopped after an outage.

import { announce } from "./dom.js";

const RETRY_MS = 2000;
const CANNOT_DECODE =
  "This browser cannot decode the file's video, which may be HEVC. Use another browser, or " +
  "convert the file with `viewcast encode`.";

export class FilePlayer {
  #video;
  #url;
  #hasOpened = false;
  /** Where to go on from, which opening the file again would forget. */
  #place = { timeS: 0, isPlaying: false };

  /**
   * @param {string} url
   * @param {HTMLVideoElement} video
   * @param {number} largestFrame The most pixels across or down that can be drawn.
   */
  constructor(url, video, largestFrame) {
    this.#video = video;
    this.#url = url;
    video.addEventListener("loadedmetadata", () => {
      // With sound that it can decode, a browser plays on in the dark and reports nothing.
      const longerSide = Math.max(video.videoWidth, video.videoHeight);
      const tooLarge = `This device draws frames of at most ${largestFrame} pixels.`;
      const problem =
        longerSide === 0 ? CANNOT_DECODE : longerSide > largestFrame ? tooLarge : null;
      announce("video", problem);
      if (this.#hasOpened) this.#resume();
      this.#hasOpened = true;
    });
    video.addEventListener("error", () => {
      const isDamaged = video.error?.code === MediaError.MEDIA_ERR_DECODE;
      if (this.#hasOpened && !isDamaged) setTimeout(() => this.recover(), RETRY_MS);
      else announce("video", this.#hasOpened ? "The file is damaged here." : CANNOT_DECODE);
    });
    video.src = url;
  }

  /** Open the file again, if it has failed or run dry. */
  recover() {
    const video = this.#video;
    if (!video.error && video.readyState >= video.HAVE_FUTURE_DATA) return;
    if (video.readyState > video.HAVE_NOTHING) {
      this.#place = { timeS: video.currentTime, isPlaying: this.#wantsToPlay };
    }
    video.src = this.#url;
  }

  /** Chromium pauses a video that has failed, so a failed one counts as playing. */
  get #wantsToPlay() {
    return !this.#video.paused || this.#video.error !== null;
  }

  #resume() {
    this.#video.currentTime = this.#place.timeS;
    // If this is refused, the play button is on show.
    if (this.#place.isPlaying) this.#video.play().catch(() => {});
  }
}
