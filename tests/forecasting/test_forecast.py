from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from builders import degrees_apart, replay, rows, wandering

import viewcast as vc
from viewcast.forecasting.spread import Spread
from viewcast.models.observations import VideoContext, observe
from viewcast.sphere.directions import (
    from_yaw_pitch,
    great_circle_rad,
    to_yaw_pitch,
    turn,
    wrap_deg,
)
from viewcast.sphere.viewport import Tiling

TRACES = wandering(["a"], steps=200)
VIEWING, *OTHERS = TRACES.viewings("a")
AUDIENCE = vc.Audience("a").add(OTHERS)
CROWD = vc.load()
FORECAST = replay(CROWD.track(AUDIENCE), VIEWING, 60).forecast()


def audience_that_turns(to_yaw, viewers=20):
    time = np.arange(300) / 5
    yaw = np.interp(time, [11, 12.5], [0, to_yaw])
    noise = np.random.default_rng(0).normal(0, 10, viewers)
    return vc.Audience.from_traces(
        vc.Traces(pl.concat(rows("v", str(n), time, yaw + off, 0) for n, off in enumerate(noise)))
    )


def still_viewer(predictor=CROWD, pitch=0, **options):
    tracker = predictor.track(**options)
    for step in range(51):
        tracker.observe(step / 5, 2 * np.sin(step / 3), pitch)
    return tracker.forecast()


def test_shapes_and_sums():
    assert FORECAST.times.shape == FORECAST.yaw.shape == FORECAST.pitch.shape == (25,)
    touched, centred = (
        FORECAST.tile_probabilities(6, 12, (110, 90), rule) for rule in ("any", "center")
    )
    assert touched.shape == (25, 6, 12)
    assert (centred >= 0).all()
    assert (centred <= touched + 1e-5).all()
    assert (touched <= 1).all()
    assert FORECAST.tile_shares(4, 4, (100, 100)).sum(axis=(1, 2)) == pytest.approx(1, abs=1e-4)


def test_samples_repeat_with_a_seed_and_agree_with_the_tiles():
    assert np.array_equal(FORECAST.sample(5, seed=0), FORECAST.sample(5, seed=0))
    assert not np.array_equal(FORECAST.sample(5, seed=0), FORECAST.sample(5, seed=1))
    paths = FORECAST.sample(2000, seed=0)[:, 10:]
    seen = Tiling(9, 16, 100).in_view(from_yaw_pitch(paths[..., 0], paths[..., 1]), "center")
    gaps = np.abs(seen.mean(axis=0) - FORECAST.tile_probabilities(9, 16, 100, "center")[10:])
    # Cells of 11° blur the few tiles that lie right on the viewport's edge.
    assert gaps.mean() < 0.01
    assert gaps.max() < 0.15


@pytest.mark.parametrize("angle", [37, 180, -122.5])
def test_turning_the_video_turns_the_forecast(angle):
    viewing, *others = (
        replace(v, directions=turn(v.directions, angle)) for v in (VIEWING, *OTHERS)
    )
    turned = replay(CROWD.track(vc.Audience().add(others)), viewing, 60).forecast()
    assert wrap_deg(turned.yaw - FORECAST.yaw - angle) == pytest.approx(np.zeros(25), abs=0.05)
    assert turned.pitch == pytest.approx(FORECAST.pitch, abs=0.05)


@pytest.mark.parametrize("pole", [90, -90])
def test_a_viewer_at_a_pole_stays_near_it_at_first(pole):
    forecast = still_viewer(pitch=pole, audience=AUDIENCE)
    assert abs(forecast.pitch[0] - pole) < 10
    assert forecast.tile_probabilities(6, 12)[0, 0 if pole > 0 else -1].min() > 0.85


def test_a_path_over_the_pole_goes_on():
    tracker = CROWD.track()
    for step, angle in enumerate(range(20, 101, 8)):
        tracker.observe(step / 5, 180 * (angle > 90), min(angle, 180 - angle))
    forecast = tracker.forecast()
    assert (
        np.degrees(
            great_circle_rad(
                from_yaw_pitch(forecast.yaw[0], forecast.pitch[0]), from_yaw_pitch(180, 72)
            )
        )
        < 10
    )


@pytest.mark.parametrize("side", [90, -90])
def test_the_audience_draws_the_forecast_but_not_from_the_future_when_live(side):
    audience = audience_that_turns(side)
    assert still_viewer(audience=audience).yaw[-1] == pytest.approx(side, abs=30)
    assert still_viewer(vc.load("audience"), audience=audience).yaw[-1] == pytest.approx(
        side, abs=8
    )
    for predictor in (CROWD, vc.load("audience")):
        live, other = (
            still_viewer(predictor, audience=a, live=True)
            for a in (audience, audience_that_turns(-side))
        )
        assert degrees_apart(live, other) < 0.01
        assert live.segment(20, 2, 4, 4).share == pytest.approx(other.segment(20, 2, 4, 4).share)


def test_a_huge_audience_forecasts_like_a_large_one_and_an_empty_one_like_none():
    huge = large = AUDIENCE.merge(*[AUDIENCE] * 5)
    for _ in range(15):
        huge = huge.merge(huge)
    forecasts = [
        replay(CROWD.track(a), VIEWING, 60).forecast() for a in (large, huge, vc.Audience(), None)
    ]
    assert huge.viewers > 1e6
    assert degrees_apart(*forecasts[:2]) < 10
    assert degrees_apart(*forecasts[2:]) == 0


def test_trackers_see_viewers_who_are_added_later():
    audience = vc.Audience("a").add(OTHERS[:1])
    tracker = replay(CROWD.track(audience), VIEWING, 60)
    assert degrees_apart(tracker.forecast(), FORECAST) > 0.1
    audience.add(OTHERS[1:])
    assert degrees_apart(tracker.forecast(), FORECAST) < 0.01


def test_a_segment_inside_the_horizon_averages_its_steps():
    share, seen = FORECAST.segment(FORECAST.times[5] - 0.1, 1.0, 6, 12)
    chances = FORECAST.tile_probabilities(6, 12)[5:10]
    assert share == pytest.approx(FORECAST.tile_shares(6, 12)[5:10].mean(axis=0), abs=1e-5)
    assert (seen >= chances.max(axis=0) - 1e-5).all()
    assert (seen <= 1 - (1 - chances).prod(axis=0) + 1e-5).all()


def test_a_far_segment_fades_to_the_audience_or_to_the_equator():
    last_pose = vc.load("last-pose")
    far = still_viewer(last_pose, audience=audience_that_turns(135)).segment(50, 2, 1, 4).share[0]
    assert far[3] > 0.6
    assert far.sum() == pytest.approx(1, abs=1e-4)
    alone = still_viewer(last_pose).segment(500, 2, 3, 4).share
    assert alone[1] == pytest.approx(np.full(4, alone[1].mean()), abs=1e-3)
    assert alone[1].sum() > 0.5


def test_a_fitted_spread_recovers_known_errors():
    rng = np.random.default_rng(0)
    future = from_yaw_pitch(rng.logistic(170, 12, (1500, 25)), rng.logistic(0, 4, (1500, 25)))
    spread = Spread.fit(from_yaw_pitch(np.full((1500, 1, 25), 170), 0), future)
    assert np.sum(np.multiply(spread.weight, spread.yaw_spread)) / 25 == pytest.approx(12, rel=0.03)
    assert np.sum(np.multiply(spread.weight, spread.pitch_spread)) / 25 == pytest.approx(
        4, rel=0.03
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: FORECAST.sample(0),
        lambda: FORECAST.segment(np.nan, 1, 4, 4),
        lambda: FORECAST.segment(1, 0, 4, 4),
        lambda: FORECAST.tile_probabilities(4, 4, rule="centre"),
        lambda: FORECAST.tile_probabilities(4, 4, rule="share"),
        lambda: CROWD.track(TRACES),
    ],
)
def test_bad_requests_are_refused(call):
    with pytest.raises(vc.ViewcastError):
        call()


def test_candidates_start_at_the_head_and_fan_out():
    own = FORECAST.candidates()
    paths = from_yaw_pitch(own[..., 0], own[..., 1])
    assert own.shape == (5, 25, 2)
    assert np.degrees(great_circle_rad(paths[:, 0], VIEWING.directions[59])).max() < 20
    assert np.degrees(great_circle_rad(paths[:, None, -1], paths[:, -1])).max() > 45
    held = still_viewer(vc.load("last-pose"))
    assert np.array_equal(held.candidates(), held.sample(5, seed=0))


def test_gaze_counts_as_it_was_recorded_and_only_while_it_is_tracked():
    viewing = replace(VIEWING, gaze=turn(VIEWING.directions, 20))
    poses = np.column_stack([*to_yaw_pitch(viewing.directions), *to_yaw_pitch(viewing.gaze)])

    def tracked_until(lost):
        tracker = CROWD.track(AUDIENCE)
        for step, (yaw, pitch, *gaze) in enumerate(poses[:60].tolist()):
            tracker.observe(step / 5, yaw, pitch, gaze=gaze if step < lost else None)
        return tracker

    tracked, blinking, never = CROWD.forecast_many(map(tracked_until, (60, 59, 0)))
    recorded = CROWD.forecast_recorded(
        observe([(viewing, np.array([59]))], VideoContext(AUDIENCE))
    )[0]
    assert degrees_apart(tracked, recorded) < 0.05 < 1 < degrees_apart(tracked, FORECAST)
    assert degrees_apart(blinking, FORECAST) < 0.01
    assert degrees_apart(never, FORECAST) < 0.01


def test_with_no_audience_the_front_is_likelier_than_the_back():
    def chance_of_staying(yaw):
        tracker = CROWD.track()
        for step in range(10):
            tracker.observe(step / 5, yaw + np.sin(step), 0)
        return (
            np.abs(wrap_deg(tracker.forecast().sample(500, seed=0)[:, -1, 0] - yaw)) < 60
        ).mean()

    assert chance_of_staying(0) > chance_of_staying(180) + 0.05


def test_with_no_audience_the_audience_model_looks_to_the_front():
    tracker = vc.load("audience").track()
    tracker.observe(0, 50, 10)
    assert not tracker.forecast().yaw.any()
