// The Python package, as the reference that this one is held to. It must be installed and on PATH.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const run = promisify(execFile);
const REFERENCE = fileURLToPath(new URL("reference.py", import.meta.url));

/** Run the `viewcast` command. Resolves to `{stdout, stderr}`. */
export function viewcast(...args) {
  return run("viewcast", args.map(String));
}

/** Run `viewcast serve` on a free port, until `stop` is called. */
export async function startService(...args) {
  const service = spawn("viewcast", ["serve", "--port", "0", ...args]);
  const exited = once(service, "exit");
  let printed = "";
  const url = await new Promise((resolve, reject) => {
    for (const stream of [service.stdout, service.stderr]) {
      stream.on("data", (text) => {
        printed += text;
        const address = /http:\/\/127\.0\.0\.1:\d+(?=\D)/.exec(printed);
        if (address) resolve(address[0]);
      });
    }
    exited.then(() => reject(new Error(`The service ended: ${printed}`)));
  });
  return { url, stop: () => service.kill() && exited };
}

/** Call a function of reference.py. */
export async function reference(name, args = {}) {
  const running = run("python", [REFERENCE, name], { maxBuffer: 2 ** 28 });
  running.child.stdin.end(JSON.stringify(args));
  return JSON.parse((await running).stdout);
}
