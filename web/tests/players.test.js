// The three players, with no plug-in, on what `viewcast encode` writes.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { startLab } from "./support/browser.js";
import { encode, generateScene, SECONDS, writeNoise } from "./support/fixtures.js";
import { serve } from "./support/server.js";

const SOURCES = {
  "an ambisonic source": async () => (await generateScene()).source,
  "a source at 29.97 fps": writeNoise,
};

let lab;
before(async () => {
  lab = await startLab();
});
after(() => lab?.close());

describe("unmodified players", { concurrency: true }, () => {
  for (const [source, write] of Object.entries(SOURCES)) {
    const encoded = write().then((path) => encode(path, "--segment", 2));

    for (const player of ["hls.js", "Shaka", "Shaka on HLS", "dash.js"]) {
      it(`${player} plays ${source} with sound, through rung switches and seeks`, async (t) => {
        const cdn = await serve(await encoded);
        t.after(cdn.close);
        const seen = await lab.run("switchAndSeek", { player, folderUrl: cdn.url });

        assert.deepEqual([...seen.errors, ...seen.uncaught], []);
        assert.deepEqual(seen.steps, [
          { step: "start", height: 48 },
          { step: "switch", height: 96 },
          { step: "seek ahead", height: 96 },
          { step: "seek back", height: 96 },
          { step: "switch down", height: 48 },
        ]);
        assert.equal(seen.rangesAtSwitch.length, 1, "the switch leaves no gap");
        assert.ok(seen.rangesAtSwitch[0][0] < 0.01, "the media starts at 0");
        assert.ok(Math.abs(seen.endedAtS - SECONDS) < 0.1, `it ends at ${seen.endedAtS} s`);
        assert.equal(seen.channels, 2, "stereo is the default");
        assert.deepEqual(
          cdn.requests.filter(({ status, path }) => status !== 200 || /\.v\d/.test(path)),
          [],
        );
      });
    }
  }
});
