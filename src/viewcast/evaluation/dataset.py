"""Traces with their split: the viewings, audiences and content that each part may be given."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from viewcast.audience.sums import Audience
from viewcast.datasets.reading import read_traces
from viewcast.datasets.registry import published_split
from viewcast.errors import ViewcastError
from viewcast.evaluation.splits import PARTS, PartName, Split, SplitSource
from viewcast.files import StrPath, as_list
from viewcast.media.content import Content, ContentLibrary
from viewcast.models.maps import content_for
from viewcast.traces.copies import training_copies
from viewcast.traces.ids import check_spelling
from viewcast.traces.table import KEYS, Traces
from viewcast.traces.viewing import Viewing

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Traces with their split, and the content of their videos if there is any.

    `train` and `evaluate` take one in place of a source, which saves reading it for each call.

    Attributes:
        traces: Every viewing, of all three parts.
        split: Who is in which part.
        content: The videos' maps and frames, or None.
        split_was_made: Whether the split is the default one, by a hash of the viewers' ids.

    Raises:
        ViewcastError: A viewer is in two parts, or the split misspells an id of the traces.

    Example:
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> dataset = Dataset.open(generate_traces(videos=2, viewers=10, seconds=20, seed=0))
        >>> [len(viewings) for viewings in dataset.viewings("train").values()]
        [6, 6]
    """

    traces: Traces
    split: Split
    content: ContentLibrary | None = None
    split_was_made: bool = False

    def __post_init__(self) -> None:
        for a, b in combinations(PARTS, 2):
            if both := set(self.split.part(a).viewers) & set(self.split.part(b).viewers):
                raise ViewcastError(
                    f"The split of {self.traces.name} has viewer {min(both)!r} in both {a} and "
                    f"{b}. Each viewer belongs to one part."
                )
        parts, traces = [self.split.part(name) for name in PARTS], self.traces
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
        """Read traces and split them.

        Args:
            source: Anything that `read_traces` takes, or a `Dataset`, which is returned as it is.
            split: A `Split`, its file or a dict. By default a public dataset has its own, and
                other traces get `Split.by_viewer`, so every job holds out the same viewers.
            content: The folder that `analyze` wrote for these videos.
            direction: "head", or "gaze" to follow the recorded gaze.

        Returns:
            The dataset.

        Raises:
            ViewcastError: A file cannot be read, or the split does not fit the traces.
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
        """Open several sources, each with its own split.

        Args:
            sources: One source or a list of them, as `open` takes.
            splits: One for each source, in their order, or none.
            content: The folder that `analyze` wrote for the videos of all of them.
            direction: "head", or "gaze" to follow the recorded gaze.

        Returns:
            A dataset for each source.

        Raises:
            ViewcastError: The counts differ, or as in `open`.
        """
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

    @property
    def has_published_split(self) -> bool:
        """Whether it has a public dataset's name and split, so that published figures compare."""

        def members(split: Split) -> list[tuple[set[str], set[str]]]:
            parts = map(split.part, PARTS)
            return [(set(part.viewers), set(part.videos or ())) for part in parts]

        published = published_split(self.name)
        return published is not None and members(Split.read(published)) == members(self.split)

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
        wanted = self.split.part(part)
        if part == "train":
            chosen = self.training_viewers.select(wanted.videos)
        else:
            chosen = self.traces.select(wanted.videos, wanted.viewers)
        if not len(chosen):
            raise self._empty_part(part)
        return {video: chosen.viewings(video) for video in chosen.videos}

    def held_out(self, part: PartName) -> Iterator[Viewing]:
        """All that a model scored on this part must not have been trained on.

        That is the part's viewings and, where the split keeps videos from training, all of theirs.
        """
        wanted, trained = self.split.part(part), self.split.train.videos
        for video in self.traces.videos:
            if wanted.videos is None or video in wanted.videos:
                is_new = trained is not None and video not in trained
                viewers = set(wanted.viewers)
                yield from (v for v in self.traces.viewings(video) if is_new or v.viewer in viewers)

    def audience(self, video: str, size: int | None = None, seed: int = 0) -> Audience:
        """Sum up the training viewers of one video.

        Args:
            video: The video's id.
            size: Take only this many viewings, chosen at random. By default, all.
            seed: Decides that choice.

        Returns:
            The audience, which is empty if no training viewer watched the video.

        Raises:
            ViewcastError: The traces hold none of the split's training viewers.
        """
        earlier, named = self.training_viewers, self.split.train.viewers
        if named and not len(earlier) and set(named).isdisjoint(self.traces.viewers):
            raise self._empty_part("train")
        viewings = earlier.viewings(video) if video in earlier.videos else []
        if size is not None:
            rng = np.random.default_rng([seed, *video.encode()])
            viewings = [viewings[index] for index in rng.permutation(len(viewings))[:size]]
        return Audience(video).add(viewings)

    def content_of(self, viewings: list[Viewing]) -> Content | None:
        """The content of the one video that these viewings are of."""
        return content_for(self.content, viewings)

    def training_viewings(self) -> list[Viewing]:
        """All that a model learns from."""
        return [viewing for video in self.viewings("train").values() for viewing in video]

    def _empty_part(self, part: PartName) -> ViewcastError:
        made = self.split_was_made
        cure = "It needs three viewers or more." if made else "Is it the right split?"
        return ViewcastError(
            f"{self.traces.name} has none of the split's {part} viewers and videos. {cure}"
        )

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
