"""A Griffe extension that shows the docstrings' doctests as code, and not as quotations."""

import re

import griffe

DOCTEST = re.compile(r"(?m)^( *)>>> .*(?:\n\1.+)*")


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_) -> None:
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)
