/** Numbers in 0..1 from the Lehmer generator, the same for the same seed. */
export function seededRandom(seed) {
  let state = seed * 7919;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

/** The great-circle angle in degrees between two of `{yaw, pitch}`. */
export function angleBetween(a, b) {
  const [from, to] = [a, b].map(({ yaw, pitch }) => {
    const [across, up] = [(yaw * Math.PI) / 180, (pitch * Math.PI) / 180];
    return [Math.cos(up) * Math.cos(across), Math.cos(up) * Math.sin(across), Math.sin(up)];
  });
  const chord = Math.hypot(...from.map((value, axis) => value - to[axis]));
  return (2 * Math.asin(Math.min(chord / 2, 1)) * 180) / Math.PI;
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];
}

/** A viewing's pose at any time, from its columns. Its yaw is unwrapped. */
export function poseAt({ time, yaw, pitch }, now) {
  const before = Math.max(
    0,
    time.findLastIndex((sampled) => sampled <= now),
  );
  const after = Math.min(before + 1, time.length - 1);
  const weight = Math.max(0, (now - time[before]) / (time[after] - time[before] || Infinity));
  const blend = (angles) => angles[before] + weight * (angles[after] - angles[before]);
  return { yaw: blend(yaw), pitch: blend(pitch) };
}
