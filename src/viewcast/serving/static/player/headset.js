// Shows the video in a headset through WebXR, with each eye's own picture.

import { poseFromXRFrame } from "../shared/poses.js";
import { announce, element, messageOf } from "./dom.js";

/**
 * @typedef {object} HeadsetListeners
 * @property {(pose: import("../shared/poses.js").Orientation) => void} onpose On every frame.
 * @property {() => void} onjump The head's direction has lost its link to the one before.
 * @property {() => void} onselect A controller's trigger, or a pinch.
 * @property {() => void} onsqueeze A controller's grip.
 */

export class Headset {
  #renderer;
  #listeners;
  /** @type {XRSession | null} */
  #session = null;

  /**
   * @param {import("./renderer.js").Renderer} renderer
   * @param {HeadsetListeners} listeners
   */
  constructor(renderer, listeners) {
    this.#renderer = renderer;
    this.#listeners = listeners;
    const button = element("vr", HTMLButtonElement);
    button.onclick = () => (this.#session ? this.#session.end() : this.#enter());
    const offer = async () => {
      const isSupported = await navigator.xr?.isSessionSupported("immersive-vr").catch(() => false);
      button.hidden = !isSupported;
    };
    navigator.xr?.addEventListener("devicechange", offer);
    offer();
  }

  get isPresenting() {
    return this.#session !== null;
  }

  async #enter() {
    announce("headset", null);
    try {
      const session = await navigator.xr?.requestSession("immersive-vr");
      if (session) await this.#present(session);
    } catch (error) {
      announce("headset", `The headset could not start: ${messageOf(error)}`);
      await this.#session?.end();
    }
  }

  /** @param {XRSession} session */
  async #present(session) {
    const { gl } = this.#renderer;
    const { onjump, onselect, onsqueeze } = this.#listeners;
    this.#setSession(session);
    session.addEventListener("end", () => {
      this.#setSession(null);
      gl.bindFramebuffer(gl.FRAMEBUFFER, null);
      this.#renderer.invalidate();
    });
    session.addEventListener("select", onselect);
    session.addEventListener("squeeze", onsqueeze);
    await gl.makeXRCompatible();
    const layer = new XRWebGLLayer(session, gl, { antialias: false, depth: false });
    session.updateRenderState({ baseLayer: layer });
    const space = await session.requestReferenceSpace("local");
    space.addEventListener("reset", onjump);

    /** @type {XRFrameRequestCallback} */
    const onframe = (_, frame) => {
      session.requestAnimationFrame(onframe);
      const pose = poseFromXRFrame(frame, space);
      if (pose) this.#listeners.onpose(pose);
      this.#renderer.takePicture();
      gl.bindFramebuffer(gl.FRAMEBUFFER, layer.framebuffer);
      for (const view of frame.getViewerPose(space)?.views ?? []) {
        const viewport = layer.getViewport(view);
        if (viewport) this.#renderer.draw(eyeView(view), viewport);
      }
    };
    session.requestAnimationFrame(onframe);
  }

  /** @param {XRSession | null} session */
  #setSession(session) {
    this.#session = session;
    element("vr", HTMLButtonElement).ariaLabel = session ? "Leave VR" : "Enter VR";
    this.#listeners.onjump();
  }
}

/**
 * Only the eye's rotation counts, since the video is infinitely far away.
 * @param {XRView} view
 * @returns {import("./renderer.js").EyeView}
 */
function eyeView({ eye, projectionMatrix: lens, transform: { matrix } }) {
  return {
    axes: [0, 4, 8].map((column) => [...matrix.subarray(column, column + 3)]),
    reach: [1 / lens[0], 1 / lens[5]],
    shift: [lens[8], lens[9]],
    isRight: eye === "right",
  };
}
