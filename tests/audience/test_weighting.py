import numpy as np
import polars as pl
import pytest
from builders import rows, wandering

import viewcast as vc

CROWD = wandering(["a"], viewers=6)
TIMES = np.arange(100) / 5


def loops(count, yaw_of_loop):
    return pl.concat(rows("a", "loop", TIMES, yaw_of_loop(n), -20) for n in range(count))


def with_crowd(frame):
    log = pl.concat([CROWD.frame.drop("viewing"), frame])
    return vc.Audience.from_traces(log)


def test_a_viewer_who_loops_weighs_one_at_each_moment():
    audience = with_crowd(loops(15, lambda n: 20 * n + 3 * TIMES))
    assert audience.viewers == 7
    assert audience.sums[..., 0].real.sum(axis=1) == pytest.approx(7, abs=1e-4)
    own = audience.sums - vc.Audience.from_traces(CROWD).sums
    yaws = np.radians(20 * np.arange(15)[:, None] + 3 * TIMES)
    assert own[..., 1].sum(axis=1) == pytest.approx(np.exp(1j * yaws).mean(axis=0), abs=1e-4)


def test_a_partial_replay_shares_only_the_moments_that_it_repeats():
    log = pl.concat([rows("a", "1", TIMES, 9 * TIMES, 0), rows("a", "1", TIMES[40:60], 90, 9)])
    traces = vc.read_traces(log)
    audience = vc.Audience("a").add(traces)
    assert audience.sums[..., 0].real.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert not audience.without(traces.viewings("a")).sums.any()
    assert not audience.without(traces.viewings("a"), range(45, 70)).sums.any()


@pytest.mark.parametrize("noise_deg", [0, 0.1])
def test_a_headset_that_lies_still_for_minutes_is_no_viewer(noise_deg):
    rng = np.random.default_rng(0)
    audience = with_crowd(loops(15, lambda n: 170 + rng.normal(0, noise_deg, len(TIMES))))
    assert audience.viewers == 6
    assert audience.sums == pytest.approx(vc.Audience.from_traces(CROWD).sums, abs=1e-4)


def test_only_the_still_minutes_are_left_out():
    times = np.arange(1500) / 5
    yaw = np.interp(times, [0, 20, 200, 300], [0, 600, 600, 3600])
    weights = vc.Audience.from_traces(rows("a", "1", times, yaw, 0)).viewers_per_step()
    assert np.r_[weights[:99], weights[1002:]].all()
    assert not weights[101:1000].any()


def test_a_viewer_who_rests_for_a_minute_still_counts():
    assert vc.Audience.from_traces(rows("a", "1", np.arange(300) / 5, 10, 0)).viewers == 1
