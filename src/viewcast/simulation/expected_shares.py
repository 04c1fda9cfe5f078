"""What a player expects each tile's share of the viewport to be, from what it has played so far."""

import math
from collections.abc import Callable

import numpy as np

from viewcast.adaptation.plans import audience_shares
from viewcast.audience.sums import Audience
from viewcast.evaluation.windows import Moments, in_groups
from viewcast.forecasting.predictor import Predictor
from viewcast.forecasting.segments import own_weight
from viewcast.models.observations import Scene, observe
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.tiles import tile_projector
from viewcast.traces.clock import HORIZON_STEPS, STEP_S

ExpectedShares = Callable[[Ints, Floats, Ints], Floats]
"""(viewing, the player's media position in seconds, segment) to (n, tiles) shares."""

FORECAST_EVERY_STEPS = 2
_HORIZON_S = HORIZON_STEPS * STEP_S


def true_shares(watched: ViewedTiles) -> ExpectedShares:
    """The oracle's: where the viewer will really look."""
    return lambda viewing, _, segment: watched.truth[viewing, segment - watched.first[viewing]]


class ForecastShares:
    """`Forecast.segment` from the latest forecast, of which one is made every `every_steps`.

    A viewing is replayed over many networks, so its forecasts are made once and tabled.
    """

    def __init__(
        self,
        watched: ViewedTiles,
        predictor: Predictor,
        scene: Scene,
        every_steps: int = FORECAST_EVERY_STEPS,
    ) -> None:
        manifest, fov = watched.manifest, watched.tiling.fov
        self._watched, self._segment_s = watched, manifest.segment_s
        audience = scene.audience or Audience()
        self._viewers = audience.viewers
        self._earliest = watched.first.min()
        segments = np.arange(self._earliest, watched.stop.max())
        self._audience = audience_shares(audience, manifest, segments, fov)

        moments: Moments = [
            (v, np.unique(v.last_logged(np.arange(0, len(v.steps), every_steps))))
            for v in watched.viewings
        ]
        self._samples = np.concatenate(
            [first + at for first, (_, at) in zip(watched.first_sample, moments, strict=True)]
        )
        self._now_s = watched.times_s[self._samples]
        self._upcoming = np.ceil(self._now_s / self._segment_s - 1e-6).astype(np.intp)
        self._near = math.ceil((_HORIZON_S + STEP_S / 2) / self._segment_s)
        # For each forecast: the segments that it reaches, then its last step, to fade from.
        self._table = np.empty((len(self._samples), self._near + 1, manifest.tiles), np.float32)
        grid, done = (manifest.rows, manifest.cols, fov), 0
        for group in in_groups(moments):
            made = predictor.forecast_recorded(observe(group, scene))
            rows = slice(done, done := done + len(made))
            parts = [
                made.segment_shares(ahead * self._segment_s, self._segment_s, *grid)
                for ahead in self._upcoming[rows] + np.arange(self._near)[:, None]
            ]
            parts.append(tile_projector(*grid, "share")(made.mixture.at((slice(None), -1))))
            self._table[rows] = np.stack(parts, axis=1).reshape(len(made), len(parts), -1)

    def __call__(self, viewing: Ints, position_s: Floats, segment: Ints) -> Floats:
        sample = self._watched.latest_sample(viewing, position_s)
        row = self._samples.searchsorted(sample, side="right") - 1
        ahead = segment - self._upcoming[row]
        past_s = (segment + 0.5) * self._segment_s - self._now_s[row] - _HORIZON_S
        own = np.where(ahead < self._near, 1, own_weight(past_s, self._viewers))
        own = (own * (sample >= 0))[:, None]
        tabled = self._table[row, np.minimum(np.maximum(ahead, 0), self._near)]
        shares: Floats = own * tabled + (1 - own) * self._audience[segment - self._earliest]
        return shares
