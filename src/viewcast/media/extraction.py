"""One media file to one content folder."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from viewcast.errors import ViewcastError, check_choice, option, require_extra
from viewcast.media.ambisonics import CONVENTIONS, energy_maps
from viewcast.media.content import (
    AUDIO_SHAPE,
    ContentWriter,
    Description,
    check_same_length,
    write_content,
)
from viewcast.media.geometry import split_projection
from viewcast.media.listing import sounds_beside
from viewcast.media.saliency.method import CLIP_STEPS, SaliencyMethod
from viewcast.media.saliency.motion import MotionSaliency
from viewcast.media.sound import SoundField, find_sound_field, step_covariances
from viewcast.media.video import NoVideoError, Video
from viewcast.storage import Location

_AUDIO_CHUNK_STEPS = 100
_MAX_FRAME_ROWS = 1024


@dataclass(frozen=True)
class AnalysisSettings:
    """Everything but the files that decides what a folder holds. See `analyze`."""

    saliency: str = "motion"
    backbone: str | None = None
    head: str | None = None
    projection: str | None = None
    surface: str | None = None
    ambisonics: str | None = None
    audio: str | None = None
    frame_rows: int = 96

    def __post_init__(self) -> None:
        check_choice("saliency", self.saliency, ("motion", "vit"))
        check_choice("ambisonics", self.ambisonics, CONVENTIONS)
        split_projection(self.projection, self.surface)
        if self.saliency != "vit" and (self.backbone or self.head):
            raise ViewcastError(
                f"{option('backbone')} and {option('head')} belong to the ViT. "
                f"Add {option('saliency', 'vit')}."
            )
        if not 0 <= self.frame_rows <= _MAX_FRAME_ROWS:
            raise ViewcastError(
                f"{option('frame_rows', self.frame_rows)} is outside 0..{_MAX_FRAME_ROWS}."
            )

    def method(self) -> SaliencyMethod:
        """The saliency method, with its model loaded."""
        if self.saliency == "motion":
            return MotionSaliency()
        return _vit(self.backbone, self.head, repr(self._model_stamps()))

    def source(self, path: Path) -> dict[str, Any]:
        """What the result for `path` depends on. It names files, but not their folders."""
        sounds = [Path(self.audio)] if self.audio else sounds_beside(path)
        names = {
            key: _name(Path(value))
            for key in ("backbone", "head", "audio")
            if (value := getattr(self, key))
        }
        stamps = [*map(_stamp, [path, *sounds]), *self._model_stamps()]
        return asdict(self) | names | {"files": stamps}

    def _model_stamps(self) -> list[list[str | int]]:
        folders = [Path(folder) for folder in (self.backbone, self.head) if folder]
        return [_stamp(file) for folder in folders for file in sorted(folder.glob("*.safetensors"))]


def _name(path: Location) -> str:
    """A file's name may hold bytes that JSON cannot."""
    return path.name.encode(errors="replace").decode()


def _stamp(path: Path) -> list[str | int]:
    if not path.is_file():
        raise ViewcastError(f"{path} is not a file. Check the path.")
    status = path.stat()
    return [_name(path), status.st_size, status.st_mtime_ns]


@lru_cache(maxsize=1)
def _vit(backbone: str | None, head: str | None, _weights_stamp: str) -> SaliencyMethod:
    """A process loads the model once for all its files."""
    require_extra("media", "Saliency from a ViT")
    from viewcast.media.saliency.vit import VitSaliency

    return VitSaliency(backbone, head)


def _choose_sound_field(path: Path, settings: AnalysisSettings) -> SoundField | str:
    if settings.audio:
        field = find_sound_field(Path(settings.audio), settings.ambisonics)
        if isinstance(field, str):
            raise ViewcastError(f"{settings.audio} gives no direction: {field}.")
        return field
    reasons = []
    for candidate in (path, *sounds_beside(path)):
        field = find_sound_field(candidate, settings.ambisonics)
        if isinstance(field, SoundField):
            return field
        reasons.append(field if candidate == path else f"in {_name(candidate)} beside it, {field}")
    return "; ".join(reasons)


def _write_pictures(
    writer: ContentWriter,
    video: Video,
    settings: AnalysisSettings,
    advance: Callable[[float], None],
) -> None:
    method = settings.method()
    writer.description.kind = method.kind
    sizes = {method.rows, settings.frame_rows} - {0}
    # Frames shrink as they arrive: five of them at 8K would take 250 MB.
    steps = (
        {rows: video.to_picture(frame, rows) for rows in sizes} for frame in video.step_frames()
    )
    before = None
    while batch := list(islice(steps, CLIP_STEPS)):
        clip = {rows: np.stack([step[rows] for step in batch]) for rows in sizes}
        writer.append("saliency", method(clip[method.rows], before))
        if settings.frame_rows:
            writer.append("frames", clip[settings.frame_rows])
        before = clip[method.rows]
        advance(min(writer.lengths["saliency"] / max(video.expected_steps, 1), 1))


def _write_audio(writer: ContentWriter, field: SoundField, path: Path) -> None:
    """As many maps as the video has steps, or as the sound has if it stands alone."""
    steps = writer.lengths.get("saliency")
    covariances = step_covariances(field)
    wanted = islice(covariances, steps)
    while chunk := list(islice(wanted, _AUDIO_CHUNK_STEPS)):
        writer.append("audio", energy_maps(np.stack(chunk), field.convention))
    heard = writer.lengths.get("audio", 0)
    if not heard:
        raise ViewcastError(f"{field.path} has an empty audio track. Export it again.")
    if steps and field.path != path:
        check_same_length(field.path, heard + sum(1 for _ in covariances), path, steps)
    for _ in range(heard, steps or 0):
        writer.append("audio", np.zeros((1, *AUDIO_SHAPE)))


def extract(
    path: Path,
    folder: Path,
    settings: AnalysisSettings,
    threads: int = 0,
    advance: Callable[[float], None] = lambda share: None,
) -> list[str]:
    """Write the file's folder, whole or not at all, and return the notes on it."""
    description = Description(source=settings.source(path))
    field = _choose_sound_field(path, settings)
    try:
        video = Video(path, settings.projection, settings.surface, threads=threads)
    except NoVideoError:
        if not settings.ambisonics:
            raise
        if isinstance(field, str):
            raise ViewcastError(f"{path} has no video stream, and {field}. Name a video.") from None
        video = None
    with write_content(folder, description) as writer:
        notes = writer.description.notes
        if video:
            _write_pictures(writer, video, settings, advance)
            notes.append(f"{video.geometry.describe()} video")
        if isinstance(field, SoundField):
            _write_audio(writer, field, path)
            beside = "" if field.path == path else f" from {_name(field.path)}"
            notes.append(f"{field.convention} audio{beside}")
        else:
            notes.append(f"no direction known for sound: {field}")
    return notes
