"""The ids that a log file's path holds: in its names, by a pattern, or as Hive partitions."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from viewcast.errors import ViewcastError, option
from viewcast.logs.columns import may_be_id
from viewcast.logs.table_files import SUFFIXES, normalize_header, table_suffix
from viewcast.storage import Location
from viewcast.traces.ids import composed

_ID_FIELD = r"\{(video|viewer)\}"
_MOST_STARS = 3
"""Each star multiplies the time that a name which does not fit takes to refuse."""
_PARTITION = re.compile(r"([^\W\d][\w .-]*)=(.*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_CALENDAR = re.compile(r"(\w+_)?(dt|ds|date|day|week|month|year|hour|hr|minute)")


def stem(path: Location) -> str:
    """A file's name without the suffixes of its format."""
    name = re.sub(r"(?i)\.gz$", "", path.name)
    return (Path(name).stem if table_suffix(path) in SUFFIXES else name).strip()


def folder_name(file: Location) -> str:
    """The name of the nearest folder above a file that is not a partition."""
    names = reversed(file.absolute().parts[:-1])
    return next((name.strip("/") for name in names if not _PARTITION.fullmatch(name)), "")


def partitions(file: Location) -> dict[str, str | None]:
    """The `key=value` folders above a file that could hold ids, under normalised keys."""
    found: dict[str, str | None] = {}
    for name in file.absolute().parts[:-1]:
        if match := _PARTITION.fullmatch(name):
            key, value = normalize_header(match[1]), composed(unquote(match[2]).strip())
            if may_be_id(key) and not _CALENDAR.fullmatch(key):
                found[key] = None if value in ("", _NULL_PARTITION) else value
    return found


def ids_by_pattern(pattern: str) -> Callable[[Location], dict[str, str]]:
    """A function that finds ids in a file's path, by a pattern such as `{viewer}/{video}`."""
    pieces = re.split(_ID_FIELD, pattern)
    texts, fields = pieces[::2], pieces[1::2]
    if not fields or len(set(fields)) != len(fields) or pattern.count("*") > _MOST_STARS:
        raise ViewcastError(
            f"{option('ids', pattern)} must hold {{video}}, {{viewer}} or both, once each, "
            "and few stars."
        )
    pieces[::2] = [re.escape(text).replace(r"\*", "[^/]*") for text in texts]
    pieces[1::2] = [f"(?P<{name}>[^/]+)" for name in fields]
    expression = re.compile(f"/{''.join(pieces)}$")

    def ids_of(path: Location) -> dict[str, str]:
        # A link keeps its own name.
        whole = Path(os.path.abspath(path)) if isinstance(path, Path) else path  # noqa: PTH100
        for candidate in (whole.with_name(stem(whole)), whole):
            if match := expression.search(candidate.as_posix()):
                return match.groupdict()
        raise ViewcastError(f"{path} does not fit {option('ids', pattern)}.")

    return ids_of
