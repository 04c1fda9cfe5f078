"""How the command spells the library's parameters in messages."""

_FLAGS = {
    "columns": "column",
    "rungs": "rung",
    "segment_s": "segment",
    "crfs": "crf",
    "rate_hz": "rate",
}
"""The parameters whose flag has another name."""


def as_flag(name: str, value: object) -> str:
    """`--time-unit ms` for `time_unit` and "ms". A switch stands alone."""
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={entry}" for key, entry in value.items())
    if isinstance(value, list | tuple):
        return " ".join(f"{flag} {entry}" for entry in value)
    return f"{flag} {value}"
