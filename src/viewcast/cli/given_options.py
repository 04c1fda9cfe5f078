"""The options that a command was given, so that its report can say what it measured."""

import re
from pathlib import PurePath

import typer

_OUTPUTS = ("report", "as_json", "errors", "replays")
"""These change where the figures go, and not what they mean."""
_IDS = ("video",)
_TYPING_ADVICE = re.compile(r" (Default:|Repeatable\.).*|`")


def given_options(context: typer.Context) -> list[tuple[str, str]]:
    """Each option as it was typed, but without the folders of this machine, and its help."""
    given = []
    for parameter in context.command.params:
        name, flag = parameter.name or "", parameter.opts[0]
        source = context.get_parameter_source(name)
        if not flag.startswith("-") or name in _OUTPUTS or not source or source.name == "DEFAULT":
            continue
        value = context.params[name]
        values = value if isinstance(value, list | tuple) else [value]
        typed = [flag if one is True else f"{flag} {_shown(name, one)}" for one in values]
        meaning = _TYPING_ADVICE.sub("", getattr(parameter, "help", None) or "")
        given.append((" ".join(typed), meaning))
    return given


def _shown(name: str, value: object) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return PurePath(text).name if PurePath(text).is_absolute() and name not in _IDS else text
