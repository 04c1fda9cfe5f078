"""The rule for anything public that is made from an audience, such as a plan or a quality map.

The audience of a few viewers gives their paths back, and so does the difference between two
audiences that are a few viewers apart. A writer therefore reads only `publishable(audience)`.
Whatever it works out from that copy tells an observer no more than the copy would.

Writing again needs the earlier publication, because sums do not say who came last. A writer either
keeps the earlier copy and passes it as `earlier`, or stores `segment_viewers` with its own values
and replaces only those of the `segments_to_update`.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from viewcast.audience.sums import Audience
from viewcast.sphere.directions import Ints
from viewcast.sphere.harmonics import Complexes
from viewcast.traces.clock import RATE_HZ

MIN_VIEWERS = 5
LEVELS = 64
"""A published sum is a whole number of 64ths of its moment's viewers, from -64 to 64.

Half as many levels cost `crowd` about a quarter of what it gains from a large audience.
"""


def publishable(audience: Audience, earlier: Audience | None = None) -> Audience:
    """A coarse copy of an audience, from which public results may be made.

    It is empty at each moment that fewer than five viewers watched. Elsewhere, it holds the mean
    of each whole second of media time, rounded to `LEVELS`.

    Args:
        audience: The exact sums.
        earlier: What this function gave for the last publication. Each second stays as it was
            there until it has gained or lost five viewers.

    Returns:
        An audience whose `viewers` is the most at any moment, or 0 if no moment is left.
    """
    parts = [part for part in (audience, earlier) if part is not None and len(part.sums)]
    first_s = min((part.steps.start for part in parts), default=0) // RATE_HZ
    last_s = max((part.steps.stop - 1 for part in parts), default=0) // RATE_HZ
    steps = range(first_s * RATE_HZ, (last_s + 1) * RATE_HZ)
    seconds = _coarsened(_by_second(audience, steps))
    if earlier is not None:
        before = _by_second(earlier, steps)
        held = ~segments_to_update(_viewers(before).max(axis=1), _viewers(seconds).max(axis=1))
        seconds[held] = before[held]
    shown = Audience(audience.video)
    viewers = _viewers(seconds).ravel()
    if len(watched := np.flatnonzero(viewers)):
        shown.viewers, shown.first_step = int(viewers.max()), steps[watched[0]]
        shown.sums = seconds.reshape(-1, *seconds.shape[2:])[watched[0] : watched[-1] + 1]
    return shown


def segment_viewers(audience: Audience, segment_s: float, segments: int) -> Ints:
    """The most viewers at any moment of each segment, or 0 where that is under five.

    Args:
        audience: An audience, or its publishable copy.
        segment_s: A segment's duration in seconds. The first starts at media time 0.
        segments: How many segments the publication has.
    """
    per_step = audience.viewers_per_step()
    times_s = (audience.first_step + np.arange(len(per_step))) / RATE_HZ
    segment = np.floor(times_s / segment_s + 1e-9).astype(np.int64)
    counted = (segment >= 0) & (segment < segments) & (per_step >= MIN_VIEWERS)
    viewers = np.zeros(segments, np.int64)
    np.maximum.at(viewers, segment[counted], per_step[counted])
    return viewers


def segments_to_update(published: ArrayLike, current: ArrayLike) -> NDArray[np.bool_]:
    """Which segments have gained or lost five viewers since they were published.

    Args:
        published: The `segment_viewers` that the earlier publication holds.
        current: The `segment_viewers` of the audience now.
    """
    return np.asarray(np.abs(np.subtract(current, published)) >= MIN_VIEWERS)


def _by_second(audience: Audience, steps: range) -> Complexes:
    """(seconds, steps of a second, bands, orders), for `steps` that cover the audience's."""
    sums = np.zeros((len(steps), *audience.sums.shape[1:]), np.complex64)
    start = audience.first_step - steps.start
    sums[start : start + len(audience.sums)] = audience.sums
    return sums.reshape(-1, RATE_HZ, *sums.shape[1:])


def _viewers(sums: Complexes) -> Ints:
    viewers: Ints = np.rint(sums[..., 0].real.sum(axis=-1)).astype(np.int64)
    return viewers


def _coarsened(seconds: Complexes) -> Complexes:
    viewers = _viewers(seconds)
    viewers[viewers < MIN_VIEWERS] = 0
    totals = (seconds * (viewers > 0)[..., None, None]).sum(axis=1)
    exact = LEVELS * totals / np.maximum(viewers.sum(axis=1), 1)[:, None, None]
    levels = np.round(exact)
    # Order 0 is each band's share of the viewers. Rounded as a running total, it still sums to all.
    levels[..., 0] = np.diff(np.round(exact[..., 0].real.cumsum(axis=1)), prepend=0)
    coarse: Complexes = (levels[:, None] * (viewers / LEVELS)[..., None, None]).astype(np.complex64)
    return coarse
