"""An audience as small public files, from which a player forecasts on the device.

A page has one coarse row for each second. `docs/graph.md` gives its format.
"""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from viewcast.audience.publishing import MIN_VIEWERS, publishable, segments_to_update
from viewcast.audience.sums import BAND_PITCHES, Audience
from viewcast.errors import ViewcastError, check_format_version
from viewcast.models.crowd.audience_slice import CHANNELS, NUMBERS, totals_until
from viewcast.sphere.directions import Floats
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ

FORMAT_VERSION = 1
_MAGIC = b"VCAP"
_HEADER = struct.Struct("<4sHHII3f")
"""The magic, the version, the steps in a row, the first step, the rows, and each channel's unit."""
_STEPS_PER_ROW = RATE_HZ
_UNITS = (1 / 64, 1 / 128, 1 / 128)
"""Pitch is counted in right angles and is mostly small, so its channels get finer units."""


class _Page(NamedTuple):
    first_step: int
    viewers: NDArray[np.uint16]
    means: Floats
    """(rows, 54): the audience's sums divided by its viewers."""


def audience_page(
    audience: Audience, start_s: float, end_s: float, earlier: bytes | None = None
) -> bytes:
    """Make the public page of an audience for a span of media time.

    A moment that fewer than five viewers watched is left empty.

    Args:
        audience: The video's earlier viewers.
        start_s: Where the span starts, in media seconds.
        end_s: Where it ends. The page holds the seconds that start in the span, so the pages of
            adjoining spans neither overlap nor leave a gap.
        earlier: This page as it was last published. A row stays as it was until it has gained or
            lost five viewers, since the difference of two pages would show the newcomers' paths.

    Returns:
        The page's bytes: 28, and 56 for each second.

    Raises:
        ViewcastError: If `earlier` is damaged.
    """
    first_row, end_row = (math.ceil(s * RATE_HZ / _STEPS_PER_ROW - 1e-6) for s in (start_s, end_s))
    row_starts = np.arange(first_row, end_row + 1) * _STEPS_PER_ROW
    shown = publishable(audience.without([], range(row_starts[0], row_starts[-1])))
    sums = np.diff(totals_until(shown, row_starts - 1), axis=0)
    samples = sums[:, :1]
    viewers = np.rint(samples[:, 0] / _STEPS_PER_ROW).clip(max=np.iinfo(np.uint16).max)
    means = sums / samples.clip(min=1)
    too_few = viewers < MIN_VIEWERS
    viewers[too_few], means[too_few] = 0, 0
    page = _Page(first_row * _STEPS_PER_ROW, viewers.astype("<u2"), means)
    if earlier is not None:
        _keep_published_rows(page, _parse(earlier))
    header = _HEADER.pack(
        _MAGIC, FORMAT_VERSION, _STEPS_PER_ROW, page.first_step, len(page.viewers), *_UNITS
    )
    levels = np.rint(page.means / _for_each_number(_UNITS)).clip(-127, 127).astype(np.int8)
    return header + page.viewers.tobytes() + levels.tobytes()


def read_audience_pages(pages: Iterable[bytes]) -> Audience:
    """Make the audience that a player knows from these pages, to forecast as it would.

    Args:
        pages: The bytes of any of one video's pages, in any order.

    Returns:
        An audience for `Predictor.track`. It has each yaw's mean pitch and spread, and no finer
        detail in pitch, so it is not meant for `Audience.maps`.

    Raises:
        ViewcastError: If a page is damaged, or is from a later release.
    """
    # Three bands are enough to hold three moments of pitch exactly.
    bands = np.searchsorted(BAND_PITCHES, [-90, 0, 90])
    moments_to_bands = np.linalg.inv((BAND_PITCHES[bands] / 90) ** np.arange(CHANNELS)[:, None])
    parts = []
    for page in map(_parse, pages):
        sums = page.viewers[:, None] * page.means
        by_channel = sums.reshape(-1, CHANNELS, NUMBERS // CHANNELS).repeat(_STEPS_PER_ROW, axis=0)
        part = Audience()
        part.first_step = page.first_step
        part.sums = np.zeros((len(by_channel), *part.sums.shape[1:]), np.complex64)
        part.sums[:, bands] = (moments_to_bands @ by_channel).view(np.complex128)
        parts.append((part, int(page.viewers.max(initial=0))))
    audience = Audience().merge(*(part for part, _ in parts))
    audience.viewers = max((viewers for _, viewers in parts), default=0)
    return audience


def _for_each_number(units: Sequence[float]) -> Floats:
    return np.repeat(units, NUMBERS // CHANNELS)


def _keep_published_rows(page: _Page, earlier: _Page) -> None:
    steps, earlier_steps = (
        p.first_step + _STEPS_PER_ROW * np.arange(len(p.viewers)) for p in (page, earlier)
    )
    _, rows, earlier_rows = np.intersect1d(steps, earlier_steps, return_indices=True)
    kept = ~segments_to_update(earlier.viewers[earlier_rows].astype(int), page.viewers[rows])
    page.viewers[rows[kept]] = earlier.viewers[earlier_rows[kept]]
    page.means[rows[kept]] = earlier.means[earlier_rows[kept]]


def _parse(data: bytes) -> _Page:
    damaged = ViewcastError("A page of the audience is damaged. Encode the video again.")
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise damaged
    _, version, steps_per_row, first_step, rows, *units = _HEADER.unpack_from(data)
    check_format_version("A page of the audience", version, FORMAT_VERSION)
    means_start = _HEADER.size + 2 * rows
    is_whole = len(data) == means_start + rows * NUMBERS
    is_in_video = first_step <= MAX_MEDIA_TIME_S * RATE_HZ
    has_usual_scales = steps_per_row == _STEPS_PER_ROW and all(0 < unit <= 1 for unit in units)
    if not (is_whole and is_in_video and has_usual_scales):
        raise damaged
    viewers = np.frombuffer(data[_HEADER.size : means_start], "<u2")
    levels = np.frombuffer(data[means_start:], np.int8).reshape(rows, NUMBERS)
    return _Page(first_step, viewers, levels * _for_each_number(units))
