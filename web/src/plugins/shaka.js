import { Steerer } from "../shared/steerer.js";

/** @import shaka from "shaka-player" */

/** Shaka looks at a full buffer twice in this many seconds. Its own 1 would eat half the lead. */
const UPDATE_INTERVAL_S = 0.2;

/**
 * Steer a Shaka player, on either manifest. Call it before `load`. It stops when the player is
 * destroyed.
 * @param {shaka.Player} player
 * @param {import("../shared/steering.js").Forecaster} forecaster A `Tracker`, for example.
 * @param {import("../shared/steerer.js").SteeringOptions} [options]
 */
export function steerShaka(player, forecaster, options) {
  const isDestroyed = () => player.getNetworkingEngine() === null;
  /** @type {ReturnType<typeof bufferSettings> | null} */
  let own = null;
  // A change of rung throws away a prefetched download, which a short buffer cannot afford. So does
  // turning prefetching off, which is why it is not turned on and off with the buffer.
  const { segmentPrefetchLimit } = player.getConfiguration().streaming;
  player.configure({ streaming: { segmentPrefetchLimit: 0 } });
  /** @type {Steerer} */
  const steerer = new Steerer(
    {
      media: () => player.getMediaElement(),
      manifestUrl() {
        if (isDestroyed()) steerer.stop();
        return player.getAssetUri();
      },
      throughputBps: () => player.getStats().estimatedBandwidth,
      maxBandwidthBps: () => maxBandwidthBps(player),
      setBufferGoal(goalS) {
        if (isDestroyed()) return;
        own ??= bufferSettings(player);
        player.configure({ streaming: goalS === null ? own : shortBuffer(goalS, own) });
        if (goalS === null) own = null;
      },
      detach() {
        if (!isDestroyed()) player.configure({ streaming: { segmentPrefetchLimit } });
      },
    },
    forecaster,
    options,
  );

  /** @type {WeakMap<object, string[]>} A retry passes through the filter again, as it was left. */
  const ownUris = new WeakMap();
  player.getNetworkingEngine()?.registerRequestFilter((_type, request) => {
    const uris = ownUris.get(request) ?? [...request.uris];
    ownUris.set(request, uris);
    const turn = (request.attempt ?? 0) % uris.length;
    request.uris[turn] = steerer.address(uris[turn]);
  });
  return steerer;
}

/** @param {shaka.Player} player */
function bufferSettings(player) {
  const { bufferingGoal, rebufferingGoal, updateIntervalSeconds } =
    player.getConfiguration().streaming;
  return { bufferingGoal, rebufferingGoal, updateIntervalSeconds };
}

/**
 * @param {number} goalS
 * @param {ReturnType<typeof bufferSettings>} own
 */
function shortBuffer(goalS, own) {
  return {
    bufferingGoal: goalS,
    rebufferingGoal: Math.min(own.rebufferingGoal, goalS),
    updateIntervalSeconds: Math.min(own.updateIntervalSeconds, UPDATE_INTERVAL_S),
  };
}

/** @param {shaka.Player} player */
function maxBandwidthBps(player) {
  const { enabled, restrictions } = player.getConfiguration().abr;
  const mayChoose = (/** @type {shaka.extern.Track} */ { bandwidth, height }) =>
    enabled && bandwidth <= restrictions.maxBandwidth && (height ?? 0) <= restrictions.maxHeight;
  const variants = player.getVariantTracks().filter((track) => track.active || mayChoose(track));
  return Math.max(...variants.map(({ bandwidth }) => bandwidth));
}
