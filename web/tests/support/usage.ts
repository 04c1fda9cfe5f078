// Compiled against the packed declarations, and never run.

import { MediaPlayer } from "dashjs";
import Hls from "hls.js";
import shaka from "shaka-player";
import { Mesh, PerspectiveCamera } from "three";
import {
  poseFromThreeCamera,
  poseFromXRFrame,
  Recorder,
  serviceForecaster,
  Tracker,
  Viewcast,
} from "viewcast";
import { steerDash } from "viewcast/dash";
import { steerHls } from "viewcast/hls";
import { steerShaka } from "viewcast/shaka";

const tracker = new Tracker();
const client = new Viewcast({ url: "/", video: "hall" });
steerHls(new Hls(), tracker, { onsegment: ({ version }) => version.toFixed() });
steerShaka(new shaka.Player(), serviceForecaster(client));
steerDash(MediaPlayer().create(), tracker).stop();

const pose = { time: 0, ...poseFromThreeCamera(new PerspectiveCamera(), new Mesh()) };
for (const observer of [tracker, client, new Recorder({ video: "hall" })]) observer.observe(pose);

export async function onFrame(frame: XRFrame, space: XRReferenceSpace): Promise<number> {
  const head = poseFromXRFrame(frame, space);
  // @ts-expect-error Tracking may be lost.
  tracker.observe({ time: 0, ...head });
  if (head) tracker.observe({ time: 0, ...head });
  return (await tracker.forecast()).yaw[0];
}

// @ts-expect-error The player is of another kind.
steerHls(new shaka.Player(), tracker);
// @ts-expect-error The player is of another kind.
steerShaka(new Hls(), tracker);
// @ts-expect-error The player is of another kind.
steerDash(new Hls(), tracker);
// @ts-expect-error A client is no forecaster.
steerHls(new Hls(), client);
