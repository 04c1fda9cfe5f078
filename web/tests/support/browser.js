// A real browser, and pages bundled as a user's would be.

import { accessSync, constants, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import puppeteer from "puppeteer-core";
import { build } from "vite";
import { serve } from "./server.js";

/** Long enough for a machine under load. Only a hang reaches it. */
export const PATIENCE_MS = 300_000;

const BROWSERS = {
  chromium: {
    browser: "chrome",
    commands: ["chromium", "chromium-browser", "google-chrome"],
    args: [
      "--autoplay-policy=no-user-gesture-required",
      "--disable-component-update",
      "--enable-unsafe-swiftshader",
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    ],
  },
  firefox: {
    browser: "firefox",
    commands: ["firefox-esr", "firefox"],
    extraPrefsFirefox: { "media.autoplay.default": 0 },
  },
};

/** A folder that is removed when the process ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "viewcast-web-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Bundle the page in `root` with Vite, and return the folder of the result. */
export async function bundle(root) {
  const outDir = scratchFolder();
  await build({ root, logLevel: "error", build: { outDir, emptyOutDir: true } });
  return outDir;
}

export function launch(name = process.env.VIEWCAST_BROWSER ?? "chromium") {
  const { commands, ...options } = BROWSERS[name];
  const limits = { timeout: PATIENCE_MS, protocolTimeout: PATIENCE_MS };
  return puppeteer.launch({ ...options, ...limits, executablePath: findOnPath(commands) });
}

/** Open a page in a window of its own, since a tab in the background renders no frames. */
export async function openWindow(browser, url, prepare = async () => {}) {
  const page = await browser.newPage({ type: "window" });
  page.setDefaultTimeout(PATIENCE_MS);
  await prepare(page);
  await page.goto(url);
  return page;
}

/** A browser, in which `run` calls one of the functions in page/main.js on a fresh page. */
export async function startLab(name) {
  const site = await serve(await bundle(fileURLToPath(new URL("page", import.meta.url))));
  const browser = await launch(name);
  return {
    site,
    browser,
    async run(scenario, options) {
      const page = await openWindow(browser, site.url);
      const uncaught = [];
      page.on("pageerror", (error) => uncaught.push(String(error)));
      try {
        const call = (scenario, json) => window.runScenario(scenario, json);
        const result = await page.evaluate(call, scenario, JSON.stringify(options));
        return { ...JSON.parse(result), uncaught };
      } finally {
        await page.close();
      }
    },
    close: () => Promise.all([browser.close(), site.close()]),
  };
}

function findOnPath(commands) {
  for (const command of commands) {
    for (const folder of process.env.PATH.split(delimiter)) {
      try {
        accessSync(join(folder, command), constants.X_OK);
        return join(folder, command);
      } catch {}
    }
  }
  throw new Error(`None of ${commands.join(", ")} is on PATH. Install one.`);
}
