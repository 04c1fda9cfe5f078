// A stand-in for a CDN: static files over one shared, throttled link, with every byte counted.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
  ".m3u8": "application/vnd.apple.mpegurl",
};
/** The link's time is shared out among responses in turns of this length. */
const TURN_MS = 10;

/**
 * Serve `folder` on loopback. `requests` lists each one's path, status and the bytes of its body
 * that were sent. `refuse(path)` may return a status to answer with.
 */
export async function serve(folder, { bps = Infinity, latencyMs = 0, refuse = () => 0 } = {}) {
  const requests = [];
  let linkFreeAt = 0;

  async function respond(request, response) {
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const body = await readFile(join(folder, path)).catch(() => null);
    const entry = { path, status: refuse(path) || (body ? 200 : 404), bytes: 0 };
    requests.push(entry);
    await sleep(latencyMs);
    response.writeHead(entry.status, {
      "Access-Control-Allow-Origin": "*",
      "Timing-Allow-Origin": "*",
      "Cache-Control": "no-store",
      "Content-Type": TYPES[extname(path)] ?? "application/octet-stream",
      "Content-Length": entry.status === 200 ? body.length : 0,
    });
    linkFreeAt = Math.max(linkFreeAt, performance.now());
    while (entry.status === 200 && entry.bytes < body.length && !response.destroyed) {
      const chunk = body.subarray(entry.bytes, entry.bytes + Math.ceil((bps / 8000) * TURN_MS));
      // A late timer does not slow the link: the next turns are then due at once.
      linkFreeAt += (8000 * chunk.length) / bps;
      if (linkFreeAt > performance.now()) await sleep(linkFreeAt - performance.now());
      response.write(chunk);
      entry.bytes += chunk.length;
    }
    response.end();
  }

  const server = createServer(respond).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    requests,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
