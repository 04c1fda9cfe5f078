"""One media file to one content folder."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from viewcast.errors import ViewcastError
from viewcast.logs.conventions import check_choice
from viewcast.media.ambisonics import CONVENTIONS, energy_maps
from viewcast.media.content import (
    AUDIO_SHAPE,
    ContentWriter,
    Description,
    check_same_length,
    write_content,
)
from viewcast.media.geometry import PROJECTIONS
from viewcast.media.saliency.method import CLIP_STEPS, SaliencyMethod
from viewcast.media.saliency.motion import MotionSaliency
from viewcast.media.sound import SoundField, find_sound_field, sound_beside, step_covariances
from viewcast.media.video import NoVideoError, Video

_AUDIO_CHUNK_STEPS = 100
_MAX_FRAME_ROWS = 1024


@dataclass(frozen=True)
class Settings:
    """Everything but the files that decides what a folder holds. See `analyze`."""

    saliency: str = "motion"
    backbone: str | None = None
    head: str | None = None
    projection: str | None = None
    ambisonics: str | None = None
    audio: str | None = None
    frame_rows: int = 96

    def __post_init__(self) -> None:
        check_choice("--saliency", self.saliency, ("motion", "vit"))
        check_choice("--projection", self.projection, PROJECTIONS)
        check_choice("--ambisonics", self.ambisonics, CONVENTIONS)
        if self.saliency != "vit" and (self.backbone or self.head):
            raise ViewcastError("--backbone and --head belong to the ViT. Add --saliency vit.")
        if not 0 <= self.frame_rows <= _MAX_FRAME_ROWS:
            raise ViewcastError(f"--frame-rows {self.frame_rows} is outside 0..{_MAX_FRAME_ROWS}.")

    def method(self) -> SaliencyMethod:
        if self.saliency == "motion":
            return MotionSaliency()
        return _vit(self.backbone, self.head, repr(self._model_stamps()))

    def source(self, path: Path) -> dict[str, Any]:
        """What the result for `path` depends on. It names files, but not their folders."""
        sounds = [Path(self.audio)] if self.audio else sound_beside(path)
        names = {
            key: _name(Path(value))
            for key in ("backbone", "head", "audio")
            if (value := getattr(self, key))
        }
        return (
            asdict(self) | names | {"files": [*map(_stamp, [path, *sounds]), *self._model_stamps()]}
        )

    def _model_stamps(self) -> list[list[str | int]]:
        folders = [Path(folder) for folder in (self.backbone, self.head) if folder]
        return [_stamp(file) for folder in folders for file in sorted(folder.glob("*.safetensors"))]


def _name(path: Path) -> str:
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
    from viewcast.media.saliency.vit import VitSaliency

    return VitSaliency(backbone, head)


def _choose_track(path: Path, settings: Settings) -> SoundField | str:
    if settings.audio:
        track = find_sound_field(Path(settings.audio), settings.ambisonics)
        if isinstance(track, str):
            raise ViewcastError(f"{settings.audio} gives no direction: {track}.")
        return track
    reasons = []
    for candidate in (path, *sound_beside(path)):
        track = find_sound_field(candidate, settings.ambisonics)
        if isinstance(track, SoundField):
            return track
        reasons.append(track if candidate == path else f"in {_name(candidate)} beside it, {track}")
    return "; ".join(reasons)


def _write_pictures(
    writer: ContentWriter, video: Video, settings: Settings, advance: Callable[[float], None]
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


def _write_audio(writer: ContentWriter, track: SoundField, path: Path) -> None:
    """As many maps as the video has steps, or as the sound has if it stands alone."""
    steps = writer.lengths.get("saliency")
    covariances = step_covariances(track)
    wanted = islice(covariances, steps)
    while chunk := list(islice(wanted, _AUDIO_CHUNK_STEPS)):
        writer.append("audio", energy_maps(np.stack(chunk), track.convention))
    heard = writer.lengths.get("audio", 0)
    if not heard:
        raise ViewcastError(f"{track.path} has an empty audio track. Export it again.")
    if steps and track.path != path:
        check_same_length(track.path, heard + sum(1 for _ in covariances), path, steps)
    for _ in range(heard, steps or 0):
        writer.append("audio", np.zeros((1, *AUDIO_SHAPE)))


def extract(
    path: Path,
    folder: Path,
    settings: Settings,
    threads: int = 0,
    advance: Callable[[float], None] = lambda share: None,
) -> list[str]:
    """Write the file's folder, whole or not at all, and return the notes on it."""
    description = Description(source=settings.source(path))
    track = _choose_track(path, settings)
    try:
        video = Video(path, settings.projection, threads=threads)
    except NoVideoError:
        if not settings.ambisonics:
            raise
        if isinstance(track, str):
            raise ViewcastError(f"{path} has no video stream, and {track}. Name a video.") from None
        video = None
    with write_content(folder, description) as writer:
        notes = writer.description.notes
        if video:
            _write_pictures(writer, video, settings, advance)
            notes.append(f"{video.projection} video")
        if isinstance(track, SoundField):
            _write_audio(writer, track, path)
            beside = "" if track.path == path else f" from {_name(track.path)}"
            notes.append(f"{track.convention} audio{beside}")
        else:
            notes.append(f"no direction known for sound: {track}")
    return notes
