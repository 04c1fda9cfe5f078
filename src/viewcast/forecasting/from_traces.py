"""Forecasts from the end of every viewing in a table."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl

from viewcast.audience.catalogue import Catalogue
from viewcast.audience.sums import Audience
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import ContentLibrary
from viewcast.models.crowd.audience_slice import REACH_STEPS
from viewcast.models.maps import content_for
from viewcast.models.observations import VideoContext, observe
from viewcast.traces.clock import HORIZON_STEPS
from viewcast.traces.ids import unknown_video
from viewcast.traces.table import Traces
from viewcast.traces.viewing import Viewing

_AUDIENCE_BYTES = 8_000_000
"""For the audiences of one batch, since each viewer has a copy without them."""


def forecast_ends(
    predictor: Predictor,
    traces: Traces,
    catalogue: Catalogue | None = None,
    library: ContentLibrary | None = None,
) -> pl.DataFrame:
    """`video, viewer, time, yaw, pitch`, and `viewing` if anyone replays: 25 rows a viewing.

    Each viewer is left out of their own audience. A video that has none is forecast from poses.
    """
    if catalogue is not None:
        _note_new_videos(traces, catalogue)
    windows = predictor.config.signature.maps.values()
    reach = max([REACH_STEPS, *(abs(window.first) + window.steps for window in windows)])
    keys, parts = [], []
    for video in traces.videos:
        viewings = traces.viewings(video)
        content = content_for(library, viewings)
        for batch in _batches(viewings, catalogue, reach):
            rows, scenes = 0, []
            for own, audience in batch:
                span = np.arange(rows, rows := rows + len(own))
                scenes.append((predictor.scene(audience, content), span))
            ends = [(v, np.array([len(v.steps) - 1])) for own, _ in batch for v in own]
            made = predictor.forecast_recorded(
                replace(observe(ends, VideoContext()), scenes=scenes)
            )
            parts.append(np.stack([made.times.round(3), made.yaw, made.pitch]).reshape(3, -1))
        keys += [(video, viewing.viewer, viewing.number) for viewing in viewings]
    ids = pl.DataFrame(keys, schema=["video", "viewer", "viewing"], orient="row")
    time, yaw, pitch = np.concatenate(parts, axis=1)
    table = ids[np.arange(len(ids)).repeat(HORIZON_STEPS)].with_columns(
        time=time, yaw=yaw.round(4), pitch=pitch.round(4)
    )
    return table if ids["viewing"].max() else table.drop("viewing")


def _note_new_videos(traces: Traces, catalogue: Catalogue) -> None:
    """If no video has an audience, the two sources' ids do not match."""
    new = [video for video in traces.videos if video not in catalogue]
    if len(new) == len(traces.videos):
        raise unknown_video(catalogue.name, new[0], list(catalogue))
    if new:
        note = "Videos that %s lacks are forecast from poses alone: %d (first: %r)"
        logging.getLogger(__name__).warning(note, catalogue.name, len(new), new[0])


def _batches(
    viewings: list[Viewing], catalogue: Catalogue | None, reach: int
) -> Iterator[list[tuple[list[Viewing], Audience | None]]]:
    """One video's viewings in order, grouped by the audience that they may see."""
    if catalogue is None or viewings[0].video not in catalogue:
        yield [(viewings, None)]
        return
    batch: list[tuple[list[Viewing], Audience | None]] = []
    copied = 0
    for own in (list(own) for _, own in groupby(viewings, lambda viewing: viewing.viewer)):
        if copied > _AUDIENCE_BYTES:
            yield batch
            batch, copied = [], 0
        ends = [int(viewing.steps[-1]) for viewing in own]
        audience = catalogue.for_viewer(own, range(min(ends) - reach, max(ends) + reach + 1))
        batch.append((own, audience))
        copied += audience.sums.nbytes
    yield batch
