import { Steerer } from "../shared/steerer.js";

/** @import { default as Hls, FragmentLoaderContext, Loader } from "hls.js" */

/**
 * Steer an hls.js player. Call it before `loadSource`. It stops when the player is destroyed.
 * @param {Hls} hls
 * @param {import("../shared/steering.js").Forecaster} forecaster A `Tracker`, for example.
 * @param {import("../shared/steerer.js").SteeringOptions} [options]
 */
export function steerHls(hls, forecaster, options) {
  const { config } = hls;
  /** @type {number | null} */
  let ownLimitS = null;
  const steerer = new Steerer(
    {
      media: () => hls.media,
      manifestUrl: () => hls.url,
      throughputBps: () => hls.bandwidthEstimate,
      maxBandwidthBps() {
        const level = hls.levels[hls.autoLevelEnabled ? hls.maxAutoLevel : hls.manualLevel];
        return level?.bitrate ?? Number.POSITIVE_INFINITY;
      },
      setBufferGoal(goalS) {
        // `maxBufferLength` is only a floor, which hls.js raises by `maxBufferSize`.
        ownLimitS ??= config.maxMaxBufferLength;
        config.maxMaxBufferLength = goalS ?? ownLimitS;
        if (goalS === null) ownLimitS = null;
      },
    },
    forecaster,
    options,
  );

  const OwnLoader = /** @type {new (config: Hls["config"]) => Loader<FragmentLoaderContext>} */ (
    config.fLoader ?? config.loader
  );
  config.fLoader = class extends OwnLoader {
    /** @type {Loader<FragmentLoaderContext>["load"]} */
    load(context, loaderConfig, callbacks) {
      const url = steerer.address(context.url);
      if (url === context.url) return super.load(context, loaderConfig, callbacks);
      super.load({ ...context, url }, loaderConfig, {
        ...callbacks,
        // hls.js never retries a 403 or a 404, and would drop the whole rung for one version.
        // Told that the server failed, it asks again, and then gets the audience's version.
        onError: (error, ...rest) => callbacks.onError({ ...error, code: 503 }, ...rest),
      });
    }
  };

  const { Events } = /** @type {typeof Hls} */ (hls.constructor);
  hls.once(Events.DESTROYING, () => steerer.stop());
  return steerer;
}
