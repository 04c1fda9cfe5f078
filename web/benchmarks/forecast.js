// The tracker in a real browser, on held-out viewers: its distance from Python's forecasts, its
// time, and its download. It prints the tables of benchmarks/browser.md.
//
//   node benchmarks/forecast.js --traces FILE --split FILE [--browser firefox] ENCODE
//   node benchmarks/forecast.js --sizes

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { brotliCompressSync, constants, gzipSync } from "node:zlib";
import { bundle, startLab } from "../tests/support/browser.js";
import { compareForecasts, readEncodeInfo } from "../tests/support/comparing.js";
import { poseAt, quantile, sum } from "../tests/support/numbers.js";
import { reference } from "../tests/support/python.js";
import { serve } from "../tests/support/server.js";
import { printTable } from "./tables.js";

const RATE_HZ = 30;
const VIEWERS = 5;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    traces: { type: "string" },
    split: { type: "string" },
    browser: { type: "string", default: "chromium" },
    sizes: { type: "boolean", default: false },
  },
});

if (options.sizes) printTable(await downloadSizes());
else printTable([await measure(positionals[0])]);

async function measure(directory) {
  const info = readEncodeInfo(directory);
  const { traces, split } = options;
  const viewings = await reference("read_viewings", { directory, traces, split, count: VIEWERS });
  const cases = viewings.map((viewing) => ({ withAudience: true, poses: posesOf(viewing, info) }));
  const lab = await startLab(options.browser);
  const differences = await compareForecasts(lab, directory, cases);
  const cdn = await serve(directory);
  const timed = await lab.run("timeForecasts", { poses: cases[0].poses, folderUrl: cdn.url });
  const browser = await lab.browser.version();
  await Promise.all([cdn.close(), lab.close()]);

  // A browser rounds its clock, to 0.1 ms or more, so the mean says more than the median.
  const mean = (values) => (sum(values) / values.length).toFixed(2);
  return {
    browser,
    forecasts: sum(differences.map(({ forecasts }) => forecasts)),
    "furthest from Python, °": Math.max(...differences.map(({ degrees }) => degrees)).toFixed(4),
    "other version chosen": sum(differences.map(({ otherVersions }) => otherVersions)),
    "in the worker, ms": mean(timed.workerMs),
    "round trip, ms": mean(timed.roundTripMs),
    "its 99th percentile, ms": quantile(timed.roundTripMs, 0.99).toFixed(1),
    "observe, µs": (1000 * timed.observeMs).toFixed(1),
    "start, ms": timed.loadMs.toFixed(0),
  };
}

/** A pose for each frame. Twice a second, one asks for the next segment. */
function posesOf(viewing, { duration_s, segment_s, segments }) {
  return Array.from({ length: Math.floor(duration_s * RATE_HZ) }, (_, frame) => {
    const time = frame / RATE_HZ;
    const next = Math.floor(time / segment_s) + 1;
    const isAsked = frame % (RATE_HZ / 2) === 0 && next < segments;
    return { time, clock: time, ...poseAt(viewing, time), ...(isAsked && { asksFor: next }) };
  });
}

/** The files that Vite makes of a page which uses the tracker and one plug-in, and nothing else. */
async function downloadSizes() {
  const assets = join(await bundle(join(import.meta.dirname, "smallest-page")), "assets");
  const params = { [constants.BROTLI_PARAM_QUALITY]: 9 };
  const kB = ({ length }) => (length / 1000).toFixed(0);
  return readdirSync(assets).map((name) => {
    const bytes = readFileSync(join(assets, name));
    return {
      file: name.replace(/-[\w-]{8}\./, "."),
      kB: kB(bytes),
      "with gzip": kB(gzipSync(bytes)),
      "with Brotli": kB(brotliCompressSync(bytes, { params })),
    };
  });
}
