import { resolve } from "node:path";

const { ENCODE } = process.env;
if (!ENCODE) throw new Error("Set ENCODE to a folder that `viewcast encode --versions 4` wrote.");

// Vite serves that folder beside the page, as a CDN would.
export default { publicDir: resolve(ENCODE) };
