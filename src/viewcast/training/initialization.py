"""Decides what a training job starts from: random weights, the bundled ones, or a run's."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from viewcast.errors import ViewcastError, first_problem
from viewcast.evaluation.splits import Dataset
from viewcast.files import StrPath
from viewcast.forecasting.loading import bundled_models, locate
from viewcast.forecasting.runs import RunConfig, TrainingRecord, pack_fingerprints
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
    if not isinstance(model, type) and model not in NETWORKS and Path(model).is_dir():
        init, model = model, RunConfig.read(Path(model)).model
        if model not in NETWORKS:
            raise ViewcastError(
                f"{init} holds a {model}. Give its file.py:Class, and --init {init}"
            )
    kind = model if isinstance(model, type) else network_class(str(model))
    name = str(model) if model in NETWORKS else kind.__name__
    _check_tables_agree(datasets)
    if init is None and preset_name is None and name in bundled_models():
        if _leak(RunConfig.read(locate(name)), datasets):
            _log.warning("The bundled %s has seen held-out traces, so this starts afresh.", name)
        else:
            init = name
    earlier = None if init is None else RunConfig.read(locate(init))
    if init is not None and earlier is not None:
        _refuse_leak(init, earlier, datasets)

    inherited = (
        earlier.training.preset if earlier and earlier.training.preset in kind.presets else None
    )
    preset_name = preset_name or inherited or next(iter(kind.presets))
    if name == "crowd" and maps != NO_MAPS and any(data.content for data in datasets):
        settings = {"content": True, "thin_audience": 0.8, **settings}
    preset = _preset(kind, preset_name, earlier, settings)
    torch.manual_seed(seed)
    if init is None or earlier is None:
        try:
            network = kind(**preset.config)
        except (TypeError, ValueError, RuntimeError) as error:
            if isinstance(error, ViewcastError) or not settings.keys() & preset.config.keys():
                raise  # Or the fault is in the network's code, whose author needs the traceback.
            raise ViewcastError(
                f"{name} cannot be built with {dict(settings)}: {first_problem(error)}"
            ) from None
    else:
        network = _inherit(kind, locate(init), earlier, preset.config)
    started_from = (
        None if init is None else f"the bundled {name}" if init == name else Path(init).name
    )
    config = RunConfig(
        model=name,
        network=_with_defaults(kind, preset.config),
        maps=_map_kind(network, datasets, maps),
        training=TrainingRecord(preset=preset_name, started_from=started_from, seed=seed),
        fingerprints=earlier.fingerprints if earlier else "",
    )
    return Start(network, preset, config)


def taught(start: Start, teachers: Mapping[str, RunConfig], datasets: Sequence[Dataset]) -> Start:
    """A student counts as having seen all that its teachers have."""
    if start.config.model != "crowd":
        raise ViewcastError("Only crowd takes teachers. For diffvp, use `viewcast distill`.")
    for run, config in teachers.items():
        _refuse_leak(run, config, datasets)
    seen = start.config.trained_on.union(*(config.trained_on for config in teachers.values()))
    training = start.config.training.model_copy(update={"teachers": len(teachers)})
    # Built anew, as a copy would keep the decoded fingerprints of the old one.
    fields = start.config.model_dump(exclude={"fingerprints", "training"})
    config = RunConfig(**fields, fingerprints=pack_fingerprints([], seen), training=training)
    return replace(start, config=config)


def _refuse_leak(run: StrPath, config: RunConfig, datasets: Sequence[Dataset]) -> None:
    if leak := _leak(config, datasets):
        raise ViewcastError(
            f"{run} was trained on {leak}. Use the split that it was trained with; "
            "`viewcast split` writes a table's own."
        )


def _inherit(
    kind: type[Network], run: Path, earlier: RunConfig, arguments: dict[str, Any]
) -> Network:
    """The run's weights. `crowd` may gain or lose its reader of content, which starts silent."""
    stored = {"content": earlier.network["content"]} if earlier.model == "crowd" else {}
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
        {opening_fingerprint(v) for video in dataset.viewings("train").values() for v in video}
        - {None}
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


def _preset(
    kind: type[Network], name: str, earlier: RunConfig | None, settings: Mapping[str, Any]
) -> Preset:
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
        if isinstance(getattr(arguments.get(key), "default", None), bool) and value not in (0, 1):
            raise ViewcastError(f"The setting {key} is {value!r}. Give true or false.")
        (fields if key in fields else fields["config"])[key] = value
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
        raise ViewcastError(f"maps is {asked!r}. Choose 'audience' or 'none', or give content.")
    if not network.signature.maps or asked == NO_MAPS:
        return NO_MAPS
    contents = [
        d.content_of(viewings) for d in datasets for viewings in d.viewings("train").values()
    ]
    kinds = {FROM_AUDIENCE if content is None else kind_of(content) for content in contents}
    if len(kinds | {asked} - {None}) > 1:
        raise ViewcastError(
            f"A run reads one kind of map, and was given {sorted(kinds | {asked or ''} - {''})}."
        )
    return kinds.pop()
