"""Fetch a public dataset from its pinned commit, convert it, check it and keep it."""

import logging
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pooch

from viewcast.datasets.reading import read_with_findings
from viewcast.datasets.registry import DATASETS, VARIANTS, XU_PAMI_ADVICE, Dataset, cache_path
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import check_choice
from viewcast.logs.writing import write_traces
from viewcast.sphere.directions import from_uv
from viewcast.traces.table import Traces

GITHUB = "https://github.com"
MAX_UNPACKED_BYTES = 4 << 30

_ATTEMPTS = 3
_TIMEOUT_S = 30
_STEPS_TOLERANCE = 0.005
_DIRECTION_TOLERANCE = 0.003


def find_dataset(name: str) -> tuple[str, Dataset]:
    """The dataset behind a name or one of its variants, and its own name."""
    if name == "xu_pami":
        raise ViewcastError(XU_PAMI_ADVICE)
    check_choice("The dataset", name, [*DATASETS, *VARIANTS])
    own_name = VARIANTS.get(name, name)
    return own_name, DATASETS[own_name]


def get_dataset(name: str, mirror: str | None = None, again: bool = False) -> Path:
    """The cached table of a dataset, fetched first if it is absent or `again` is set.

    `mirror` stands in for https://github.com.
    """
    name, dataset = find_dataset(name)
    target = cache_path(name)
    if target.is_file() and not again:
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    url = f"{(mirror or GITHUB).rstrip('/')}/{dataset.repository}/archive/{dataset.commit}.zip"
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        folder = _fetch(url, dataset, Path(scratch))
        traces, findings = read_with_findings(folder, format=dataset.format, drop_invalid=True)
    for message in findings.messages():
        shown = message.replace(str(folder), dataset.folder)
        logging.getLogger("viewcast").warning("%s: %s", name, shown)
    _check(traces, dataset, url)
    write_traces(traces, target)
    return target


def _fetch(url: str, dataset: Dataset, scratch: Path) -> Path:
    pooch.get_logger().setLevel(logging.WARNING)
    download = pooch.HTTPDownloader(timeout=_TIMEOUT_S, chunk_size=1 << 20)
    for _ in range(_ATTEMPTS):
        (scratch / "commit.zip").unlink(missing_ok=True)
        try:
            # GitHub does not promise an archive's bytes, so the traces are checked, not a hash.
            archive = pooch.retrieve(url, None, "commit.zip", scratch, downloader=download)
            return _unpack(Path(archive), url, dataset, scratch / "unpacked")
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            cause = f"{type(error).__name__}: {error}"[:160]
    raise ViewcastError(
        f"{url} could not be downloaded in {_ATTEMPTS} attempts ({cause}). Try again, pass "
        "--mirror, or fetch it yourself and run `viewcast import` on its folder."
    )


def _unpack(path: Path, url: str, dataset: Dataset, into: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        inside = f"{dataset.folder}/"
        wanted = [m for m in archive.infolist() if m.filename.partition("/")[2].startswith(inside)]
        if not wanted or sum(member.file_size for member in wanted) > MAX_UNPACKED_BYTES:
            raise ViewcastError(f"{url} does not hold {dataset.folder} as it was published.")
        archive.extractall(into, wanted)
    return next(into.iterdir()) / dataset.folder


def _check(traces: Traces, dataset: Dataset, url: str) -> None:
    mean = from_uv(traces.frame["u"], traces.frame["v"]).mean(axis=0, dtype=np.float64)
    if abs(len(traces) / dataset.steps - 1) > _STEPS_TOLERANCE:
        fault = f"{len(traces):,} samples, not {dataset.steps:,}"
    elif np.linalg.norm(mean - dataset.mean_direction) > _DIRECTION_TOLERANCE:
        fault = "other directions"
    else:
        return
    raise ViewcastError(f"{url} is not the published data: it has {fault}. Nothing was kept.")
