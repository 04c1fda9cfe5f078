// The plug-ins' core, against a scripted player on a mock clock.

import assert from "node:assert/strict";
import { it } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { BUFFER_POLICY, bufferGoal, Encode, Steerer } from "viewcast";
import { reference } from "./support/python.js";

const REGIONS = 12 * 24;
const INFO = {
  format_version: 1,
  folder: "f0",
  duration_s: 400,
  segment_s: 4,
  segments: 100,
  page_segments: 8,
  versions: 2,
  rungs: [
    { name: "low", mean_bps: 100_000 },
    { name: "high", mean_bps: 1_000_000 },
  ],
  sound: [],
};
/** Version 1 is cheap in the first region, and version 2 in the second. */
const COSTS = [
  [8, 8],
  [0, 24],
  [24, 0],
].map((first) =>
  Buffer.from(Uint8Array.from({ length: REGIONS }, (_, at) => first[at] ?? 0)).toString("base64"),
);

class Bench {
  manifestUrl = "https://cdn.test/hall/master.m3u8?token=1";
  throughputBps = 50_000_000;
  maxBandwidthBps = Infinity;
  media = { currentTime: 0, playbackRate: 1, buffered: { length: 0 } };
  region = 0;
  goalS = null;
  fetched = [];
  warnings = [];
  answer = async () => ({
    time: this.media.currentTime,
    shares: Array.from({ length: REGIONS }, (_, at) => Number(at === this.region)),
  });

  constructor(t, { info = INFO, refuse = () => false } = {}) {
    this.timers = t.mock.timers;
    this.timers.enable({ apis: ["setInterval", "Date"] });
    t.mock.method(performance, "now", () => Date.now());
    t.mock.method(globalThis, "fetch", async (url) => {
      this.fetched.push(String(url));
      const first_segment = 8 * Number(/pages\/(\d+)/.exec(url)?.[1]);
      const page = { first_segment, segments: Array(8).fill({ costs: COSTS }) };
      const json = async () => (String(url).includes("encode.json") ? info : page);
      return { ok: !refuse(String(url)), status: 404, json };
    });
    const player = {
      media: () => this.media,
      manifestUrl: () => this.manifestUrl,
      throughputBps: () => this.throughputBps,
      maxBandwidthBps: () => this.maxBandwidthBps,
      setBufferGoal: (goalS) => Object.assign(this, { goalS }),
    };
    const onerror = (error) => this.warnings.push(error.message);
    this.steerer = new Steerer(player, { shares: () => this.answer() }, { onerror });
  }

  /** The file's name that the player is sent to. */
  request(index, rung = "high") {
    const url = this.steerer.address(`https://edge.test/hall/f0/${rung}/${index}.m4s?sig=a.m4s`);
    this.media.buffered = { length: 1 };
    return /^https:\/\/edge\.test\/hall\/f0\/\w+\/(.*)\?sig=a\.m4s$/.exec(url)[1];
  }

  async playTo(timeS) {
    while (this.media.currentTime < timeS - 1e-9) {
      this.media.currentTime += 0.1;
      this.timers.tick(100);
      await settle();
    }
  }
}

it("has the simulator's buffer policy", async () => {
  const links = [0, 1e6, 3e6, 5e6, 9e6, 3e7, 1e9].flatMap((bps) => [
    [bps, 1e6, 4],
    [bps, 3e5, 2],
  ]);
  const { goals, ...constants } = await reference("buffer_policy", { links });
  assert.deepEqual(Object.values(BUFFER_POLICY), Object.values(constants));
  for (const [index, [throughputBps, rungBps, segmentS]] of links.entries()) {
    const goalS = bufferGoal({ throughputBps, rungBps, segmentS });
    assert.equal(goalS?.toFixed(6), goals[index]?.toFixed(6));
  }
});

it("chooses by the forecast of the last moment, and keeps the host and the query", async (t) => {
  const bench = new Bench(t);
  assert.equal(bench.request(0), "0.m4s");
  await bench.playTo(2.5);
  assert.ok(Math.abs(bench.goalS - (0.75 + 2 * (4 / 50))) < 0.05);
  bench.region = 1;
  await bench.playTo(3.1);
  assert.equal(bench.request(1), "1.v2.m4s");
  bench.region = 0;
  await bench.playTo(6.9);
  assert.equal(bench.request(2, "low"), "2.v1.m4s");
  assert.deepEqual(bench.fetched, [
    "https://cdn.test/hall/encode.json?token=1",
    "https://cdn.test/hall/f0/pages/0.json?token=1",
  ]);
  for (const path of ["f0/audio0/3.m4s", "f0/high/init.mp4", "f1/high/3.m4s", "ad.mp4"]) {
    assert.equal(bench.steerer.address(`https://edge.test/${path}`), `https://edge.test/${path}`);
  }
  bench.steerer.stop();
  assert.equal(bench.goalS, null);
  assert.deepEqual(bench.warnings, []);
});

it("gives the audience's version far ahead of the playhead, and after a seek", async (t) => {
  const bench = new Bench(t);
  bench.request(0);
  await bench.playTo(0.5);
  assert.equal(bench.request(1), "1.m4s");
  await bench.playTo(2);
  bench.media.currentTime = 8.5;
  assert.equal(bench.request(2), "2.m4s");
  await bench.playTo(10.9);
  assert.equal(bench.request(3), "3.v1.m4s");
});

it("leaves a slow link alone, unless the player keeps to a rung that it carries well", async (t) => {
  const bench = Object.assign(new Bench(t), { throughputBps: 1_500_000 });
  bench.request(0, "low");
  await bench.playTo(2.9);
  assert.deepEqual([bench.goalS, bench.request(1, "low")], [null, "1.m4s"]);
  assert.equal(bench.fetched.length, 1, "it fetches nothing but encode.json");
  bench.maxBandwidthBps = 150_000;
  await bench.playTo(6.9);
  assert.equal(bench.request(2, "low"), "2.v1.m4s");
});

it("leaves time for the top rung while the player is still on a low one", async (t) => {
  const bench = Object.assign(new Bench(t), { throughputBps: 8_000_000 });
  bench.request(0, "low");
  await bench.playTo(1);
  assert.equal(bench.goalS, bufferGoal({ throughputBps: 8e6, rungBps: 1e6, segmentS: 4 }));
});

it("lengthens the buffer with the speed of playback", async (t) => {
  const bench = new Bench(t);
  bench.request(0);
  await bench.playTo(0.5);
  const usualS = bench.goalS;
  bench.media.playbackRate = 2;
  await bench.playTo(1);
  assert.ok(Math.abs(bench.goalS - 2 * usualS) < 0.3);
});

it("gives the buffer back while a hidden tab's timers are slowed", async (t) => {
  const bench = new Bench(t);
  globalThis.document = { hidden: true };
  t.after(() => delete globalThis.document);
  bench.request(0);
  await bench.playTo(0.5);
  assert.notEqual(bench.goalS, null, "a page in a headset may count as hidden, yet run freely");
  t.mock.method(performance, "now", () => 10 * Date.now());
  await bench.playTo(1);
  assert.equal(bench.goalS, null);
});

const TROUBLES = {
  fails: [async () => Promise.reject(new Error("No model.")), /No model/],
  throws: [() => assert.fail("A bug."), /A bug/],
  "has old poses": [async () => ({ time: 100, shares: [] }), /observe\(\)/],
  "has the wrong grid": [async () => ({ time: 1, shares: [1] }), /1 shares for 288/],
};
for (const [trouble, [answer, warning]] of Object.entries(TROUBLES)) {
  it(`goes back to a deep buffer while the forecaster ${trouble}, and recovers`, async (t) => {
    const bench = new Bench(t);
    const working = bench.answer;
    bench.answer = answer;
    bench.request(0);
    await bench.playTo(2.9);
    assert.deepEqual([bench.goalS, bench.request(1)], [null, "1.m4s"]);
    assert.equal(bench.warnings.length, 1);
    assert.match(bench.warnings[0], warning);
    bench.answer = working;
    await bench.playTo(6.9);
    assert.equal(bench.request(2), "2.v1.m4s");
    assert.notEqual(bench.goalS, null);
  });
}

it("does not wait for a late forecast, nor use it when it comes", async (t) => {
  const bench = new Bench(t);
  const [early, late] = [await bench.answer(), []];
  bench.answer = () => new Promise((resolve) => late.push(resolve));
  bench.request(0);
  await bench.playTo(2.8);
  assert.deepEqual([bench.goalS, late.length], [null, 1]);
  late[0](early);
  await settle();
  assert.equal(bench.request(1), "1.m4s");
});

it("answers a retry with the audience's version, and rests", async (t) => {
  const bench = new Bench(t);
  bench.request(0);
  await bench.playTo(2.9);
  assert.deepEqual([bench.request(1), bench.request(1), bench.goalS], ["1.v1.m4s", "1.m4s", null]);
  assert.match(bench.warnings.join(), /1\.v1\.m4s did not arrive/);
  bench.request(9);
  await bench.playTo(38.9);
  assert.equal(bench.request(10), "10.v1.m4s");
});

const UNSTEERABLE = {
  "has no encode.json": [{ refuse: () => true }, /encode\.json gave status 404/],
  "lacks its pages": [{ refuse: (url) => url.includes("pages") }, /pages\/0\.json gave status/],
  "is of a later format": [{ info: { ...INFO, format_version: 2 } }, /format 2/],
  "has no versions": [{ info: { ...INFO, versions: 0 } }, /^$/],
  "was encoded again since its manifest was cached": [{ info: { ...INFO, folder: "f1" } }, /^$/],
};
for (const [fault, [options, warning]] of Object.entries(UNSTEERABLE)) {
  it(`plays as ever if the video ${fault}`, async (t) => {
    const bench = new Bench(t, options);
    bench.request(0);
    await bench.playTo(2.9);
    assert.deepEqual([bench.goalS, bench.request(1)], [null, "1.m4s"]);
    assert.match(bench.warnings.join(), warning);
    await bench.playTo(30);
    assert.ok(bench.fetched.length < 12, "it does not hammer the server");
  });
}

it("follows the player to another video", async (t) => {
  const bench = new Bench(t);
  bench.request(0);
  await bench.playTo(2.9);
  bench.manifestUrl = "https://cdn.test/next/manifest.mpd";
  assert.equal(bench.request(1), "1.m4s");
  assert.equal(bench.fetched.at(-1), "https://cdn.test/next/encode.json");
});

it("keeps a few pages, however long the video", async (t) => {
  const bench = new Bench(t);
  const encode = await Encode.open(bench.manifestUrl);
  for (let index = 0; index < INFO.segments; index++) await encode.costs(index);
  assert.equal(bench.fetched.length, 1 + 13);
  await encode.costs(0);
  assert.equal(bench.fetched.length, 1 + 14);
});
