// Tiny generated videos, encoded by the real command.

import { join } from "node:path";
import { scratchFolder } from "./browser.js";
import { reference, viewcast } from "./python.js";

export const VIDEO = "scene-000";
export const SECONDS = 24;

/** A scene with ambisonic sound at 10 frames a second, and simulated viewers of it. */
export async function generateScene() {
  const folder = scratchFolder();
  await viewcast("generate", "-o", folder, "--videos", 1, "--seconds", SECONDS, "--rate", 10);
  return { source: join(folder, "videos", `${VIDEO}.mp4`), traces: join(folder, "traces.parquet") };
}

/** A video at 29.97 frames a second with stereo sound, and detail enough to load a link. */
export async function writeNoise() {
  const path = join(scratchFolder(), `${VIDEO}.mp4`);
  await reference("write_noise", { path, seconds: SECONDS });
  return path;
}

export async function encode(source, ...options) {
  const folder = join(scratchFolder(), "encode");
  await viewcast("encode", source, "--rung", "48:30", "--rung", "96:20", ...options, "-o", folder);
  return folder;
}
