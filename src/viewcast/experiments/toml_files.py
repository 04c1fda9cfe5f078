"""Finds an experiment's TOML file, and expands its `[quick]`, `[defaults]` and `like`."""

from pathlib import Path
from typing import Any

from viewcast.errors import ViewcastError
from viewcast.files import StrPath

SHIPPED = Path(__file__).parent / "shipped"

_NOT_COPIED_BY_LIKE = ("against", "published")


def shipped_experiments() -> list[str]:
    """The names of the experiments that come with viewcast."""
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def experiment_file(source: StrPath) -> Path:
    """The file at `source`, or else the shipped one of that name."""
    if Path(source).is_file():
        return Path(source)
    if source in shipped_experiments():
        return SHIPPED / f"{source}.toml"
    raise ViewcastError(
        f"{source}: no such file. Give a TOML file, or one of {', '.join(shipped_experiments())}."
    )


def expand_shorthand(fields: dict[str, Any], quick: bool) -> dict[str, Any]:
    """A file's fields with every variant written out, and with `[quick]` applied if asked for."""
    fields = dict(fields)
    quick_fields = _as_table(fields.pop("quick", {}), "quick")
    return _with_whole_variants(_merged(fields, quick_fields) if quick else fields)


def _as_table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ViewcastError(f"{place} must be a table, as in [{place}].")
    return value


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, but for budgets and samplers, whose keys belong together."""
    merged = base | changes
    for key in base.keys() & changes.keys() - {"budget", "sampler"}:
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            merged[key] = _merged(base[key], changes[key])
    return merged


def _with_whole_variants(fields: dict[str, Any]) -> dict[str, Any]:
    """Fill each variant in from the earlier one that it is `like`, or else from `[defaults]`."""
    fields = dict(fields)
    defaults = _as_table(fields.pop("defaults", {}), "defaults")
    variants: dict[str, dict[str, Any]] = {}
    for name, written in _as_table(fields.get("variants", {}), "variants").items():
        own = dict(_as_table(written, f"variants.{name}"))
        if "like" in own:
            like = str(own.pop("like"))
            if like not in variants:
                raise ViewcastError(
                    f"variants.{name}.like names {like!r}. Name a variant above it."
                )
            base = {k: v for k, v in variants[like].items() if k not in _NOT_COPIED_BY_LIKE}
        else:
            base = {} if "run" in own else defaults
        variants[name] = _merged(base, own)
    return fields | {"variants": variants}
