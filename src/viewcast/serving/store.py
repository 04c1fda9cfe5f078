"""Posted viewings, kept in one SQLite file as each video's sums.

A viewing is added to the sums in the transaction that acknowledges it, and is never stored itself.
SQLite's write-ahead log would keep earlier sums, whose differences are single viewers' paths. So
the store uses the rollback journal, which is gone after each commit, and zeroes what it frees.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from viewcast.audience.sums import MAX_SPAN_STEPS, Audience
from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_file

FORMAT_VERSION = 1
RECEIPT_DAYS = 7

_APPLICATION_ID = int.from_bytes(b"VCst")
_BLOCK_STEPS = 50
"""Sums are stored in blocks, so that a post rewrites only the part of the video that it saw."""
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
    """Safe to share between threads and processes. Each call opens the file anew, so a snapshot
    can be replaced under a running service."""

    def __init__(self, path: StrPath, writable: bool = False) -> None:
        self.path, self.writable = Path(path), writable
        if writable and not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
        if not self.path.is_file():
            raise StoreError(
                f"{path} is not a store's file. `serve` starts one if VIEWCAST_WRITE_TOKEN is set."
            )
        with self._transaction(write=writable, may_create=writable) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if writable and "receipts" not in tables:
            raise StoreError(
                f"{path} is a read-only snapshot. To serve it, unset VIEWCAST_WRITE_TOKEN."
            )

    def add(self, posted: Audience, receipt: bytes) -> tuple[bool, int]:
        """Add an audience to its video's, unless this `receipt` has been seen.

        Gives whether it was added, and the video's viewers. On return, it is on the disk.
        """
        video = posted.video
        with self._transaction(write=True) as db:
            row = db.execute("SELECT viewers, start, stop FROM videos WHERE video = ?", [video])
            viewers, *span = row.fetchone() or (0, *span_of(posted))
            noted = db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?)", [receipt, _today()])
            if not noted.rowcount:
                return False, viewers
            totals = [video, viewers + posted.viewers, *joint_span(posted, *span)]
            db.execute(_WRITE_VIDEO, [secrets.randbits(62) + 1, *totals])
            for block, sums in _blocks(posted):
                key = [video, block]
                held = db.execute("SELECT sums FROM blocks WHERE video = ? AND block = ?", key)
                for (earlier,) in held.fetchall():
                    sums += _decoded(earlier)
                db.execute(
                    "INSERT INTO blocks VALUES (?, ?, ?) "
                    "ON CONFLICT (video, block) DO UPDATE SET sums = excluded.sums",
                    [*key, sums.tobytes()],
                )
        return True, viewers + posted.viewers

    def stamps(self, videos: Iterable[str]) -> dict[str, int]:
        """For each of these videos that has posts, a number that is drawn anew with each post."""
        query = "SELECT video, rowid FROM videos WHERE video IN (SELECT value FROM json_each(?))"
        with self._transaction() as db:
            return dict(db.execute(query, [json.dumps(list(videos))]))

    def audience(self, video: str) -> Audience:
        audience = Audience(video)
        with self._transaction() as db:
            row = db.execute("SELECT viewers, start, stop FROM videos WHERE video = ?", [video])
            if (found := row.fetchone()) is None:
                return audience
            audience.viewers, start, stop = found
            first, sums = _whole_blocks(start, stop)
            for block, held in db.execute(
                "SELECT block, sums FROM blocks WHERE video = ?", [video]
            ):
                sums[block - first] = _decoded(held)
        audience.first_step = start
        audience.sums = sums.reshape(-1, *_STEP_SHAPE)[start % _BLOCK_STEPS :][: stop - start]
        return audience

    def forget(self, video: str) -> int:
        """Delete all that was posted for a video. Gives how many viewings that was."""
        with self._transaction(write=True) as db:
            held = db.execute("SELECT viewers FROM videos WHERE video = ?", [video]).fetchone()
            if held is None:
                raise ViewcastError(f"{self.path} holds no posts for {video!r}.")
            db.execute("DELETE FROM videos WHERE video = ?", [video])
            db.execute("DELETE FROM blocks WHERE video = ?", [video])
        return int(held[0])

    def forget_old_receipts(self) -> None:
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
            atomic_file(target) as staged,
            closing(sqlite3.connect(staged)) as copy,
            self._transaction() as db,
        ):
            staged.chmod(self.path.stat().st_mode | 0o600)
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
    def _transaction(
        self, write: bool = False, may_create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        # Even a reader asks for write access, where it can have it, to undo a killed writer's work.
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(address, 20, isolation_level=None, uri=True)) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA secure_delete = ON")
                db.execute(f"PRAGMA query_only = {not self.writable}")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if may_create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for statement in _SUMS + _RECEIPTS:
                        db.execute(statement)
                self._check_format(db)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise StoreError(f"{self.path} cannot be used as an audience store: {error}.") from None

    def _check_format(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise StoreError(f"{self.path} is not an audience store. Name a store or a new file.")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise StoreError(f"{self.path} has the newer format {version}. Upgrade viewcast.")


def span_of(audience: Audience) -> tuple[int, int]:
    return audience.first_step, audience.first_step + len(audience.sums)


def joint_span(posted: Audience, start: int, stop: int) -> tuple[int, int]:
    """The steps that a post and its video's audience cover, if one audience can hold them."""
    posted_start, posted_stop = span_of(posted)
    start, stop = min(start, posted_start), max(stop, posted_stop)
    if stop - start > MAX_SPAN_STEPS:
        raise ViewcastError(
            f"With this viewing, the audience of {posted.video!r} would span over 12 hours. "
            "Is its time the video's own? If earlier posts' was not, run `viewcast forget`."
        )
    return start, stop


def _whole_blocks(start: int, stop: int) -> tuple[int, np.ndarray]:
    """The number of the first block that these steps touch, and zeros for all that they do."""
    first, last = start // _BLOCK_STEPS, (stop - 1) // _BLOCK_STEPS
    return first, np.zeros((last - first + 1, _BLOCK_STEPS, *_STEP_SHAPE), "<c8")


def _blocks(audience: Audience) -> Iterator[tuple[int, np.ndarray]]:
    first, blocks = _whole_blocks(*span_of(audience))
    steps = blocks.reshape(-1, *_STEP_SHAPE)[audience.first_step % _BLOCK_STEPS :]
    steps[: len(audience.sums)] = audience.sums
    return ((number, sums) for number, sums in enumerate(blocks, first) if sums.any())


def _decoded(held: bytes) -> np.ndarray:
    return np.frombuffer(held, "<c8").reshape(_BLOCK_STEPS, *_STEP_SHAPE)


def _today() -> int:
    return int(time.time() // 86400)
