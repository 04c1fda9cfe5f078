"""Fetch a public dataset from its pinned commit, convert it, check it and keep it."""

import errno
import logging
import shutil
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pooch

from viewcast.datasets.reading import read_with_findings
from viewcast.datasets.registry import (
    DATASETS,
    VARIANTS,
    XU_PAMI_ADVICE,
    PublicDataset,
    cache_path,
    videos_path,
)
from viewcast.errors import ViewcastError, option
from viewcast.files import atomic_file, atomic_folder
from viewcast.logs.conventions import check_choice
from viewcast.logs.writing import write_traces
from viewcast.sphere.directions import from_uv
from viewcast.traces.table import Traces

GITHUB = "https://github.com"
MAX_UNPACKED_BYTES = 4 << 30
MAX_VIDEO_BYTES = 1 << 30

_ATTEMPTS = 3
_TIMEOUT_S = 30
_CHUNK_BYTES = 1 << 20
_VIDEOS_MARKER = ".complete"
_STEPS_TOLERANCE = 0.005
_DIRECTION_TOLERANCE = 0.003

Progress = Callable[[str, int, int | None], None]
"""Hears what is being done, how many bytes of it are done, and of how many if that is known."""


def find_dataset(name: str) -> tuple[str, PublicDataset]:
    """The dataset behind a name or one of its variants, and its own name."""
    if name == "xu_pami":
        raise ViewcastError(XU_PAMI_ADVICE)
    check_choice("The dataset", name, [*DATASETS, *VARIANTS])
    own_name = VARIANTS.get(name, name)
    return own_name, DATASETS[own_name]


def has_videos(name: str) -> bool:
    """Whether a dataset's videos are downloaded."""
    folder = videos_path(name)
    files = (_VIDEOS_MARKER, *(f"{video}.mp4" for video in DATASETS[name].videos))
    return all((folder / file).is_file() for file in files)


def get_dataset(
    name: str,
    mirror: str | None = None,
    again: bool = False,
    videos: bool = False,
    progress: Progress = lambda *_: None,
) -> Path:
    """Download, check, convert and cache a public dataset, unless that is done already.

    Args:
        name: A dataset, or one of its other splits.
        mirror: A URL that stands in for https://github.com.
        again: Replace what is cached.
        videos: Also keep its videos, in `registry.videos_path`.
        progress: Called as bytes arrive, and as each video is unpacked.

    Returns:
        The cached table.

    Raises:
        ViewcastError: The download failed three times, or is not the published data. Nothing is
            then kept.
    """
    name, dataset = find_dataset(name)
    if videos and not dataset.videos:
        offered = ", ".join(other for other, entry in DATASETS.items() if entry.videos)
        raise ViewcastError(f"The copy of {name} holds no videos. Those that do: {offered}.")
    target = cache_path(name)
    if target.is_file() and not again and (not videos or has_videos(name)):
        return target
    url = f"{(mirror or GITHUB).rstrip('/')}/{dataset.repository}/archive/{dataset.commit}.zip"
    with ExitStack() as outputs:
        staged = outputs.enter_context(atomic_file(target))
        # The archive lies in the staging folder, which is cleared even after a killed job.
        scratch = staged.with_name("download")
        video_folder = None
        if videos:
            video_folder = outputs.enter_context(atomic_folder(videos_path(name), _VIDEOS_MARKER))
        folder = _fetch(url, dataset, scratch, video_folder, progress)
        traces, findings = read_with_findings(folder, format=dataset.format, drop_invalid=True)
        for message in findings.messages():
            shown = message.replace(str(folder), dataset.folder)
            logging.getLogger("viewcast").warning("%s: %s", name, shown)
        _check(traces, dataset, url)
        write_traces(traces, staged, private=False)
    return target


class _PoochBar:
    """The progress bar that Pooch expects. It sets `total`, to 0 if the server does not say."""

    def __init__(self, file: Path, progress: Progress) -> None:
        self._file, self._progress = file, progress
        self.total = 0

    def update(self, _: int) -> None:
        # Pooch counts every chunk as a full one.
        self._progress("Downloading", self._file.stat().st_size, self.total or None)

    def reset(self) -> None:
        """Pooch calls this at the end, to correct its own count."""

    def close(self) -> None:
        self.total = self._file.stat().st_size
        self.update(0)


def _fetch(
    url: str, dataset: PublicDataset, scratch: Path, video_folder: Path | None, progress: Progress
) -> Path:
    """Download the archive, unpack any videos, and give the folder of the unpacked traces."""
    scratch.mkdir()
    file = scratch / "commit.zip"
    download = pooch.HTTPDownloader(_PoochBar(file, progress), _CHUNK_BYTES, timeout=_TIMEOUT_S)
    for _ in range(_ATTEMPTS):
        try:
            # GitHub does not promise an archive's bytes, so the traces are checked, not a hash.
            download(url, str(file), None)
            with zipfile.ZipFile(file) as archive:
                if video_folder is not None:
                    _unpack_videos(archive, url, dataset, video_folder, progress)
                return _unpack_traces(archive, url, dataset, scratch / "unpacked")
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            cause = f"{type(error).__name__}: {error}"[:160]
    raise ViewcastError(
        f"{url} could not be downloaded in {_ATTEMPTS} attempts ({cause}). Try again, pass "
        f"{option('mirror')}, or fetch it yourself and run `viewcast import` on its folder."
    )


def _members_in(archive: zipfile.ZipFile, folder: str) -> dict[str, zipfile.ZipInfo]:
    """By their names within the folder. An archive's top folder is named after its commit."""
    paths = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    inside = f"{folder}/"
    return {path.removeprefix(inside): m for path, m in paths.items() if path.startswith(inside)}


def _unpack_traces(archive: zipfile.ZipFile, url: str, dataset: PublicDataset, into: Path) -> Path:
    wanted = list(_members_in(archive, dataset.folder).values())
    if not wanted or sum(member.file_size for member in wanted) > MAX_UNPACKED_BYTES:
        raise ViewcastError(f"{url} does not hold {dataset.folder} as it was published.")
    archive.extractall(into, wanted)
    return next(into.iterdir()) / dataset.folder


def _unpack_videos(
    archive: zipfile.ZipFile, url: str, dataset: PublicDataset, into: Path, progress: Progress
) -> None:
    held = _members_in(archive, dataset.video_folder)
    names = [f"{video}.mp4" for video in dataset.videos]
    for name in names:
        if name not in held or not _is_video(archive, held[name]):
            raise ViewcastError(
                f"{url} does not hold the video {dataset.video_folder}/{name} as it was published. "
                "Nothing was kept."
            )
    total = sum(held[name].file_size for name in names)
    done = 0
    for name in names:
        with archive.open(held[name]) as packed, (into / name).open("wb") as file:
            shutil.copyfileobj(packed, file, _CHUNK_BYTES)
        done += held[name].file_size
        progress("Unpacking videos", done, total)
    (into / _VIDEOS_MARKER).touch()


def _is_video(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """An MP4 opens with its `ftyp` box. A mirror may hold a Git LFS pointer in its place."""
    with archive.open(member) as packed:
        return packed.read(8)[4:] == b"ftyp" and member.file_size <= MAX_VIDEO_BYTES


def _check(traces: Traces, dataset: PublicDataset, url: str) -> None:
    mean = from_uv(traces.frame["u"], traces.frame["v"]).mean(axis=0, dtype=np.float64)
    if abs(len(traces) / dataset.steps - 1) > _STEPS_TOLERANCE:
        fault = f"{len(traces):,} samples, not {dataset.steps:,}"
    elif np.linalg.norm(mean - dataset.mean_direction) > _DIRECTION_TOLERANCE:
        fault = "other directions"
    else:
        return
    raise ViewcastError(f"{url} is not the published data: it has {fault}. Nothing was kept.")
