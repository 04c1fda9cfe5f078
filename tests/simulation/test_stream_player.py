"""Replays that are worked out on paper. A segment lasts 4 s, and the top rung's is 4 Mbit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viewcast.adaptation.buffer_policy import BufferPolicy
from viewcast.adaptation.manifest import Manifest
from viewcast.simulation.bandwidth import Links, NetworkTrace
from viewcast.simulation.stream_player import Steering, StreamSizes, replay_stream
from viewcast.simulation.tile_player import replay
from viewcast.simulation.tile_policies import Uniform
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import from_yaw_pitch
from viewcast.traces.viewing import Viewing

WHOLE = Manifest.from_ladder([1000], rows=1, cols=1, segment_s=4)
VIEWING = Viewing("v", "1", 0, np.arange(200), from_yaw_pitch(np.zeros(200), 0))
VIEWED = ViewedTiles([VIEWING], WHOLE, 100)
SIZES = StreamSizes(
    segment_bytes=np.tile([[125_000, 100_000], [500_000, 400_000]], (10, 1, 1)),
    init_bytes=np.array([0, 0]),
    mean_bps=np.array([0.25e6, 1e6]),
)
STEERING = Steering(
    choose=lambda viewing, position_s, segment: np.ones_like(segment),
    buffer_policy=BufferPolicy(margin=4, lead_s=1, safety=2, max_lead_s=3),
    index_bytes=700,
    page_bytes=np.array([1000, 300]),
    page_segments=8,
)


def links(*periods):
    seconds, mbps = np.array(periods, float).T
    return Links([NetworkTrace("", seconds, mbps * 1e6, np.zeros(len(mbps)))])


def test_with_margin_it_asks_late_and_counts_each_steering_file_once():
    fetches = replay_stream(VIEWED, links((1, 8)), SIZES, 40, STEERING)
    # A download takes half a second, so it asks 1 + 2 × 0.5 s ahead.
    assert fetches.buffer_s[0] == pytest.approx([0] + [2] * 9)
    assert fetches.versions.tolist() == fetches.rungs.tolist() == [[0] + [1] * 9]
    assert fetches.video_bytes.sum() == 125_000 + 9 * 400_000
    assert fetches.steering_bytes.tolist() == [[700, 1000, 0, 0, 0, 0, 0, 0, 300, 0]]
    assert (fetches.startup_s, fetches.stall_s) == pytest.approx((0.125, 0), abs=1e-6)


def test_without_margin_it_is_the_single_stream():
    link = links((7, 3), (5, 0.2))
    steered, single = (replay_stream(VIEWED, link, SIZES, 40, way) for way in (STEERING, None))
    assert (steered.video_bytes == single.video_bytes).all()
    assert (steered.stall_s, steered.steering_bytes.sum()) == (single.stall_s, 700)


def test_a_short_buffer_stalls_in_an_outage_that_a_deep_one_rides_out():
    # Segment 3 is asked for at 10.125 s and due at 12.125. It arrives 0.4 s after the outage.
    link = links((10, 8), (5, 0), (100, 8))
    steered, single = (replay_stream(VIEWED, link, SIZES, 40, way) for way in (STEERING, None))
    assert (steered.stall_s[0], steered.stalls[0]) == pytest.approx((15.4 - 12.125, 1))
    assert single.stall_s == 0
    assert np.nanmax(steered.buffer_s) > 4  # The margin is gone, so the buffer deepens.


def test_the_deep_buffer_has_its_limit_and_each_init_file_counts_once():
    sizes = StreamSizes(SIZES.segment_bytes, np.array([800, 900]), SIZES.mean_bps)
    fetches = replay_stream(VIEWED, links((1, 50)), sizes, 12)
    assert fetches.buffer_s.max() == pytest.approx(8)
    assert fetches.video_bytes.sum() == 125_000 + 9 * 500_000 + 1700


@given(st.integers(0, 10**6), st.sampled_from([5, 9.5, 40]))
def test_stalls_match_the_tile_players(seed, max_buffer_s):
    link = links(*np.random.default_rng(seed).uniform([1, 0.2], [9, 2.5], (5, 2)))
    ours = replay_stream(VIEWED, link, SIZES.only(1), max_buffer_s)
    theirs = replay(VIEWED, link, Uniform(WHOLE, max_buffer_s))
    assert (ours.stall_s, ours.stalls) == (pytest.approx(theirs.stall_s), theirs.stalls)
