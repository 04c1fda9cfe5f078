"""The errors that users are meant to read."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

_EXTRA_MODULES = {
    "train": ("torch", "accelerate", "safetensors", "onnx", "onnxscript", "tensorboard"),
    "media": ("torch", "transformers"),
    "serve": ("fastapi", "uvicorn", "websockets", "prometheus_client"),
    "cluster": ("distributed",),
    "storage": ("upath", "pyarrow"),
}


class ViewcastError(ValueError):
    """Bad input. The message is one line that names the place, the cause and the cure."""


Wording = Callable[[str, object], str]
"""Writes a parameter's name, and a value for it or None, as one interface spells them."""


def as_keyword(name: str, value: object) -> str:
    """Python's wording."""
    return f"{name}={'...' if value is None else repr(value)}"


_wording: ContextVar[Wording] = ContextVar("wording", default=as_keyword)


def option(name: str, value: object = None) -> str:
    """Name a parameter in a message, as the interface in use spells it.

    `option("time_unit", "ms")` is `time_unit='ms'` in Python, and `--time-unit ms` in the command.
    """
    return _wording.get()(name, value)


@contextmanager
def worded_by(wording: Wording) -> Iterator[None]:
    """Spell options in this way inside the block. New threads and processes do not inherit it."""
    token = _wording.set(wording)
    try:
        yield
    finally:
        _wording.reset(token)


def current_wording() -> Wording:
    """For a worker to hand to `worded_by`."""
    return _wording.get()


def check_choice(name: str, value: str | None, choices: Collection[str]) -> None:
    """Refuse a word that a parameter does not take. None passes."""
    if value is not None and value not in choices:
        raise ViewcastError(f"{option(name, value)} is unknown. Choose from: {', '.join(choices)}.")


def check_format_version(place: object, stored: int, newest: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if stored > newest:
        raise ViewcastError(f"{place} has the newer format {stored}. Upgrade viewcast to open it.")


def require_extra(extra: str, job: str) -> None:
    """Stop, naming the install command, unless the optional dependencies are there."""
    if any(find_spec(module) is None for module in _EXTRA_MODULES[extra]):
        raise ViewcastError(
            f"{job} needs the extra viewcast[{extra}]. "
            f"In viewcast's source folder, run: pip install '.[{extra}]'"
        )


def first_problem(error: BaseException) -> str:
    """One line from a library's error, which may be Pydantic's list of many."""
    problems: list[dict[str, Any]] = getattr(error, "errors", list)()
    if problems:
        place = ".".join(map(str, problems[0]["loc"]))
        return f"{place}: {problems[0]['msg']}".removeprefix(": ")
    first, *others = str(error).splitlines() or [""]
    # PyTorch heads a list of problems with a line that says nothing.
    return others[0].strip() if others and first.endswith(":") else first
