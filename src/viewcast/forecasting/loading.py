"""Finds a model by name, folder or file, and makes it a `Predictor`."""

import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from viewcast.errors import ViewcastError, require_extra
from viewcast.files import StrPath, as_list, atomic_file
from viewcast.forecasting.onnx_runner import METADATA_KEY, onnx_model, read_graph
from viewcast.forecasting.predictor import Predictor
from viewcast.forecasting.runs import (
    BUNDLED,
    CONFIG,
    ENCODER_GRAPH,
    GRAPH,
    RunConfig,
    encoder_beside,
)
from viewcast.models.baselines import BASELINES
from viewcast.models.graph import STEERING_GRID, fits_one_graph, forecast_graph
from viewcast.models.registry import NETWORKS
from viewcast.models.runner import NetworkModel

Models = StrPath | Predictor | Sequence[StrPath | Predictor] | Mapping[str, StrPath | Predictor]


def bundled_models() -> list[str]:
    """The names of the models that come with viewcast."""
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{CONFIG}"))


def locate(model: StrPath) -> Path:
    """A model's folder or ONNX file. A bundled name wins over a folder of the same name."""
    if isinstance(model, str) and model in bundled_models():
        if Path(model, CONFIG).exists():
            note = "Using the bundled %s. For the folder of that name, write ./%s"
            logging.getLogger(__name__).warning(note, model, model)
        return BUNDLED / model
    if Path(model).exists():
        return Path(model)
    if model in NETWORKS:
        raise ViewcastError(
            f"{model} has no bundled weights. Train it with: viewcast train {model} TRACES -o DIR"
        )
    raise ViewcastError(
        f"There is no model or run {str(model)!r}. Bundled: {', '.join(bundled_models())}."
    )


def load(
    model: StrPath = "crowd", *, runtime: Literal["onnx", "torch"] = "onnx", threads: int = 1
) -> Predictor:
    """Open a model, ready to forecast.

    Args:
        model: A bundled model ("crowd", "diffvp", "audience", "linear" or "last-pose"), a run's
            folder, or a file from `viewcast export`.
        runtime: "onnx" for ONNX Runtime, or "torch" for PyTorch, which needs the extra `train`.
        threads: How many threads ONNX Runtime gives the network. One is best when many viewers or
            processes share the machine.

    Returns:
        A predictor, which any number of viewers may share.

    Raises:
        ViewcastError: If there is no such model, or it is damaged or from a later release.

    Example:
        >>> import viewcast as vc
        >>> tracker = vc.load().track()
        >>> tracker.observe(time=0.0, yaw=12.0, pitch=-3.0)
        >>> tracker.forecast().times[[0, -1]].tolist()
        [0.2, 5.0]
    """
    if runtime not in ("onnx", "torch"):
        raise ViewcastError(f"runtime is {runtime!r}. Choose 'onnx' or 'torch'.")
    place = locate(model)
    if place.is_file() and runtime == "onnx":
        path, graph = place, read_graph(place)
        metadata = {entry.key: entry.value for entry in graph.metadata_props}
        if METADATA_KEY not in metadata:
            raise ViewcastError(f"{place} is not from viewcast. Make one with `viewcast export`.")
        config = RunConfig.parse(metadata[METADATA_KEY], place)
    else:
        config = RunConfig.read(place)
        if config.model in BASELINES and not config.checksums:
            return Predictor(str(model), BASELINES[config.model], config)
        if runtime == "torch":
            return Predictor(str(model), _torch_model(place, config), config)
        if config.signature.maps:
            config.checked(place / ENCODER_GRAPH)
        path = config.checked(place / GRAPH)
        graph = read_graph(path)
    network = onnx_model(path, graph, config.signature, config.maps, threads)
    return Predictor(str(model), network, config)


def _torch_model(folder: Path, config: RunConfig) -> NetworkModel:
    require_extra("train", "Running a model in PyTorch")
    from viewcast.forecasting.torch_runner import TorchRunner, load_network

    return NetworkModel(config.signature, config.maps, TorchRunner(load_network(folder, config)))


def load_models(models: Models, allow_other_maps: bool = False) -> dict[str, Predictor]:
    """Each model under its name as typed, or its key in a mapping."""
    if not isinstance(models, Mapping):
        listed = dict.fromkeys(m if isinstance(m, Predictor) else str(m) for m in as_list(models))
        models = {m.name if isinstance(m, Predictor) else m: m for m in listed}
        if len(models) < len(listed):
            raise ViewcastError("Two models have the same name. Give a dict of names to models.")
    # A copy, so that the permission does not outlast this call.
    predictors = {
        name: copy.copy(model) if isinstance(model, Predictor) else load(model)
        for name, model in models.items()
    }
    for predictor in predictors.values():
        predictor.allow_other_maps |= allow_other_maps
    return predictors


def export_graphs(model: StrPath, output: Path) -> list[Path]:
    """Write a model as ONNX, with its config in the metadata.

    A run of `crowd` becomes the whole graph of `docs/graph.md`. Another model gives its network.

    Args:
        model: A bundled model's name, or a run's folder.
        output: The file to write, whose name ends in .onnx.

    Returns:
        The files written: `output`, and beside it the encoder of maps if the model has one.

    Raises:
        ViewcastError: If the model has no network, or its files are damaged.
    """
    folder = locate(model)
    config = RunConfig.read(folder)
    if not config.checksums:
        raise ViewcastError(f"{model} is a formula, with no network to export.")
    if output.suffix != ".onnx":
        raise ViewcastError(f"{output}: end the name in .onnx.")
    graph = read_graph(config.checked(folder / GRAPH))
    if fits_one_graph(config.signature, graph):
        graph = forecast_graph(config.signature, graph, STEERING_GRID)
    del graph.metadata_props[:]
    graph.metadata_props.add(key=METADATA_KEY, value=config.model_dump_json(exclude={"checksums"}))
    files = {output: graph.SerializeToString()}
    if config.signature.maps:
        files[encoder_beside(output)] = config.checked(folder / ENCODER_GRAPH).read_bytes()
    for target, data in files.items():
        with atomic_file(target) as staged:
            staged.write_bytes(data)
    return list(files)
