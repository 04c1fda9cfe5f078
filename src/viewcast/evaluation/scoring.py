"""Scores models by the benchmark's protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from viewcast.errors import ViewcastError, option, require_extra
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.metrics import BENCHMARK_TILING, LONG, TileTally, iou
from viewcast.evaluation.outside import read_forecasts
from viewcast.evaluation.results import TILE_SECONDS, Evaluation, Example, Score
from viewcast.evaluation.splits import PartName, SplitSource, check_scored_part
from viewcast.evaluation.windows import in_groups, part_windows, window_table
from viewcast.files import StrPath, as_list
from viewcast.forecasting.forecast import Forecast, Forecasts
from viewcast.forecasting.loading import Models, load_models
from viewcast.forecasting.predictor import Predictor
from viewcast.models.observations import Observations, futures, observe
from viewcast.sphere.directions import Directions, Floats, Ints, from_yaw_pitch, great_circle_rad
from viewcast.sphere.tiles import tile_projector
from viewcast.sphere.viewport import FieldOfView, Tiling
from viewcast.traces.clock import HORIZON_STEPS, RATE_HZ

_SAMPLED_WINDOWS = 2000
_EXAMPLES = 4
_MOST_SAMPLES = 100
_TILE_WINDOWS_A_GROUP = 1024 * BENCHMARK_TILING.rows * BENCHMARK_TILING.cols
"""Windows are scored in groups, which shrink as the grid grows so that memory stays the same."""


def evaluate(
    traces: Any,
    models: Models = ("crowd",),
    *,
    split: SplitSource | None = None,
    part: PartName = "test",
    forecasts: Sequence[StrPath] | StrPath = (),
    content: StrPath | None = None,
    direction: str = "head",
    audience_size: int | None = None,
    live: bool = False,
    best_of: int = 0,
    max_windows: int | None = None,
    tiles: tuple[int, int] = (BENCHMARK_TILING.rows, BENCHMARK_TILING.cols),
    fov: FieldOfView = BENCHMARK_TILING.fov,
    device: str | None = None,
    allow_seen: bool = False,
    allow_other_maps: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Score forecasts of the next five seconds against where held-out viewers really looked.

    Every model is scored on the same windows. A window is one viewer at one moment, with the 3 s
    before it and the 5 s after it.

    Args:
        traces: A `Dataset`, or anything that `read_traces` takes.
        models: Names of bundled models, folders of runs or `Predictor`s, or a dict of labels to
            these. The others are compared with the first.
        split: A `Split`, its file or a dict. By default a public dataset has its own, and other
            traces are split by a hash of the viewers' ids.
        part: Whose windows to score: "val" to choose settings, or "test" to report.
        forecasts: Tables of forecasts that another program made, to score beside the models.
        content: The folder that `analyze` wrote for these videos.
        direction: "head", or "gaze" to forecast the recorded gaze.
        audience_size: Let models read only this many of each video's training viewers, chosen at
            random. By default they read all.
        live: Let models read the audience and the content only up to the viewer's present.
        best_of: Also judge this many sampled paths (2 to 100), on up to 2,000 windows.
        max_windows: Score an even sample of about this many windows.
        tiles: The rows and columns of the grid behind IoU and the tile probabilities.
        fov: The view in degrees: (width, height), or one number for a circle. A tile counts as
            in view when its centre is.
        device: Run trained networks in PyTorch on this device, such as "cuda". By default they
            run in ONNX Runtime, on one processor core.
        allow_seen: Score a model even on viewings that it was trained on.
        allow_other_maps: Give a model another kind of saliency than it was trained on.
        seed: Decides the smaller audiences, the sampled paths and the examples, never the split.

    Returns:
        An `Evaluation`. Its `summary()` has each model's figures, and `errors()` each window's.

    Raises:
        ViewcastError: An argument is out of range, the part has no window, or a model was trained
            on a viewing that the split holds out.

    Example:
        >>> import viewcast as vc
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> traces = generate_traces(videos=1, viewers=10, seconds=20, seed=0)
        >>> figures = vc.evaluate(traces, ["last-pose", "crowd"]).summary()
        >>> figures["crowd"]["windows"], figures["crowd"]["difference_from"]
        (18, 'last-pose')
        >>> figures["crowd"]["short_od"] < figures["crowd"]["long_od"]  # In radians.
        True
    """
    check_scored_part(part)
    check_counts(best_of, audience_size, max_windows)
    tiling = benchmark_tiling(tiles, fov)
    predictors = _load(models, allow_other_maps, device)
    if not predictors and not forecasts:
        raise ViewcastError("There is nothing to score. Name a model or a table of forecasts.")
    dataset = Dataset.open(traces, split, content, direction)
    videos = part_windows(dataset, part, max_windows)
    windows = window_table([moment for moments in videos.values() for moment in moments])
    outside = {str(path): read_forecasts(path, windows) for path in as_list(forecasts)}
    if not allow_seen:
        for predictor in predictors.values():
            predictor.check_unseen(dataset.held_out(part))

    scorer = _Scorer([*predictors, *outside], len(windows), tiling, best_of, seed)
    group_size = max(1, _TILE_WINDOWS_A_GROUP // (tiling.rows * tiling.cols))
    scored, audience_sizes = 0, []
    for video, moments in videos.items():
        audience = dataset.audience(video, audience_size, seed)
        audience_sizes.append(audience.viewers)
        video_content = dataset.content_of([viewing for viewing, _ in moments])
        scenes = {name: p.scene(audience, video_content, live) for name, p in predictors.items()}
        for group in in_groups(moments, group_size):
            future = futures(group)
            rows = slice(scored, scored + len(future))
            truth = _Truth(rows, future, tiling.in_view(future, "center"))
            for name, paths in outside.items():
                scorer.add_paths(name, paths[rows], truth)
            for name, predictor in predictors.items():
                scorer.add_model(name, predictor, observe(group, scenes[name]), truth)
            scored = rows.stop
    audience_words = _describe_audience(audience_sizes, live)
    return Evaluation(
        dataset.traces.name, part, windows, scorer.scores, audience_words, best_of, tiling
    )


def benchmark_tiling(tiles: tuple[int, int], fov: FieldOfView) -> Tiling:
    """A grid on which IoU is defined, as every view holds the centre of some tile."""
    if np.shape(tiles) != (2,):
        raise ViewcastError(f"{option('tiles', tiles)} is no grid. Give its rows and its columns.")
    rows, cols = tiles
    tiling = Tiling(rows, cols, fov if np.ndim(fov) == 0 else tuple(fov))  # type: ignore[arg-type]
    # A view is farthest from every centre when it aims at a corner of the tiles.
    yaw, pitch = np.meshgrid(np.linspace(-180, 180, cols + 1)[:2], np.linspace(-90, 90, rows + 1))
    in_view = tiling.in_view(from_yaw_pitch(yaw.ravel(), pitch.ravel()), "center")
    if not in_view.any(axis=(1, 2)).all():
        raise ViewcastError(
            f"On {rows} × {cols} tiles, a view of {fov}° can miss every tile's centre, which "
            "leaves IoU undefined. Give more tiles, or a wider view."
        )
    return tiling


def check_counts(best_of: int, audience_size: int | None, max_windows: int | None) -> None:
    """Refuse values that `evaluate` would, for a caller with long work to do before it."""
    if best_of != 0 and not 2 <= best_of <= _MOST_SAMPLES:
        raise ViewcastError(f"{option('best_of', best_of)}: give 2 to {_MOST_SAMPLES} paths.")
    if audience_size is not None and audience_size < 0:
        raise ViewcastError(f"{option('audience_size', audience_size)}: give 0 or more.")
    if max_windows is not None and max_windows < 1:
        raise ViewcastError(f"{option('max_windows', max_windows)}: give 1 or more.")


def _load(models: Models, allow_other_maps: bool, device: str | None) -> dict[str, Predictor]:
    predictors = load_models(models, allow_other_maps)
    if device is None:
        return predictors
    require_extra("train", "Scoring on a device")
    from viewcast.evaluation.devices import moved_to

    return {name: moved_to(device, predictor) for name, predictor in predictors.items()}


def _describe_audience(sizes: list[int], live: bool) -> str:
    fewest, most = min(sizes), max(sizes)
    count = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    return f"{count} training viewings of each video" + (", up to the present" if live else "")


@dataclass(frozen=True)
class _Truth:
    """Where the viewers of a group of windows went."""

    rows: slice
    """The group's place among all windows."""
    future: Directions
    tiles_in_view: NDArray[np.bool_]

    def positions_of(self, windows: Ints) -> list[int]:
        """Where those of `windows` that are in this group lie within it."""
        inside = windows[(windows >= self.rows.start) & (windows < self.rows.stop)]
        return [int(window) - self.rows.start for window in inside]


class _Scorer:
    """Fills each model's `Score`, a group of windows at a time."""

    def __init__(
        self, names: list[str], windows: int, tiling: Tiling, best_of: int, seed: int
    ) -> None:
        shape = (windows, HORIZON_STEPS)
        self.scores = {
            name: Score(od=np.empty(shape, np.float32), iou=np.empty(shape, np.float32))
            for name in names
        }
        self._tiling, self._best_of, self._seed = tiling, best_of, seed
        rng = np.random.default_rng(seed)
        self._example_windows = rng.permutation(windows)[:_EXAMPLES]
        self._sampled_windows = rng.permutation(windows)[: _SAMPLED_WINDOWS if best_of else 0]

    def add_paths(self, name: str, paths: Directions, truth: _Truth) -> None:
        score = self.scores[name]
        score.od[truth.rows] = great_circle_rad(paths, truth.future)
        score.iou[truth.rows] = 100 * iou(
            self._tiling.in_view(paths, "center"), truth.tiles_in_view
        )

    def add_model(
        self, name: str, predictor: Predictor, observations: Observations, truth: _Truth
    ) -> None:
        score, made = self.scores[name], predictor.forecast_recorded(observations)
        score.parameters = predictor.config.parameters
        self.add_paths(name, made.directions, truth)
        self._add_tiles(score, made, truth)
        for row in truth.positions_of(self._sampled_windows):
            self._add_samples(score, made[row], truth.future[row], truth.rows.start + row)
            if made.candidates is not None and made.candidates.shape[1] == self._best_of:
                errors = _long_errors(made.candidates[row], truth.future[row])
                score.nearest_candidates.append(float(errors.min()))
        for row in truth.positions_of(self._example_windows):
            window, history = truth.rows.start + row, observations.history[row]
            score.examples.append(Example(window, history, truth.future[row], made[row]))

    def _add_tiles(self, score: Score, made: Forecasts, truth: _Truth) -> None:
        project = tile_projector(self._tiling.rows, self._tiling.cols, self._tiling.fov, "center")
        for seconds in TILE_SECONDS:
            at_horizon = (slice(None), seconds * RATE_HZ - 1)
            if seconds not in score.tiles:
                score.tiles[seconds] = TileTally()
            probabilities = project(made.mixture.at(at_horizon))
            score.tiles[seconds].add(probabilities, truth.tiles_in_view[at_horizon])

    def _add_samples(
        self, score: Score, forecast: Forecast, future: Directions, window: int
    ) -> None:
        angles = forecast.sample(self._best_of, self._seed + window)
        paths = from_yaw_pitch(angles[..., 0], angles[..., 1])
        errors = _long_errors(paths, future)
        between_paths = great_circle_rad(paths[:, None], paths)[..., LONG].mean(axis=-1)
        mean_between = between_paths.sum() / (len(paths) * (len(paths) - 1))
        energy_score = errors.mean() - mean_between / 2
        score.sampled.append((float(errors.min()), float(errors.mean()), float(energy_score)))
        score.speeds.append((_speeds_deg_s(paths), _speeds_deg_s(future)))


def _long_errors(paths: Directions, future: Directions) -> Floats:
    errors: Floats = great_circle_rad(paths, future)[:, LONG].mean(axis=1)
    return errors


def _speeds_deg_s(paths: Directions) -> Floats:
    speeds: Floats = np.degrees(great_circle_rad(paths[..., 1:, :], paths[..., :-1, :])) * RATE_HZ
    return speeds
