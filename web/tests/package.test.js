// The package as a user gets it: packed, unpacked into a project, type-checked and bundled.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, before, it } from "node:test";
import { bundle, launch, openWindow, scratchFolder } from "./support/browser.js";
import { encode, writeNoise } from "./support/fixtures.js";
import { serve } from "./support/server.js";

const project = scratchFolder();
const modules = join(project, "node_modules");
const installed = join(modules, "viewcast");

let browser;
before(async () => {
  // `npm test` has just built it.
  const pack = ["pack", "--ignore-scripts", "--json", "--pack-destination", project];
  const [{ filename }] = JSON.parse(execFileSync("npm", pack, { encoding: "utf8" }));
  mkdirSync(installed, { recursive: true });
  execFileSync("tar", ["-xzf", join(project, filename), "-C", installed, "--strip-components=1"]);
  for (const name of ["onnxruntime-web", "hls.js", "shaka-player", "dashjs", "three", "@types"]) {
    symlinkSync(resolve("node_modules", name), join(modules, name));
  }
  cpSync("example", project, { recursive: true });
  // A busy machine would drag down the player's measurement of the link.
  const fastLink = 'Object.defineProperty(Hls.prototype, "bandwidthEstimate", { value: 1e7 });';
  writeFileSync(join(project, "main.js"), fastLink + readFileSync("example/main.js", "utf8"));
  browser = await launch();
});
after(() => browser?.close());

it("has types that fit the real players, three.js and WebXR, and that refuse misuse", () => {
  cpSync("tests/support/usage.ts", join(project, "usage.ts"));
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, types: ["webxr"] };
  writeFileSync(
    join(project, "tsconfig.json"),
    JSON.stringify({ compilerOptions, files: ["usage.ts"] }),
  );
  execFileSync(resolve("node_modules/.bin/tsc"), ["-p", project], { stdio: "inherit" });
});

it("runs the example from static files, and follows an emulated headset", async (t) => {
  process.env.ENCODE = await encode(await writeNoise(), "--versions", 4);
  const site = await serve(await bundle(project));
  t.after(site.close);
  const page = await openWindow(browser, site.url, async (page) => {
    await page.setViewport({ width: 480, height: 240 });
    await page.evaluateOnNewDocument(`${readFileSync("node_modules/iwer/build/iwer.js", "utf8")};
      window.headset = new IWER.XRDevice(IWER.metaQuest3);
      headset.installRuntime({ forceInstall: true });
      // 60° to the right.
      headset.quaternion.set(0, -0.5, 0, Math.sqrt(0.75));
      window.Worker = class extends Worker {
        constructor(...args) {
          super(...args);
          this.addEventListener("message", ({ data }) => (window.hasForecast ||= !!data.outputs?.path));
        }
      };
      URL.createObjectURL = ((own) => (blob) => own((window.lastBlob = blob)))(URL.createObjectURL);`);
  });
  const click = (selector) => page.$eval(selector, (element) => element.click());
  await page.waitForFunction(() => document.querySelector("#VRButton")?.textContent === "ENTER VR");
  await click("#VRButton");
  await page.waitForFunction(() => document.querySelector("#VRButton").textContent === "EXIT VR");
  await page.waitForFunction(() => window.hasForecast, { polling: 100 });
  await click("#play");
  const isDecided = () => /version \d|Segment 5/.test(document.querySelector("output").value);
  await page.waitForFunction(isDecided, { polling: 100 });
  assert.match(await page.$eval("output", ({ value }) => value), /version \d/);

  await click("#save");
  const rows = (await page.evaluate(() => window.lastBlob.text())).trim().split("\n");
  assert.match(rows.at(-1), /^scene-000,\w+,[\d.]+,[\d.]+,60\.00,-?0\.00,/);
});
