"""How well each kind of saliency predicts where heads point, beside the habit of all viewers.

python benchmarks/paired_saliency.py PAIRED

PAIRED holds traces.parquet, split.json and a folder of `analyze` for each kind; see paired.md.
A density over the sphere is fitted on two videos, and scored on the test viewers of the third.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from pages import fill_table
from publish import BENCHMARKS, RESULTS
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax

from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.logs.writing import write_table
from viewcast.media.content import ContentLibrary
from viewcast.sphere.directions import grid_areas, grid_directions, to_uv
from viewcast.sphere.smoothing import blur

KINDS = ("motion", "vit", "vit-head")
GRID = (24, 48)
BLURS_KAPPA = (50.0, 12.0, 3.0)
"""About 8°, 16° and 33°, as a head points only roughly at what the eyes follow."""
_FLOOR = 0.1
"""Added to a map of mean 1 before its logarithm, so that an empty place is not ruled out."""

_AREAS = grid_areas(*GRID).ravel().astype(float)
_X, _, _Z = grid_directions(*GRID).reshape(-1, 3).T
_HABIT = np.stack([_X, _Z, np.abs(_Z), _Z**2], axis=-1)
"""Nearness to the front, and three terms that shape a band around the horizon."""


@dataclass(frozen=True)
class Looks:
    """One part's samples on one video: the step, the cell and the viewer of each."""

    steps: np.ndarray
    cells: np.ndarray
    viewers: np.ndarray


def looks_of(viewings, length: int) -> Looks:
    steps = np.concatenate([viewing.steps for viewing in viewings])
    u, v = to_uv(np.concatenate([viewing.directions for viewing in viewings]))
    rows = np.minimum((v * GRID[0]).astype(int), GRID[0] - 1)
    cells = rows * GRID[1] + (u * GRID[1]).astype(int) % GRID[1]
    viewers = np.concatenate([[viewing.viewer] * len(viewing.steps) for viewing in viewings])
    inside = steps < length
    return Looks(steps[inside], cells[inside], viewers[inside])


def features(maps: np.ndarray | None, kappa: float, habit: bool, length: int) -> np.ndarray:
    """(steps, cells, k): the terms whose weighted sum is the logarithm of the density."""
    terms = [np.broadcast_to(_HABIT, (length, *_HABIT.shape))] if habit else []
    if maps is not None:
        smooth = blur(maps[:length], kappa, GRID).reshape(length, -1).clip(0) + 1e-9
        terms.append(np.log(smooth / (smooth @ _AREAS)[:, None] + _FLOOR)[..., None])
    return np.concatenate(terms, axis=-1)


def log_chances(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return log_softmax(terms @ weights + np.log(_AREAS), axis=1)


def bits(terms: np.ndarray, weights: np.ndarray, looks: Looks) -> np.ndarray:
    """Each sample's log-likelihood above that of an even density over the sphere."""
    chances = log_chances(terms, weights)[looks.steps, looks.cells]
    return (chances - np.log(_AREAS[looks.cells])) / np.log(2)


def fit(videos: list[tuple[np.ndarray, Looks]]) -> np.ndarray:
    """The weights of greatest likelihood. Each video counts the same."""

    def loss_and_slope(weights):
        loss, slope = 0.0, np.zeros_like(weights)
        for terms, looks in videos:
            chances = log_chances(terms, weights)
            expected = np.einsum("tc,tck->tk", np.exp(chances), terms)
            loss -= chances[looks.steps, looks.cells].mean()
            slope += (expected[looks.steps] - terms[looks.steps, looks.cells]).mean(axis=0)
        return loss, slope

    return minimize(loss_and_slope, np.zeros(videos[0][0].shape[-1]), jac=True).x


def held_out_bits(maps, looks, lengths, habit: bool, fitted_on: str) -> dict[str, np.ndarray]:
    """By video, from weights and a blur that were chosen on the other videos."""
    blurs = BLURS_KAPPA if maps else BLURS_KAPPA[:1]
    terms = {
        kappa: {video: features(maps.get(video), kappa, habit, n) for video, n in lengths.items()}
        for kappa in blurs
    }
    scored = {}
    for held_out in lengths:
        others = [video for video in lengths if video != held_out]
        weights = {k: fit([(terms[k][v], looks[fitted_on][v]) for v in others]) for k in blurs}
        on_val = {
            k: np.mean([bits(terms[k][v], weights[k], looks["val"][v]).mean() for v in others])
            for k in blurs
        }
        best = max(blurs, key=on_val.get)
        scored[held_out] = bits(terms[best][held_out], weights[best], looks["test"][held_out])
    return scored


def summarise(by_video: dict[str, np.ndarray], test_looks: dict[str, Looks]) -> dict[str, float]:
    """The mean of the videos' means, with 95% intervals over the videos and over the viewers."""
    means = {video: float(values.mean()) for video, values in by_video.items()}
    over_videos = stats.ttest_1samp(list(means.values()), 0).confidence_interval()
    pooled = np.concatenate(list(by_video.values()))
    viewers = np.concatenate([test_looks[video].viewers for video in by_video])
    over_viewers = bootstrap_interval(pooled, np.unique(viewers, return_inverse=True)[1])
    return means | {
        "mean": float(np.mean(list(means.values()))),
        "videos_low": over_videos.low,
        "videos_high": over_videos.high,
        "pooled": float(pooled.mean()),
        "viewers_low": over_viewers[0],
        "viewers_high": over_viewers[1],
    }


def main(folder: Path) -> None:
    dataset = Dataset.open(folder / "traces.parquet", folder / "split.json")
    maps = {
        kind: {v: ContentLibrary(folder / kind).get(v).saliency for v in dataset.traces.videos}
        for kind in KINDS
    }
    lengths = dict.fromkeys(dataset.traces.videos, min(map(len, maps[KINDS[0]].values())))
    looks = {
        part: {
            video: looks_of(own, lengths[video]) for video, own in dataset.viewings(part).items()
        }
        for part in ("train", "val", "test")
    }
    habit = held_out_bits({}, looks, lengths, habit=True, fitted_on="train")

    def beyond_habit(kind_maps, fitted_on="train"):
        both = held_out_bits(kind_maps, looks, lengths, habit=True, fitted_on=fitted_on)
        return {video: both[video] - habit[video] for video in lengths}

    rows = {("habit of horizon and front", "an even density"): habit}
    for kind in KINDS:
        alone = held_out_bits(maps[kind], looks, lengths, habit=False, fitted_on="train")
        rows[f"`{kind}` alone", "an even density"] = alone
    rows |= {(f"habit and `{kind}`", "the habit"): beyond_habit(maps[kind]) for kind in KINDS}
    # A gain that the wrong video's maps also give would only be a better shape of the habit.
    videos = list(lengths)
    swapped = {video: maps["vit"][videos[at - 1]] for at, video in enumerate(videos)}
    rows["habit and another video's `vit`", "the habit"] = beyond_habit(swapped)
    # The training viewers make these maps, so the weights are fitted on the val viewers.
    audience = {video: dataset.audience(video).maps(0, n, *GRID) for video, n in lengths.items()}
    rows["habit and the video's training viewers", "the habit"] = beyond_habit(audience, "val")

    lines = [
        {"density": density.replace("`", ""), "over": over} | summarise(by_video, looks["test"])
        for (density, over), by_video in rows.items()
    ]
    table = pl.DataFrame(lines).with_columns(pl.col(pl.Float64).round(4))
    write_table(table, RESULTS / "paired_saliency.csv")
    header = ["density", "bits gained over", *lengths, "mean of the videos", "all samples"]
    cells = [
        [
            *key,
            *(f"{line[video]:+.2f}" for video in lengths),
            "{mean:+.2f} ({videos_low:+.2f} to {videos_high:+.2f})".format(**line),
            "{pooled:+.2f} ({viewers_low:+.2f} to {viewers_high:+.2f})".format(**line),
        ]
        for key, line in zip(rows, lines, strict=True)
    ]
    fill_table(BENCHMARKS / "paired.md", "saliency", header, cells)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
