import numpy as np
import pytest
from builders import degrees_apart, replay, wandering
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import viewcast as vc
from viewcast.forecasting import from_traces
from viewcast.forecasting.tracker import gather
from viewcast.models.memory import DECAYS, MEMORY_SHAPE, fading_sums
from viewcast.models.observations import VideoContext, observe
from viewcast.sphere.directions import wrap_deg

TRACES = wandering(steps=400)
VIEWING = TRACES.viewings("a")[0]
AUDIENCE = vc.Audience.from_traces(TRACES, "a", exclude=[VIEWING.viewer])
CROWD, LINEAR = vc.load(), vc.load("linear")


def fed(predictor, times, yaw, pitch=0.0, clock=None, **options):
    tracker = predictor.track(**options)
    for index, sample in enumerate(np.broadcast(times, yaw, pitch)):
        tracker.observe(*sample, clock=None if clock is None else clock[index])
    return tracker


def turn_rate(tracker):
    """Degrees a second of the motion that `linear` carries on."""
    return wrap_deg(np.diff(tracker.forecast().yaw[:2]))[0] * 5


@pytest.mark.parametrize("samples", [1, 2, 14, 15, 16, 130, 350])
@pytest.mark.parametrize("name", ["crowd", "linear", "audience", "last-pose"])
def test_tracker_agrees_with_the_recorded_form(name, samples):
    predictor = vc.load(name)
    kept = np.r_[0:120, 124:400]
    viewing = VIEWING.cut(kept)
    live = replay(predictor.track(AUDIENCE), viewing, samples).forecast()
    seen = observe([(viewing, np.array([samples - 1]))], VideoContext(AUDIENCE))
    recorded = predictor.forecast_recorded(seen)[0]
    assert degrees_apart(live, recorded) < 0.05
    assert live.times == pytest.approx(recorded.times)
    assert live.tile_shares(4, 4) == pytest.approx(recorded.tile_shares(4, 4), abs=0.01)


def test_batch_agrees_with_single_forecasts_across_videos():
    audiences = [AUDIENCE, None, vc.Audience.from_traces(TRACES, "b")]

    def trackers():
        return [
            replay(CROWD.track(audiences[n % 3], live=n > 5), VIEWING, 1 + 37 * n) for n in range(8)
        ]

    batch = CROWD.forecast_many(trackers())
    tiles, segments = batch.tile_probabilities(6, 12), batch.segment(batch.times[:, 20], 4, 6, 12)
    for row, tracker in enumerate(trackers()):
        alone = tracker.forecast()
        assert degrees_apart(alone, batch[row]) < 0.01
        assert alone.tile_probabilities(6, 12) == pytest.approx(tiles[row], abs=0.01)
        for forecast in (alone, batch[row]):
            share, seen = forecast.segment(alone.times[20], 4, 6, 12)
            assert share == pytest.approx(segments.share[row], abs=0.002)
            assert seen == pytest.approx(segments.seen[row], abs=0.01)
    assert list(CROWD.forecast_many([])) == []


@pytest.mark.parametrize("rate_hz", [12.3, 90, 1000])
def test_the_rate_of_samples_does_not_matter(rate_hz):
    def forecast(times):
        return fed(
            CROWD, times, 150 + 50 * np.sin(times / 2), 15 * np.cos(times), audience=AUDIENCE
        ).forecast()

    assert (
        degrees_apart(forecast(np.linspace(0, 12, int(12 * rate_hz))), forecast(np.arange(61) / 5))
        < 1
    )


def test_a_slow_log_still_gives_motion():
    assert turn_rate(fed(LINEAR, np.arange(6.0), 10 * np.arange(6))) == pytest.approx(10, abs=0.1)


def test_the_forecast_starts_at_the_newest_sample():
    forecast = fed(LINEAR, np.arange(100) / 90, np.arange(100) / 9).forecast()
    assert forecast.times == pytest.approx(1.1 + np.arange(1, 26) / 5)
    assert forecast.yaw == pytest.approx(10 * forecast.times, abs=0.05)


STEADY = np.arange(0, 4, 1 / 30)


@pytest.mark.parametrize(
    ("times", "yaws"),
    [
        pytest.param([60, 60.03], [100, 100], id="seek ahead"),
        pytest.param([0.5, 0.53], [100, 100], id="seek back"),
        pytest.param([3.4, 3.43], [100, 100], id="short seek back"),
        pytest.param([4.8, 4.83], [100, 100], id="gap"),
        pytest.param([STEADY[-1]] * 101 + [4.0], [*range(101), 100], id="pause with samples"),
        pytest.param([4.0, 4.03], [100, 100], id="pause without samples"),
    ],
)
def test_a_break_in_playback_is_no_turn(times, yaws):
    tracker = fed(LINEAR, np.r_[STEADY, times], np.r_[0 * STEADY, yaws])
    assert abs(turn_rate(tracker)) < 1
    assert tracker.forecast().yaw[0] == pytest.approx(100, abs=0.5)
    assert tracker.time == times[-1]


def test_a_coarse_or_jittery_media_clock_keeps_the_motion():
    wall = np.arange(0, 4, 1 / 90)
    jitter = np.random.default_rng(0).uniform(0, 0.02, len(wall))
    for media in (np.floor(wall * 25) / 25, wall + jitter):
        assert turn_rate(fed(LINEAR, media, 60 * wall)) == pytest.approx(60, rel=0.12)


@pytest.mark.parametrize("speed", [0.25, 1, 2])
def test_with_a_wall_clock_speed_and_pauses_do_not_change_the_motion(speed):
    wall = np.arange(0, 8, 1 / 30)
    media = np.interp(wall, [0, 2, 3.5, 8], [0, 2, 2, 2 + 4.5 * speed])
    tracker = fed(LINEAR, media, 20 * wall, clock=1.7e9 + wall)
    assert turn_rate(tracker) == pytest.approx(20, abs=0.1)
    assert np.diff(tracker.forecast().times) == pytest.approx(np.full(24, 0.2 * speed))


def test_three_hours_look_like_twenty_minutes():
    def watched(minutes):
        times = np.arange(minutes * 300 + 1) / 5
        tracker = fed(CROWD, times, 40 * np.sin(times * np.pi / 10))
        return tracker.forecast(), len(tracker.state())

    (short, short_size), (long, long_size) = watched(20), watched(180)
    assert degrees_apart(short, long) < 0.1
    assert long_size < 1.1 * short_size


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0.01, 0.2, 0.45, 0.9, 30, -0.1, -0.6, -5]),
            st.floats(-400, 400),
            st.floats(-90, 90),
        ),
        min_size=1,
        max_size=25,
    ),
    st.booleans(),
)
def test_state_carries_any_viewing_to_another_tracker(samples, clocked):
    direct, state, time = CROWD.track(AUDIENCE), None, 10.0
    for number, (elapsed, yaw, pitch) in enumerate(samples):
        time = max(time + elapsed, 0)
        resumed = CROWD.track(AUDIENCE, state=state)
        for tracker in (direct, resumed):
            tracker.observe(time, yaw, pitch, clock=number / 7 if clocked else None)
        state = resumed.state()
        direct.state()
    assert resumed.state() == direct.state()
    assert np.isfinite(resumed.forecast().tile_shares(4, 4)).all()


def test_a_tampered_state_is_refused_or_harmless():
    state = np.frombuffer(replay(CROWD.track(), VIEWING, 20).state())
    refused = 0
    for index in range(120):
        for value in (np.nan, -1e9, 1e9, -3):
            changed = state.copy()
            changed[index] = value
            try:
                tracker = CROWD.track(state=changed.tobytes())
            except vc.ViewcastError:
                refused += 1
            else:
                tracker.observe(4.0, 0, 0)
                assert np.isfinite(tracker.forecast().yaw).all(), (index, value)
    assert refused > 300
    with pytest.raises(vc.ViewcastError, match="damaged"):
        CROWD.track(state=b"abc")


def test_gaze_and_roll_are_interpolated():
    tracker = CROWD.track()
    for time, roll in ((0.0, 170), (0.4, -170)):
        tracker.observe(time, 0, 0, roll=roll, gaze=(100 * time, 0))
    seen, _ = gather([tracker], with_gaze=True, with_roll=True)
    assert abs(seen.roll_deg[0, -2]) == pytest.approx(180)
    assert seen.gaze_offsets[0, -2] == pytest.approx([20, 0])


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ((1, np.nan, 0), "yaw is nan"),
        ((1, 0, 131), "pitch 131"),
        ((1.7e9, 0, 0), "clock="),
        ((np.inf, 0, 0), "time is inf"),
    ],
)
def test_a_bad_sample_is_refused_and_changes_nothing(sample, message):
    tracker = replay(CROWD.track(), VIEWING, 5)
    before = tracker.state()
    with pytest.raises(vc.ViewcastError, match=message):
        tracker.observe(*sample)
    assert tracker.state() == before


def test_reset_forgets_everything():
    tracker = replay(CROWD.track(), VIEWING, 50)
    tracker.reset()
    with pytest.raises(vc.ViewcastError, match="no samples"):
        tracker.forecast()
    tracker.observe(10, 5, 5)
    assert degrees_apart(tracker.forecast(), fed(CROWD, [10], 5, 5).forecast()) == 0


def test_recorded_memories_are_plain_fading_sums():
    added = np.random.default_rng(0).normal(size=(700, MEMORY_SHAPE[1])).astype(np.float32)
    for steps in (1, 32, 33, 65, 97, 700):
        expected = [lfilter([1], [1, -float(decay)], added[:steps], axis=0) for decay in DECAYS]
        found = fading_sums(added[:steps], np.arange(steps))
        assert np.abs(found - np.stack(expected, axis=1)).max() < 1e-3


def test_a_table_of_forecasts_leaves_each_viewer_out(monkeypatch):
    monkeypatch.setattr(from_traces, "_AUDIENCE_BYTES", 2 * AUDIENCE.sums.nbytes)
    table = from_traces.forecast_ends(CROWD, TRACES, vc.Catalogue(TRACES))
    for viewing in TRACES.viewings("a"):
        others = vc.Audience.from_traces(TRACES, "a", exclude=[viewing.viewer])
        alone = replay(CROWD.track(others), viewing, len(viewing.steps)).forecast()
        found = table.filter(video="a", viewer=viewing.viewer)["yaw"].to_numpy()
        assert np.abs(wrap_deg(found - alone.yaw)).max() < 0.1


def test_a_clock_in_milliseconds_is_refused_but_a_long_pause_is_not():
    tracker = vc.load().track()
    for time, clock in ((0, 0), (0.2, 0.2), (0.4, 200.2), (0.6, 200.4), (0.8, 400.4)):
        tracker.observe(time, 10, 0, clock=clock)
    with pytest.raises(vc.ViewcastError, match="in seconds"):
        tracker.observe(1.0, 10, 0, clock=600.4)


@pytest.mark.parametrize(("poses_hz", "speed"), [(60, 1), (90, 1.5), (250, 1), (20, 0.25)])
def test_a_clock_in_milliseconds_is_refused_whatever_the_rates(poses_hz, speed):
    tracker, walls = vc.load().track(), np.arange(poses_hz) / poses_hz
    with pytest.raises(vc.ViewcastError, match="in seconds"):
        [tracker.observe(int(30 * speed * wall) / 30, 10, 0, clock=1000 * wall) for wall in walls]
