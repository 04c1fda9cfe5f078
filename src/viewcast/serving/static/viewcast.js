// A client for viewcast's WebSocket, for browsers and for Node 22 or later. It has no dependencies.

const KEPT_SAMPLES = 100; // Five seconds, which a new connection is given to start from.
const SEND_EVERY = 20;
const FINEST_S = 0.05;
const LONGEST_WAIT_MS = 10_000;

/**
 * @typedef {Record<string, number | null | undefined>} Sample `time`, `yaw` and `pitch`, or the
 *   fields of the service's convention, and any of `roll`, `gaze_yaw`, `gaze_pitch` and `clock`.
 */

/**
 * @typedef {object} Network The player's measurements, from which the service sets a budget.
 * @property {number} throughput_bps The mean over several seconds.
 * @property {number} [recent_bps] That of the last second.
 * @property {number} buffer_s
 * @property {number} max_buffer_s
 */

/**
 * @typedef {object} Question Times are media seconds.
 * @property {{rows: number, cols: number, start?: number, duration?: number}} [tiles]
 * @property {{index: number, budget_bits?: number, network?: Network}} [segment]
 * @property {number[]} [fov] The view's width and height in degrees.
 */

/**
 * @typedef {object} Decision
 * @property {number} index
 * @property {number[][]} rungs Row by row from the top left. 0 is the lowest.
 * @property {number} budget_bits
 * @property {number} bits
 * @property {number[]} rung_bits This segment, with every tile at that rung.
 */

/**
 * @typedef {object} Answer
 * @property {number[]} times The media time of each of 25 steps.
 * @property {number[]} yaw The best path, in degrees.
 * @property {number[]} pitch
 * @property {number} audience_viewers
 * @property {{seen: number[][], share: number[][]}} [tiles]
 * @property {Decision} [segment]
 */

/**
 * @typedef {object} VideoFacts
 * @property {string} video
 * @property {number} audience_viewers
 * @property {{rows: number, cols: number, segment_s: number, segments: number | null,
 *   sizes: string, rung_bits: number[]} | null} manifest
 */

/**
 * @typedef {object} OpenQuestion
 * @property {Question} question
 * @property {(answer: Answer) => void} resolve
 * @property {(error: ViewcastError) => void} reject
 * @property {ReturnType<typeof setTimeout>} timer
 */

export class ViewcastError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] As in HTTP, or 0 if the service gave no answer.
   */
  constructor(message, status = 0) {
    super(message);
    this.name = "ViewcastError";
    this.status = status;
  }
}

/** One viewer of one video. It connects when first asked, and again after losing the service. */
export class Viewcast {
  #base;
  #stream;
  #protocols;
  /** @type {Record<string, string>} */
  #headers;
  #timeoutMs;
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Sample[]} */
  #samples = [];
  #unsent = 0;
  #resetDue = false;
  /** @type {Map<number, OpenQuestion>} */
  #questions = new Map();
  #nextId = 0;
  #failures = 0;
  #retryAt = 0;

  /**
   * @param {object} options
   * @param {string | URL} options.url The service's address.
   * @param {string} options.video The video's id.
   * @param {string} [options.token] VIEWCAST_TOKEN. Never the write token.
   * @param {"viewcast"} [options.convention] Send yaw and pitch, whatever the service's options.
   * @param {number} [options.timeoutMs] How long to wait for an answer.
   */
  constructor({ url, video, token, convention, timeoutMs = 2000 }) {
    this.video = video;
    this.#base = new URL(String(url).replace(/\/?$/, "/"), globalThis.location?.href);
    this.#stream = new URL("v1/stream", this.#base);
    this.#stream.protocol = this.#base.protocol.replace("http", "ws");
    this.#stream.search = new URLSearchParams({
      video,
      ...(convention && { convention }),
    }).toString();
    this.#protocols = ["viewcast.v1", ...(token ? [`bearer.${hex(token)}`] : [])];
    this.#headers = token ? { Authorization: `Bearer ${token}` } : {};
    this.#timeoutMs = timeoutMs;
    /**
     * Called with an error that belongs to no question, such as an impossible sample.
     * @type {(error: ViewcastError) => void}
     */
    this.onerror = (error) => console.warn(error);
  }

  /**
   * Note a pose, such as `{time, yaw, pitch}`. Call it on every frame, also while paused.
   * The wall `clock` is filled in; pass `clock: null` when replaying a recording.
   * A pose that holds NaN, as when tracking is lost, is skipped; a gaze may be NaN in a blink.
   * @param {Sample} pose
   */
  observe(pose) {
    const isLost = Object.entries(pose).some(
      ([name, value]) => Number.isNaN(value) && !name.startsWith("gaze_"),
    );
    if (isLost) return;
    /** @type {Sample} */
    const sample = { clock: performance.now() / 1000, ...pose };
    const [before, last] = [this.#samples.at(-2)?.clock, this.#samples.at(-1)?.clock];
    const dense = sample.clock !== null && (last ?? Number.NaN) - (before ?? Number.NaN) < FINEST_S;
    if (dense && this.#unsent) {
      this.#samples[this.#samples.length - 1] = sample;
      return;
    }
    if (this.#unsent >= SEND_EVERY && this.#connected) this.#send({});
    if (this.#samples.push(sample) > KEPT_SAMPLES) this.#samples.shift();
    this.#unsent = Math.min(this.#unsent + 1, KEPT_SAMPLES);
  }

  /**
   * Ask for the forecast. It rejects with a `ViewcastError`, so keep a fallback.
   * @param {Question} [question]
   * @returns {Promise<Answer>}
   */
  forecast(question = {}) {
    return new Promise((resolve, reject) => {
      if (!this.#socket && performance.now() < this.#retryAt) {
        throw new ViewcastError("The service is out of reach. The client will try again shortly.");
      }
      this.#socket ??= this.#connect();
      const id = this.#nextId++;
      const timer = setTimeout(() => this.#drop("The service did not answer."), this.#timeoutMs);
      this.#questions.set(id, { question, resolve, reject, timer });
      if (this.#connected) this.#send({ ...question, id });
    });
  }

  /**
   * The audience's size, and the manifest's layout.
   * @returns {Promise<VideoFacts>}
   */
  async describe() {
    const address = new URL(`v1/video?${new URLSearchParams({ video: this.video })}`, this.#base);
    const signal = AbortSignal.timeout(this.#timeoutMs);
    const response = await fetch(address, { headers: this.#headers, signal });
    if (!response.ok) throw new ViewcastError((await response.json()).detail, response.status);
    return response.json();
  }

  /** Forget the viewer's past, as after a recentring. */
  reset() {
    [this.#samples, this.#unsent, this.#resetDue] = [[], 0, true];
  }

  close() {
    this.#drop("The client was closed.");
  }

  get #connected() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  #connect() {
    const socket = new WebSocket(this.#stream, this.#protocols);
    socket.onopen = () => {
      this.#unsent = this.#samples.length;
      for (const [id, { question }] of this.#questions) this.#send({ ...question, id });
    };
    socket.onmessage = (event) => this.#receive(JSON.parse(event.data));
    socket.onclose = () =>
      this.#drop("No connection. Check the service, the token and --allow-origin.");
    return socket;
  }

  /** @param {Question & {id?: number}} message */
  #send(message) {
    const samples = this.#samples.slice(this.#samples.length - this.#unsent);
    this.#socket?.send(JSON.stringify({ ...message, samples, reset: this.#resetDue }));
    [this.#unsent, this.#resetDue] = [0, false];
  }

  /** @param {Answer & {id?: number, detail?: string, status?: number}} reply */
  #receive(reply) {
    const error = reply.detail ? new ViewcastError(reply.detail, reply.status) : null;
    // An error with no id at all is about the connection itself.
    if (error && !("id" in reply)) return this.#drop(error.message, error.status);
    this.#failures = 0;
    const id = reply.id ?? -1;
    const asked = this.#questions.get(id);
    if (!asked) return error && this.onerror(error);
    this.#questions.delete(id);
    clearTimeout(asked.timer);
    return error ? asked.reject(error) : asked.resolve(reply);
  }

  /**
   * @param {string} message
   * @param {number} [status]
   */
  #drop(message, status) {
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
    // At random, so that a restarted service does not get all its viewers back in one instant.
    const longestMs = Math.min(250 * 2 ** this.#failures++, LONGEST_WAIT_MS);
    this.#retryAt = performance.now() + Math.random() * longestMs;
    for (const { reject, timer } of this.#questions.values()) {
      clearTimeout(timer);
      reject(new ViewcastError(message, status));
    }
    this.#questions.clear();
  }
}

/** @param {string} text */
function hex(text) {
  const bytes = new TextEncoder().encode(text);
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
