"""What a forecast says: a best path, sampled paths, and the chances of tiles."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from viewcast.errors import ViewcastError
from viewcast.forecasting.segments import Segment, SegmentPlan
from viewcast.forecasting.spread import Spread
from viewcast.models.observations import VideoContext
from viewcast.models.runner import Prediction
from viewcast.sphere.directions import Directions, Floats, Ints, to_yaw_pitch
from viewcast.sphere.mixture import Mixture, sample_paths
from viewcast.sphere.tiles import TileProjector, tile_projector
from viewcast.sphere.viewport import FieldOfView, Rule, check_rule
from viewcast.traces.clock import HORIZON_STEPS, STEP_S

DEFAULT_FOV = (110.0, 90.0)
MAX_SAMPLES = 20_000

_AHEAD_S = np.arange(1, HORIZON_STEPS + 1)[None] * STEP_S


class _TileMethods:
    """The same for one forecast and for a batch, whose results have one more axis in front."""

    def _project(self, projector: TileProjector) -> Floats:
        raise NotImplementedError

    def _plan(self, start: ArrayLike, duration: float) -> SegmentPlan:
        raise NotImplementedError

    def tile_probabilities(
        self, rows: int, cols: int, fov: FieldOfView = DEFAULT_FOV, rule: Rule = "any"
    ) -> Floats:
        """Give each tile's chance of being in view, at each step.

        Args:
            rows: The grid's rows, from 1 to 96. Tiles are row-major from the top left.
            cols: Its columns, from 1 to 192.
            fov: The view's width and height in degrees, or one number for a circle's diameter.
            rule: "any" if any part of the tile counts, or "center" if only its centre does.

        Returns:
            (25, rows, cols) chances from 0 to 1. A batch has one more axis in front.

        Raises:
            ViewcastError: If the grid, the field of view or the rule is out of range.
        """
        check_rule(rule)
        return self._project(tile_projector(rows, cols, fov, rule))

    def tile_shares(self, rows: int, cols: int, fov: FieldOfView = DEFAULT_FOV) -> Floats:
        """Give each tile's expected share of the view's pixels, at each step.

        Args:
            rows: The grid's rows, from 1 to 96. Tiles are row-major from the top left.
            cols: Its columns, from 1 to 192.
            fov: The view's width and height in degrees, or one number for a circle's diameter.

        Returns:
            (25, rows, cols) shares, each step summing to 1. A batch has one more axis in front.

        Raises:
            ViewcastError: If the grid or the field of view is out of range.
        """
        return self._project(tile_projector(rows, cols, fov, "share"))

    def segment(
        self,
        start: ArrayLike,
        duration: float,
        rows: int,
        cols: int,
        fov: FieldOfView = DEFAULT_FOV,
    ) -> Segment:
        """Sum up a span of media time, such as one segment of a stream.

        Past the horizon the forecast fades into the audience's own shares, or with no audience
        into a band around the equator.

        Args:
            start: Where the span starts, in media seconds. A batch takes one, or one for each.
            duration: Its length in seconds, from 0.001 to 3600.
            rows: The grid's rows, from 1 to 96. Tiles are row-major from the top left.
            cols: Its columns, from 1 to 192.
            fov: The view's width and height in degrees, or one number for a circle's diameter.

        Returns:
            Each tile's mean `share` over the span, and the chance that it is `seen` at all.

        Raises:
            ViewcastError: If the span, the grid or the field of view is out of range.
        """
        plan = self._plan(start, duration)
        return Segment(plan.shares(rows, cols, fov), plan.seen(rows, cols, fov))

    def segment_shares(
        self,
        start: ArrayLike,
        duration: float,
        rows: int,
        cols: int,
        fov: FieldOfView = DEFAULT_FOV,
    ) -> Floats:
        """Give `segment(...).share`, in half the time.

        Args:
            start: Where the span starts, in media seconds. A batch takes one, or one for each.
            duration: Its length in seconds, from 0.001 to 3600.
            rows: The grid's rows, from 1 to 96. Tiles are row-major from the top left.
            cols: Its columns, from 1 to 192.
            fov: The view's width and height in degrees, or one number for a circle's diameter.

        Returns:
            (rows, cols) shares, which sum to 1. A batch has one more axis in front.

        Raises:
            ViewcastError: If the span, the grid or the field of view is out of range.
        """
        return self._plan(start, duration).shares(rows, cols, fov)


class Forecast(_TileMethods):
    """One viewer's next five seconds, in 25 steps of 0.2 s. `Tracker.forecast` makes one.

    Args:
        batch: The forecasts among which it was made.
        row: Its place among those.

    Example:
        >>> import viewcast as vc
        >>> tracker = vc.load().track()
        >>> tracker.observe(time=0.0, yaw=45.0, pitch=0.0)
        >>> shares = tracker.forecast().tile_shares(rows=1, cols=4, fov=(90, 90))
        >>> shares.shape, int(shares[0].argmax())
        ((25, 1, 4), 2)
    """

    def __init__(self, batch: "Forecasts", row: int) -> None:
        self._batch, self._row = batch, row

    def __repr__(self) -> str:
        return f"<Forecast to {self.times[-1]:.1f} s: {self.yaw[-1]:.0f}°, {self.pitch[-1]:.0f}°>"

    @property
    def times(self) -> Floats:
        """(25,) media seconds."""
        return self._batch.times[self._row, :]

    @property
    def yaw(self) -> Floats:
        """(25,) degrees to the right: the one path with the least expected error."""
        return self._batch.prediction.path[self._row, :, 0]

    @property
    def pitch(self) -> Floats:
        """(25,) degrees upward, of the same path."""
        return self._batch.prediction.path[self._row, :, 1]

    @property
    def mixture(self) -> Mixture:
        """The distribution at each step: (25, blobs) weights, centres and spreads."""
        return Mixture(*self._batch.blobs[self._row])

    def sample(self, count: int = 1, seed: int | None = None) -> Floats:
        """Draw equally likely paths, which move about as real heads do.

        A model that draws paths itself gives its own, while it has enough.

        Args:
            count: How many paths, from 1 to 20,000.
            seed: Makes the draw repeatable.

        Returns:
            (count, 25, 2): yaw and pitch in degrees.

        Raises:
            ViewcastError: If the count is out of range.
        """
        if not 1 <= count <= MAX_SAMPLES:
            raise ViewcastError(f"Cannot sample {count} paths. Ask for 1 to {MAX_SAMPLES}.")
        rng = np.random.default_rng(seed)
        own = self._batch.prediction.paths
        if own is not None and count <= own.shape[1]:
            return np.stack(to_yaw_pitch(rng.permutation(own[self._row])[:count]), axis=-1)
        return sample_paths(self.mixture, self.yaw, self.pitch, count, rng)

    def candidates(self) -> Floats:
        """Give five paths, spread so that one is likely to be near the truth.

        Unlike samples, `crowd`'s are smooth and not equally likely. Other models give five samples.

        Returns:
            (5, 25, 2): yaw and pitch in degrees.
        """
        own = self._batch.candidates
        return self.sample(5, seed=0) if own is None else np.stack(to_yaw_pitch(own[self._row]), -1)

    def _project(self, projector: TileProjector) -> Floats:
        return projector.stacked(self._batch.blobs[self._row : self._row + 1])[0, :]

    def _plan(self, start: ArrayLike, duration: float) -> SegmentPlan:
        scene = next(
            scene
            for scene, rows in self._batch.scenes
            if isinstance(rows, slice) or self._row in rows
        )
        return SegmentPlan(self.mixture, self.times, [(scene, slice(None))], start, duration)


class Forecasts(_TileMethods, Sequence[Forecast]):
    """A sequence of `Forecast`, whose arrays and tile methods also work on all at once.

    `Predictor.forecast_many` makes one.

    Args:
        prediction: What the model gave.
        scenes: What is known of each video, with the rows that watch it.
        now: (n,) media seconds of each viewer's newest pose.
        speed: (n,) media seconds per second, or None if all play at 1.
        spread: Lays a mixture around the paths of a model that gives none.
    """

    def __init__(
        self,
        prediction: Prediction,
        scenes: Sequence[tuple[VideoContext, Ints | slice]],
        now: Floats,
        speed: Floats | None,
        spread: Spread | None,
    ) -> None:
        self.prediction, self.scenes = prediction, scenes
        ahead_s = _AHEAD_S if speed is None else speed[:, None] * _AHEAD_S
        self.times: Floats = now[:, None] + ahead_s
        """(n, 25) media seconds."""
        self._spread, self._blobs = spread, prediction.blobs

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Forecast]:
        return (Forecast(self, row) for row in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Forecast: ...
    @overload
    def __getitem__(self, index: slice) -> list[Forecast]: ...
    def __getitem__(self, index: int | slice) -> Forecast | list[Forecast]:
        rows = range(len(self))[index]
        return (
            [Forecast(self, row) for row in rows]
            if isinstance(rows, range)
            else Forecast(self, rows)
        )

    @property
    def yaw(self) -> Floats:
        """(n, 25) degrees: the best single paths."""
        return self.prediction.path[..., 0]

    @property
    def pitch(self) -> Floats:
        """(n, 25) degrees, of the same paths."""
        return self.prediction.path[..., 1]

    @cached_property
    def directions(self) -> Directions:
        """(n, 25, 3): the best paths as unit vectors."""
        return self.prediction.directions()

    @cached_property
    def candidates(self) -> Directions | None:
        """(n, count, 25, 3) unit vectors, from a model that has its own."""
        return None if self.prediction.candidates is None else self.prediction.candidates()

    @property
    def blobs(self) -> Floats:
        """(n, 5, 25, blobs): the fields of `mixture`, in one array."""
        if self._blobs is None:
            assert self._spread is not None, "a model without a mixture is stored with a spread"
            self._blobs = np.stack(self._spread.around(self.prediction), axis=1, dtype=np.float32)
        return self._blobs

    @property
    def mixture(self) -> Mixture:
        """Each viewer's distribution at each step: (n, 25, blobs) weights, centres and spreads."""
        return Mixture(*self.blobs.swapaxes(0, 1))

    def _project(self, projector: TileProjector) -> Floats:
        return projector.stacked(self.blobs)

    def _plan(self, start: ArrayLike, duration: float) -> SegmentPlan:
        return SegmentPlan(self.mixture, self.times, self.scenes, start, duration)
