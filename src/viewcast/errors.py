"""The errors that users are meant to read."""

from importlib.util import find_spec
from typing import Any

_EXTRA_MODULES = {
    "train": ("torch", "accelerate", "safetensors", "onnx", "onnxscript"),
    "media": ("av", "loky", "torch", "transformers"),
    "serve": ("fastapi", "uvicorn", "websockets", "prometheus_client"),
    "cluster": ("distributed",),
}


class ViewcastError(ValueError):
    """Bad input. The message is one line that names the place, the cause and the cure."""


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
