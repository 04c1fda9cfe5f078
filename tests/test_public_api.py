"""Every public name explains itself, and no two classes share a name."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import viewcast as vc


def public_callables():
    for name in vc.__all__:
        thing = getattr(vc, name)
        yield name, thing
        for member, value in vars(thing).items() if inspect.isclass(thing) else ():
            is_method = inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)
            if is_method and not member.startswith("_"):
                yield f"{name}.{member}", getattr(thing, member)


@pytest.mark.parametrize(
    ("name", "thing"), list(public_callables()), ids=lambda v: v if isinstance(v, str) else ""
)
def test_each_parameter_is_documented(name, thing):
    text = thing.__doc__ or ""
    assert text
    if inspect.isclass(thing):
        if issubclass(thing, Exception):
            return
        text += thing.__init__.__doc__ or ""
    parameters = set(inspect.signature(thing).parameters) - {"self"}
    assert {each for each in parameters if not re.search(rf"\b{each}\b", text)} == set()


def test_no_class_name_is_defined_twice():
    sources = Path(vc.__file__).parent.rglob("*.py")
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in sources)
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
