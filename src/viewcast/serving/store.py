"""Posted viewings, kept in one SQLite file as each video's sums.

A viewing is added to the sums in the transaction that acknowledges it, and is never stored itself.
SQLite's write-ahead log would keep earlier sums, whose differences are single viewers' paths. So
the store uses the rollback journal, which is gone after each commit, and zeroes what it frees.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError, check_format_version
from viewcast.files import StrPath, atomic_file, locked
from viewcast.serving.stretches import join_nearby

FORMAT_VERSION = 1
RECEIPT_DAYS = 7

_APPLICATION_ID = int.from_bytes(b"VCst")
_BLOCK_STEPS = 50
"""Sums are stored in blocks, so that a post rewrites only the part of the video that it saw."""
_BUSY_WAIT_S = 20
_DAY_S = 86_400
_STEP_SHAPE = Audience().sums.shape[1:]
_SUMS = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE videos (video TEXT PRIMARY KEY, viewers INTEGER, start INTEGER, stop INTEGER)",
    "CREATE TABLE blocks (video TEXT, block INTEGER, sums BLOB, PRIMARY KEY (video, block))",
)
_WRITE_VIDEO = "REPLACE INTO videos (rowid, video, viewers, start, stop) VALUES (?, ?, ?, ?, ?)"
# Ordered by hash and dated only by the day, so that receipts do not tell who came when.
_RECEIPTS = (
    "CREATE TABLE receipts (receipt BLOB PRIMARY KEY, day INTEGER) WITHOUT ROWID",
    "CREATE INDEX receipts_by_day ON receipts (day)",
)


class StoreError(ViewcastError):
    """The store's own trouble, such as a full disk, and no fault of a post's."""


class AudienceStore:
    """The sums of posted viewings. It is safe to share between threads and processes.

    Each call opens the file anew, so a snapshot can be replaced under a running service.

    Args:
        path: The SQLite file.
        writable: Allow posts, and start the file if there is none.

    Raises:
        StoreError: The file is missing, empty, damaged or no store.
    """

    def __init__(self, path: StrPath, writable: bool = False) -> None:
        self.path, self.writable = Path(path), writable
        if writable and not self.path.exists():
            _create(self.path)
        if not self.path.is_file():
            raise StoreError(
                f"{path} is not a store's file. `serve` starts one if VIEWCAST_WRITE_TOKEN is set."
            )
        with self._transaction(write=writable) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if writable and "receipts" not in tables:
            raise StoreError(
                f"{path} is a read-only snapshot. To serve it, unset VIEWCAST_WRITE_TOKEN."
            )

    def add(self, posted: Sequence[Audience], receipt: bytes) -> bool:
        """Add one viewer to a video's sums, unless this receipt has been seen.

        Args:
            posted: The stretches that the viewer watched, in order of time.
            receipt: A hash that a retry of the post shares.

        Returns:
            Whether the viewer was added. By then the sums are on the disk.
        """
        video, start, stop = posted[0].video, posted[0].steps.start, posted[-1].steps.stop
        with self._transaction(write=True) as db:
            row = db.execute("SELECT viewers, start, stop FROM videos WHERE video = ?", [video])
            viewers, held_start, held_stop = row.fetchone() or (0, start, stop)
            noted = db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?)", [receipt, _today()])
            if not noted.rowcount:
                return False
            totals = [video, viewers + 1, min(start, held_start), max(stop, held_stop)]
            db.execute(_WRITE_VIDEO, [secrets.randbits(62) + 1, *totals])
            for block, sums in chain.from_iterable(map(_blocks, posted)):
                key = [video, block]
                held = db.execute("SELECT sums FROM blocks WHERE video = ? AND block = ?", key)
                for (earlier,) in held.fetchall():
                    sums += _decoded(earlier)
                db.execute(
                    "INSERT INTO blocks VALUES (?, ?, ?) "
                    "ON CONFLICT (video, block) DO UPDATE SET sums = excluded.sums",
                    [*key, sums.tobytes()],
                )
        return True

    def viewers(self, video: str) -> int:
        """How many viewings were posted for a video."""
        with self._transaction() as db:
            return _viewers(db, video)

    def stamps(self, videos: Iterable[str]) -> dict[str, int]:
        """For each of these videos that has posts, a number that is drawn anew with each post."""
        query = "SELECT video, rowid FROM videos WHERE video IN (SELECT value FROM json_each(?))"
        with self._transaction() as db:
            return dict(db.execute(query, [json.dumps(list(videos))]))

    def stretches(self, video: str, earlier: Audience | None = None) -> list[Audience]:
        """A video's audience, as `stretches.join_nearby` gives it.

        Args:
            video: The video's id.
            earlier: An audience from elsewhere, to which the posts are added.
        """
        with self._transaction() as db:
            posted = _viewers(db, video)
            rows = db.execute("SELECT block, sums FROM blocks WHERE video = ?", [video]).fetchall()
        earlier = earlier or Audience(video)
        blocks = [_watched_part(video, block, _decoded(sums)) for block, sums in rows]
        return join_nearby([earlier, *blocks], earlier.viewers + posted)

    def forget(self, video: str) -> int:
        """Delete all that was posted for a video. Gives how many viewings that was."""
        with self._transaction(write=True) as db:
            if not (viewers := _viewers(db, video)):
                raise ViewcastError(f"{self.path} holds no posts for {video!r}.")
            db.execute("DELETE FROM videos WHERE video = ?", [video])
            db.execute("DELETE FROM blocks WHERE video = ?", [video])
        return viewers

    def forget_old_receipts(self) -> None:
        """Delete the only record of single posts, once they are too old to be retried."""
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM receipts WHERE day < ?", [_today() - RECEIPT_DAYS])

    def snapshot(self, path: StrPath) -> int:
        """Copy the sums as they are at one moment, with no receipts. Gives the number of videos."""
        target = Path(path)
        if target.exists():
            try:
                with AudienceStore(target)._transaction() as db:
                    query = "SELECT 1 FROM sqlite_master WHERE name = 'receipts'"
                    replaceable = db.execute(query).fetchone() is None
            except StoreError:
                replaceable = False
            if not replaceable:
                raise ViewcastError(f"{path} exists and is no snapshot. Choose another name.")
        with (
            atomic_file(target, private=True) as staged,
            closing(sqlite3.connect(staged)) as copy,
            self._transaction() as db,
        ):
            for statement in _SUMS:
                copy.execute(statement)
            copy.executemany(
                "INSERT INTO blocks VALUES (?, ?, ?)", db.execute("SELECT * FROM blocks")
            )
            videos = db.execute("SELECT rowid, * FROM videos").fetchall()
            copy.executemany(_WRITE_VIDEO, videos)
            copy.commit()
        return len(videos)

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        # Even a reader asks for write access, where it can have it, to undo a killed writer's work.
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(
                sqlite3.connect(address, _BUSY_WAIT_S, isolation_level=None, uri=True)
            ) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA secure_delete = ON")
                db.execute(f"PRAGMA query_only = {not self.writable}")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._check_format(db)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise StoreError(f"{self.path} cannot be used as an audience store: {error}.") from None

    def _check_format(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            if not self.path.stat().st_size:
                raise StoreError(
                    f"{self.path} is empty, as no store ever is, so any posts that it held are "
                    "lost. Put back a backup, or delete the file to start afresh."
                )
            raise StoreError(f"{self.path} is not an audience store. Name a store or a new file.")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        try:
            check_format_version(self.path, version, FORMAT_VERSION)
        except ViewcastError as error:
            raise StoreError(error) from None


def _create(path: Path) -> None:
    """A store appears with its tables, so that an empty file can only be a damaged one."""
    with locked(path, wait=True):
        if not path.exists():
            with atomic_file(path, private=True) as staged, closing(sqlite3.connect(staged)) as db:
                db.executescript(";".join(["BEGIN", *_SUMS, *_RECEIPTS, "COMMIT"]))


def _viewers(db: sqlite3.Connection, video: str) -> int:
    row = db.execute("SELECT viewers FROM videos WHERE video = ?", [video]).fetchone()
    return int(row[0]) if row else 0


def _blocks(audience: Audience) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the sums of each block in which this audience watched."""
    start, stop = audience.steps.start, audience.steps.stop
    first, last = start // _BLOCK_STEPS, (stop - 1) // _BLOCK_STEPS
    blocks = np.zeros((last - first + 1, _BLOCK_STEPS, *_STEP_SHAPE), "<c8")
    steps = blocks.reshape(-1, *_STEP_SHAPE)[start % _BLOCK_STEPS :]
    steps[: len(audience.sums)] = audience.sums
    return ((number, sums) for number, sums in enumerate(blocks, first) if sums.any())


def _watched_part(video: str, block: int, sums: np.ndarray) -> Audience:
    watched = np.flatnonzero(sums[..., 0].any(axis=1))
    part = Audience(video)
    part.first_step = block * _BLOCK_STEPS + int(watched[0])
    part.sums = sums[watched[0] : watched[-1] + 1]
    return part


def _decoded(held: bytes) -> np.ndarray:
    return np.frombuffer(held, "<c8").reshape(_BLOCK_STEPS, *_STEP_SHAPE)


def _today() -> int:
    return int(time.time() // _DAY_S)
