"""Reads a JSON file into a model, or says in one line what is wrong with it."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from viewcast.errors import ViewcastError, check_format_version, first_problem

T = TypeVar("T")


def read_json(
    path: Path, shape: type[T], what: str, newest_version: int | None = None, cure: str = ""
) -> T:
    """Read and check a JSON file.

    Args:
        path: The file.
        shape: The type that it must have.
        what: What it should be, for errors, as in "a manifest".
        newest_version: The newest `format_version` that is understood, if the format has one.
        cure: A sentence to end errors with.

    Raises:
        ViewcastError: It is not JSON of that shape, or a later release wrote it.
    """
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if newest_version and isinstance(version, int):
            check_format_version(path, version, newest_version)
        return TypeAdapter(shape).validate_python(content)
    except ViewcastError:
        raise
    except (ValueError, RecursionError) as error:
        message = f"{path} is not {what} ({first_problem(error)}). {cure}"
        raise ViewcastError(message.strip()) from None
