/** A step that is meant to lie on a segment's edge may miss it by a rounding error. */
const SLACK_S = 1e-6;

/**
 * The mean shares over a forecast's steps inside a span, or its nearest step's if none is inside.
 * @param {{times: number[], shares: Float32Array}} forecast
 * @param {number} start Media seconds.
 * @param {number} duration Seconds.
 */
export function spanShares({ times, shares }, start, duration) {
  const stepsBefore = (/** @type {number} */ edge) =>
    times.filter((t) => t < edge - SLACK_S).length;
  const first = Math.min(stepsBefore(start), times.length - 1);
  const end = Math.max(stepsBefore(start + duration), first + 1);
  const mean = new Float32Array(shares.length / times.length);
  for (let step = first; step < end; step++) {
    for (let region = 0; region < mean.length; region++) {
      mean[region] += shares[step * mean.length + region] / (end - first);
    }
  }
  return mean;
}
