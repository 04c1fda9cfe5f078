"""A Griffe extension for two habits of the docstrings that Griffe would show wrongly."""

import re

import griffe

DOCTEST = re.compile(r"(?m)^( *)>>> .*(?:\n\1.+)*")
SEVERAL_NAMES = re.compile(r"(?m)^    (\w+(?:, \w+)+): (.+(?:\n        .+)*)")


def one_entry_each(entry: re.Match) -> str:
    return "\n".join(f"    {name}: {entry[2]}" for name in entry[1].split(", "))


class TidyDocstrings(griffe.Extension):
    """Shows doctests as code, and gives each name of an entry such as `a, b: ...` its own row."""

    def on_instance(self, *, obj: griffe.Object, **_) -> None:
        if obj.docstring:
            text = SEVERAL_NAMES.sub(one_entry_each, obj.docstring.value)
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", text)
