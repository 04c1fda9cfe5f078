"""The page of `viewcast inspect`: plots on which a wrong convention stands out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from viewcast.errors import ViewcastError, require_extra
from viewcast.files import StrPath
from viewcast.logs.summary import Summary, frame_directions
from viewcast.reports.page import PLOT_STYLE, new_figure, write_page
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.table import KEYS

Picture = NDArray[Any]

MAX_PICTURES = 12

_STILL_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_PICTURE_ROWS = 480
_FRAME_DEG = (-180.0, 180.0, -90.0, 90.0)
_MAX_DOTS = 1500
_MAX_VIDEOS_LISTED = 50


def write_inspection(
    path: StrPath,
    summary: Summary,
    picture: Path | None = None,
    times_s: Sequence[float] = (),
    projection: str | None = None,
) -> None:
    """`picture` is the video or a still of it, and `times_s` the media times to draw over it."""
    frame = summary.traces.frame
    videos = frame.group_by("video", maintain_order=True).agg(
        viewers=pl.col("viewer").n_unique(), samples=pl.len(), end_s=pl.col("time").max()
    )
    with mpl.rc_context(PLOT_STYLE):
        pictures = [] if picture is None else _pictures(summary, picture, times_s, projection)
        write_page(
            path,
            "inspection.html",
            summary=summary,
            videos=videos.head(_MAX_VIDEOS_LISTED).to_dicts(),
            overlays=[draw_overlay(frame, *shown) for shown in pictures],
            heat_map=draw_heat_map(frame),
            amplitudes=draw_amplitudes(summary) if summary.amplitudes_deg else None,
            paths=draw_paths(frame),
        )


def _pictures(
    summary: Summary, path: Path, times_s: Sequence[float], projection: str | None
) -> list[tuple[Picture, float | None]]:
    traces = summary.traces
    if len(traces.videos) > 1:
        raise ViewcastError(
            f"{traces.name} has {len(traces.videos)} videos. Say which one {path} shows, as in "
            f"--video {traces.videos[0]!r}."
        )
    is_still = path.suffix.lower() in _STILL_SUFFIXES
    if len(times_s) > (most := 1 if is_still else MAX_PICTURES):
        raise ViewcastError(f"{path}: pass --time at most {most} times.")
    watched = traces.frame["time"].to_numpy()
    for time_s in times_s:
        if not np.abs(watched - time_s).min() <= 0.5 / RATE_HZ + 1e-6:
            raise ViewcastError(
                f"{traces.name} has no sample at --time {time_s:g}. It runs from "
                f"{watched.min():g} to {watched.max():g} s."
            )
    if is_still:
        return [(_read_still(path, projection), times_s[0] if times_s else None)]
    require_extra("media", "Drawing over a video")
    from viewcast.media.video import Video

    video = Video(path, projection)
    times_s = times_s or np.unique(np.quantile(watched, [0.2, 0.5, 0.8], method="lower")).tolist()
    if video.duration_s and max(times_s) > video.duration_s + 1 / RATE_HZ:
        raise ViewcastError(
            f"{path} ends at {video.duration_s:.1f} s, before {max(times_s):g} s of the traces. "
            "Is it the right video? If so, pass an earlier --time."
        )
    return [(video.picture_at(time_s, _PICTURE_ROWS), time_s) for time_s in times_s]


def _read_still(path: Path, projection: str | None) -> Picture:
    eyes = {"mono": (1, 1), "top-bottom": (1, 2), "side-by-side": (2, 1)}.get(projection or "mono")
    if eyes is None:
        raise ViewcastError(f"--projection {projection!r} is not mono, top-bottom or side-by-side.")
    try:
        with Image.open(path) as still:
            if projection is None and not 1.7 < still.width / still.height < 2.2:
                raise ViewcastError(
                    f"{path} is {still.width} × {still.height}, not the shape of a whole sphere. "
                    "Pass --projection mono, top-bottom or side-by-side."
                )
            eye = still.convert("RGB").crop((0, 0, still.width // eyes[0], still.height // eyes[1]))
    except (OSError, Image.DecompressionBombError) as error:
        raise ViewcastError(f"{path} cannot be read as a picture: {error}") from None
    return np.asarray(eye.resize((2 * _PICTURE_ROWS, _PICTURE_ROWS)))


def _frame_axes(axes: Axes) -> None:
    axes.set(xlim=_FRAME_DEG[:2], ylim=_FRAME_DEG[2:], xlabel="yaw (°)", ylabel="pitch (°)")
    axes.set(xticks=range(-180, 181, 45), yticks=range(-90, 91, 45))


def draw_overlay(frame: pl.DataFrame, picture: Picture, time_s: float | None) -> Figure:
    figure = new_figure(9.5, 5.2)
    axes = figure.subplots()
    axes.imshow(picture, extent=_FRAME_DEG)
    if time_s is not None:
        frame = frame.filter((pl.col("time") - time_s).abs() <= 0.5 / RATE_HZ + 1e-6)
    frame = frame.sample(min(frame.height, _MAX_DOTS), seed=0)
    style: dict[str, Any] = {
        "s": 45 if frame.height < 200 else 10,
        "edgecolors": "black",
        "lw": 0.5,
    }
    has_gaze = "gaze_u" in frame.columns
    if not (has_gaze and frame["u"].equals(frame["gaze_u"])):
        axes.scatter(*to_yaw_pitch(frame_directions(frame)), c="#ffd400", label="head", **style)
    if has_gaze:
        gaze = frame.select(u="gaze_u", v="gaze_v").drop_nulls()
        axes.scatter(*to_yaw_pitch(frame_directions(gaze)), c="#ff3dd8", label="gaze", **style)
    axes.legend(loc="lower right")
    axes.set_title("All times" if time_s is None else f"At {time_s:g} s")
    _frame_axes(axes)
    return figure


def draw_heat_map(frame: pl.DataFrame) -> Figure:
    figure = new_figure(9.5, 4.4)
    axes, side = figure.subplots(1, 2, width_ratios=(7, 1), sharey=True)
    yaw, pitch = to_yaw_pitch(frame_directions(frame))
    counts, _, edges = np.histogram2d(yaw, pitch, (72, 36), (_FRAME_DEG[:2], _FRAME_DEG[2:]))
    axes.imshow(np.sqrt(counts.T), "magma", origin="lower", extent=_FRAME_DEG, aspect="auto")
    _frame_axes(axes)
    side.stairs(counts.sum(axis=0) / counts.sum(), edges, orientation="horizontal", fill=True)
    side.set_xlabel("share")
    return figure


def draw_amplitudes(summary: Summary) -> Figure:
    figure = new_figure(9.5, 3.8)
    axes = figure.subplots()
    shares = np.linspace(0, 1, 201)
    for span_s, amplitudes in summary.amplitudes_deg.items():
        axes.plot(np.quantile(amplitudes, shares), shares, label=f"{span_s:g} s")
    axes.set(xlim=(0, 180), ylim=(0, 1), xticks=range(0, 181, 30))
    axes.set(xlabel="furthest turn from the start (°)", ylabel="share of windows below")
    axes.legend(title="within", loc="lower right")
    return figure


def draw_paths(frame: pl.DataFrame) -> Figure:
    """The first two minutes of a few viewings, as dots, so that gaps and the seam stay open."""
    figure = new_figure(9.5, 4)
    yaws, pitches = figure.subplots(2, sharex=True)
    for _, rows in list(frame.head(200_000).group_by(KEYS, maintain_order=True))[:5]:
        shown = rows.head(120 * RATE_HZ)
        for axes, angle in zip((yaws, pitches), to_yaw_pitch(frame_directions(shown)), strict=True):
            axes.plot(shown["time"], angle, ".", markersize=2.5)
    yaws.set(ylim=(-180, 180), yticks=range(-180, 181, 90), ylabel="yaw (°)")
    pitches.set(ylim=(-90, 90), yticks=(-90, 0, 90), ylabel="pitch (°)", xlabel="media time (s)")
    return figure
