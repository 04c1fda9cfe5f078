"""Which viewers train, validate and test."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from viewcast.errors import ViewcastError, first_problem, option
from viewcast.files import StrPath, atomic_file
from viewcast.traces.ids import composed

PartName = Literal["train", "val", "test"]
PARTS: tuple[PartName, ...] = ("train", "val", "test")
_HELD_OUT_SHARE = 0.15
_MANY_VIEWERS = 100
"""From this many on, chance is unlikely to leave a part empty."""
_MOST_IDS_SHOWN = 12


def _hashed_fraction(viewer: str, seed: int) -> float:
    """A number in 0..1 that the id alone decides."""
    return int.from_bytes(sha256(f"{seed}/{viewer}".encode()).digest()[:8]) / 2**64


def check_scored_part(part: str) -> None:
    if part not in ("val", "test"):
        raise ViewcastError(f"{option('part', part)} cannot be scored. Choose 'val' or 'test'.")


class Part(BaseModel):
    """One of the three parts of a `Split`.

    Attributes:
        viewers: The ids of its viewers.
        videos: The ids of its videos, or None for all of them.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    viewers: list[Annotated[str, AfterValidator(composed)]] = []
    videos: list[Annotated[str, AfterValidator(composed)]] | None = None


class Split(BaseModel):
    """Which viewers a model learns from, is tuned on and is judged on.

    Attributes:
        train: The viewers that models train on, and that make up each video's audience.
        val: The viewers that choose checkpoints and settings.
        test: The viewers whose scores are reported.

    Example:
        >>> split = Split.by_viewer([f"viewer-{number}" for number in range(20)])
        >>> [len(part.viewers) for part in (split.train, split.val, split.test)]
        [14, 3, 3]
        >>> split.write("split.json")
        >>> Split.read("split.json") == split
        True
    """

    train: Part = Part()
    val: Part = Part()
    test: Part = Part()

    @model_validator(mode="before")
    @classmethod
    def _no_misnamed_part(cls, fields: Any) -> Any:
        """Notes such as a seed may stand beside the parts. A part under another name may not."""
        if isinstance(fields, dict) and not fields.keys() >= set(PARTS):
            for name, value in fields.items():
                if name not in PARTS and isinstance(value, dict | list):
                    raise ValueError(f"{name!r} is not train, val or test")
        return fields

    @classmethod
    def read(cls, source: "SplitSource") -> "Split":
        """Open a split.

        Args:
            source: A JSON file such as `{"train": {"viewers": ["a"]}, "val": ..., "test": ...}`,
                a dict of the same shape, or a `Split`.

        Returns:
            The split.

        Raises:
            ViewcastError: The source has another shape.
        """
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
        """Split viewers into 70% `train`, 15% `val` and 15% `test`.

        From 100 viewers on, each one's id decides their part, so a log can grow and move nobody.
        With fewer, that could leave a part empty, so they are ranked and counted off.

        Args:
            viewers: The viewers' ids, in any order.
            seed: Another seed gives another split.

        Returns:
            A split that names no videos.
        """
        if len(viewers) >= _MANY_VIEWERS:
            return cls().extended(viewers, seed)
        order = sorted(viewers, key=lambda viewer: _hashed_fraction(viewer, seed))
        test_count = max(1, round(_HELD_OUT_SHARE * len(order)))
        val_count = test_count if len(order) > 2 else 0
        return cls(
            test=Part(viewers=sorted(order[:test_count])),
            val=Part(viewers=sorted(order[test_count : test_count + val_count])),
            train=Part(viewers=sorted(order[test_count + val_count :])),
        )

    def extended(self, viewers: list[str], seed: int = 0) -> "Split":
        """Add new viewers, and move nobody.

        Args:
            viewers: Ids. Each one that this split lacks goes to the part that its hash decides.
            seed: As in `by_viewer`.

        Returns:
            A new split.
        """
        split = self.model_copy(deep=True)
        placed = {*split.train.viewers, *split.val.viewers, *split.test.viewers}
        for viewer in sorted(set(viewers) - placed):
            fraction = _hashed_fraction(viewer, seed)
            if fraction < _HELD_OUT_SHARE:
                split.test.viewers.append(viewer)
            elif fraction < 2 * _HELD_OUT_SHARE:
                split.val.viewers.append(viewer)
            else:
                split.train.viewers.append(viewer)
        return split

    def part(self, name: PartName) -> Part:
        """Give the part whose `name` is "train", "val" or "test"."""
        return {"train": self.train, "val": self.val, "test": self.test}[name]

    def write(self, path: StrPath) -> None:
        """Write the JSON file that `read` opens.

        Args:
            path: The file. One that is there is replaced only if this split extends it.

        Raises:
            ViewcastError: The file holds something else, or a viewer of it would move or be lost.
        """
        if Path(path).is_file():
            earlier = Split.read(path)
            is_extended = all(
                set(earlier.part(name).viewers) <= set(self.part(name).viewers) for name in PARTS
            )
            if earlier == Split() or not is_extended:
                raise ViewcastError(
                    f"{path} would be lost. Name another file, or extend the split that it holds."
                )
        with atomic_file(path) as staged:
            staged.write_text(self.model_dump_json(indent=1, exclude_none=True), encoding="utf-8")

    def describe(self) -> str:
        """Say in one line how large the parts are, and who is held out."""

        def listed(name: PartName) -> str:
            ids = self.part(name).viewers
            shown = ", ".join(ids[:_MOST_IDS_SHOWN]) or "none"
            more = ", ..." if len(ids) > _MOST_IDS_SHOWN else ""
            return f"{len(ids)} {name} ({shown}{more})"

        return f"{len(self.train.viewers)} train viewers, {listed('val')}, {listed('test')}"


SplitSource = Split | Mapping[str, Any] | StrPath
