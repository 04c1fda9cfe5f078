// Gathers the package in dist/: this folder's sources, the files that it shares with the Python
// package, declarations made from their JSDoc, and the model. It needs `viewcast` on PATH.

import { execFileSync } from "node:child_process";
import { cpSync, rmSync } from "node:fs";

const PYTHON_PACKAGE = "../src/viewcast";
const PARTS = {
  dist: "src",
  "dist/shared": `${PYTHON_PACKAGE}/serving/static/shared`,
  "dist/viewcast.js": `${PYTHON_PACKAGE}/serving/static/viewcast.js`,
  "dist/MODEL.md": `${PYTHON_PACKAGE}/forecasting/weights/crowd/README.md`,
  "dist/LICENSE": "../LICENSE",
};

rmSync("dist", { recursive: true, force: true });
for (const [target, source] of Object.entries(PARTS)) cpSync(source, target, { recursive: true });
execFileSync("viewcast", ["export", "crowd", "-o", "dist/crowd.onnx"], { stdio: "inherit" });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"], {
  stdio: "inherit",
});
