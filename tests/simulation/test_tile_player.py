"""Replays whose outcome is worked out on paper. Every lowest-rung segment is 1 Mbit and 1 s."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viewcast.adaptation.manifest import Manifest
from viewcast.simulation.bandwidth import Links, NetworkTrace
from viewcast.simulation.expected_shares import true_shares
from viewcast.simulation.intervals import CrossedBootstrap
from viewcast.simulation.scores import score
from viewcast.simulation.tile_player import replay
from viewcast.simulation.tile_policies import BufferAware, Pyramid, TilePolicy, Uniform
from viewcast.simulation.tile_replays import one_rung_yardstick
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import from_yaw_pitch
from viewcast.traces.viewing import Viewing

HALVES = Manifest.from_ladder([1000, 4000], rows=1, cols=2)


@dataclass
class Fixed(TilePolicy):
    rung: int = 0

    def fetch(self, state):
        return np.full(state.held.shape, self.rung)

    def upgrade(self, state):
        """The right half first, then the left."""
        return np.ones_like(state.held), np.tile([1, 0], (len(state.held), 1))


def looking_right(steps, manifest=HALVES):
    viewing = Viewing("v", "1", 0, steps, from_yaw_pitch(np.full(len(steps), 90.0), 0))
    return ViewedTiles([viewing], manifest, (100, 100))


def link(*periods, latency_s=0.0):
    seconds, mbps = np.array(periods, float).T
    return NetworkTrace("", seconds, mbps * 1e6, np.full(len(mbps), latency_s))


def play(policy, trace, seconds=10):
    viewed = looking_right(np.arange(5 * seconds), policy.manifest)
    scores = score(
        replay(viewed, Links([trace]), policy), viewed, one_rung_yardstick(viewed, policy.manifest)
    )
    return {name: pytest.approx(values[0], abs=1e-5) for name, values in scores.items()}


def test_a_slow_link_stalls_before_every_segment():
    # Each takes 0.1 + 2 s, of which 1 s is hidden behind the one before.
    scores = play(Fixed(HALVES, 40), link((1, 0.5), latency_s=0.1))
    assert (scores["startup_s"], scores["stall_s"], scores["stalls"]) == (2.1, 9 * 1.1, 9)
    assert scores["megabits"] == 10
    assert scores["qoe"] == -4 * np.log(4) * 9.9 / 10


def test_a_long_buffer_rides_out_part_of_a_looping_outage():
    # Four segments arrive in each 2 s of service, so play runs 0.5-4.5, 7.5-11.5 and from 14.5.
    scores = play(Fixed(HALVES, 40), link((2, 2), (5, 0)))
    assert (scores["startup_s"], scores["stall_s"], scores["stalls"]) == (0.5, 6, 2)


def test_a_short_buffer_idles_and_stalls_longer():
    # Only three are asked for in time, so play runs 0.5-3.5, 7.5-10.5, 14.5-17.5 and from 21.5.
    scores = play(Fixed(HALVES, 2), link((2, 2), (5, 0)))
    assert (scores["stall_s"], scores["stalls"]) == (12, 3)


def test_an_outage_at_the_start_is_start_up_and_no_stall():
    scores = play(Fixed(HALVES, 40), link((3, 0), (100, 4)))
    assert (scores["startup_s"], scores["stall_s"]) == (3.25, 0)


def test_quality_its_change_and_qoe():
    # The first segment is at the lowest rung, and the other nine at the top.
    scores, top = play(Fixed(HALVES, 40, rung=1), link((1, 100))), np.log(4)
    assert (scores["viewport_quality"], scores["quality_change"]) == (0.9 * top, top / 9)
    assert (scores["qoe"], scores["megabits"]) == (0.9 * top - top / 9, 37)
    assert scores["steady_megabits"] == 10 * 4**0.9


def test_an_upgrade_counts_only_the_tiles_that_beat_their_deadline():
    # Half a second at 5 Mbit/s carries the right half's 2 Mbit, and 0.5 Mbit of the left's.
    scores = play(Fixed(HALVES, 40, upgrade_lead_s=0.5), link((1, 5)), seconds=2)
    assert (scores["megabits"], scores["replaced_megabits"], scores["stall_s"]) == (4.5, 1, 0)
    assert scores["viewport_quality"] == np.log(4) / 2
    too_late = play(Fixed(HALVES, 40, upgrade_lead_s=0.5), link((1, 3)), seconds=2)
    assert (too_late["megabits"], too_late["viewport_quality"]) == (3.5, 0)


def test_a_late_join_starts_there_and_a_gap_is_streamed_but_not_scored():
    viewed = looking_right(np.r_[500:510, 520:525])
    playback = replay(viewed, Links([link((1, 100))]), Fixed(HALVES, 40))
    assert np.isnan(playback.quality[0]).tolist() == [False, False, True, True, False]
    assert playback.bits == pytest.approx([5e6])


def stall_by_ticking(trace, max_buffer_s, segments, tick_s=0.002):
    ends = trace.duration_s.cumsum()
    clock = played = stalled = received = 0.0
    fetched = 0
    while fetched < segments:
        if received or fetched - played <= max_buffer_s - 1 + 1e-9:
            received += tick_s * trace.bits_per_s[ends.searchsorted(clock % ends[-1], "right")]
        if played < fetched:
            played += tick_s
        elif fetched:
            stalled += tick_s
        if received >= 1e6:
            fetched, received = fetched + 1, 0.0
        clock += tick_s
    return stalled


@given(st.integers(0, 10**6), st.sampled_from([2, 3.5, 40]))
def test_stalls_match_a_clock_that_ticks(seed, max_buffer_s):
    rng = np.random.default_rng(seed)
    traces = [link(*rng.uniform([0.3, 0.4], [3, 2.5], (count, 2))) for count in (2, 5, 3)]
    playback = replay(looking_right(np.arange(30)), Links(traces), Fixed(HALVES, max_buffer_s))
    expected = stall_by_ticking(traces[1], max_buffer_s, 6)
    assert playback.stall_s[1] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("segment_s", [1, 4])
def test_on_a_steady_link_no_policy_stalls_and_knowing_the_view_pays(segment_s):
    manifest = Manifest.from_ladder([1000, 2000, 4000, 8000], 4, 8, segment_s)
    viewed = looking_right(np.arange(1500), manifest)
    policies = {
        "uniform": Uniform(manifest, 40),
        "pyramid": Pyramid(manifest, 40, viewed),
        "oracle": BufferAware(manifest, 40, true_shares(viewed)),
    }
    quality = {}
    for name, policy in policies.items():
        scores = score(
            replay(viewed, Links([link((1, 3))]), policy),
            viewed,
            one_rung_yardstick(viewed, policy.manifest),
        )
        assert scores["stall_s"] == 0
        quality[name] = scores["viewport_quality"]
    assert quality["uniform"] > 0.8 * np.log(2)
    assert min(quality["pyramid"], quality["oracle"]) > quality["uniform"]


def test_intervals_see_differences_between_networks():
    viewer, network = np.divmod(np.arange(8 * 100), 100)
    by_network = np.random.default_rng(0).normal(size=100)
    low, high = CrossedBootstrap(viewer, network).interval(by_network[network])
    assert high - low == pytest.approx(2 * 1.96 * by_network.std() / 10, rel=0.1)
