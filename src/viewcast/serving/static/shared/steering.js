// The rules of steering: which version of a segment to fetch, and how late.
// `viewcast.adaptation` holds the same rules for the simulator, and tests compare the two.

/** The regions of the sphere for which an encode states its costs. */
export const STEERING_GRID = { rows: 12, cols: 24 };
/** The view that those costs assume, as width and height in degrees. */
export const STEERING_FOV = [100, 100];
/** A stored cost is a logarithm, with this many steps to each doubling. */
const COST_STEPS_PER_DOUBLING = 8;

/** Chosen by replaying validation viewers over recorded networks in the simulator. */
export const BUFFER_POLICY = {
  /** Steer only on a link that carries this many times the rung's bit rate. */
  margin: 8,
  /** Seconds of buffer that should be left when a download ends. */
  leadS: 0.75,
  /** Allow for a download that takes this many times as long as expected. */
  safety: 2,
  /** Further ahead than this many seconds, a forecast chooses no better than the audience. */
  maxLeadS: 3,
};

/**
 * @typedef {object} SharesQuestion
 * @property {number} start The segment's start, in media seconds.
 * @property {number} duration In seconds.
 * @property {import("./encode.js").Encode} encode The video that is playing.
 */

/**
 * @typedef {object} SharesAnswer
 * @property {number} time The media time of the newest pose that the forecast used.
 * @property {ArrayLike<number>} shares Each region's expected share of the viewer's pixels,
 *   row-major on `STEERING_GRID`.
 */

/** @typedef {{shares(question: SharesQuestion): Promise<SharesAnswer>}} Forecaster */

/**
 * The version with the least expected error at its price in bits. The first wins a tie.
 * @param {ArrayLike<number>} shares Each region's expected share of the viewer's pixels.
 * @param {ArrayLike<number>[]} costs For each version, its stored cost in each region.
 */
export function chooseVersion(shares, costs) {
  let [best, leastCost] = [0, Number.POSITIVE_INFINITY];
  for (const [version, regionCosts] of costs.entries()) {
    if (regionCosts.length !== shares.length) {
      throw new RangeError(`There are ${shares.length} shares for ${regionCosts.length} regions.`);
    }
    let cost = 0;
    for (let region = 0; region < shares.length; region++) {
      cost += shares[region] * 2 ** (regionCosts[region] / COST_STEPS_PER_DOUBLING);
    }
    if (cost < leastCost) [best, leastCost] = [version, cost];
  }
  return best;
}

/**
 * The seconds of buffer at which to request the next segment. Null means that the link has no
 * margin for a late decision, so the player should keep its own deep buffer.
 * @param {object} link
 * @param {number} link.throughputBps The player's estimate.
 * @param {number} link.rungBps The mean bit rate of the highest rung that the player may use.
 * @param {number} link.segmentS
 * @param {number} [link.speed] Of playback. The same time in hand is then more seconds of media.
 */
export function bufferGoal({ throughputBps, rungBps, segmentS, speed = 1 }) {
  const { margin, leadS, safety } = BUFFER_POLICY;
  const hasMargin = throughputBps >= margin * rungBps * speed;
  const downloadS = (segmentS * rungBps) / throughputBps;
  return hasMargin ? speed * (leadS + safety * downloadS) : null;
}

/**
 * Steer by the service's forecasts, in place of a tracker's on the device.
 * @param {Pick<import("../viewcast.js").Viewcast, "forecast">} client
 * @returns {Forecaster}
 */
export function serviceForecaster(client) {
  return {
    async shares({ start, duration }) {
      const question = { tiles: { ...STEERING_GRID, start, duration }, fov: STEERING_FOV };
      const { times, tiles } = await client.forecast(question);
      if (!tiles) throw new Error("The service's answer has no tiles.");
      const stepS = times[1] - times[0];
      return { time: times[0] - stepS, shares: tiles.share.flat() };
    },
  };
}
