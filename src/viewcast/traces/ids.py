"""The ids of videos and viewers, which are users' text."""

import re
import unicodedata
from collections.abc import Iterable

from viewcast.errors import ViewcastError


def as_ids(ids: object) -> list[str]:
    """One id or many, as text."""
    if isinstance(ids, Iterable) and not isinstance(ids, str):
        return list(map(str, ids))
    return [str(ids)]


def composed(text: str) -> str:
    """An id as logs are read: macOS stores an accent apart from its letter, and others do not."""
    return unicodedata.normalize("NFC", text)


def loosely(text: str) -> str:
    """Equal for ids that differ only in case, width, padding, leading zeros or a last point."""
    plain = unicodedata.normalize("NFKC", text).strip().casefold()
    return re.sub(r"^0+(?=\d)|(?<=\d)\.0$|\.$", "", plain)


def check_spelling(place: str, named: Iterable[str], held: Iterable[str], holder: str) -> None:
    """Refuse an id that matches nothing only because of how it is written, as 7 is for 007.

    Other ids may be absent, since a table can hold just a part of a dataset.
    """
    named, held = set(named), set(held)
    unnamed = {loosely(text): text for text in sorted(held - named)}
    for text in sorted(named - held):
        if meant := unnamed.get(loosely(text)):
            raise ViewcastError(
                f"{place} names {text!r}, where {holder} has {meant!r}. Ids are text, so write "
                "them exactly, in quotes."
            )


def unknown_video(place: object, video: str, known: list[str]) -> ViewcastError:
    """The error for a video that `place` lacks, with some that it has."""
    listed = ", ".join(map(repr, known[:5])) + (", ..." if len(known) > 5 else "")
    return ViewcastError(f"{place} has no video {video!r}. It has: {listed or 'none'}.")
