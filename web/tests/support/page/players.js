// The three players behind one interface. Each runs with its default settings.

async function hls(video, errors) {
  const [{ default: Hls }, { steerHls }] = await Promise.all([
    import("hls.js"),
    import("viewcast/hls"),
  ]);
  const player = new Hls();
  const { INTERNAL_ABORTED, BUFFER_STALLED_ERROR, BUFFER_NUDGE_ON_STALL } = Hls.ErrorDetails;
  // A seek aborts requests. Stalls are counted on the video element, alike for all players.
  const usual = [INTERNAL_ABORTED, BUFFER_STALLED_ERROR, BUFFER_NUDGE_ON_STALL];
  player.on(Hls.Events.ERROR, (_, { details, fatal }) => {
    if (fatal || !usual.includes(details)) errors.push(details);
  });
  const levelOf = (rung) => player.levels.findIndex(({ uri }) => uri.includes(`/${rung.name}/`));
  return {
    steer: (forecaster, options) => steerHls(player, forecaster, options),
    async load(folderUrl, pinned) {
      player.config.autoStartLoad = !pinned;
      const parsed = new Promise((resolve) => player.once(Hls.Events.MANIFEST_PARSED, resolve));
      player.loadSource(`${folderUrl}master.m3u8`);
      player.attachMedia(video);
      await parsed;
      if (!pinned) return;
      player.startLevel = player.loadLevel = levelOf(pinned);
      player.startLoad();
    },
    pin(rung) {
      player.loadLevel = levelOf(rung);
    },
    channels: () => Number(player.audioTracks[player.audioTrack].channels),
    fixEstimate: (bps) => Object.defineProperty(player, "bandwidthEstimate", { value: bps }),
    limitBuffer(seconds) {
      player.config.maxMaxBufferLength = seconds;
    },
    bufferSetting: () => player.config.maxMaxBufferLength,
    destroy: () => player.destroy(),
  };
}

async function shaka(manifest, video, errors) {
  const [{ default: library }, { steerShaka }] = await Promise.all([
    import("shaka-player"),
    import("viewcast/shaka"),
  ]);
  library.polyfill.installAll();
  const player = new library.Player();
  player.addEventListener("error", ({ detail }) => errors.push(`Shaka's error ${detail.code}`));
  await player.attach(video);
  const pin = (rung) => {
    const track = player.getVideoTracks().find(({ height }) => height === rung.frame_height);
    player.selectVideoTrack(track);
  };
  return {
    steer: (forecaster, options) => steerShaka(player, forecaster, options),
    async load(folderUrl, pinned) {
      if (pinned) {
        const [minHeight, maxHeight] = [pinned.frame_height, pinned.frame_height];
        player.configure({ abr: { enabled: false, restrictions: { minHeight, maxHeight } } });
      }
      await player.load(`${folderUrl}${manifest}`);
    },
    pin,
    channels: () => player.getAudioTracks().find(({ active }) => active).channelsCount,
    fixEstimate(bps) {
      const abr = { defaultBandwidthEstimate: bps, useNetworkInformation: false };
      player.configure({ abr: { ...abr, advanced: { minTotalBytes: Infinity } } });
    },
    limitBuffer: (seconds) => player.configure("streaming.bufferingGoal", seconds),
    bufferSetting: () => player.getConfiguration().streaming.bufferingGoal,
    destroy: () => player.destroy(),
  };
}

async function dash(video, errors) {
  const [{ MediaPlayer }, { steerDash }] = await Promise.all([
    import("dashjs"),
    import("viewcast/dash"),
  ]);
  const player = MediaPlayer().create();
  player.on(MediaPlayer.events.ERROR, ({ error }) => errors.push(error.message));
  let steerer;
  return {
    steer(forecaster, options) {
      steerer = steerDash(player, forecaster, options);
      return steerer;
    },
    async load(folderUrl, pinned) {
      if (pinned) {
        const initialBitrate = { video: pinned.peak_bps / 1000 + 1 };
        const abr = { autoSwitchBitrate: { video: false }, initialBitrate };
        player.updateSettings({ streaming: { abr } });
      }
      const ready = new Promise((resolve) =>
        player.on(MediaPlayer.events.STREAM_INITIALIZED, resolve),
      );
      player.initialize(video, `${folderUrl}manifest.mpd`, false);
      await ready;
    },
    // When its own timer sees the end first, dash.js pauses, and the element never says "ended".
    onEnded: (listener) => player.on(MediaPlayer.events.PLAYBACK_ENDED, listener),
    pin: (rung) => player.setRepresentationForTypeById("video", rung.name),
    channels: () => Number(player.getCurrentTrackFor("audio").audioChannelConfiguration[0].value),
    fixEstimate: (bps) => Object.assign(player, { getAverageThroughput: () => bps / 1000 }),
    limitBuffer(seconds) {
      const buffer = { bufferTimeDefault: seconds, bufferTimeAtTopQuality: seconds };
      player.updateSettings({ streaming: { buffer } });
    },
    bufferSetting: () => player.getSettings().streaming.buffer.bufferTimeDefault,
    destroy() {
      steerer?.stop();
      player.destroy();
    },
  };
}

export const PLAYERS = {
  "hls.js": hls,
  Shaka: (video, errors) => shaka("manifest.mpd", video, errors),
  "Shaka on HLS": (video, errors) => shaka("master.m3u8", video, errors),
  "dash.js": dash,
};
