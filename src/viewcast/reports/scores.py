"""An evaluation's figures as tables of text, for the terminal and for the HTML report."""

from typing import Any, NamedTuple

from viewcast.evaluation.results import TILE_SECONDS, Evaluation


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def score_tables(evaluation: Evaluation) -> list[TextTable]:
    summary = evaluation.summary()
    first = next(iter(summary))
    paths = TextTable(
        "Best path (OD in radians; 95% intervals over viewers)",
        ["model", "long OD", "long IoU %", "short OD", f"long OD less {first}'s"],
        [
            [
                name,
                with_interval(figures, "long_od", ".3f"),
                f"{figures['long_iou']:.2f}",
                f"{figures['short_od']:.3f}",
                with_interval(figures, "long_od_difference", "+z.3f") if name != first else "",
            ]
            for name, figures in summary.items()
        ],
    )
    if len(summary) == 1:
        paths = TextTable(paths.title, paths.header[:-1], [row[:-1] for row in paths.rows])
    horizons = " / ".join(map(str, TILE_SECONDS))
    tiles = TextTable(
        "Tile probabilities (lower is better)",
        ["model", f"coverage area, {horizons} s", f"calibration error, {horizons} s"],
        [
            [name, _by_horizon(figures, "coverage_area"), _by_horizon(figures, "calibration_error")]
            for name, figures in summary.items()
            if evaluation.scores[name].tiles
        ],
    )
    samples = TextTable(
        f"{evaluation.best_of} sampled paths (the best is picked with the answer in hand)",
        [
            "model",
            "best long OD",
            "of its own candidates",
            "energy score",
            "median / p90 °/s",
            "real viewers",
        ],
        [
            [
                name,
                f"{drawn['best_long_od']:.3f}",
                f"{own:.3f}" if (own := drawn.get("best_candidate_long_od")) else "",
                f"{drawn['energy_score']:.3f}",
                *(
                    "{median:.1f} / {p90:.1f}".format(**drawn[key])
                    for key in ("speed_deg_s", "true_speed_deg_s")
                ),
            ]
            for name, figures in summary.items()
            if (drawn := figures.get("samples"))
        ],
    )
    return [table for table in (paths, tiles, samples) if table.rows]


def describe(evaluation: Evaluation) -> str:
    windows = evaluation.windows
    viewers, videos = windows["viewer"].n_unique(), windows["video"].n_unique()
    return (
        f"{evaluation.name}: {len(windows):,} windows of {viewers} {evaluation.part} "
        f"viewer{'s' * (viewers > 1)} in {videos} video{'s' * (videos > 1)}. "
        f"Audience: {evaluation.audience}."
    )


def with_interval(figures: dict[str, Any], key: str, style: str) -> str:
    interval = figures[f"{key}_interval"]
    around = "" if interval is None else f" ({interval[0]:{style}} to {interval[1]:{style}})"
    return f"{figures[key]:{style}}{around}"


def _by_horizon(figures: dict[str, Any], key: str) -> str:
    return " / ".join(f"{figures[f'{key}_{seconds}s']:.3f}" for seconds in TILE_SECONDS)
