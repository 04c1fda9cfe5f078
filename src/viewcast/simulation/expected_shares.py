"""What a player expects each tile's share of the viewport to be, from what it has played so far."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from viewcast.adaptation.plans import audience_shares
from viewcast.adaptation.steering import shares_during
from viewcast.audience.sums import Audience
from viewcast.evaluation.windows import Moments, in_groups
from viewcast.forecasting.forecast import Forecasts
from viewcast.forecasting.predictor import Predictor
from viewcast.forecasting.segments import own_weight
from viewcast.models.observations import VideoContext, observe
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.tiles import tile_projector
from viewcast.traces.clock import HORIZON_STEPS, STEP_S

ExpectedShares = Callable[[Ints, Floats, Ints], Floats]
"""(viewing, the player's media position in seconds, segment) to (n, tiles) shares."""

_HORIZON_S = HORIZON_STEPS * STEP_S


def true_shares(viewed: ViewedTiles) -> ExpectedShares:
    """The oracle's: where the viewer will really look."""
    return lambda viewing, _, segment: viewed.truth[viewing, segment - viewed.first[viewing]]


class _TabledForecasts:
    """A viewing is replayed over many networks, so its forecasts are made once and tabled.

    `tabulate` takes a batch of forecasts and the next segment to start after each, and gives the
    (forecasts, columns, tiles) shares to keep.
    """

    def __init__(
        self,
        viewed: ViewedTiles,
        predictor: Predictor,
        scene: VideoContext,
        every_steps: int,
        tabulate: Callable[[Forecasts, Ints], Floats],
    ) -> None:
        self._viewed = viewed
        moments: Moments = [
            (v, np.unique(v.last_logged(np.arange(0, len(v.steps), every_steps))))
            for v in viewed.viewings
        ]
        self._samples = np.concatenate(
            [first + at for first, (_, at) in zip(viewed.first_sample, moments, strict=True)]
        )
        self.now_s = viewed.times_s[self._samples]
        self.upcoming = np.ceil(self.now_s / viewed.grid.segment_s - 1e-6).astype(np.intp)
        tables, done = [], 0
        for group in in_groups(moments):
            made = predictor.forecast_recorded(observe(group, scene))
            tables.append(tabulate(made, self.upcoming[done : done + len(made)]).astype(np.float32))
            done += len(made)
        self._table = np.concatenate(tables)

    def latest(self, viewing: Ints, position_s: Floats) -> tuple[Ints, NDArray[np.bool_]]:
        """Each player's newest forecast, and whether it has one yet."""
        sample = self._viewed.latest_sample(viewing, position_s)
        return self._samples.searchsorted(sample, side="right") - 1, sample >= 0

    def shares(self, forecast: Ints, segment: Ints) -> Floats:
        """The first column is the upcoming segment's, and the last stands for all beyond it."""
        column = (segment - self.upcoming[forecast]).clip(0, self._table.shape[1] - 1)
        shares: Floats = self._table[forecast, column]
        return shares


class ForecastShares:
    """A tiled player's `ExpectedShares`: `Forecast.segment`, from the newest forecast.

    One is made every `every_steps` of 0.2 s.
    """

    def __init__(
        self, viewed: ViewedTiles, predictor: Predictor, scene: VideoContext, every_steps: int = 2
    ) -> None:
        grid, audience = viewed.grid, scene.audience or Audience()
        self._segment_s, self._tiling = grid.segment_s, (grid.rows, grid.cols, viewed.tiling.fov)
        self._viewers, self._earliest = audience.viewers, viewed.first.min()
        segments = np.arange(self._earliest, viewed.stop.max())
        self._audience = audience_shares(audience, grid, segments, viewed.tiling.fov)
        self._reach = math.ceil((_HORIZON_S + STEP_S / 2) / grid.segment_s)
        self._tabled = _TabledForecasts(viewed, predictor, scene, every_steps, self._tabulate)

    def __call__(self, viewing: Ints, position_s: Floats, segment: Ints) -> Floats:
        forecast, has_forecast = self._tabled.latest(viewing, position_s)
        is_reached = segment - self._tabled.upcoming[forecast] < self._reach
        past_s = (segment + 0.5) * self._segment_s - self._tabled.now_s[forecast] - _HORIZON_S
        own = (np.where(is_reached, 1, own_weight(past_s, self._viewers)) * has_forecast)[:, None]
        others = self._audience[segment - self._earliest]
        shares: Floats = own * self._tabled.shares(forecast, segment) + (1 - own) * others
        return shares

    def _tabulate(self, made: Forecasts, upcoming: Ints) -> Floats:
        """The segments that each forecast reaches, and then its last step, to fade from."""
        starts_s = [(upcoming + ahead) * self._segment_s for ahead in range(self._reach)]
        columns = [made.segment_shares(s, self._segment_s, *self._tiling) for s in starts_s]
        columns.append(tile_projector(*self._tiling, "share")(made.mixture.at((slice(None), -1))))
        return np.stack(columns, axis=1).reshape(len(made), len(columns), -1)


class SteeringShares:
    """A steering player's `ExpectedShares`: `shares_during`, from a forecast at every sample.

    They hold for segments up to `max_lead_s` ahead, and are all 0 before the first forecast.
    """

    def __init__(
        self, viewed: ViewedTiles, predictor: Predictor, scene: VideoContext, max_lead_s: float
    ) -> None:
        self._segment_s = viewed.grid.segment_s
        self._reach = math.floor((max_lead_s + STEP_S) / self._segment_s) + 1
        self._tabled = _TabledForecasts(viewed, predictor, scene, 1, self._tabulate)

    def __call__(self, viewing: Ints, position_s: Floats, segment: Ints) -> Floats:
        forecast, has_forecast = self._tabled.latest(viewing, position_s)
        return self._tabled.shares(forecast, segment) * has_forecast[:, None]

    def _tabulate(self, made: Forecasts, upcoming: Ints) -> Floats:
        starts_s = [(upcoming + ahead) * self._segment_s for ahead in range(self._reach)]
        columns = [shares_during(made, start_s, start_s + self._segment_s) for start_s in starts_s]
        return np.stack(columns, axis=1).reshape(len(made), len(columns), -1)
