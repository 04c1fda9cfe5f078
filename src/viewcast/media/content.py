"""A video's maps and frames at 5 Hz, as models read them, and their stored form."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from viewcast.errors import ViewcastError, check_format_version, option
from viewcast.files import StrPath, atomic_folder
from viewcast.traces.clock import RATE_HZ, STEP_S

if TYPE_CHECKING:
    from viewcast.traces.viewing import Viewing

FORMAT_VERSION = 1
DESCRIPTION_FILE = "content.json"
SALIENCY_SHAPE = (96, 192)
AUDIO_SHAPE = (48, 96)
NO_SALIENCY = "none"
_MAX_NAME_BYTES = 240
_DTYPES = {"saliency": np.float16, "audio": np.float16, "frames": np.uint8}

Maps = NDArray[np.float16]
Pictures = NDArray[np.uint8]


class Description(BaseModel):
    """`content.json`: what the arrays beside it are, and how they were made."""

    format_version: int = FORMAT_VERSION
    kind: str = NO_SALIENCY
    steps: int = 0
    arrays: list[str] = []
    source: dict[str, Any] = {}
    """The input files and settings. A catalogue skips a file when these have not changed."""
    notes: list[str] = []
    members: list[int] = []
    """For maps made from an audience: fingerprints of its viewings, in no order."""

    @classmethod
    def read(cls, folder: StrPath) -> "Description":
        """Read a content folder's description, or raise `ViewcastError`."""
        path = Path(folder, DESCRIPTION_FILE)
        if not path.is_file():
            raise ViewcastError(
                f"{folder} has no {DESCRIPTION_FILE}. Name one video's folder, as "
                "`viewcast analyze` writes it."
            )
        try:
            fields = json.loads(path.read_bytes())
            check_format_version(path, fields["format_version"], FORMAT_VERSION)
            return cls.model_validate(fields)
        except ViewcastError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise ViewcastError(f"{path} is damaged. Analyze the video again.") from error


class Content:
    """A video's equirectangular maps and frames. Index i of each is media time 0.2·i seconds.

    Args:
        saliency: (T, 96, 192) values in 0..1, or None.
        audio: (T, rows, columns) sound energy in 0..1, or None if no direction is known.
            `analyze` makes 48 × 96.
        frames: (T, rows, columns, 3) uint8 RGB, or None. `analyze` makes 96 × 192 by default.
        kind: The saliency's source: "motion", "vit", "points", "audience" or "imported:NAME".
            Without saliency it becomes "none".

    Attributes:
        saliency, audio: As given, in float16.
        frames: As given.

    Raises:
        ViewcastError: A shape or a value is out of range, or the arrays differ in length.

    Example:
        >>> Content(saliency=np.zeros((50, 96, 192)), kind="imported:mine").duration_s
        10.0
    """

    saliency: Maps | None
    audio: Maps | None
    frames: Pictures | None

    def __init__(
        self,
        saliency: ArrayLike | None = None,
        audio: ArrayLike | None = None,
        frames: ArrayLike | None = None,
        kind: str = "imported:arrays",
    ) -> None:
        given = {"saliency": saliency, "audio": audio, "frames": frames}
        arrays = {name: _stored(name, array) for name, array in given.items() if array is not None}
        self._adopt(arrays, Description(kind=NO_SALIENCY if saliency is None else kind), "content")

    def _adopt(self, arrays: dict[str, NDArray[Any]], description: Description, name: str) -> None:
        for key, array in arrays.items():
            _check_shape(name, key, array.shape)
        lengths = {key: len(array) for key, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ViewcastError(f"{name} needs arrays of one length, and has {lengths or 'none'}.")
        self.saliency, self.audio, self.frames = (arrays.get(key) for key in _DTYPES)
        self.description = description.model_copy(
            update={"steps": max(lengths.values()), "arrays": list(arrays)}
        )
        self.name = name

    @classmethod
    def load(cls, folder: StrPath) -> "Content":
        """Memory-map one video's folder, read-only.

        Args:
            folder: As `analyze` or `save` wrote it.

        Raises:
            ViewcastError: It is no such folder, is damaged, or has a newer format.
        """
        description = Description.read(folder)
        arrays: dict[str, NDArray[Any]] = {}
        for name in filter(description.arrays.__contains__, _DTYPES):
            path = Path(folder, f"{name}.npy")
            try:
                arrays[name] = npy.open_memmap(path, mode="r")
            except (ValueError, FileNotFoundError) as error:
                raise ViewcastError(
                    f"{path} is missing or damaged. Analyze the video again "
                    f"with {option('force', True)}."
                ) from error
            has_all_steps = arrays[name].shape[:1] == (description.steps,)
            if arrays[name].dtype != _DTYPES[name] or not has_all_steps:
                raise ViewcastError(
                    f"{path} does not match its {DESCRIPTION_FILE}. Bring in maps of your own "
                    "with `viewcast maps import`."
                )
        content = cls.__new__(cls)
        content._adopt(arrays, description, str(folder))
        return content

    def save(self, folder: StrPath) -> None:
        """Write the folder that `load` reads, whole or not at all.

        Args:
            folder: A new or empty folder, or an earlier content folder.

        Raises:
            ViewcastError: It holds other files, or cannot be written.
        """
        with write_content(folder, self.description) as writer:
            for name in self.description.arrays:
                writer.append(name, getattr(self, name))

    def holds(self, viewing: "Viewing") -> bool:
        """Whether the maps were made from this viewing, and so give away its future."""
        from viewcast.traces.fingerprints import opening_fingerprint, whole_fingerprint

        members = self.description.members
        return bool(members) and (
            whole_fingerprint(viewing) in members or opening_fingerprint(viewing) in members
        )

    @property
    def kind(self) -> str:
        """The saliency's source."""
        return self.description.kind

    @property
    def duration_s(self) -> float:
        """The arrays' length in seconds."""
        return len(self) * STEP_S

    def __len__(self) -> int:
        return self.description.steps

    def __repr__(self) -> str:
        held = ", ".join(self.description.arrays)
        return f"<Content {self.name}: {self.duration_s:.1f} s of {held}; kind {self.kind}>"


def _stored(name: str, values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    if name == "frames":
        if array.dtype != np.uint8:
            raise ViewcastError(f"frames are {array.dtype}. Give uint8 RGB values in 0..255.")
    elif array.size and not (array.min() >= 0 and array.max() <= 1):
        raise ViewcastError(f"{name} has values outside 0..1. Scale each map to that range.")
    return array.astype(_DTYPES[name], copy=False)


def _check_shape(place: str, name: str, shape: tuple[int, ...]) -> None:
    wanted, fits = {
        "saliency": ("(T, 96, 192)", shape[1:] == SALIENCY_SHAPE),
        "audio": ("(T, h, w)", len(shape) == 3),
        "frames": ("(T, h, w, 3)", shape[3:] == (3,)),
    }[name]
    if not fits or 0 in shape:
        raise ViewcastError(f"{place}: {name} has shape {shape}. It must be {wanted}, not empty.")


def check_same_length(place: object, steps: int, other: object, other_steps: int) -> None:
    """Two parts of one video may differ by a second, and no more."""
    if abs(steps - other_steps) > RATE_HZ:
        raise ViewcastError(
            f"{place} lasts {steps * STEP_S:.1f} s, but {other} lasts "
            f"{other_steps * STEP_S:.1f} s. Are they the same cut of the video?"
        )


class ContentWriter:
    """Appends steps to a folder's arrays, so that a video of any length takes the same memory."""

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder = folder
        self.description = description.model_copy(deep=True)
        self.lengths: dict[str, int] = {}

    def append(self, name: str, steps: NDArray[Any]) -> None:
        """Add (n, ...) values, already in range, to the array `name`."""
        if name != "frames" and steps.dtype != _DTYPES[name]:
            # This rounds to the finest step of float16, sparing NumPy its very slow underflow.
            steps = steps.astype(np.float32, copy=False) + 0.5 - 0.5
        values = np.ascontiguousarray(steps, _DTYPES[name])
        with (self.folder / f"{name}.npy").open("r+b" if name in self.lengths else "wb") as file:
            self.lengths[name] = self.lengths.get(name, 0) + len(values)
            header = npy.header_data_from_array_1_0(values)
            # NumPy pads the header so that the first axis can grow in place.
            npy.write_array_header_1_0(
                file, header | {"shape": (self.lengths[name], *values.shape[1:])}
            )
            file.seek(0, 2)
            file.write(values.data)


@contextmanager
def write_content(folder: StrPath, description: Description) -> Iterator[ContentWriter]:
    """Yield a writer; on success its arrays and description replace those of `folder`."""
    # An audience's maps can give back the paths of its viewers.
    with atomic_folder(folder, DESCRIPTION_FILE, private=description.kind == "audience") as staged:
        writer = ContentWriter(staged, description)
        yield writer
        writer.description.arrays = [name for name in _DTYPES if name in writer.lengths]
        writer.description.steps = max(writer.lengths.values(), default=0)
        (staged / DESCRIPTION_FILE).write_text(
            writer.description.model_dump_json(indent=2), encoding="utf-8"
        )
    for name in _DTYPES.keys() - writer.lengths.keys():
        Path(folder, f"{name}.npy").unlink(missing_ok=True)


def folder_name(video: str) -> str:
    """The video's id if that is a safe name for a folder, else a safe name made from it."""
    safe = re.sub(r'^\.|^$|[. ]$|[\x00-\x1f\ud800-\udfff/\\:*?"<>|]', "_", video)
    if safe == video and len(video.encode()) <= _MAX_NAME_BYTES:
        return video
    digest = hashlib.sha256(video.encode(errors="backslashreplace")).hexdigest()
    return f"{safe[:50]}-{digest[:12]}"


class ContentLibrary:
    """The folder that `viewcast analyze` wrote: one subfolder a video, named by its id.

    Args:
        folder: That folder, or one video's.

    Raises:
        ViewcastError: It is not a folder.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise ViewcastError(f"{folder} is not a folder. Make it with `viewcast analyze`.")
        # Each loaded video holds open files, of which a process may have few.
        self._load = lru_cache(maxsize=64)(Content.load)

    @cached_property
    def _folders(self) -> dict[str, Path]:
        if (self.folder / DESCRIPTION_FILE).is_file():
            return {self.folder.resolve().name: self.folder}
        found = sorted(self.folder.glob(f"*/{DESCRIPTION_FILE}"))
        return {path.parent.name: path.parent for path in found}

    @property
    def videos(self) -> list[str]:
        """The names of the videos' folders."""
        return list(self._folders)

    def __contains__(self, video: str) -> bool:
        return video in self._folders or folder_name(video) in self._folders

    def get(self, video: str) -> Content:
        """The content of the video with this id. An unknown id raises `ViewcastError`."""
        # Ids are only compared with the names found here, and never joined to a path.
        folder = self._folders.get(video) or self._folders.get(folder_name(video))
        if folder is None:
            from viewcast.traces.ids import unknown_video

            raise unknown_video(self.folder, video, self.videos)
        return self._load(folder)

    def __reduce__(self) -> tuple[type["ContentLibrary"], tuple[Path]]:
        """Another process maps the files for itself."""
        return ContentLibrary, (self.folder,)
