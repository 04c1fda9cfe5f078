"""Recorded viewings of one video, cut into its segments and tiles."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from viewcast.adaptation.manifest import SegmentGrid, count_segments
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.viewport import FieldOfView, Tiling
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ, STEP_S
from viewcast.traces.viewing import Viewing

_RAYS_ACROSS = 24
_STRIDE = 2 * int(MAX_MEDIA_TIME_S) * RATE_HZ
"""More steps than any video has, so that a viewing and a step make one sortable number."""


def segment_of(time_s: Floats, segment_s: float) -> Ints:
    """The segment, from 0, in which each media time falls."""
    return np.floor(time_s / segment_s + 1e-6).astype(np.intp)


def within(viewing: Viewing, grid: SegmentGrid) -> Viewing:
    """The samples that fall inside the video."""
    end = (grid.duration_s or MAX_MEDIA_TIME_S) * RATE_HZ - 1e-3
    return viewing.cut(slice(*viewing.steps.searchsorted([0, end])))


class ViewedTiles:
    """Each viewing plays from the segment of its first sample through that of its last.

    Samples are numbered across all the viewings, which must lie `within` the video.

    Attributes:
        times_s, directions, owner, segments: Each sample's time, direction, viewing and segment.
        first_sample: Each viewing's first sample.
        first, stop: Each viewing's first segment, and the one after its last.
    """

    def __init__(self, viewings: Sequence[Viewing], grid: SegmentGrid, fov: FieldOfView) -> None:
        self.viewings, self.grid = viewings, grid
        self.tiling = Tiling(grid.rows, grid.cols, fov)
        counts = np.array([len(viewing.steps) for viewing in viewings])
        steps = np.concatenate([viewing.steps for viewing in viewings])
        self.times_s = steps * STEP_S
        self.directions = np.concatenate([viewing.directions for viewing in viewings])
        self.first_sample: Ints = counts.cumsum() - counts
        self.owner = np.repeat(np.arange(len(viewings)), counts)
        logged = [viewing.last_logged(np.arange(len(viewing.steps))) for viewing in viewings]
        self._logged = np.concatenate(logged) + self.first_sample[self.owner]
        self._keys = self.owner * _STRIDE + steps
        self.segments = segment_of(self.times_s, grid.segment_s)
        if grid.duration_s is not None:
            last = count_segments(grid.duration_s, grid.segment_s) - 1
            self.segments = np.minimum(self.segments, last)
        self.first: Ints = self.segments[self.first_sample]
        self.stop: Ints = self.segments[self.first_sample + counts - 1] + 1

    def __len__(self) -> int:
        return len(self.viewings)

    @cached_property
    def truth(self) -> Floats:
        """(viewings, segments from each one's first, tiles): real shares of the viewport.

        All 0 for a segment with no sample, which is streamed but not scored.
        """
        shares = self.tiling.shares(self.directions, _RAYS_ACROSS)
        places = self.segments - self.first[self.owner]
        starts = np.flatnonzero(np.diff(self.owner * _STRIDE + places, prepend=-1))
        sums = np.add.reduceat(shares.reshape(len(shares), -1), starts)
        truth = np.zeros((len(self), places.max() + 1, self.grid.rows * self.grid.cols))
        truth[self.owner[starts], places[starts]] = sums / sums.sum(axis=1, keepdims=True)
        return truth

    def latest_sample(self, viewing: Ints, position_s: Floats) -> Ints:
        """The newest sample that has been played, or −1 if there is none yet."""
        keys = viewing * _STRIDE + segment_of(position_s, STEP_S)
        latest = self._keys.searchsorted(keys, side="right") - 1
        return np.where(latest >= self.first_sample[viewing], self._logged[latest], -1)

    def video_s(self) -> Floats:
        """The seconds of video that each viewing plays."""
        end_s = np.minimum(self.stop * self.grid.segment_s, self.grid.duration_s or np.inf)
        played_s: Floats = end_s - self.first * self.grid.segment_s
        return played_s
