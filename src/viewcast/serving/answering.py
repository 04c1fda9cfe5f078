"""Answers a batch of viewers with one forecast, and one tile calculation for each grid."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from viewcast.adaptation.allocation import allocate
from viewcast.adaptation.manifest import Manifest
from viewcast.forecasting.forecast import Forecast, Forecasts
from viewcast.forecasting.predictor import Predictor
from viewcast.serving.grids import ViewGrid
from viewcast.serving.viewers import Viewer
from viewcast.sphere.directions import Floats

Reply = dict[str, Any]
"""The fields of `messages.Answer`."""
_DECISION_FIELDS = ("index", "rungs", "budget_bits", "bits", "rung_bits")
_PATH_DIGITS, _TILE_DIGITS = 3, 4


class Span(NamedTuple):
    """A stretch of media time, and the grid on which its tiles are wanted."""

    grid: ViewGrid
    duration_s: float
    start_s: float


class RungRequest(NamedTuple):
    """One segment of a manifest, and the bits that its tiles may take together."""

    span: Span
    manifest: Manifest
    segment: int
    budget_bits: float


class Job(NamedTuple):
    """A question that has been checked, from a viewer who has caught up."""

    viewer: Viewer
    tiles: Span | None
    rung_request: RungRequest | None


def answer(predictor: Predictor, jobs: Sequence[Job]) -> list[Reply]:
    """The reply to each job, in their order."""
    forecasts = predictor.forecast_many([job.viewer.tracker for job in jobs])
    paths = _rounded(np.stack([forecasts.times, forecasts.yaw, forecasts.pitch], 1), _PATH_DIGITS)
    replies: list[Reply] = [
        {"times": times, "yaw": yaw, "pitch": pitch, "audience_viewers": job.viewer.video.viewers}
        for job, (times, yaw, pitch) in zip(jobs, paths, strict=True)
    ]
    for rows, source, starts, (grid, duration_s, _) in _grouped_by_span(
        forecasts, [j.tiles for j in jobs]
    ):
        share, seen = (
            _rounded(_rows_of(part, rows), _TILE_DIGITS)
            for part in source.segment(starts, duration_s, *grid)
        )
        for at, row in enumerate(rows):
            replies[row]["tiles"] = {"seen": seen[at], "share": share[at]}
    _choose_rungs(forecasts, [job.rung_request for job in jobs], replies)
    return replies


def _choose_rungs(
    forecasts: Forecasts, rung_requests: Sequence[RungRequest | None], replies: list[Reply]
) -> None:
    spans = [rung_request and rung_request.span for rung_request in rung_requests]
    by_manifest: defaultdict[Manifest, list[tuple[int, Floats, int, float]]] = defaultdict(list)
    for rows, source, starts, (grid, duration_s, _) in _grouped_by_span(forecasts, spans):
        found = _rows_of(source.segment_shares(starts, duration_s, *grid), rows)
        for row, share in zip(rows, found, strict=True):
            if rung_request := rung_requests[row]:
                _, manifest, segment, budget_bits = rung_request
                by_manifest[manifest].append((row, share, segment, budget_bits))
    for manifest, entries in by_manifest.items():
        batch_rows, shares, segments, budgets = map(np.array, zip(*entries, strict=True))
        rungs = allocate(shares, manifest, segments, budgets)
        offered_bits = manifest.bits[manifest.index(segments)]
        chosen_bits = np.take_along_axis(offered_bits, rungs.reshape(len(rungs), -1, 1), axis=2)
        totals = (budgets, chosen_bits.sum(axis=(1, 2)), offered_bits.sum(axis=1))
        sizes = (np.rint(total).astype(np.int64) for total in totals)
        columns = (column.tolist() for column in (batch_rows, segments, rungs, *sizes))
        for row, *decision in zip(*columns, strict=True):
            replies[row]["segment"] = dict(zip(_DECISION_FIELDS, decision, strict=True))


def _grouped_by_span(
    forecasts: Forecasts, spans: Sequence[Span | None]
) -> Iterator[tuple[list[int], Forecast | Forecasts, Floats, Span]]:
    """Rows whose spans differ only in their start, with what to ask and the starts to give it."""
    groups: defaultdict[Span, dict[int, float]] = defaultdict(dict)
    for row, span in enumerate(spans):
        if span is not None:
            groups[Span(span.grid, span.duration_s, 0)][row] = span.start_s
    for span, members in groups.items():
        rows, starts = list(members), forecasts.times[:, 0].copy()
        starts[rows] = list(members.values())
        if len(rows) == 1:
            yield rows, forecasts[rows[0]], starts[rows], span
        else:
            # Working out the other rows too costs less than making a smaller batch.
            yield rows, forecasts, starts, span


def _rows_of(tiles: Floats, rows: list[int]) -> Floats:
    return tiles[None] if len(rows) == 1 else tiles[rows]


def _rounded(values: Floats, digits: int) -> Any:
    return values.astype(np.float64).round(digits).tolist()
