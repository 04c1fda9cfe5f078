/** @import { Job, Reply } from "./worker.js" */

/** The rendering thread's end of the worker. */
export class GraphRunner {
  #worker;
  /** @type {((reply: Reply) => void)[]} Oldest first, as the worker answers in order. */
  #waiting = [];
  /** @type {string | null} */
  #failure = null;

  /** @param {string} modelUrl */
  constructor(modelUrl) {
    // Bundlers find the worker by this very form.
    this.#worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    this.#worker.onmessage = (event) => this.#waiting.shift()?.(event.data);
    this.#worker.onerror = (event) => {
      const cause = event.message ?? "Serve it from the page's own origin, through a bundler.";
      this.close(`The tracker's worker failed. ${cause}`);
    };
    this.loaded = this.send({ modelUrl });
  }

  /**
   * @param {Job} job
   * @returns {Promise<{outputs: Record<string, Float32Array>, runMs: number}>}
   */
  send(job) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw new Error(this.#failure);
      this.#waiting.push((reply) => {
        if ("error" in reply) reject(new Error(reply.error));
        else resolve(reply);
      });
      this.#worker.postMessage(job);
    });
  }

  /** @param {string} reason What unanswered jobs are rejected with. */
  close(reason) {
    this.#failure = reason;
    this.#worker.terminate();
    for (const answer of this.#waiting.splice(0)) answer({ error: reason });
  }
}
