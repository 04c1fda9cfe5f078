import { Encode, serviceForecaster, Tracker, Viewcast } from "viewcast";
import { poseAt } from "../numbers.js";
import { PLAYERS } from "./players.js";
import { bufferedRanges, endOf, lumaHash, until } from "./watching.js";

/** Frames are compared at each segment's start, and this often in between. */
const CHECK_EVERY_S = 1;

const FORECASTERS = {
  async tracker() {
    const tracker = new Tracker();
    await tracker.ready();
    return { forecaster: tracker, observer: tracker };
  },
  async "tracker with no model"() {
    const tracker = new Tracker({ modelUrl: "missing.onnx" });
    return { forecaster: tracker, observer: tracker };
  },
  async service(url, video) {
    const client = new Viewcast({ url, video, timeoutMs: 60_000 });
    return { forecaster: serviceForecaster(client), observer: client };
  },
  silent: async () => ({ forecaster: { shares: () => new Promise(() => {}) } }),
};

/**
 * Play a whole encode through a plug-in, while `viewing` ({time, yaw, pitch} columns) moves the
 * head. `seek` is an optional pair of media times: when to seek, and where to. `estimateBps`
 * replaces the player's measurement of the link, which a busy machine drags down.
 * `waitsForChoice` starts playback only after the first forecast, which such a machine delays.
 */
export async function replayViewer(options) {
  const { player: name, folderUrl, viewing, pinned, seek, serviceUrl } = options;
  const video = document.querySelector("video");
  // Not fetched, so that the server counts only what the player and the plug-in ask for.
  const encode = new Encode(new URL(folderUrl), options.info);
  const [errors, warnings, segments] = [[], [], []];
  const makeForecaster = FORECASTERS[options.forecaster ?? "tracker"];
  const { forecaster, observer } = await makeForecaster(serviceUrl, encode.info.video);
  const player = await PLAYERS[name](video, errors);
  if (options.estimateBps) player.fixEstimate(options.estimateBps);
  const ownBufferSetting = player.bufferSetting();
  const steerer = player.steer(forecaster, {
    onsegment: (request) => segments.push(request),
    onerror: (error) => warnings.push(String(error)),
  });

  (function onFrame() {
    observer?.observe({ time: video.currentTime, ...poseAt(viewing, video.currentTime) });
    requestAnimationFrame(onFrame);
  })();
  const stalls = countStalls(video);
  const frames = sampleFrames(video, encode);
  await player.load(folderUrl, encode.info.rungs[pinned]);
  if (options.waitsForChoice) await until(video, () => steerer.choice, errors);
  let endedAtS = 0;
  endOf(video, player).then((timeS) => {
    endedAtS = timeS;
  });
  await video.play();
  if (seek) {
    await until(video, () => video.currentTime > seek[0], errors);
    video.currentTime = seek[1];
  }
  let mostRanges = 0;
  const hasEnded = () => {
    mostRanges = Math.max(mostRanges, bufferedRanges(video).length);
    return endedAtS > video.duration - 0.1;
  };
  await until(video, hasEnded, errors);

  const { totalVideoFrames, droppedVideoFrames } = video.getVideoPlaybackQuality();
  const goalAtEndS = steerer.bufferGoalS;
  steerer.stop();
  const isBufferRestored = player.bufferSetting() === ownBufferSetting;
  const shown = { frames: await Promise.all(frames), totalVideoFrames, droppedVideoFrames };
  await player.destroy();
  return { segments, stalls, mostRanges, goalAtEndS, isBufferRestored, errors, warnings, ...shown };
}

/** A list that gains each wait for data, but for those at the start and after a seek. */
function countStalls(video) {
  const stalls = [];
  video.addEventListener("waiting", () => {
    if (video.seeking || video.currentTime < 0.1) return;
    const [stall, began] = [{ atS: video.currentTime }, performance.now()];
    stalls.push(stall);
    const onEnd = () => Object.assign(stall, { seconds: (performance.now() - began) / 1000 });
    video.addEventListener("playing", onEnd, { once: true });
  });
  return stalls;
}

function sampleFrames(video, encode) {
  const frames = [];
  let lastS = -Infinity;
  video.requestVideoFrameCallback(function onFrame(_, { mediaTime: timeS }) {
    const isNewSegment = encode.indexAt(timeS) !== encode.indexAt(lastS);
    if (isNewSegment || timeS - lastS >= CHECK_EVERY_S) {
      frames.push(lumaHash(video).then((hash) => ({ timeS, hash })));
      lastS = timeS;
    }
    video.requestVideoFrameCallback(onFrame);
  });
  return frames;
}
