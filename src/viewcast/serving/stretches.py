"""Audiences in pieces, so that media time which nobody watched takes no memory.

An `Audience` holds every step from its first to its last. One stray sample, hours after the rest,
would stretch it over all that time. So the service keeps one for each stretch that was watched.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from viewcast.audience.sums import MAX_SPAN_STEPS, Audience
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.viewing import Viewing

_GAP_STEPS = 300 * RATE_HZ
"""A longer gap parts two stretches. It is far more than a forecast looks back or ahead."""


def sum_by_stretch(video: str, viewings: Sequence[Viewing]) -> list[Audience]:
    """One viewer's viewings as an audience for each stretch, in order of time.

    The list is empty if none of it counts, as when the headset lay unworn.
    """
    steps = np.unique(np.concatenate([viewing.steps for viewing in viewings]))
    stretches = []
    for run in np.split(steps, np.flatnonzero(np.diff(steps) > _GAP_STEPS) + 1):
        cuts = (v.cut(slice(*v.steps.searchsorted([run[0], run[-1] + 1]))) for v in viewings)
        stretches.append(Audience(video).add(cut for cut in cuts if len(cut.steps)))
    return [stretch for stretch in stretches if stretch.viewers]


def join_nearby(parts: Iterable[Audience], viewers: int) -> list[Audience]:
    """Add up pieces of one video's audience into stretches, in order of time.

    Args:
        parts: The pieces, which may overlap. They are left as they are.
        viewers: The whole video's count, which every stretch is given.
    """
    groups: list[list[Audience]] = []
    stops: list[int] = []
    for part in sorted(
        (part for part in parts if len(part.sums)), key=lambda part: part.first_step
    ):
        start, stop = part.steps.start, part.steps.stop
        is_near = bool(groups) and start - stops[-1] <= _GAP_STEPS
        if is_near and stop - groups[-1][0].first_step <= MAX_SPAN_STEPS:
            groups[-1].append(part)
            stops[-1] = max(stops[-1], stop)
        else:
            groups.append([part])
            stops.append(stop)
    return [_added_up(group, stop, viewers) for group, stop in zip(groups, stops, strict=True)]


def _added_up(parts: list[Audience], stop: int, viewers: int) -> Audience:
    """`Audience.merge` would grow its array once for each of thousands of parts."""
    whole = Audience(parts[0].video)
    whole.viewers, whole.first_step = viewers, parts[0].first_step
    whole.sums = np.zeros((stop - whole.first_step, *whole.sums.shape[1:]), whole.sums.dtype)
    for part in parts:
        offset = part.first_step - whole.first_step
        whole.sums[offset : offset + len(part.sums)] += part.sums
    return whole
