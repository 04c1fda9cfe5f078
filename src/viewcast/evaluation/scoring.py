"""Scores models by the benchmark's protocol."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from viewcast.errors import ViewcastError
from viewcast.evaluation.metrics import BENCHMARK_TILING, LONG, TileTally, iou, tiles_in_view
from viewcast.evaluation.outside import read_forecasts
from viewcast.evaluation.results import TILE_SECONDS, Evaluation, Example, Score
from viewcast.evaluation.splits import Dataset, PartName, SplitSource, check_scored_part
from viewcast.evaluation.windows import in_groups, part_windows, window_table
from viewcast.files import StrPath, as_list
from viewcast.forecasting.forecast import Forecasts
from viewcast.forecasting.loading import Models, load_models
from viewcast.models.observations import futures, observe
from viewcast.sphere.directions import Directions, Floats, from_yaw_pitch, great_circle_rad
from viewcast.sphere.tiles import tile_projector
from viewcast.traces.clock import HORIZON_STEPS, RATE_HZ

_SAMPLED_WINDOWS = 2000
_EXAMPLES = 4
_MOST_SAMPLES = 100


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
    allow_seen: bool = False,
    allow_other_maps: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Score `models`, and tables of `forecasts` made elsewhere, on a part's viewers.

    `traces` is a source or a `Dataset`. The audience is the video's training viewers: all, or a
    seeded `audience_size` of them; when `live`, only up to the present. `best_of` also judges that
    many sampled paths, on about 2,000 windows. `max_windows` scores an even sample.
    """
    check_scored_part(part)
    if not 0 <= best_of <= _MOST_SAMPLES or best_of == 1 or (audience_size or 0) < 0:
        raise ViewcastError(
            f"best_of takes 2 to {_MOST_SAMPLES} paths, and audience_size 0 or more."
        )
    if max_windows is not None and max_windows < 1:
        raise ViewcastError(f"max_windows is {max_windows}. Give 1 or more, or None for all.")
    predictors = load_models(models, allow_other_maps)
    if not predictors and not forecasts:
        raise ViewcastError("There is nothing to score. Name a model or a table of forecasts.")
    dataset = Dataset.open(traces, split, content, direction)
    videos = part_windows(dataset, part, max_windows)
    windows = window_table([moment for moments in videos.values() for moment in moments])
    outside = {str(path): read_forecasts(path, windows) for path in as_list(forecasts)}
    if not allow_seen:
        for predictor in predictors.values():
            predictor.check_unseen(dataset.held_out(part))

    scores = {
        name: Score(*np.empty((2, len(windows), HORIZON_STEPS), np.float32))
        for name in [*predictors, *outside]
    }
    rng = np.random.default_rng(seed)
    shown = rng.permutation(len(windows))[:_EXAMPLES]
    sampled = rng.permutation(len(windows))[: _SAMPLED_WINDOWS if best_of else 0]
    start, sizes = 0, []
    for video, moments in videos.items():
        audience = dataset.audience(video, audience_size, seed)
        sizes.append(audience.viewers)
        video_content = dataset.content_of([viewing for viewing, _ in moments])
        scenes = {name: p.scene(audience, video_content, live) for name, p in predictors.items()}
        for group in in_groups(moments):
            future = futures(group)
            seen, rows = tiles_in_view(future), slice(start, start + len(future))
            for name, paths in outside.items():
                _score_paths(scores[name], rows, paths[rows], future, seen)
            for name, predictor in predictors.items():
                observations, score = observe(group, scenes[name]), scores[name]
                made = predictor.forecast_recorded(observations)
                score.parameters = predictor.config.parameters
                _score_paths(score, rows, made.directions, future, seen)
                _score_tiles(score, made, seen)
                for row in _within(sampled, rows):
                    drawn = made[row].sample(best_of, seed + start + row)
                    _score_samples(score, from_yaw_pitch(drawn[..., 0], drawn[..., 1]), future[row])
                    if made.candidates is not None and made.candidates.shape[1] == best_of:
                        errors = _long_errors(made.candidates[row], future[row])
                        score.nearest_candidates.append(float(errors.min()))
                score.examples += [
                    Example(start + row, observations.history[row], future[row], made[row])
                    for row in _within(shown, rows)
                ]
            start = rows.stop
    size = " to ".join(f"{count:,}" for count in sorted({min(sizes), max(sizes)}))
    audience_words = f"{size} training viewings of each video" + ", up to the present" * live
    return Evaluation(dataset.traces.name, part, windows, scores, audience_words, best_of)


def _within(windows: np.ndarray, rows: slice) -> list[int]:
    found: list[int] = (
        windows[(windows >= rows.start) & (windows < rows.stop)] - rows.start
    ).tolist()
    return found


def _score_paths(
    score: Score, rows: slice, paths: Directions, future: Directions, seen: NDArray[np.bool_]
) -> None:
    score.od[rows] = great_circle_rad(paths, future)
    score.iou[rows] = 100 * iou(tiles_in_view(paths), seen)


def _score_tiles(score: Score, made: Forecasts, seen: NDArray[np.bool_]) -> None:
    tiling = BENCHMARK_TILING
    project = tile_projector(tiling.rows, tiling.cols, tiling.fov, "center")
    for seconds in TILE_SECONDS:
        step = (slice(None), seconds * RATE_HZ - 1)
        if seconds not in score.tiles:
            score.tiles[seconds] = TileTally()
        score.tiles[seconds].add(project(made.mixture.at(step)), seen[step])


def _long_errors(paths: Directions, future: Directions) -> Floats:
    errors: Floats = great_circle_rad(paths, future)[:, LONG].mean(axis=1)
    return errors


def _score_samples(score: Score, paths: Directions, future: Directions) -> None:
    errors = _long_errors(paths, future)
    between = great_circle_rad(paths[:, None], paths)[..., LONG].mean(axis=-1)
    energy = errors.mean() - between.sum() / (2 * len(paths) * (len(paths) - 1))
    score.sampled.append((float(errors.min()), float(energy)))
    drawn, real = (great_circle_rad(p[..., 1:, :], p[..., :-1, :]) for p in (paths, future))
    score.speeds.append((np.degrees(drawn) * RATE_HZ, np.degrees(real) * RATE_HZ))
