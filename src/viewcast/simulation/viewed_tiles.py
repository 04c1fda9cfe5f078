"""Recorded viewings of one video, cut into a manifest's segments."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from viewcast.adaptation.manifest import Manifest
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.viewport import FieldOfView, Tiling
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ, STEP_S
from viewcast.traces.viewing import Viewing

_VIEWPORT_PIXELS = 24
_STRIDE = 2 * int(MAX_MEDIA_TIME_S) * RATE_HZ


def segment_of(time_s: Floats, segment_s: float) -> Ints:
    return np.floor(time_s / segment_s + 1e-6).astype(np.intp)


def within(viewing: Viewing, manifest: Manifest) -> Viewing:
    """The samples that fall inside the video."""
    end = (manifest.duration_s or MAX_MEDIA_TIME_S) * RATE_HZ - 1e-3
    return viewing.cut(slice(*viewing.steps.searchsorted([0, end])))


class ViewedTiles:
    """Each viewing plays from the segment of its first sample through that of its last.

    Samples are numbered across all the viewings, which must lie `within` the manifest.
    """

    def __init__(self, viewings: Sequence[Viewing], manifest: Manifest, fov: FieldOfView) -> None:
        self.viewings, self.manifest = viewings, manifest
        self.tiling = Tiling(manifest.rows, manifest.cols, fov)
        counts = np.array([len(viewing.steps) for viewing in viewings])
        steps = np.concatenate([viewing.steps for viewing in viewings])
        self.times_s = steps * STEP_S
        self.directions = np.concatenate([viewing.directions for viewing in viewings])
        self.first_sample: Ints = counts.cumsum() - counts
        self._owner = np.repeat(np.arange(len(viewings)), counts)
        logged = [viewing.last_logged(np.arange(len(viewing.steps))) for viewing in viewings]
        self._logged = np.concatenate(logged) + self.first_sample[self._owner]
        self._keys = self._owner * _STRIDE + steps
        self._segments = segment_of(self.times_s, manifest.segment_s)
        if manifest.segments is not None:
            self._segments = np.minimum(self._segments, manifest.segments - 1)
        self.first: Ints = self._segments[self.first_sample]
        self.stop: Ints = self._segments[self.first_sample + counts - 1] + 1

    def __len__(self) -> int:
        return len(self.viewings)

    @cached_property
    def truth(self) -> Floats:
        """(viewings, segments from each one's first, tiles): real shares of the viewport.

        All 0 for a segment with no sample, which is streamed but not scored.
        """
        shares = self.tiling.shares(self.directions, _VIEWPORT_PIXELS)
        places = self._segments - self.first[self._owner]
        starts = np.flatnonzero(np.diff(self._owner * _STRIDE + places, prepend=-1))
        sums = np.add.reduceat(shares.reshape(len(shares), -1), starts)
        truth = np.zeros((len(self), places.max() + 1, self.manifest.tiles))
        truth[self._owner[starts], places[starts]] = sums / sums.sum(axis=1, keepdims=True)
        return truth

    def latest_sample(self, viewing: Ints, position_s: Floats) -> Ints:
        """The newest sample that has been played, or −1 if there is none yet."""
        keys = viewing * _STRIDE + segment_of(position_s, STEP_S)
        latest = self._keys.searchsorted(keys, side="right") - 1
        return np.where(latest >= self.first_sample[viewing], self._logged[latest], -1)

    def uniform_curves(self) -> tuple[Floats, Floats]:
        """(viewings, rungs) each: mean viewport quality, and all the bits, at one rung for all."""
        manifest = self.manifest
        quality, bits = np.empty((2, len(self), manifest.rungs))
        for row, (first, stop) in enumerate(zip(self.first, self.stop, strict=True)):
            index, truth = manifest.index(np.arange(first, stop)), self.truth[row, : stop - first]
            quality[row] = np.tensordot(truth, manifest.quality[index]) / truth.sum()
            bits[row] = manifest.bits[index].sum(axis=(0, 1))
        return quality, bits
