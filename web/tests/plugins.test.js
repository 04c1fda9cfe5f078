// Generated viewers through each plug-in, in a real browser and on a throttled link. This is the
// short form of benchmarks/replay.js. It leaves stalls to that, as they depend on the machine's load.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { after, before, describe, it } from "node:test";
import { pathToFileURL } from "node:url";
import { Encode } from "viewcast";
import { startLab } from "./support/browser.js";
import { readEncodeInfo, replay, simulate } from "./support/comparing.js";
import { encode, generateScene, SECONDS, writeNoise } from "./support/fixtures.js";
import { sum } from "./support/numbers.js";
import { reference, startService } from "./support/python.js";

const SEGMENTS = SECONDS / 4;
const link = { bps: 20e6, latencyMs: 20 };
const pinned = 1;

let lab;
let directory;
let viewing;
let simulated;
before(async () => {
  const [{ traces }, source] = await Promise.all([generateScene(), writeNoise()]);
  directory = await encode(source, "--audience", traces, "--versions", 4);
  [viewing] = await reference("read_viewings", { directory, traces, count: 1 });
  [lab, simulated] = await Promise.all([
    startLab(),
    simulate(directory, traces, { viewing, link, pinned }),
  ]);
});
after(() => lab?.close());

const versions = ({ fetched }) => fetched.map(([, , version]) => version);
const play = (player, options) =>
  replay(lab, directory, {
    player,
    viewing,
    link,
    pinned,
    estimateBps: link.bps / 4,
    waitsForChoice: true,
    ...options,
  });

/** The size of the pinned rung's segments in these versions. */
function bytesOf(versions) {
  const encode = new Encode(pathToFileURL(`${directory}/`), readEncodeInfo(directory));
  const { name } = encode.info.rungs[pinned];
  const file = (version, index) => new URL(encode.segmentUrl(name, index, version));
  return sum(versions.map(file).map((url) => statSync(url).size));
}

function assertPlayedWhole(seen) {
  assert.deepEqual(seen.uncaught, []);
  assert.equal(seen.mostRanges, 1, "there is never a gap");
  assert.deepEqual(
    seen.fetched.map(([, index]) => index),
    [...Array(SEGMENTS).keys()],
  );
  assert.ok(seen.checkedFrames >= SEGMENTS);
  assert.equal(seen.wrongFrames, 0, "frames are those of the fetched versions, bit for bit");
  assert.ok(seen.isBufferRestored);
}

describe("the plug-ins", { concurrency: true }, () => {
  for (const player of ["hls.js", "Shaka", "Shaka on HLS", "dash.js"]) {
    it(`steer ${player} with no gap, for the simulator's bytes`, async () => {
      const seen = await play(player);
      assertPlayedWhole(seen);
      assert.deepEqual([...seen.errors, ...seen.warnings], []);
      assert.ok(versions(seen).some(Boolean), "some segment is steered");
      assert.deepEqual(
        seen.segments.map(({ version }) => version),
        versions(seen),
      );
      // Which version wins may turn on the moment of a request, so that is allowed for.
      const expected = simulated.bytes + bytesOf(versions(seen)) - bytesOf(simulated.versions);
      assert.ok(Math.abs(seen.bytes / expected - 1) < 0.01, `${seen.bytes} for ${expected} bytes`);
    });
  }

  for (const player of ["hls.js", "Shaka", "dash.js"]) {
    it(`steer ${player} again after a seek, while it chooses the rungs`, async () => {
      const seen = await play(player, { pinned: undefined, seek: [1, 12.5] });
      assert.deepEqual([...seen.errors, ...seen.uncaught, seen.wrongFrames], [0]);
      assert.ok(seen.fetched.some(([, index, version]) => index > 3 && version > 0));
    });

    it(`let ${player} play on when the server refuses every version`, async () => {
      const refuse = (path) => (/\.v\d+\.m4s$/.test(path) ? 403 : 0);
      const seen = await play(player, { link: { ...link, refuse } });
      assertPlayedWhole(seen);
      assert.equal(seen.requests.filter(({ status }) => status === 403).length, 1);
    });
  }

  for (const [player, forecaster] of [
    ["hls.js", "silent"],
    ["dash.js", "tracker with no model"],
  ]) {
    it(`give ${player} its own buffer back when the forecaster is ${forecaster}`, async () => {
      const seen = await play(player, { forecaster, waitsForChoice: false });
      assertPlayedWhole(seen);
      assert.deepEqual([seen.goalAtEndS, ...seen.errors], [null]);
      assert.ok(!versions(seen).some(Boolean));
    });
  }

  it("steer by the service's forecasts through its client", async (t) => {
    const service = await startService("--allow-origin", new URL(lab.site.url).origin);
    t.after(service.stop);
    const seen = await play("hls.js", { forecaster: "service", serviceUrl: service.url });
    assertPlayedWhole(seen);
    assert.ok(versions(seen).some(Boolean));
  });
});
