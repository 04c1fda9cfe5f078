"""Decides what a training job starts from: random weights, the bundled ones, or a run's."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from viewcast.errors import ViewcastError, first_problem, option
from viewcast.evaluation.dataset import Dataset
from viewcast.files import StrPath
from viewcast.forecasting.loading import bundled_models, locate
from viewcast.forecasting.runs import RunConfig, TrainingRecord
from viewcast.forecasting.torch_runner import load_network
from viewcast.models.maps import FROM_AUDIENCE, NO_MAPS, kind_of
from viewcast.models.network import Network, Preset
from viewcast.models.registry import NETWORKS, network_class
from viewcast.traces.fingerprints import opening_fingerprint

_FINE_TUNING_STEPS = 1000
_FINE_TUNING_RATE = 0.1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """A network before its training, with the way that it is to be trained."""

    network: Network
    preset: Preset
    config: RunConfig
    """So far as it is known before training; its fingerprints are those of the starting weights."""


def choose_start(
    model: StrPath | type[Network],
    datasets: Sequence[Dataset],
    preset_name: str | None,
    init: StrPath | None,
    settings: Mapping[str, Any],
    maps: str | None,
    seed: int,
) -> Start:
    """Build the network and its preset. The arguments are those of `viewcast.train`.

    Raises:
        ViewcastError: A name or setting is unknown, or a held-out viewing would be trained on.
    """
    if not isinstance(model, type) and model not in NETWORKS and Path(model).is_dir():
        init, model = model, RunConfig.read(Path(model)).model
        if model not in NETWORKS:
            raise ViewcastError(
                f"{init} holds a {model}. Give its file.py:Class, and {option('init', str(init))}"
            )
    kind = model if isinstance(model, type) else network_class(str(model))
    name = str(model) if model in NETWORKS else kind.__name__
    _check_tables_agree(datasets)
    if init is None and preset_name is None:
        init = _usable_bundled_weights(name, datasets)
    if maps != NO_MAPS and any(data.content for data in datasets):
        settings = {**kind.settings_with_content, **settings}

    earlier, started_from = None, None
    if init is not None:
        earlier = RunConfig.read(locate(init))
        started_from = f"the bundled {name}" if init == name else Path(init).name
        _refuse_leak(init, earlier, datasets)
        if preset_name is None and earlier.training.preset in kind.presets:
            preset_name = earlier.training.preset
    preset_name = preset_name or next(iter(kind.presets))
    preset = resolve_preset(kind, preset_name, earlier, settings)

    torch.manual_seed(seed)
    if init is None or earlier is None:
        network = _random_network(kind, name, preset, settings)
    else:
        network = _inherit(kind, locate(init), earlier, preset.config)
    training = TrainingRecord(
        preset=preset_name,
        settings=_changes(kind, kind.presets[preset_name], preset),
        started_from=started_from,
        seed=seed,
    )
    config = RunConfig(
        model=name,
        network=_with_defaults(kind, preset.config),
        maps=_map_kind(network, datasets, maps),
        training=training,
        fingerprints=earlier.fingerprints if earlier else frozenset(),
    )
    return Start(network, preset, config)


def with_teachers(
    start: Start, teachers: Mapping[str, RunConfig], datasets: Sequence[Dataset]
) -> Start:
    """A student counts as having seen all that its teachers have."""
    if not start.network.takes_teachers:
        raise ViewcastError(
            f"{start.config.model} takes no teachers. Only crowd does; for diffvp, use "
            "`viewcast distill`."
        )
    for run, config in teachers.items():
        _refuse_leak(run, config, datasets)
    seen = start.config.fingerprints.union(*(config.fingerprints for config in teachers.values()))
    training = start.config.training.model_copy(update={"teachers": len(teachers)})
    config = start.config.model_copy(update={"fingerprints": seen, "training": training})
    return replace(start, config=config)


def _usable_bundled_weights(name: str, datasets: Sequence[Dataset]) -> str | None:
    if name not in bundled_models():
        return None
    if _leak(RunConfig.read(locate(name)), datasets):
        _log.warning("The bundled %s has seen held-out traces, so this starts afresh.", name)
        return None
    return name


def _random_network(
    kind: type[Network], name: str, preset: Preset, settings: Mapping[str, Any]
) -> Network:
    try:
        return kind(**preset.config)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, ViewcastError) or not settings.keys() & preset.config.keys():
            raise  # Or the fault is in the network's code, whose author needs the traceback.
        raise ViewcastError(
            f"{name} cannot be built with {dict(settings)}: {first_problem(error)}"
        ) from None


def _changes(kind: type[Network], usual: Preset, chosen: Preset) -> dict[str, Any]:
    """The settings that differ from the named preset's. The steps taken are recorded apart."""

    def settings_of(preset: Preset) -> dict[str, Any]:
        recipe = preset.model_dump(exclude={"config", "steps"})
        settings: dict[str, Any] = to_jsonable_python(recipe | _with_defaults(kind, preset.config))
        return settings

    before = settings_of(usual)
    return {name: value for name, value in settings_of(chosen).items() if value != before.get(name)}


def _refuse_leak(run: StrPath, config: RunConfig, datasets: Sequence[Dataset]) -> None:
    if leak := _leak(config, datasets):
        raise ViewcastError(
            f"{run} was trained on {leak}. Use the split that it was trained with; "
            "`viewcast split` writes a table's own."
        )


def _inherit(
    kind: type[Network], run: Path, earlier: RunConfig, arguments: dict[str, Any]
) -> Network:
    """The run's weights, in a network that may have gained or lost an optional part."""
    stored = {part: earlier.network[part] for part in kind.optional_parts & earlier.network.keys()}
    loaded = load_network(run, earlier.model_copy(update={"network": arguments | stored}), kind)
    if arguments == arguments | stored:
        return loaded
    network = kind(**arguments)
    network.load_state_dict(loaded.state_dict(), strict=False)
    return network


def _check_tables_agree(datasets: Sequence[Dataset]) -> None:
    """Overlapping logs, each with its own split, would train on what the other holds out."""
    if len(datasets) < 2:
        return
    trained = [
        {opening_fingerprint(viewing) for viewing in dataset.training_viewings()} - {None}
        for dataset in datasets
    ]
    for dataset in datasets:
        for viewing in (*dataset.held_out("val"), *dataset.held_out("test")):
            mark = opening_fingerprint(viewing)
            for other, marks in zip(datasets, trained, strict=True):
                if other is not dataset and mark in marks:
                    raise ViewcastError(
                        f"{other.traces.name} trains on viewer {viewing.viewer!r} of "
                        f"{viewing.video!r}, whom {dataset.traces.name} holds out. Give each "
                        "viewing once, or give the tables one split."
                    )


def _leak(config: RunConfig, datasets: Sequence[Dataset]) -> str | None:
    for dataset in datasets:
        if seen := config.first_trained_on([*dataset.held_out("val"), *dataset.held_out("test")]):
            return f"viewer {seen.viewer!r} of {seen.video!r}, which this split holds out"
    return None


def resolve_preset(
    kind: type[Network], name: str, earlier: RunConfig | None, settings: Mapping[str, Any]
) -> Preset:
    """The named preset with `settings`, and slowed down if it is to fine-tune `earlier`."""
    if name not in kind.presets:
        raise ViewcastError(f"There is no preset {name!r}. Choose from: {', '.join(kind.presets)}.")
    fields = kind.presets[name].model_dump()
    if earlier is not None:
        rate = fields["learning_rate"] * _FINE_TUNING_RATE
        fields |= {
            "config": dict(earlier.network),
            "steps": _FINE_TUNING_STEPS,
            "learning_rate": rate,
        }
    arguments = inspect.signature(kind).parameters
    for key, value in settings.items():
        if key not in fields and key not in arguments:
            known = ", ".join([*arguments, *fields.keys() - {"config"}])
            raise ViewcastError(f"There is no setting {key!r}. Choose from: {known}.")
        is_switch = key in arguments and isinstance(arguments[key].default, bool)
        if is_switch and value not in (False, True):
            raise ViewcastError(f"The setting {key} is {value!r}. Give true or false.")
        if key in fields:
            fields[key] = value
        else:
            fields["config"][key] = value
    try:
        return Preset.model_validate(fields)
    except ValidationError as error:
        raise ViewcastError(f"Bad setting {first_problem(error)}.") from None


def _with_defaults(kind: type[Network], config: dict[str, Any]) -> dict[str, Any]:
    """Every argument is stored, so that a later change of a default cannot alter a stored run."""
    arguments = inspect.signature(kind).parameters.values()
    return {a.name: a.default for a in arguments if a.default is not a.empty} | config


def _map_kind(network: Network, datasets: Sequence[Dataset], asked: str | None) -> str:
    if asked not in (None, FROM_AUDIENCE, NO_MAPS):
        raise ViewcastError(
            f"{option('maps', asked)}: choose 'audience' or 'none', or give {option('content')}."
        )
    if not network.signature.maps or asked == NO_MAPS:
        return NO_MAPS
    contents = [
        d.content_of(viewings) for d in datasets for viewings in d.viewings("train").values()
    ]
    kinds = {FROM_AUDIENCE if content is None else kind_of(content) for content in contents}
    if asked is not None:
        kinds.add(asked)
    if len(kinds) > 1:
        raise ViewcastError(f"A run reads one kind of map, and was given {sorted(kinds)}.")
    return kinds.pop()
