"""Reads a JSON file into a model, or says in one line what is wrong with it."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from viewcast.errors import ViewcastError, first_problem

T = TypeVar("T")


def read_json(path: Path, shape: type[T], what: str, newest_version: int | None = None) -> T:
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if not (newest_version and isinstance(version, int) and version > newest_version):
            return TypeAdapter(shape).validate_python(content)
    except (ValueError, RecursionError) as error:
        raise ViewcastError(f"{path} is not {what} ({first_problem(error)}).") from None
    raise ViewcastError(f"{path} has the newer format {version}. Upgrade viewcast to open it.")
