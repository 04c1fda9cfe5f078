// The browser beside Python. The tests and the benchmarks make the same comparisons.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { angleBetween, sum } from "./numbers.js";
import { reference } from "./python.js";
import { serve } from "./server.js";

/**
 * A path that moves further in one step is leaping between two distant guesses. There it is so
 * sensitive that turning the poses by 0.0001° moves Python's own path by 0.2°.
 */
const LEAP_DEG = 30;
const SEGMENT = /\/(video-[^/]+)\/(\d+)(?:\.v(\d+))?\.m4s$/;
/** What the simulator counts: all but the manifests and the sound. */
const COUNTED = /\/(video-[^/]+\/[^/]+\.(m4s|mp4)|pages\/.*|audience\/.*|encode\.json)$/;

export function readEncodeInfo(directory) {
  return JSON.parse(readFileSync(join(directory, "encode.json"), "utf8"));
}

/** For each case of poses, how far the browser's forecasts are from Python's at the worst. */
export async function compareForecasts(lab, directory, cases) {
  const cdn = await serve(directory);
  const [{ results }, expected] = await Promise.all([
    lab.run("forecastPoses", { cases, folderUrl: cdn.url }).finally(cdn.close),
    reference("forecast_poses", { directory, cases }),
  ]);
  return results.map((forecasts, index) => {
    const pairs = forecasts.map((forecast, at) => [forecast, expected[index][at]]);
    const worst = (differences) => Math.max(...pairs.flatMap(differences));
    const step = ({ yaw, pitch }, at) => ({ yaw: yaw[at], pitch: pitch[at] });
    const isLeap = (path, at) =>
      angleBetween(step(path, Math.max(at - 1, 0)), step(path, at)) > LEAP_DEG ||
      angleBetween(step(path, Math.min(at + 1, path.yaw.length - 1)), step(path, at)) > LEAP_DEG;
    return {
      forecasts: pairs.length,
      degreesOffLeaps: worst(([a, b]) =>
        a.yaw.map((_, at) => (isLeap(b, at) ? 0 : angleBetween(step(a, at), step(b, at)))),
      ),
      degrees: worst(([a, b]) => a.yaw.map((_, at) => angleBetween(step(a, at), step(b, at)))),
      seconds: worst(([a, b]) => a.times.map((time, at) => Math.abs(time - b.times[at]))),
      share: worst(([a, b]) => a.shares.map((share, at) => Math.abs(share - b.shares[at]))),
      otherVersions: pairs.filter(([a, b]) => a.version !== b.version).length,
    };
  });
}

/**
 * Replay a viewing through a plug-in on a throttled link. The result adds to the page's own report
 * what the server counted, and how many sampled frames were not FFmpeg's decoding of a fetched file.
 */
export async function replay(lab, directory, { link, ...options }) {
  const cdn = await serve(directory, link);
  const info = readEncodeInfo(directory);
  const seen = await lab
    .run("replayViewer", { ...options, info, folderUrl: cdn.url })
    .finally(cdn.close);
  const fetched = cdn.requests
    .filter(({ path, status }) => status === 200 && SEGMENT.test(path))
    .map(({ path }) => SEGMENT.exec(path))
    .map(([, rung, index, version = 0]) => [rung, Number(index), Number(version)]);
  const frames = seen.frames.filter(({ hash }) => hash !== null);
  const hashes = frames.length
    ? await reference("luma_hashes", { directory, segments: fetched })
    : [];
  const known = new Set(hashes.flat());
  return {
    ...seen,
    fetched,
    requests: cdn.requests,
    bytes: sum(cdn.requests.filter(({ path }) => COUNTED.test(path)).map(({ bytes }) => bytes)),
    checkedFrames: frames.length,
    wrongFrames: frames.filter(({ hash }) => !known.has(hash)).length,
  };
}

/** The simulator's bytes and versions for the same viewing and link. */
export async function simulate(directory, traces, { viewing, link, pinned, split }) {
  const { bps, latencyMs: latency_ms } = link;
  const question = {
    directory,
    traces,
    viewer: viewing.viewer,
    bps,
    latency_ms,
    rung: pinned,
    split,
  };
  const rows = await reference("simulate", question);
  return {
    bytes: sum(rows.map((row) => row.bytes + row.steering_bytes)),
    versions: rows.map((row) => row.version),
  };
}
