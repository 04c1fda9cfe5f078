import { Encode } from "viewcast";
import { PLAYERS } from "./players.js";
import { bufferedRanges, endOf, listenTo, until } from "./watching.js";

/**
 * With no plug-in: start on the lowest rung, play across a switch to the highest, seek ahead,
 * play to the end, seek back, and switch down. Each
 * step waits for its picture and for sound.
 */
export async function switchAndSeek({ player: name, folderUrl }) {
  const video = document.querySelector("video");
  const errors = [];
  const { rungs } = (await Encode.open(folderUrl)).info;
  const [low, high] = [rungs[0], rungs.at(-1)];
  const isHeard = listenTo(video);
  const player = await PLAYERS[name](video, errors);
  // Otherwise the whole video would be buffered before the switch and the seeks.
  player.limitBuffer(2);
  const steps = [];
  async function playOn(step) {
    await until(video, () => !video.seeking && video.readyState > 2, errors);
    const fromS = video.currentTime;
    await until(video, () => video.currentTime > fromS + 0.3 && isHeard(), errors);
    steps.push({ step, height: video.videoHeight });
  }

  await player.load(folderUrl, low);
  await video.play();
  await playOn("start");
  player.pin(high);
  await until(video, () => video.videoHeight === high.frame_height, errors);
  await playOn("switch");
  const rangesAtSwitch = bufferedRanges(video);

  const ended = endOf(video, player);
  video.currentTime = video.duration - 3;
  await playOn("seek ahead");
  const endedAtS = await ended;
  video.currentTime = video.duration / 2 + 0.7;
  await until(video, () => !video.seeking, errors);
  steps.push({ step: "seek back", height: video.videoHeight });
  // While paused, so that a slow page does not play past the unbuffered part first.
  player.pin(low);
  await video.play();
  await until(video, () => video.videoHeight === low.frame_height, errors);
  await playOn("switch down");
  return { steps, rangesAtSwitch, endedAtS, channels: player.channels(), errors };
}
