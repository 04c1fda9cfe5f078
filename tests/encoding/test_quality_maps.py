"""The promises that every quality map keeps, whatever the audience."""

import numpy as np
import polars as pl
import pytest
from encoding.encode_inputs import audience_at, viewers_table
from hypothesis import given, settings
from hypothesis import strategies as st

import viewcast as vc
from viewcast.encoding.attention import attention_of, habit, heading_densities
from viewcast.encoding.quality_maps import MAX_OFFSET, expected_cost, quality_maps
from viewcast.encoding.regions import _rectangles

EVEN = np.ones((3, 24, 48))


@settings(max_examples=8)
@given(
    yaws=st.lists(st.floats(-150, 150), min_size=3, max_size=3),
    viewers=st.sampled_from([5, 30]),
    copies=st.sampled_from([1, 1000]),
    seed=st.integers(0, 9),
)
def test_maps_have_a_floor_and_change_smoothly(yaws, viewers, copies, seed):
    parts = [
        vc.Audience.from_traces(
            viewers_table(yaw, viewers, 4).with_columns(pl.col("time") + 4 * number)
        )
        for number, yaw in enumerate(yaws)
    ]
    audience = parts[0].merge(*parts[1:])
    audience.sums = audience.sums * copies
    errors = np.random.default_rng(seed).lognormal(size=EVEN.shape)
    maps = quality_maps(audience, errors, 4, versions=3).astype(int)
    assert maps.max() <= MAX_OFFSET
    assert np.abs(np.diff(maps, axis=2)).max() <= 4
    assert np.abs(maps - np.roll(maps, 1, axis=3)).max() <= 4
    assert np.abs(np.diff(maps[:, 0], axis=0)).max() <= 6


def test_a_thin_audience_is_trusted_less():
    def contrast(viewers):
        horizon = quality_maps(viewers and audience_at(90, viewers, 12), EVEN, 4)[1, 0, 12]
        return horizon[12] - horizon[36]

    assert contrast(None) == 0
    assert 0 < contrast(5) < contrast(20) < contrast(200)


@pytest.mark.parametrize("yaw_deg", [0, 90, 180])
def test_a_grown_audience_is_expected_to_save_bits(yaw_deg):
    thin, grown = (audience_at(yaw_deg, viewers, 12) for viewers in (6, 30))
    attention = attention_of(heading_densities(grown, 4, 3))
    old, new = (expected_cost(quality_maps(a, EVEN, 4)[:, 0], attention) for a in (thin, grown))
    assert (new < 0.99 * old).all()


def test_an_unwatched_stretch_goes_by_habit():
    densities = heading_densities(audience_at(90, seconds=4), 4, 40)
    np.testing.assert_allclose(densities[-1], habit())
    np.testing.assert_allclose(attention_of(densities).sum(axis=(1, 2)), 1, rtol=1e-5)


def test_versions_face_different_ways():
    horizons = quality_maps(None, EVEN[:1], 4, versions=4)[0, 1:, 12]
    angles = np.exp(2j * np.pi * np.arange(48) / 48)
    facing_deg = np.sort(np.angle((2.0**-horizons) @ angles, deg=True))
    assert np.diff(facing_deg, append=facing_deg[0] + 360) == pytest.approx(90, abs=35)


@given(seed=st.integers(0, 999), width=st.integers(17, 150), height=st.integers(17, 150))
def test_rectangles_paint_exactly_the_blocks(seed, width, height):
    blocks = np.random.default_rng(seed).integers(-1, 2, (-(-height // 16), -(-width // 16)))
    painted = np.zeros((height, width), int)
    for left, top, across, down, offset in _rectangles(blocks, width, height):
        painted[top : top + down, left : left + across] += offset
    np.testing.assert_array_equal(painted, blocks.repeat(16, 0).repeat(16, 1)[:height, :width])
