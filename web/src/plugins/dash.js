import { Steerer } from "../shared/steerer.js";

/** @import { MediaPlayerClass } from "dashjs" */

/** How often dash.js looks at a full buffer. Its own 500 would eat half the lead. */
const SCHEDULE_MS = 100;

/**
 * Steer a dash.js player. Call it before `initialize` or `attachSource`. dash.js does not say when
 * it is destroyed, so call `stop()` on the result first.
 * @param {MediaPlayerClass} player
 * @param {import("../shared/steering.js").Forecaster} forecaster A `Tracker`, for example.
 * @param {import("../shared/steerer.js").SteeringOptions} [options]
 */
export function steerDash(player, forecaster, options) {
  /** @type {ReturnType<typeof bufferSettings> | null} */
  let own = null;
  const steerer = new Steerer(
    {
      media: () => (player.isReady() ? player.getVideoElement() : null),
      manifestUrl() {
        const source = player.isReady() ? player.getSource() : null;
        return typeof source === "string" ? source : null;
      },
      throughputBps: () => 1000 * player.getAverageThroughput("video"),
      maxBandwidthBps: () => maxBandwidthBps(player),
      setBufferGoal(goalS, segmentS) {
        own ??= bufferSettings(player);
        // dash.js stops playing while this much is still left, so it does not count.
        const unplayableS = player.getSettings().streaming?.buffer?.stallThreshold ?? 0;
        const streaming = goalS === null ? own : shortBuffer(goalS + unplayableS, segmentS);
        player.updateSettings({ streaming });
        if (goalS === null) own = null;
      },
    },
    forecaster,
    options,
  );
  player.addRequestInterceptor(async (request) => {
    request.url = steerer.address(request.url);
    return request;
  });
  return steerer;
}

/** @param {MediaPlayerClass} player */
function bufferSettings(player) {
  const { buffer, scheduling } = player.getSettings().streaming ?? {};
  return {
    buffer: {
      bufferTimeDefault: buffer?.bufferTimeDefault,
      bufferTimeAtTopQuality: buffer?.bufferTimeAtTopQuality,
      bufferTimeAtTopQualityLongForm: buffer?.bufferTimeAtTopQualityLongForm,
      initialBufferLevel: buffer?.initialBufferLevel,
    },
    scheduling: { defaultTimeout: scheduling?.defaultTimeout },
  };
}

/**
 * @param {number} goalS
 * @param {number} segmentS
 */
function shortBuffer(goalS, segmentS) {
  // A target longer than a segment is taken to include the segment that is about to be requested.
  const targetS = goalS <= segmentS ? goalS : goalS + segmentS;
  return {
    buffer: {
      bufferTimeDefault: targetS,
      bufferTimeAtTopQuality: targetS,
      bufferTimeAtTopQualityLongForm: targetS,
      initialBufferLevel: Number.NaN,
    },
    scheduling: { defaultTimeout: SCHEDULE_MS },
  };
}

/** @param {MediaPlayerClass} player */
function maxBandwidthBps(player) {
  const isAutomatic = player.getSettings().streaming?.abr?.autoSwitchBitrate?.video;
  const choices = isAutomatic
    ? player.getRepresentationsByType("video")
    : [player.getCurrentRepresentationForType("video")];
  return Math.max(...choices.map((choice) => choice?.bandwidth ?? Number.POSITIVE_INFINITY));
}
