"""The page of `viewcast inspect`: plots on which a wrong convention stands out."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import PowerNorm
from numpy.typing import NDArray
from PIL import Image

from viewcast.errors import ViewcastError, option
from viewcast.files import StrPath
from viewcast.logs.summary import Summary, frame_directions
from viewcast.reports.names import counted, short_name, without_folder
from viewcast.reports.page import write_page
from viewcast.reports.plots import Plot, line_styles, new_panel, new_sphere_panel
from viewcast.reports.scores import TextTable
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.table import KEYS

Picture = NDArray[Any]

MAX_PICTURES = 12

_STILL_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_PICTURE_ROWS = 480
_FRAME_DEG = (-180.0, 180.0, -90.0, 90.0)
_MAX_DOTS = 1500
_MOST_LARGE_DOTS = 200
_MAX_VIDEOS_LISTED = 50
_HEAT_CELLS = (72, 36)
_PATHS_SHOWN, _PATH_S = 5, 120
_ROWS_SEARCHED_FOR_PATHS = 200_000


def write_inspection(
    path: StrPath,
    summary: Summary,
    picture: Path | None = None,
    times_s: Sequence[float] = (),
    projection: str | None = None,
    options: Sequence[tuple[str, str]] = (),
) -> None:
    """Write a log's summary and plots as one self-contained page.

    Args:
        path: The HTML file.
        summary: What `summarize` returned.
        picture: The video, or a still of it, to draw the viewers over.
        times_s: The media times to draw, in seconds.
        projection: How the picture's eyes are laid out, if its tags or shape do not say.
        options: Each option that was given, and what it means.

    Raises:
        ViewcastError: The picture cannot be read, or does not fit the traces.
    """
    frame, source = summary.traces.frame, summary.traces.name
    pictures = [] if picture is None else _pictures(summary, picture, times_s, projection)
    write_page(
        path,
        "inspection.html",
        name=short_name(source),
        verdict=_verdict(summary),
        warnings=[without_folder(text, source) for text in summary.warnings],
        figures=[(label, without_folder(text, source)) for label, text in summary.lines()],
        messages=[without_folder(text, source) for text in summary.messages],
        options=options,
        overlays=[draw_overlay(frame, *shown) for shown in pictures],
        heat_map=_heat_map(frame),
        amplitudes=_amplitudes(summary) if summary.amplitudes_deg else None,
        paths=_paths(frame),
        videos=_videos(frame),
    )


def _verdict(summary: Summary) -> str:
    viewers = counted(summary.figures["viewers"], "viewer")
    videos = counted(summary.figures["videos"], "video")
    held = f"This log says where {viewers} of 360° video looked, in {videos}"
    if summary.warnings:
        return f"{held}. It may have been misread, as the notes below explain."
    return f"{held}. Its figures show no sign of a wrong unit or swapped axes."


def _videos(frame: pl.DataFrame) -> TextTable:
    videos = frame.group_by("video", maintain_order=True).agg(
        viewers=pl.col("viewer").n_unique(), samples=pl.len(), end_s=pl.col("time").max()
    )
    is_cut = len(videos) > _MAX_VIDEOS_LISTED
    return TextTable(
        f"The first {_MAX_VIDEOS_LISTED} of {len(videos):,} videos" if is_cut else "Videos",
        ["video", "viewers", "samples", "last sample (s)"],
        [
            [video, f"{viewers:,}", f"{samples:,}", f"{end_s:,.1f}"]
            for video, viewers, samples, end_s in videos.head(_MAX_VIDEOS_LISTED).rows()
        ],
    )


def _pictures(
    summary: Summary, path: Path, times_s: Sequence[float], projection: str | None
) -> list[tuple[Picture, float | None]]:
    traces = summary.traces
    if len(traces.videos) > 1:
        raise ViewcastError(
            f"{traces.name} has {len(traces.videos)} videos. Say which one {path} shows, as in "
            f"{option('video', traces.videos[0])}."
        )
    is_still = path.suffix.lower() in _STILL_SUFFIXES
    if len(times_s) > (most := 1 if is_still else MAX_PICTURES):
        raise ViewcastError(f"{path}: pass {option('time')} at most {most} times.")
    watched = traces.frame["time"].to_numpy()
    for time_s in times_s:
        if not np.abs(watched - time_s).min() <= 0.5 / RATE_HZ + 1e-6:
            raise ViewcastError(
                f"{traces.name} has no sample at {option('time', time_s)}. It runs from "
                f"{watched.min():g} to {watched.max():g} s."
            )
    if is_still:
        return [(_read_still(path, projection), times_s[0] if times_s else None)]
    from viewcast.media.video import Video

    video = Video(path, projection)
    times_s = times_s or np.unique(np.quantile(watched, [0.2, 0.5, 0.8], method="lower")).tolist()
    if video.duration_s and max(times_s) > video.duration_s + 1 / RATE_HZ:
        raise ViewcastError(
            f"{path} ends at {video.duration_s:.1f} s, before {max(times_s):g} s of the traces. "
            f"Is it the right video? If so, pass an earlier {option('time')}."
        )
    return [(video.picture_at(time_s, _PICTURE_ROWS), time_s) for time_s in times_s]


def _read_still(path: Path, projection: str | None) -> Picture:
    eyes = {"mono": (1, 1), "top-bottom": (1, 2), "side-by-side": (2, 1)}.get(projection or "mono")
    if eyes is None:
        raise ViewcastError(
            f"For a still, {option('projection')} is mono, top-bottom or side-by-side."
        )
    try:
        with Image.open(path) as still:
            if projection is None and not 1.7 < still.width / still.height < 2.2:
                raise ViewcastError(
                    f"{path} is {still.width} × {still.height}, not the shape of a whole sphere. "
                    f"Pass {option('projection')} mono, top-bottom or side-by-side."
                )
            eye = still.convert("RGB").crop((0, 0, still.width // eyes[0], still.height // eyes[1]))
    except (OSError, Image.DecompressionBombError) as error:
        raise ViewcastError(f"{path} cannot be read as a picture: {error}") from None
    return np.asarray(eye.resize((2 * _PICTURE_ROWS, _PICTURE_ROWS)))


def draw_overlay(frame: pl.DataFrame, picture: Picture, time_s: float | None) -> Plot:
    """Viewers' directions at one media time, or with None at all times, over a picture."""
    figure, axes = new_sphere_panel()
    axes.imshow(picture, extent=_FRAME_DEG)
    if time_s is not None:
        frame = frame.filter((pl.col("time") - time_s).abs() <= 0.5 / RATE_HZ + 1e-6)
    frame = frame.sample(min(frame.height, _MAX_DOTS), seed=0)
    shown = {}
    has_gaze = "gaze_u" in frame.columns
    if not (has_gaze and frame["u"].equals(frame["gaze_u"])):
        shown["head"] = (frame, "#ffd400")
    if has_gaze:
        shown["gaze"] = (frame.select(u="gaze_u", v="gaze_v").drop_nulls(), "#ff3dd8")
    legend = {}
    for label, (rows, colour) in shown.items():
        [legend[label]] = axes.plot(
            *to_yaw_pitch(frame_directions(rows)),
            "o",
            color=colour,
            markersize=4 if frame.height < _MOST_LARGE_DOTS else 2,
            markeredgecolor="black",
            markeredgewidth=0.3,
        )
    title = "All times." if time_s is None else f"At {time_s:g} s."
    return Plot(figure, title, legend=legend, wide=True)


def _heat_map(frame: pl.DataFrame) -> Plot:
    figure, axes = new_sphere_panel()
    yaw, pitch = to_yaw_pitch(frame_directions(frame))
    counts, _, _ = np.histogram2d(yaw, pitch, _HEAT_CELLS, (_FRAME_DEG[:2], _FRAME_DEG[2:]))
    percent = 100 * counts.T / counts.sum()
    image = axes.imshow(
        percent, "magma", PowerNorm(0.5), origin="lower", extent=_FRAME_DEG, aspect="auto"
    )
    figure.colorbar(image, label="share of the time (%)", pad=0.02)
    return Plot(figure, "The whole 360° picture,", "in cells of 5°.", wide=True)


def _amplitudes(summary: Summary) -> Plot:
    figure, axes = new_panel("furthest turn from the start (°)", "moments with a smaller turn (%)")
    percent = np.linspace(0, 100, 201)
    curves = {f"within {span_s:g} s": turns for span_s, turns in summary.amplitudes_deg.items()}
    legend = {}
    for label, style in line_styles(list(curves)).items():
        [legend[label]] = axes.plot(np.percentile(curves[label], percent), percent, **style)
    axes.set(xlim=(0, 180), ylim=(0, 100), xticks=range(0, 181, 30))
    return Plot(figure, "Turns", "from any moment of any viewing.", legend)


def _paths(frame: pl.DataFrame) -> list[Plot]:
    """The start of a few viewings, as dots, so that gaps and the seam stay open."""
    groups = frame.head(_ROWS_SEARCHED_FOR_PATHS).group_by(KEYS, maintain_order=True)
    first = dict(islice(groups, _PATHS_SHOWN))
    has_one_video = len({video for video, _, _ in first}) == 1
    viewings = {}
    for (video, viewer, number), rows in first.items():
        label = f"viewer {viewer}" if has_one_video else f"viewer {viewer} of {video}"
        viewings[f"{label}, replay {number}" if number else label] = rows
    styles, plots = line_styles(list(viewings)), []
    for place, (angle, title, limit) in enumerate(
        (("yaw", "Left and right.", 180), ("pitch", "Down and up.", 90))
    ):
        figure, axes = new_panel("time in the video (s)", f"{angle} (°)")
        legend = {}
        for label, rows in viewings.items():
            start = rows.head(_PATH_S * RATE_HZ)
            degrees = to_yaw_pitch(frame_directions(start))[place]
            colour = styles[label]["color"]
            [legend[label]] = axes.plot(
                start["time"], degrees, ".", markersize=2.5, color=colour, rasterized=True
            )
        axes.set(ylim=(-limit, limit), yticks=range(-limit, limit + 1, limit // 2))
        plots.append(Plot(figure, title, legend=legend))
    return plots
