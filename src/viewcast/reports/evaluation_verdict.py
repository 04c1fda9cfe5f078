"""An evaluation's upshot in words, for the terminal and for the HTML report."""

from collections.abc import Mapping

import numpy as np

from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.evaluation.results import Evaluation
from viewcast.reports.names import counted, short_name

_QUESTION = "Forecasting where viewers of 360° video look 2 to 5 s ahead"


def ranking(evaluation: Evaluation) -> list[str]:
    """The models, from the least error 2 to 5 s ahead to the greatest."""
    summary = evaluation.summary()
    return sorted(summary, key=lambda name: summary[name]["long_od"])


def verdict(evaluation: Evaluation, names: Mapping[str, str]) -> str:
    """Which model wins, by how much and how surely. `names` says what to call each."""
    best, *others = ranking(evaluation)
    best_deg = np.degrees(evaluation.scores[best].by_window()["long_od"])
    viewers = evaluation.windows["viewer"].rank("dense").to_numpy().astype(np.intp)
    if not others:
        sureness = _sure(bootstrap_interval(best_deg, viewers))
        return f"{_QUESTION}, {names[best]} misses by {best_deg.mean():.1f}° on average{sureness}."
    second = others[0]
    gap_deg = np.degrees(evaluation.scores[second].by_window()["long_od"]) - best_deg
    interval = bootstrap_interval(gap_deg, viewers)
    comparison = (
        f"misses by {best_deg.mean():.1f}° on average, which is {gap_deg.mean():.1f}° less than "
        f"{names[second]}{_sure(interval)}."
    )
    if interval is None:
        return f"{_QUESTION}, {names[best]} {comparison} One viewer cannot show which is better."
    if interval[0] <= 0:
        return f"{_QUESTION}, {names[best]} and {names[second]} tie: {names[best]} {comparison}"
    return f"{_QUESTION}, {names[best]} wins: it {comparison}"


def describe(evaluation: Evaluation) -> str:
    """What was scored."""
    windows = evaluation.windows
    viewers = counted(windows["viewer"].n_unique(), f"{evaluation.part} viewer")
    return (
        f"{short_name(evaluation.name)}: {counted(len(windows), 'window')} of {viewers} in "
        f"{counted(windows['video'].n_unique(), 'video')}. Audience: {evaluation.audience}."
    )


def _sure(interval_deg: tuple[float, float] | None) -> str:
    if interval_deg is None:
        return ""
    return " (95% interval over viewers: {:z.1f}° to {:z.1f}°)".format(*interval_deg)
