"""The audiences of many videos, each built or opened when it is first asked for."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import BaseModel, ValidationError

from viewcast.audience.sums import FORMAT_VERSION, Audience
from viewcast.datasets.reading import read_traces
from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_folder
from viewcast.traces.copies import CopyFinder, most_sharing
from viewcast.traces.fingerprints import excerpt_fingerprints, whole_fingerprint
from viewcast.traces.ids import unknown_video
from viewcast.traces.table import Traces
from viewcast.traces.viewing import Viewing

INDEX = "audiences.json"
_MEMBERS = "members.parquet"
_NAME_DIGITS = 24
_MEMBER_SCHEMA = pl.Schema(
    {"video": pl.String(), "whole": pl.Int64(), "excerpts": pl.List(pl.Int64)}
)


class _Index(BaseModel):
    format_version: int
    videos: list[str] = []
    gaze: bool = False


class _Members(NamedTuple):
    """The viewings in one video's audience. A folder holds only their fingerprints."""

    wholes: list[int]
    rows: dict[int | str, list[int]]
    """The viewings that have a fingerprint, or a viewer's id."""
    viewings: list[Viewing] | None
    finder: CopyFinder


class Catalogue(Mapping[str, Audience]):
    """Video id to `Audience`, from traces or from a folder that `Catalogue.write` made."""

    def __init__(
        self, source: Traces | StrPath, direction: str = "head", keep_open: int = 128
    ) -> None:
        self._source: Traces | Path
        if not isinstance(source, Traces) and Path(source, INDEX).is_file():
            self._source, self.name = Path(source), str(source)
            index = _read_index(Path(source, INDEX))
            if direction == "gaze" and not index.gaze:
                # No viewer's gaze would be recognised among heads, so nobody could be left out.
                raise ViewcastError(
                    f"{source} holds where heads pointed. Build it with --direction gaze."
                )
            self._videos = dict.fromkeys(index.videos)
        else:
            self._source = (
                source if isinstance(source, Traces) else read_traces(source, direction=direction)
            )
            self._videos, self.name = dict.fromkeys(self._source.videos), self._source.name
        self._open = lru_cache(maxsize=keep_open)(self._open_afresh)
        self._members = lru_cache(maxsize=1)(self._find_members)

    def __len__(self) -> int:
        return len(self._videos)

    def __iter__(self) -> Iterator[str]:
        return iter(self._videos)

    def __contains__(self, video: object) -> bool:
        return video in self._videos

    def __getitem__(self, video: str) -> Audience:
        if video not in self._videos:
            raise UnknownVideoError(unknown_video(self.name, video, list(self._videos)))
        return self._open(video)

    def for_viewer(self, viewings: Sequence[Viewing], steps: range | None = None) -> Audience:
        """The audience of one viewer's `viewings` of one video, with that viewer left out.

        If only some `steps` will be read, naming them spares a copy of the rest.
        """
        video, viewer = viewings[0].video, viewings[0].viewer
        audience = self[video]
        wholes = {whole_fingerprint(viewing): viewing for viewing in viewings}
        marks = {mark for viewing in viewings for mark in excerpt_fingerprints(viewing)}
        members = self._members(video)
        most = most_sharing(len(members.wholes))
        telling = (mark for mark in marks if len(members.rows.get(mark, ())) <= most)
        keys: list[int | str] = [viewer, *wholes, *telling]
        rows = {row for key in keys for row in members.rows.get(key, ())}
        if members.viewings is not None:
            rows.update(row for viewing in viewings for row in members.finder.copies_of(viewing))
            own = [members.viewings[row] for row in sorted(rows)]
        else:
            found = {members.wholes[row] for row in rows}
            if not found <= wholes.keys():
                raise ViewcastError(
                    f"{self.name} holds another cut of viewer {viewer!r}'s own viewing of "
                    f"{video!r}. Build the audience without them, or pass its traces instead."
                )
            own = [viewing for whole, viewing in wholes.items() if whole in found]
        return audience.without(own, steps) if own else audience

    @staticmethod
    def write(traces: Any, folder: StrPath) -> None:
        """Build every video's audience into `folder`. `traces` is what `read_traces` takes."""
        traces, members = read_traces(traces), []
        with atomic_folder(folder, INDEX) as staged:
            for video in traces.videos:
                viewings = traces.viewings(video)
                Audience(video).add(viewings).save(staged / _file_name(video))
                rows = [
                    (video, whole_fingerprint(v), sorted(excerpt_fingerprints(v))) for v in viewings
                ]
                members.append(pl.DataFrame(rows, schema=_MEMBER_SCHEMA, orient="row"))
            # Sorted by hash, so that a row's place does not say whose viewing it is.
            pl.concat(members).sort("video", "whole").write_parquet(staged / _MEMBERS)
            frame = traces.frame
            gaze = "gaze_u" in frame.columns and frame["u"].equals(frame["gaze_u"])
            index = _Index(format_version=FORMAT_VERSION, videos=traces.videos, gaze=gaze)
            (staged / INDEX).write_text(index.model_dump_json(), encoding="utf-8")
        # A video that has left the traces takes its viewers' sums with it.
        current = set(map(_file_name, traces.videos))
        for path in Path(folder).glob("[0-9a-f]" * _NAME_DIGITS + ".npz"):
            if path.name not in current:
                path.unlink()

    def _open_afresh(self, video: str) -> Audience:
        if isinstance(self._source, Traces):
            return Audience.from_traces(self._source, video)
        return Audience.load(self._source / _file_name(video))

    def _find_members(self, video: str) -> _Members:
        viewings = None
        others: list[list[int | str]]
        if isinstance(self._source, Traces):
            viewings = self._source.viewings(video)
            wholes = list(map(whole_fingerprint, viewings))
            others = [[viewing.viewer, *excerpt_fingerprints(viewing)] for viewing in viewings]
        else:
            stored = self._folder_members.filter(video=video)
            wholes, others = stored["whole"].to_list(), stored["excerpts"].to_list()
        rows: dict[int | str, list[int]] = {}
        for row, (whole, keys) in enumerate(zip(wholes, others, strict=True)):
            for key in (whole, *keys):
                rows.setdefault(key, []).append(row)
        return _Members(wholes, rows, viewings, CopyFinder(viewings or ()))

    @cached_property
    def _folder_members(self) -> pl.DataFrame:
        try:
            return pl.read_parquet(Path(self.name, _MEMBERS), glob=False)
        except pl.exceptions.PolarsError:
            raise ViewcastError(f"{self.name}/{_MEMBERS} is damaged. Build it again.") from None


class UnknownVideoError(ViewcastError, KeyError):
    """Also a KeyError, so that `Catalogue.get` works as on any mapping."""

    __str__ = ViewcastError.__str__


def _file_name(video: str) -> str:
    # Ids are users' text: they may hold slashes, or differ only in case.
    return f"{sha256(video.encode()).hexdigest()[:_NAME_DIGITS]}.npz"


def _read_index(path: Path) -> _Index:
    try:
        index = _Index.model_validate_json(path.read_bytes())
    except ValidationError:
        raise ViewcastError(f"{path} is damaged. Build the audiences again.") from None
    if index.format_version > FORMAT_VERSION:
        raise ViewcastError(
            f"{path} has the newer format {index.format_version}. Upgrade viewcast."
        )
    return index
