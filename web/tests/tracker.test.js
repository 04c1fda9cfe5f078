// The tracker in a real browser, beside Python's.

import assert from "node:assert/strict";
import { after, before, it } from "node:test";
import { startLab } from "./support/browser.js";
import { compareForecasts } from "./support/comparing.js";
import { encode, generateScene, SECONDS } from "./support/fixtures.js";
import { seededRandom } from "./support/numbers.js";

/** With these, the audience spans several pages. */
const SEGMENT_S = 1;

/** A wandering head, and playback that `disturb` may change at any pose. */
function poses({ seed, rateHz, seconds = 20, hasClock = true, hasGaze = false, disturb }) {
  const random = seededRandom(seed);
  const now = { clock: 100, time: 0, speed: 1, yaw: 170, pitch: 0, turn: 0, nod: 0 };
  const all = [];
  while (all.length < seconds * rateHz) {
    const elapsed = (0.8 + 0.4 * random()) / rateHz;
    now.turn += 300 * (random() - 0.5) * elapsed ** 0.5 - now.turn * elapsed;
    now.nod += 100 * (random() - 0.5) * elapsed ** 0.5 - (now.nod + now.pitch) * elapsed;
    now.clock += elapsed;
    now.time += now.speed * elapsed;
    now.yaw += now.turn * elapsed;
    now.pitch = Math.max(-80, Math.min(now.pitch + now.nod * elapsed, 80));
    if (random() < elapsed / 2) disturb?.(now, random);
    const { time, yaw, pitch } = now;
    const pose = { time, yaw, pitch, clock: hasClock ? now.clock : null };
    if (hasGaze && random() > 0.3) {
      Object.assign(pose, { gaze_yaw: yaw + now.turn / 4, gaze_pitch: pitch + 5 });
    }
    const isAsked = all.length < 2 || random() < 1.5 * elapsed;
    const next = Math.floor(time / SEGMENT_S) + Math.ceil(7 * random());
    if (isAsked && next < SECONDS / SEGMENT_S) pose.asksFor = next;
    all.push(pose);
  }
  return all;
}

const pause = (now) => Object.assign(now, { speed: now.speed ? 0 : 1 });
const seek = (now, random) => Object.assign(now, { time: 15 * random() });
const changeSpeed = (now, random) => {
  Object.assign(now, { speed: [0.5, 1, 1.5, 2][Math.floor(4 * random())] });
};
const recentre = (now, random) => Object.assign(now, { yaw: 360 * random() });
const loseTracking = (now) =>
  Object.assign(now, { clock: now.clock + 1, time: now.time + now.speed });
const anything = (now, random) => {
  [pause, seek, changeSpeed, recentre, loseTracking][Math.floor(5 * random())](now, random);
};

const CASES = {
  "at 90 Hz": { rateHz: 90 },
  "at 2 Hz with no clock": { rateHz: 2, hasClock: false },
  "with no audience": { rateHz: 30, withAudience: false },
  "with gaze and blinks": { rateHz: 60, hasGaze: true },
  "through pauses": { rateHz: 60, disturb: pause },
  "through pauses with no clock": { rateHz: 30, hasClock: false, disturb: pause },
  "through seeks": { rateHz: 30, disturb: seek },
  "through changes of speed": { rateHz: 30, disturb: changeSpeed },
  "through recentrings": { rateHz: 72, disturb: recentre },
  "through lost tracking": { rateHz: 30, disturb: loseTracking },
  "through all of these": { rateHz: 40, seconds: 90, hasGaze: true, disturb: anything },
  "through all of these with no clock": {
    rateHz: 20,
    seconds: 90,
    hasClock: false,
    disturb: anything,
  },
};

let lab;
let differences;
before(async () => {
  lab = await startLab();
  const { source, traces } = await generateScene();
  const directory = await encode(
    source,
    "--audience",
    traces,
    "--versions",
    4,
    "--segment",
    SEGMENT_S,
  );
  const cases = Object.values(CASES).map(({ withAudience = true, ...options }, index) => ({
    withAudience,
    poses: poses({ seed: index + 1, ...options }),
  }));
  differences = await compareForecasts(lab, directory, cases);
});
after(() => lab?.close());

for (const [index, name] of Object.keys(CASES).entries()) {
  it(`forecasts in its worker as Python does, ${name}`, () => {
    const { forecasts, degrees, degreesOffLeaps, seconds, share, otherVersions } =
      differences[index];
    assert.ok(forecasts >= 10);
    assert.ok(degreesOffLeaps < 0.1, `the paths differ by ${degreesOffLeaps}°`);
    assert.ok(degrees < 2, `at a leap, the paths differ by ${degrees}°`);
    assert.ok(seconds < 1e-6, `the times differ by ${seconds} s`);
    // The graph rounds a component's centre to a whole degree.
    assert.ok(share < 0.001, `a share differs by ${share}`);
    assert.ok(otherVersions <= 1, "only a near tie may go the other way");
  });
}

it("says what is wrong when it is misused", async () => {
  const { messages, firstYaws, uncaught } = await lab.run("misuseTracker", {});
  assert.match(messages.noPoses, /observe\(\) first/);
  assert.match(messages.onlyLostPoses, /observe\(\) first/);
  assert.match(messages.closed, /closed/);
  assert.match(messages.noModel, /missing\.onnx gave status 404/);
  assert.match(messages.notAModel, /index\.html is no graph/);
  assert.equal(firstYaws[0], firstYaws[1]);
  assert.ok(Math.abs(firstYaws[0] - 40) < 1);
  assert.deepEqual(uncaught, []);
});
