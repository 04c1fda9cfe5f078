"""Which viewers train, validate and test, and the scenes that each may be given."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from viewcast.audience.sums import Audience
from viewcast.datasets.reading import read_traces
from viewcast.datasets.registry import published_split
from viewcast.errors import ViewcastError, first_problem
from viewcast.files import StrPath, as_list, atomic_file
from viewcast.media.content import Content, ContentLibrary
from viewcast.models.maps import content_for
from viewcast.traces.copies import training_copies
from viewcast.traces.ids import check_spelling
from viewcast.traces.table import KEYS, Traces
from viewcast.traces.viewing import Viewing

PartName = Literal["train", "val", "test"]
_PARTS: tuple[PartName, ...] = ("train", "val", "test")
_HELD_OUT_SHARE = 0.15
_MANY_VIEWERS = 100

_log = logging.getLogger(__name__)


def _lot(viewer: str, seed: int) -> float:
    """A number in 0..1 that the id alone decides."""
    return int.from_bytes(sha256(f"{seed}/{viewer}".encode()).digest()[:8]) / 2**64


def check_scored_part(part: str) -> None:
    if part not in ("val", "test"):
        raise ViewcastError(f"part is {part!r}. Choose 'val' or 'test'.")


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    viewers: list[str] = []
    videos: list[str] | None = None


class Split(BaseModel):
    train: Part = Part()
    val: Part = Part()
    test: Part = Part()

    @model_validator(mode="before")
    @classmethod
    def _no_misnamed_part(cls, fields: Any) -> Any:
        """Notes such as a seed may stand beside the parts. A part under another name may not."""
        if isinstance(fields, dict) and not fields.keys() >= set(_PARTS):
            for name, value in fields.items():
                if name not in _PARTS and isinstance(value, dict | list):
                    raise ValueError(f"{name!r} is not train, val or test")
        return fields

    @classmethod
    def read(cls, source: "SplitSource") -> "Split":
        """From a JSON file, or a dict of the same shape."""
        try:
            if isinstance(source, Split | Mapping):
                return cls.model_validate(source)
            return cls.model_validate_json(Path(source).read_text(encoding="utf-8-sig"))
        except (ValidationError, UnicodeError) as error:
            place = "split" if isinstance(source, Mapping) else source
            raise ViewcastError(
                f"{place} is not a split file ({first_problem(error)}). "
                'It looks like {"train": {"viewers": [...]}, "val": ..., "test": ...}.'
            ) from None

    @classmethod
    def by_viewer(cls, viewers: list[str], seed: int = 0) -> "Split":
        """70% train, 15% val and 15% test.

        Of many viewers, each one's id decides their part, so a log can grow and move nobody. Of a
        few, that could leave a part empty, so they are ranked and counted off.
        """
        if len(viewers) >= _MANY_VIEWERS:
            return cls().extended(viewers, seed)
        order = sorted(viewers, key=lambda viewer: _lot(viewer, seed))
        tests = max(1, round(_HELD_OUT_SHARE * len(order)))
        held = 2 * tests if len(order) > 2 else tests
        parts = {"test": order[:tests], "val": order[tests:held], "train": order[held:]}
        return cls(**{name: Part(viewers=sorted(ids)) for name, ids in parts.items()})

    def extended(self, viewers: list[str], seed: int = 0) -> "Split":
        """This split, with each viewer that it lacks in the part that their id decides."""
        split = self.model_copy(deep=True)
        parts = (split.test, split.val, split.train)
        for viewer in sorted(set(viewers).difference(*(part.viewers for part in parts))):
            parts[min(int(_lot(viewer, seed) / _HELD_OUT_SHARE), 2)].viewers.append(viewer)
        return split

    def write(self, path: StrPath) -> None:
        """A file that is there is replaced only if no viewer of its split would move or be lost."""
        if Path(path).is_file():
            earlier = Split.read(path)
            kept = (
                set(getattr(earlier, n).viewers) <= set(getattr(self, n).viewers) for n in _PARTS
            )
            if earlier == Split() or not all(kept):
                raise ViewcastError(
                    f"{path} would be lost. Name another file, or pass it as --keep."
                )
        with atomic_file(path) as staged:
            staged.write_text(self.model_dump_json(indent=1, exclude_none=True), encoding="utf-8")

    def describe(self) -> str:
        def listed(ids: list[str]) -> str:
            return ", ".join(ids[:12]) + (", ..." if len(ids) > 12 else "")

        held = (("val", self.val.viewers), ("test", self.test.viewers))
        parts = [f"{len(ids)} {name} ({listed(ids) or 'none'})" for name, ids in held]
        return f"{len(self.train.viewers)} train viewers, {', '.join(parts)}"


SplitSource = Split | Mapping[str, Any] | StrPath


@dataclass(frozen=True, eq=False)
class Dataset:
    """Traces with their split, and the content of their videos if there is any."""

    traces: Traces
    split: Split
    content: ContentLibrary | None = None
    split_was_made: bool = False

    def __post_init__(self) -> None:
        for a, b in combinations(_PARTS, 2):
            if both := set(self._part(a).viewers) & set(self._part(b).viewers):
                raise ViewcastError(
                    f"The split of {self.traces.name} has viewer {min(both)!r} in both {a} and "
                    f"{b}. Each viewer belongs to one part."
                )
        parts, traces = list(map(self._part, _PARTS)), self.traces
        viewers = [viewer for part in parts for viewer in part.viewers]
        videos = [video for part in parts for video in part.videos or ()]
        for named, held in ((viewers, traces.viewers), (videos, traces.videos)):
            check_spelling("The split", named, held, traces.name)

    @classmethod
    def open(
        cls,
        source: Any,
        split: SplitSource | None = None,
        content: StrPath | None = None,
        direction: str = "head",
    ) -> "Dataset":
        """Read traces. With no split, a public dataset has its own, and others get a seeded one.

        No command's `--seed` changes it, so that all of them hold out the same viewers.
        """
        if isinstance(source, Dataset):
            if split is not None or content is not None or direction != "head":
                raise ViewcastError(
                    "A Dataset has its own split, content and direction. Give it or them."
                )
            return source
        if split is None and isinstance(source, str):
            split = published_split(source)
        given = None if split is None else Split.read(split)
        traces = read_traces(source, direction=direction)
        parts = Split.by_viewer(traces.viewers) if given is None else given
        if given is None:
            _log.warning("Split %s by viewer: %s", traces.name, parts.describe())
        library = None if content is None else ContentLibrary(content)
        return cls(traces, parts, library, given is None)

    @classmethod
    def open_many(
        cls,
        sources: Any,
        splits: Sequence[SplitSource] | SplitSource | None = None,
        content: StrPath | None = None,
        direction: str = "head",
    ) -> list["Dataset"]:
        """One source or a list of them. The nth split goes with the nth source."""
        sources = as_list(sources)
        given = as_list(splits or ()) or [None] * len(sources)
        if len(given) != len(sources):
            raise ViewcastError(
                f"There are {len(sources)} tables and {len(given)} splits. Give one each, or none."
            )
        return [cls.open(*pair, content, direction) for pair in zip(sources, given, strict=True)]

    @property
    def name(self) -> str:
        """For a run's record and a leaderboard: the source's name, without its folder."""
        return Path(self.traces.name).stem

    @cached_property
    def checksum(self) -> str:
        """Differs for any other traces, split or content."""
        frame, digest = self.traces.frame, sha256(self.split.model_dump_json().encode())
        lengths = frame.group_by(KEYS, maintain_order=True).len()
        digest.update(lengths.write_csv().encode())
        for column in frame.drop(KEYS):
            digest.update(column.to_numpy().tobytes())
        if (library := self.content) is not None:
            digest.update(bytes(library.folder.resolve()))
            for video in library.videos:
                digest.update(library.get(video).description.model_dump_json().encode())
        return digest.hexdigest()

    def viewings(self, part: PartName) -> dict[str, list[Viewing]]:
        """The part's viewings, by video."""
        wanted = self._part(part)
        if part == "train":
            chosen = self.training_viewers.select(wanted.videos)
        else:
            chosen = self.traces.select(wanted.videos, wanted.viewers)
        if not len(chosen):
            raise ViewcastError(
                f"{self.traces.name} has none of the split's {part} viewers and videos. "
                + (
                    "It needs three viewers or more."
                    if self.split_was_made
                    else "Is it the right split?"
                )
            )
        return {video: chosen.viewings(video) for video in chosen.videos}

    def held_out(self, part: PartName) -> Iterator[Viewing]:
        """All that a model scored on this part must not have been trained on.

        That is the part's viewings and, where the split keeps videos from training, all of theirs.
        """
        wanted, trained = self._part(part), self.split.train.videos
        for video in self.traces.videos:
            if wanted.videos is None or video in wanted.videos:
                is_new = trained is not None and video not in trained
                viewers = set(wanted.viewers)
                yield from (v for v in self.traces.viewings(video) if is_new or v.viewer in viewers)

    def audience(self, video: str, size: int | None = None, seed: int = 0) -> Audience:
        """The video's training viewers: all, or a seeded choice of `size`."""
        earlier, named = self.training_viewers, self.split.train.viewers
        if named and not len(earlier) and set(named).isdisjoint(self.traces.viewers):
            self.viewings("train")  # Raises: the split's ids match no viewer.
        viewings = earlier.viewings(video) if video in earlier.videos else []
        if size is not None:
            rng = np.random.default_rng([seed, *video.encode()])
            viewings = [viewings[index] for index in rng.permutation(len(viewings))[:size]]
        return Audience(video).add(viewings)

    def content_of(self, viewings: list[Viewing]) -> Content | None:
        """The content of the one video that these viewings are of."""
        return content_for(self.content, viewings)

    def _part(self, name: PartName) -> Part:
        part: Part = getattr(self.split, name)
        return part

    @cached_property
    def training_viewers(self) -> Traces:
        """Their traces, less any copy of a held-out viewing, which would give its future away."""
        split = self.split
        earlier = self.traces.select(viewers=split.train.viewers)
        held_out = {*split.val.viewers, *split.test.viewers}
        if not (copies := list(training_copies(self.traces, set(split.train.viewers), held_out))):
            return earlier
        copy, original = copies[0]
        _log.warning(
            f"{self.traces.name}: training viewings that repeat a held-out one are left out: "
            f"{len(copies):,} (first: viewer {copy.viewer!r} of {copy.video!r}, "
            f"which repeats {original.viewer!r})"
        )
        keys = pl.DataFrame(
            [(v.video, v.viewer, v.number) for v, _ in copies],
            schema=earlier.frame.select(KEYS).schema,
            orient="row",
        )
        return Traces(earlier.frame.join(keys, on=KEYS, how="anti"), earlier.name)
