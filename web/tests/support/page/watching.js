// What a viewer would see and hear of a video element.

/** Resolve once `condition()` holds. Reject if the element fails, or after a very long time. */
export async function until(video, condition, errors = []) {
  const giveUpAt = performance.now() + 150_000;
  while (!condition()) {
    if (video.error || performance.now() > giveUpAt) {
      const { currentTime, paused, seeking, readyState, playbackRate } = video;
      const state = { currentTime, paused, seeking, readyState, playbackRate, errors };
      const facts = { ...state, buffered: bufferedRanges(video), error: video.error?.message };
      throw new Error(`Never ${condition}: ${JSON.stringify(facts)}`);
    }
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

export function bufferedRanges({ buffered }) {
  return Array.from({ length: buffered.length }, (_, i) => [buffered.start(i), buffered.end(i)]);
}

/** A function that tells whether the element is putting out sound at this moment. */
export function listenTo(video) {
  const context = new AudioContext();
  const analyser = context.createAnalyser();
  context.createMediaElementSource(video).connect(analyser).connect(context.destination);
  const samples = new Float32Array(analyser.fftSize);
  return () => {
    analyser.getFloatTimeDomainData(samples);
    return samples.some((sample) => Math.abs(sample) > 1e-3);
  };
}

/** The SHA-256 of the shown frame's luma, or null where a browser gives only RGB. */
export async function lumaHash(video) {
  const frame = new VideoFrame(video);
  try {
    if (!["I420", "NV12"].includes(frame.format)) return null;
    const planes = new Uint8Array(frame.allocationSize());
    await frame.copyTo(planes);
    const luma = planes.subarray(0, frame.visibleRect.width * frame.visibleRect.height);
    const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", luma));
    return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
  } finally {
    frame.close();
  }
}

/** Resolves to the furthest media time that was played, once the element or its player ends. */
export async function endOf(video, player) {
  await new Promise((resolve) => {
    video.addEventListener("ended", resolve);
    player.onEnded?.(resolve);
  });
  return video.played.end(video.played.length - 1);
}
