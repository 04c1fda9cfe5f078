"""Names for a report that is passed around, without the folders of the machine that made it."""

import os
from collections.abc import Iterable
from pathlib import PurePath

from viewcast.files import StrPath


def short_name(source: StrPath) -> str:
    """A file's or a folder's own name."""
    return PurePath(source).name or str(source)


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each name, or for an absolute path the shortest ending that no other name has."""
    paths = {name: PurePath(name) for name in names}

    def shortened(name: str) -> str:
        parts = paths[name].parts
        others = [path.parts for other, path in paths.items() if other != name]
        for length in range(1, len(parts)):
            if all(other[-length:] != parts[-length:] for other in others):
                return "/".join(parts[-length:])
        return name

    return {name: shortened(name) if path.is_absolute() else name for name, path in paths.items()}


def without_folder(text: str, source: str) -> str:
    """A message about a source's files, without the folders above the source."""
    path = PurePath(source)
    return text.replace(f"{path.parent}{os.sep}", "") if len(path.parts) > 2 else text


def counted(number: int, noun: str) -> str:
    """Such as "1 video" or "1,200 windows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
