"""A forecast over a span of media time, which may reach past its horizon."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError
from viewcast.models.observations import VideoContext
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.mixture import Mixture
from viewcast.sphere.tiles import TileProjector, tile_projector
from viewcast.sphere.viewport import FieldOfView
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ, STEP_S

# How long the viewer's own forecast outlasts the horizon: with a large audience, and with none.
_FADE_S, _LONE_FADE_S = 5.0, 20.0
_LIVE_STEPS = 10 * RATE_HZ
"""At a live event, the audience's last ten seconds stand for where it will look."""
_GLANCES_PER_S = 0.35
"""How fast a tile that is sometimes in view gets further chances to be seen."""


class Segment(NamedTuple):
    """What a forecast says of each tile over a span of media time."""

    share: Floats
    """(rows, cols): each tile's expected share of the viewport. They sum to 1."""
    seen: Floats
    """(rows, cols): the chance that any part of the tile is in view at some time."""


def own_weight(past_horizon_s: Floats, audience_viewers: int) -> Floats:
    """How much a forecast's last step still counts against the audience, this far beyond it."""
    fade_s = _FADE_S + (_LONE_FADE_S - _FADE_S) / (1 + audience_viewers)
    weight: Floats = np.exp(-np.maximum(past_horizon_s, 0) / fade_s)
    return weight


class SegmentPlan:
    """Splits a span into the steps of a forecast and, if it goes further, one stretch beyond."""

    def __init__(
        self,
        mixture: Mixture,
        times: Floats,
        scenes: Sequence[tuple[VideoContext, Ints | slice]],
        start: ArrayLike,
        duration: float,
    ) -> None:
        self._shape = times.shape[:-1]
        times = times.reshape(-1, times.shape[-1])
        begin = np.asarray(start, float).reshape(-1, 1)
        if len(begin) not in (1, len(times)):
            raise ViewcastError(
                f"There are {len(begin)} segments for {len(times)} forecast(s). "
                "Give one, or one for each."
            )
        begin = begin + np.zeros((len(times), 1))
        if not (0.001 <= duration <= 3600 and (np.abs(begin) <= MAX_MEDIA_TIME_S).all()):
            raise ViewcastError(
                "A segment needs a start in media seconds, and 0.001 to 3600 s of duration."
            )
        end = begin + duration
        # A step stands for the time nearest to it; the first also for what is already past.
        edges = np.minimum(np.maximum(times + (times[:, 1:2] - times[:, :1]) / 2, begin), end)
        seconds = np.diff(edges, prepend=begin)
        used = seconds > 1e-6
        self._beyond_s = (end - edges[:, -1:])[:, 0]
        used[:, -1] |= (self._beyond_s > 0) | ~used.any(axis=1)
        # Every forecast keeps the same number of steps, enough for the one that uses most.
        width = used.sum(axis=1).max(initial=1)
        steps = np.minimum(used.argmax(axis=1), times.shape[1] - width)[:, None] + np.arange(width)
        rows = np.arange(len(times))[:, None]
        self._seconds, self._used = seconds[rows, steps], used[rows, steps]
        self._blobs = Mixture(*(f.reshape(*times.shape, f.shape[-1])[rows, steps] for f in mixture))
        self._duration, self._scenes = duration, scenes
        self._now = 2 * times[:, 0] - times[:, 1]
        self._horizon, self._leaves, self._end = times[:, -1], edges[:, -1], end[:, 0]

    def shares(self, rows: int, cols: int, fov: FieldOfView) -> Floats:
        """`Segment.share`."""
        project = tile_projector(rows, cols, fov, "share")
        total_s = self._seconds.sum(axis=1) + self._beyond_s
        counts, others = self._seconds / total_s[:, None], None
        if self._beyond_s.any():
            own, others = self._beyond(project)
            counts[:, -1] += own * self._beyond_s / total_s
            others *= ((1 - own) * self._beyond_s / total_s)[:, None, None]
        # A mean of the steps' tiles is the tiles of all their blobs, which is projected just once.
        weight = self._blobs.weight * counts.astype(np.float32)[..., None]
        shape = (len(weight), weight.shape[1] * weight.shape[2])
        mean = project(Mixture(*(field.reshape(shape) for field in (weight, *self._blobs[1:]))))
        if others is not None:
            mean += others
        return mean.astype(float).reshape(*self._shape, rows, cols)

    def seen(self, rows: int, cols: int, fov: FieldOfView) -> Floats:
        """`Segment.seen`: the likeliest step's chance, raised for the time that the others give."""
        project = tile_projector(rows, cols, fov, "any")
        values, seconds, used = project(self._blobs), self._seconds, self._used
        if self._beyond_s.any():
            own, others = self._beyond(project)
            beyond = others + own[:, None, None] * (values[:, -1] - others)
            values = np.concatenate([values, beyond[:, None]], axis=1)
            seconds = np.column_stack([seconds, self._beyond_s])
            used = np.column_stack([used & (self._seconds > 0), self._beyond_s > 1e-6])
        likeliest = (values * used[..., None, None]).max(axis=1)
        further = max(1 - STEP_S / self._duration, 0) * np.einsum("nsrc,ns->nrc", values, seconds)
        chance: Floats = 1 - (1 - likeliest) * np.exp(-_GLANCES_PER_S * further)
        return chance.reshape(*self._shape, rows, cols)

    def _beyond(self, project: TileProjector) -> tuple[Floats, Floats]:
        """Past the horizon: how much each last step still counts, and the audience's tiles."""
        own = np.empty(len(self._now), np.float32)
        others = np.empty((len(own), project.rows, project.cols), np.float32)
        for scene, rows in self._scenes:
            audience = scene.audience or Audience()
            after = np.floor(self._leaves[rows] * RATE_HZ).astype(np.int64) - 1
            until = np.ceil(self._end[rows] * RATE_HZ).astype(np.int64)
            if scene.live:
                until = np.rint(self._now[rows] * RATE_HZ).astype(np.int64)
                after = until - _LIVE_STEPS
            past_s = (self._leaves + self._end)[rows] / 2 - self._horizon[rows]
            own[rows] = own_weight(past_s, audience.viewers)
            others[rows] = project(audience.mixture(after, until))
        return own, others
