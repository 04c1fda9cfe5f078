"""Saliency that was not computed here: other tools' maps, or an audience."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError, require_extra
from viewcast.files import StrPath
from viewcast.media.content import (
    DESCRIPTION_FILE,
    SALIENCY_SHAPE,
    Content,
    Description,
    check_same_length,
    folder_name,
    write_content,
)
from viewcast.sphere.directions import Floats
from viewcast.sphere.projections import resize
from viewcast.sphere.smoothing import to_unit_range
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ
from viewcast.traces.fingerprints import opening_fingerprint, whole_fingerprint
from viewcast.traces.table import Traces

CHUNK_STEPS = 100


def write_saliency(
    output: StrPath, video: str, chunks: Iterable[Floats], description: Description
) -> Path:
    """Write (n, 96, 192) chunks as the video's saliency. Its frames and audio, if any, stay."""
    folder = Path(output, folder_name(video))
    kept, steps, made = {}, None, 0
    if (folder / DESCRIPTION_FILE).exists():
        earlier = Content.load(folder)
        kept = {
            name: getattr(earlier, name)
            for name in earlier.description.arrays
            if name != "saliency"
        }
        steps = len(earlier) if kept else None
    with write_content(folder, description) as writer:
        for chunk in chunks:
            writer.append("saliency", chunk[: None if steps is None else max(steps - made, 0)])
            made += len(chunk)
        if steps is not None:
            check_same_length(f"The new saliency of {video!r}", made, folder, steps)
            writer.append("saliency", np.zeros((max(steps - made, 0), *SALIENCY_SHAPE)))
        for name, array in kept.items():
            writer.append(name, array)
    return folder


def _array_maps(path: Path, rate_hz: float | None) -> Iterator[Floats]:
    if rate_hz is None or not 0 < rate_hz < 1000:
        raise ViewcastError(f"{path} does not say how many maps it has a second. Give --rate.")
    try:
        array = npy.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ViewcastError(
            f"{path} is not a whole array of numbers. Write it with numpy.save."
        ) from error
    maps = array.reshape(*array.shape[:1], *(size for size in array.shape[1:] if size != 1))
    if (
        maps.ndim != 3
        or not maps.size
        or maps.shape[1] > maps.shape[2]
        or maps.dtype.kind not in "fiub"
    ):
        raise ViewcastError(
            f"{path} holds {array.dtype} of shape {array.shape}. It must be numbers of shape "
            "(time, rows, columns), with no more rows than columns."
        )
    seconds = len(maps) / rate_hz
    if seconds > MAX_MEDIA_TIME_S:
        raise ViewcastError(f"{path} would last {seconds / 3600:.0f} hours. Is --rate right?")
    for step in range(max(math.ceil(seconds * RATE_HZ - 1e-6), 1)):
        index = min(int(step * rate_hz / RATE_HZ + 1e-6), len(maps) - 1)
        if not np.isfinite(shown := maps[index].astype(np.float32)).all():
            raise ViewcastError(f"{path}: map {index} holds NaN or infinity. Replace those values.")
        yield resize(shown, *SALIENCY_SHAPE)


def _video_maps(path: Path) -> Iterator[Floats]:
    require_extra("media", "Reading maps from a video")
    from viewcast.media.video import Video

    for picture in Video(path, "mono").pictures(SALIENCY_SHAPE[0]):
        if np.ptp(picture, axis=-1).mean() > 8:
            raise ViewcastError(
                f"{path} is in colour. Export the maps in grey, with no frames under them."
            )
        yield picture.mean(axis=-1, dtype=np.float32)


def import_maps(path: StrPath, output: StrPath, name: str, rate_hz: float | None = None) -> Path:
    """Write `output/<stem>/`, of kind "imported:<name>", from a `.npy` array or a grey video.

    An array is (time, rows, columns) at `rate_hz`, of any size and range. Each map is stretched
    to 0..1.
    """
    path = Path(path)
    if not name.strip():
        raise ViewcastError("The maps need a name. Give their maker's, as in --name paver.")
    maps = _array_maps(path, rate_hz) if path.suffix.lower() == ".npy" else _video_maps(path)
    chunks = (to_unit_range(each[None]) for each in maps)
    return write_saliency(output, path.stem, chunks, Description(kind=f"imported:{name}"))


def audience_maps(traces: Traces, output: StrPath) -> list[Path]:
    """Write where all these viewers looked, for each video. They are for other viewers only."""
    folders = []
    for video in traces.videos:
        viewings = traces.viewings(video)
        audience = Audience(video).add(viewings)
        steps = max(int(viewing.steps[-1]) for viewing in viewings) + 1
        chunks = (
            audience.maps(first, min(CHUNK_STEPS, steps - first), *SALIENCY_SHAPE)
            for first in range(0, steps, CHUNK_STEPS)
        )
        prints = (of(v) for v in viewings for of in (whole_fingerprint, opening_fingerprint))
        members = sorted(each for each in prints if each is not None)
        description = Description(kind="audience", members=members)
        folders.append(write_saliency(output, video, chunks, description))
    return folders
