// Replays held-out viewers through each plug-in in a real browser, in real time, beside the
// simulator. It prints the tables of benchmarks/browser.md.
//
//   node benchmarks/replay.js --traces FILE --split FILE [--browser firefox] [--top-rung] ENCODE...

import { parseArgs } from "node:util";
import { startLab } from "../tests/support/browser.js";
import { readEncodeInfo, replay, simulate } from "../tests/support/comparing.js";
import { quantile, sum } from "../tests/support/numbers.js";
import { reference } from "../tests/support/python.js";
import { printTable } from "./tables.js";

const { values: options, positionals: directories } = parseArgs({
  allowPositionals: true,
  options: {
    traces: { type: "string" },
    split: { type: "string" },
    browser: { type: "string", default: "chromium" },
    player: { type: "string", multiple: true, default: ["hls.js", "Shaka", "dash.js"] },
    viewers: { type: "string", default: "1" },
    // The link's rate, as a multiple of the top rung's mean.
    headroom: { type: "string", default: "12" },
    "latency-ms": { type: "string", default: "40" },
    "top-rung": { type: "boolean", default: false },
    verbose: { type: "boolean", default: false },
  },
});
const { traces, split } = options;

const lab = await startLab(options.browser);
console.log(`${await lab.browser.version()}\n`);
const rows = [];
for (const directory of directories) {
  const info = readEncodeInfo(directory);
  const pinned = options["top-rung"] ? info.rungs.length - 1 : undefined;
  const bps = Number(options.headroom) * info.rungs.at(-1).mean_bps;
  const link = { bps, latencyMs: Number(options["latency-ms"]) };
  const count = Number(options.viewers);
  for (const viewing of await reference("read_viewings", { directory, traces, split, count })) {
    const simulated = await simulate(directory, traces, { viewing, link, pinned, split });
    // Each player has a window, a server and a link of its own.
    const replays = options.player.map((player) =>
      replay(lab, directory, { player, viewing, link, pinned }),
    );
    for (const [index, seen] of (await Promise.all(replays)).entries()) {
      const player = options.player[index];
      if (options.verbose) {
        const shown = seen.segments.map(
          (s) => `${s.index}:${s.rung}:v${s.version}@${s.leadS.toFixed(1)}`,
        );
        console.error(player, shown.join(" "), seen.stalls, simulated.versions.join(" "));
      }
      const run = { video: info.video, "Mbit/s": (bps / 1e6).toFixed(0), viewer: viewing.viewer };
      rows.push({ ...run, player, ...summary(seen, simulated) });
    }
  }
}
await lab.close();
printTable(rows);

function summary(seen, simulated) {
  const played = new Map(seen.fetched.map(([, index, version]) => [index, version]));
  const versions = [...played.values()];
  const alike = [...played].filter(([index, version]) => simulated.versions[index] === version);
  const stalledS = sum(seen.stalls.map(({ seconds }) => seconds ?? 0));
  return {
    MB: (seen.bytes / 1e6).toFixed(2),
    "of the simulator's": (seen.bytes / simulated.bytes).toFixed(3),
    "changes of version": versions.filter((version, at) => at && version !== versions[at - 1])
      .length,
    "same version": `${alike.length} of ${played.size}`,
    "median lead, s": quantile(
      seen.segments.map(({ leadS }) => leadS),
      0.5,
    ).toFixed(1),
    gaps: seen.mostRanges - 1,
    stalls: seen.stalls.length ? `${seen.stalls.length} (${stalledS.toFixed(1)} s)` : 0,
    "wrong frames": seen.checkedFrames
      ? `${seen.wrongFrames} of ${seen.checkedFrames}`
      : "not read",
    "dropped frames": `${Math.round((100 * seen.droppedVideoFrames) / seen.totalVideoFrames)}%`,
    errors: [...seen.errors, ...seen.warnings, ...seen.uncaught].join("; ") || 0,
  };
}
