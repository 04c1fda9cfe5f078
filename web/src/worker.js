// Runs the graph off the rendering thread. It holds the graph's state, and answers in order.

import { env, InferenceSession, Tensor } from "onnxruntime-web/wasm";

/** @typedef {Record<string, {data: Float32Array, shape: number[]}>} Inputs */
/** @typedef {{modelUrl: string} | {inputs: Inputs, isFresh: boolean}} Job */
/** @typedef {{outputs: Record<string, Float32Array>, runMs: number} | {error: string}} Reply */

const STATE_SHAPE = [1, 3, 23];
const OUTPUTS = ["path", "mixture", "shares"];

// The graph is too small to gain from threads, which would also need cross-origin isolation.
env.wasm.numThreads = 1;

/** @type {InferenceSession} */
let session;
/** @type {Tensor} */
let state;
let queue = Promise.resolve();

self.onmessage = (/** @type {MessageEvent<Job>} */ { data: job }) => {
  queue = queue.then(async () => {
    try {
      const started = performance.now();
      const outputs = "modelUrl" in job ? await load(job.modelUrl) : await run(job);
      const transfer = Object.values(outputs).map((output) => output.buffer);
      self.postMessage({ outputs, runMs: performance.now() - started }, { transfer });
    } catch (error) {
      self.postMessage({ error: error instanceof Error ? error.message : String(error) });
    }
  });
};

/** @param {string} modelUrl */
async function load(modelUrl) {
  const response = await fetch(modelUrl);
  if (!response.ok) throw new Error(`${modelUrl} gave status ${response.status}.`);
  const refusal = `${modelUrl} is no graph of poses. Write one with \`viewcast export\`.`;
  session = await InferenceSession.create(await response.arrayBuffer()).catch((error) => {
    // The runtime's own files load at this point too, and their failure is not the model's.
    throw /no available backend/.test(error.message) ? error : new Error(refusal);
  });
  if (!session.inputNames.includes("new_poses")) throw new Error(refusal);
  return {};
}

/**
 * @param {{inputs: Inputs, isFresh: boolean}} job
 * @returns {Promise<Record<string, Float32Array>>}
 */
async function run({ inputs, isFresh }) {
  if (isFresh) {
    state = new Tensor(new Float32Array(STATE_SHAPE[1] * STATE_SHAPE[2]), STATE_SHAPE);
  }
  const feeds = Object.fromEntries(
    Object.entries(inputs).map(([name, { data, shape }]) => [name, new Tensor(data, shape)]),
  );
  const results = await session.run({ ...feeds, state });
  state = results.new_state;
  return Object.fromEntries(
    OUTPUTS.map((name) => [name, /** @type {Float32Array} */ (results[name].data)]),
  );
}
