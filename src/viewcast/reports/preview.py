"""A video's maps laid over its frames, as a contact sheet or a video."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import matplotlib as mpl
import numpy as np

from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_file, check_outputs
from viewcast.media.content import Content, Pictures, check_same_length
from viewcast.media.video import Video
from viewcast.media.writing import write_video
from viewcast.reports.page import PLOT_STYLE, new_figure
from viewcast.sphere.directions import Floats, grid_directions
from viewcast.sphere.projections import resize
from viewcast.sphere.smoothing import peak_directions
from viewcast.traces.clock import RATE_HZ, STEP_S

_ROWS = 384
_MOMENTS = 6
_RING_COLOUR = (0, 230, 255)
_RING_DEG = (13.0, 15.0)


def _enlarged(values: Floats | Pictures, rows: int) -> Floats:
    return resize(values.astype(np.float32), rows, 2 * rows)


def overlay(content: Content, step: int, picture: Pictures | None = None) -> Pictures:
    """One step: saliency in warm colours, and a cyan ring around the loudest direction."""
    if picture is None and content.frames is not None:
        picture = content.frames[step]
    shown = (
        np.full((3, _ROWS, 2 * _ROWS), 40.0)
        if picture is None
        else _enlarged(picture.transpose(2, 0, 1), _ROWS)
    )
    shown = shown.transpose(1, 2, 0)
    if content.saliency is not None:
        heat = np.clip(_enlarged(content.saliency[step], _ROWS), 0, 1)
        colours = mpl.colormaps["autumn"](heat, bytes=True)[..., :3]
        shown += 0.65 * heat[..., None] * (colours - shown)
    if content.audio is not None:
        energy = content.audio[step].astype(np.float32)
        cos = grid_directions(_ROWS, 2 * _ROWS) @ peak_directions(energy)
        inner, outer = np.cos(np.radians(_RING_DEG))
        ring = (cos < inner) & (cos > outer)
        # A quiet or diffuse sound has little direction, so its ring fades away.
        shown[ring] += np.clip(2 * np.ptp(energy) - 0.3, 0, 1) * (_RING_COLOUR - shown[ring])
    return np.ascontiguousarray(np.clip(shown, 0, 255), np.uint8)


def _write_sheet(
    content: Content, path: Path, steps: list[int], pictures: Iterator[Pictures | None]
) -> None:
    cols = min(len(steps), 2)
    rows = -(-len(steps) // cols)
    with mpl.rc_context(PLOT_STYLE), atomic_file(path) as staged:
        figure = new_figure(6 * cols, 3.3 * rows + 0.3)
        sound = (
            "no direction known for sound" if content.audio is None else "ring: loudest direction"
        )
        figure.suptitle(f"{Path(content.name).name} (saliency: {content.kind}; {sound})")
        for index, (step, picture) in enumerate(zip(steps, pictures, strict=False)):
            axes = figure.add_subplot(rows, cols, index + 1, title=f"{step * STEP_S:.1f} s")
            axes.imshow(overlay(content, step, picture), extent=(-180, 180, -90, 90))
            axes.set(xticks=range(-180, 181, 90), yticks=range(-90, 91, 45))
        figure.savefig(staged)


def write_preview(
    content: Content,
    path: StrPath,
    video: StrPath | None = None,
    projection: str | None = None,
    surface: str | None = None,
) -> None:
    """Draw a video's maps over its frames.

    Args:
        content: The maps.
        path: A `.png` or `.jpg` file for six moments, or an `.mp4` file for every step.
        video: The analyzed file, whose frames are sharper than the stored ones.
        projection, surface: As for `analyze`, if that file's tags do not say.

    Raises:
        ViewcastError: The suffix is unknown, or `video` is another cut or would be overwritten.
    """
    path = Path(path)
    moving = path.suffix.lower() == ".mp4"
    if not moving and path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ViewcastError(f"{path} is no kind of preview. End its name in .png, .jpg or .mp4.")
    analyzed = [stamp[:2] for stamp in content.description.source.get("files", ())]
    if path.is_file() and [path.name, path.stat().st_size] in analyzed:
        raise ViewcastError(f"{path} is the analyzed video, and would be lost. Name another file.")
    steps = sorted({int((index + 0.5) * len(content) / _MOMENTS) for index in range(_MOMENTS)})
    pictures: Iterator[Pictures | None] = repeat(None)
    if video:
        check_outputs([path], [video])
        source = Video(video, projection, surface)
        check_same_length(video, source.expected_steps or len(content), content.name, len(content))
        pictures = (
            source.pictures(_ROWS)
            if moving
            else (source.picture_at(step * STEP_S, _ROWS) for step in steps)
        )
    if moving:
        each = zip(range(len(content)), pictures, strict=False)
        write_video(path, (overlay(content, step, picture) for step, picture in each), RATE_HZ)
    else:
        _write_sheet(content, path, steps, pictures)
