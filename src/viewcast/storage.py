"""The one opener for local paths and for addresses such as `s3://bucket/key`.

Any address that fsspec has a back end for will do. Endpoints and keys come from the back end's own
settings, such as `AWS_ENDPOINT_URL`. An output is written to a local file first, and is uploaded
only when it is whole.
"""

import os
import re
import secrets
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from mimetypes import guess_type
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from viewcast import files
from viewcast.errors import ViewcastError, first_problem, require_extra
from viewcast.files import OutputInUseError, StrPath

if TYPE_CHECKING:
    from upath import UPath

Location: TypeAlias = "Path | UPath"
"""Either kind has `/`, `name`, `suffix`, `is_file`, `iterdir`, `open` and `read_bytes`."""
Address: TypeAlias = "StrPath | UPath"

NEVER_CHANGES = "public, max-age=31536000, immutable"
MAY_CHANGE = "no-cache"
"""Values of `cache_control`: for files under new names, and for those that are replaced."""

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+://")
_LOCAL_SCHEME = "file://"
_CLIENT_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure")
_CONTENT_TYPES = {
    ".mpd": "application/dash+xml",
    ".m3u8": "application/vnd.apple.mpegurl",
    ".m4s": "video/iso.segment",
}
_S3_ATTEMPTS = 6
"""With the client's usual three, a store that fails 5% of requests ends one in 8,000 for good."""
_UPLOADS_AT_ONCE = 8
_LOCK_NAME = ".writing.lock"
_LEASE_S = 120.0
"""A store cannot tell that a job was killed, so a lock lapses unless its job renews it."""

_held_leases: ContextVar[frozenset[str]] = ContextVar("held_leases", default=frozenset())


def is_remote(address: object) -> bool:
    """Whether this is an address in a store, and not a path on this machine."""
    is_text = isinstance(address, str) or type(address).__module__.startswith("upath")
    text = str(address) if is_text else ""
    return bool(_SCHEME.match(text)) and not text.startswith(_LOCAL_SCHEME)


def locate(address: Address) -> Location:
    """A path object for a local path or an address. Nothing is contacted yet.

    Raises:
        ViewcastError: The address needs a back end that is not installed.

    Example:
        >>> locate("file:///logs/views.csv").name
        'views.csv'
    """
    if not is_remote(address):
        return _local(address)
    if not isinstance(address, str):
        return cast("UPath", address)
    require_extra("storage", address)
    from upath import UPath

    try:
        # Other jobs write to the same store, so a listing must never come from a cache.
        location: UPath = UPath(address, use_listings_cache=False, **_retry_options(address))
        location.fs  # noqa: B018 (imports the back end)
    except (ImportError, ValueError) as error:
        raise ViewcastError(f"{address} cannot be opened: {first_problem(error)}") from None
    return location


def _retry_options(address: str) -> dict[str, Any]:
    """The user's own settings for S3's client come first."""
    from fsspec.config import conf

    if not address.startswith(("s3://", "s3a://")) or "AWS_MAX_ATTEMPTS" in os.environ:
        return {}
    configured = conf.get("s3", {}).get("config_kwargs", {})
    return {"config_kwargs": {"retries": {"total_max_attempts": _S3_ATTEMPTS}, **configured}}


def _local(address: Address) -> Path:
    return Path(str(address).removeprefix(_LOCAL_SCHEME))


@contextmanager
def reaching(address: object) -> Iterator[None]:
    """Turn a store's failure inside the block into one line that names the address."""
    try:
        yield
    except ViewcastError:
        raise
    except Exception as error:
        from_client = type(error).__module__.startswith(_CLIENT_LIBRARIES)
        if not (is_remote(address) and (from_client or isinstance(error, OSError))):
            raise
        cause = "not found" if isinstance(error, FileNotFoundError) else first_problem(error)
        raise ViewcastError(
            f"{address}: {cause.rstrip('.')}. Check the address, the endpoint and the keys."
        ) from None


def find_files(address: str) -> dict["UPath", int]:
    """The objects at a remote address, under it, or matching it as a glob, with sizes in bytes."""
    location = cast("UPath", locate(address))
    store = location.fs
    with reaching(address):
        if location.is_file():
            return {location: store.size(location.path)}
        # As on a disk, a name that exists is never a glob.
        found = store.find(location.path, detail=True)
        if not found and not set("*?[").isdisjoint(location.path):
            found = store.glob(location.path, detail=True)
            for folder in [name for name, entry in found.items() if entry["type"] == "directory"]:
                found |= store.find(folder, detail=True)
    return {
        location.with_segments(store.unstrip_protocol(name)): entry["size"]
        for name, entry in sorted(found.items())
        if entry["type"] == "file" and not name.endswith("/")
    }


def check_outside(outputs: Iterable["Address | None"], source: Address) -> None:
    """Refuse an output that this folder, prefix or glob of logs would take for a log."""
    same_side = [out for out in outputs if out and is_remote(out) == is_remote(source)]
    if not is_remote(source):
        files.check_outside(map(_local, same_side), _local(source))
        return
    locate(source)
    from fsspec.utils import glob_translate

    pattern = str(source).rstrip("/")
    for output in same_side:
        if any(re.match(glob_translate(form), str(output)) for form in (pattern, f"{pattern}/**")):
            raise ViewcastError(
                f"{output} would be read as part of {source} next time. Write it elsewhere."
            )


def read_start(file: Location, size: int) -> bytes:
    """A file's first `size` bytes, with no more of it fetched."""
    if isinstance(file, Path):
        with file.open("rb") as opened:
            return opened.read(size)
    with reaching(file):
        return bytes(file.fs.cat_file(file.path, start=0, end=size)) if file.stat().st_size else b""


def remove(file: Location) -> None:
    """Delete one file. `UPath.unlink` would take a name such as `hall [4K]` for a glob."""
    if isinstance(file, Path):
        file.unlink()
    else:
        with reaching(file):
            file.fs.rm_file(file.path)


@contextmanager
def local_copy(address: Address) -> Iterator[Path]:
    """Yield a file as a local path. A remote one is downloaded, and removed after the block."""
    location = locate(address)
    if isinstance(location, Path):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="viewcast-") as folder:
        with reaching(address):
            location.fs.get_file(location.path, copy := f"{folder}/{location.name}")
        yield Path(copy)


def upload(file: Path, address: Address, cache_control: str | None = None) -> None:
    """Put a local file at a remote address, where it appears whole or not at all.

    Args:
        file: The file to send.
        address: Its place. On S3, the content type follows from the suffix.
        cache_control: The `Cache-Control` that S3 is to serve it with.
    """
    target = cast("UPath", locate(address))
    headers = {}
    if target.protocol in ("s3", "s3a"):
        content_type = _CONTENT_TYPES.get(target.suffix) or guess_type(target.name)[0]
        headers = {"ContentType": content_type, "CacheControl": cache_control}
    with reaching(address):
        target.fs.put_file(str(file), target.path, **{k: v for k, v in headers.items() if v})


def upload_folder(
    folder: Path, address: Address, last: Iterable[str] = (), cache_control: str | None = None
) -> None:
    """Upload all the files in a local folder and its subfolders.

    Args:
        folder: The files to send.
        address: The remote folder. Objects there that `folder` lacks are kept.
        last: The names of files that point at the others, such as manifests. They go up in this
            order after all the rest, and are marked `MAY_CHANGE`.
        cache_control: The `Cache-Control` of the rest.
    """
    target, last = locate(address), list(last)
    found = (file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    rest = sorted(set(found) - set(last))
    with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
        list(pool.map(lambda name: upload(folder / name, target / name, cache_control), rest))
    for name in last:
        upload(folder / name, target / name, MAY_CHANGE)


@contextmanager
def output_file(address: Address, private: bool = False) -> Iterator[Path]:
    """`files.atomic_file` for any address. In a store, the bucket's own rules decide who reads."""
    if not is_remote(address):
        with files.atomic_file(_local(address), private) as staged:
            yield staged
        return
    with tempfile.TemporaryDirectory(prefix="viewcast-") as folder:
        with files.atomic_file(file := Path(folder, locate(address).name)) as staged:
            yield staged
        upload(file, address)


@contextmanager
def output_folder(address: Address, marker: str, private: bool = False) -> Iterator[Path]:
    """`files.atomic_folder` for any address. A store gets the files one by one, `marker` last."""
    if not is_remote(address):
        with files.atomic_folder(_local(address), marker, private) as staged:
            yield staged
        return
    with locked(address), tempfile.TemporaryDirectory(prefix="viewcast-") as scratch:
        with files.atomic_folder(folder := Path(scratch, "output"), marker) as staged:
            yield staged
        upload_folder(folder, address, last=[marker])


@contextmanager
def locked(address: Address) -> Iterator[None]:
    """Be the only writer of a folder, for a whole job. This thread may lock it again.

    In a store, the lock is an object in the folder. A killed job's lapses after two minutes.

    Raises:
        OutputInUseError: Another job is writing it.
    """
    location = locate(address)
    if isinstance(location, Path):
        with files.locked(location):
            yield
    elif str(lock := location / _LOCK_NAME) in _held_leases.get():
        yield
    else:
        token = _held_leases.set(_held_leases.get() | {str(lock)})
        try:
            with _lease(lock, address):
                yield
        finally:
            _held_leases.reset(token)


@contextmanager
def _lease(lock: "UPath", output: Address) -> Iterator[None]:
    """The lock holds the time at which it lapses, and the mark of the job that owns it."""
    owner, done = secrets.token_hex(), threading.Event()

    def write(mode: str) -> None:
        lock.fs.pipe_file(lock.path, f"{time.time() + _LEASE_S} {owner}".encode(), mode=mode)

    def renew() -> None:
        while not done.wait(_LEASE_S / 6):
            with suppress(ViewcastError), reaching(lock):  # The next try may get through.
                write("overwrite")

    with reaching(output):
        with suppress(FileNotFoundError):
            if float(lock.read_text().split()[0]) < time.time():
                remove(lock)
        # A request that was sent again may find its own first try, so the owner is read back.
        with suppress(FileExistsError):
            write("create")
        if not lock.read_text().endswith(owner):
            raise OutputInUseError(
                f"Another job is writing {output}. Wait for it to end, or if it was killed, "
                f"for {_LEASE_S:g} s."
            )
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        with suppress(ViewcastError), reaching(lock):  # It lapses anyway.
            remove(lock)
