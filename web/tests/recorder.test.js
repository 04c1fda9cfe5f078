// Every log here goes through the real `viewcast import`, with no options.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { Recorder } from "viewcast";
import { scratchFolder } from "./support/browser.js";
import { angleBetween } from "./support/numbers.js";
import { reference, viewcast } from "./support/python.js";

const FRAME_S = 1 / 72;
const headAt = (time) => ({ yaw: 150 + 9 * time, pitch: 30 * Math.sin(time / 2), roll: 5 });

/** Drives a recorder as a headset's render loop would. */
class Viewing {
  clock = 86_400;
  time = 0;

  constructor(ids) {
    this.recorder = new Recorder(ids);
  }

  play(seconds, { speed = 1, pose = headAt } = {}) {
    for (let waited = 0; waited < seconds; waited += FRAME_S) {
      this.recorder.observe({ time: this.time, clock: this.clock, ...pose(this.time, waited) });
      this.clock += FRAME_S;
      this.time += speed * FRAME_S;
    }
    return this;
  }
}

/** Import one file, or a folder of several. Rows gain `yaw` and `pitch`. */
async function imported(...texts) {
  const folder = scratchFolder();
  const [logs, table] = [join(folder, "logs"), join(folder, "views.parquet")];
  mkdirSync(logs);
  for (const [index, text] of texts.entries()) writeFileSync(join(logs, `part${index}.csv`), text);
  await viewcast("import", texts.length > 1 ? logs : join(logs, "part0.csv"), "-o", table);
  const rows = await reference("read_table", { path: table });
  return rows.map((row) => ({ ...row, ...fromUv(row.u, row.v) }));
}

const fromUv = (u, v) => ({ yaw: 360 * (u - 0.5), pitch: 180 * (0.5 - v) });
const steps = (rows) => rows.map(({ time }) => Math.round(5 * time));
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

describe("the recorder's logs", { concurrency: 2 }, () => {
  it("hold the head's path across the seam, at any speed, with no wall time", async () => {
    const text = new Viewing({ video: "hall" }).play(5).play(2, { speed: 3 }).recorder.take();
    const rows = await imported(text);
    assert.deepEqual(steps(rows), range(0, 55));
    for (const row of rows) assert.ok(angleBetween(row, headAt(row.time)) < 0.05);
    assert.equal(Math.round(rows[7].roll), 5);
    assert.match(text.split("\n")[1], /^hall,[0-9a-f]{16},0\.000,0\.000,/);
    assert.ok(text.split("\n").length < 11 * 11, "about ten rows a second of video");
  });

  it("keep small angles in degrees", async () => {
    const still = (time) => ({ yaw: 1 + time / 10, pitch: 0.5 });
    const rows = await imported(
      new Viewing({ video: "v" }).play(4, { pose: still }).recorder.take(),
    );
    for (const row of rows) assert.ok(angleBetween(row, still(row.time)) < 0.02);
  });

  it("show a pause, a seek and a replay, none of them as a turn", async () => {
    const viewing = new Viewing({ video: "hall" }).play(3.1, {
      pose: () => ({ yaw: 0, pitch: 0 }),
    });
    viewing.play(600, { speed: 0, pose: (_, waited) => ({ yaw: waited / 6, pitch: 0 }) });
    viewing.play(2, { pose: () => ({ yaw: 100, pitch: 0 }) });
    viewing.time = 20;
    viewing.play(2, { pose: () => ({ yaw: -100, pitch: 0 }) });
    viewing.time = 1;
    viewing.play(2, { pose: () => ({ yaw: 50, pitch: 0 }) });
    const text = viewing.recorder.take();
    assert.ok(text.split("\n").length < 100, "a long pause adds one row");

    const rows = await imported(text);
    assert.deepEqual([...new Set(rows.map(({ yaw }) => Math.round(yaw) + 0))], [0, 100, -100, 50]);
    assert.equal(new Set(rows.map(({ viewing }) => viewing)).size, 2);
    const turn = rows.findIndex(({ yaw }) => yaw > 99);
    assert.ok(steps(rows)[turn] - steps(rows)[turn - 1] > 1, "a step is absent at the pause");
    assert.ok(!rows.some(({ time }) => time > 5.2 && time < 20));
  });

  it("hold gaze through blinks, and skip lost tracking", async () => {
    const pose = (time) => ({
      ...headAt(time),
      ...(time > 3 && time < 4 && { yaw: Number.NaN }),
      gaze_yaw: time > 1 && time < 1.3 ? Number.NaN : -40,
      gaze_pitch: 10,
    });
    const rows = await imported(new Viewing({ video: "v" }).play(6, { pose }).recorder.take());
    assert.ok(!steps(rows).includes(17));
    assert.ok(angleBetween(fromUv(rows[2].gaze_u, rows[2].gaze_v), { yaw: -40, pitch: 10 }) < 0.01);
  });

  it("may be sent in parts, into one file or many, and keep ids as text", async () => {
    const ids = ["007", 'a,"b";c', "=1+1", "'=x", "NA", "é 東京"];
    const viewings = ids.map((id) => new Viewing({ video: id, viewer: id }));
    const parts = [0, 1, 2].flatMap(() => viewings.map((each) => each.play(2).recorder.take()));
    assert.equal(viewings[0].recorder.take(), "");
    for (const rows of await Promise.all([imported(parts.join("")), imported(...parts)])) {
      for (const id of ids) {
        const own = rows.filter(({ video, viewer }) => video === id && viewer === id);
        assert.deepEqual(steps(own), range(0, 30), id);
      }
    }
  });
});

it("refuses an impossible id or pose, with the cause", () => {
  assert.throws(() => new Recorder({}), /video must be one line of text/);
  assert.throws(() => new Recorder({ video: "a", viewer: "b\nc" }), /viewer must be/);
  const recorder = new Recorder({ video: "a" });
  assert.throws(() => recorder.observe({ time: 0, yaw: 3, pitch: 131 }), /swapped/);
  assert.throws(() => recorder.observe({ time: Date.now(), yaw: 0, pitch: 0 }), /Give seconds/);
  assert.throws(() => recorder.observe({ time: 0, pitch: 0 }), /yaw is undefined/);
  assert.equal(recorder.take(), "");
});
