import { chooseVersion, Encode, Tracker } from "viewcast";

/** Feed each case's poses to a tracker, and forecast after those that ask for a segment. */
export async function forecastPoses({ cases, folderUrl }) {
  const encode = await Encode.open(folderUrl);
  const tracker = new Tracker();
  // Nothing on the rendering thread can run the graph now.
  window.WebAssembly = undefined;
  const results = [];
  for (const { poses, withAudience } of cases) {
    const forecasts = [];
    tracker.reset();
    for (const { asksFor, ...pose } of poses) {
      tracker.observe(pose);
      if (asksFor === undefined) continue;
      const source = withAudience ? encode : undefined;
      const { times, yaw, pitch } = await tracker.forecast(source);
      const { shares } = await tracker.shares({ ...encode.span(asksFor), encode: source });
      const version = chooseVersion(shares, await encode.costs(asksFor));
      forecasts.push({ times, yaw, pitch, shares: [...shares], version });
    }
    results.push(forecasts);
  }
  return { results };
}

/** Forecast after every third pose, as a plug-in would at 30 frames a second. */
export async function timeForecasts({ poses, folderUrl }) {
  const encode = await Encode.open(folderUrl);
  const tracker = new Tracker();
  const loadStarted = performance.now();
  await tracker.ready();
  const loadMs = performance.now() - loadStarted;
  const [workerMs, roundTripMs] = [[], []];
  const observeStarted = performance.now();
  for (const pose of poses) tracker.observe(pose);
  const observeMs = (performance.now() - observeStarted) / poses.length;
  tracker.reset();
  for (const [index, pose] of poses.entries()) {
    tracker.observe(pose);
    if (index % 3) continue;
    const started = performance.now();
    workerMs.push((await tracker.forecast(encode)).runMs);
    roundTripMs.push(performance.now() - started);
  }
  return { loadMs, observeMs, workerMs, roundTripMs };
}

/** What a tracker says when it is misused, and whether it then still works. */
export async function misuseTracker() {
  const refusal = (promise) =>
    promise.then(
      () => "accepted",
      (error) => error.message,
    );
  const tracker = new Tracker();
  const messages = { noPoses: await refusal(tracker.forecast()) };
  tracker.observe({ time: 0, yaw: Number.NaN, pitch: 0 });
  messages.onlyLostPoses = await refusal(tracker.forecast());
  // An hour with no forecast, as on a link that is too slow to steer.
  for (let step = 0; step < 36_000; step++) {
    tracker.observe({ time: step / 10, clock: step / 10, yaw: 40, pitch: 0 });
  }
  const together = await Promise.all([tracker.forecast(), tracker.forecast()]);
  const unanswered = refusal(tracker.forecast());
  tracker.close();
  messages.closed = await unanswered;
  messages.noModel = await refusal(new Tracker({ modelUrl: "missing.onnx" }).ready());
  messages.notAModel = await refusal(new Tracker({ modelUrl: "index.html" }).ready());
  return { messages, firstYaws: together.map(({ yaw }) => yaw[0]) };
}
