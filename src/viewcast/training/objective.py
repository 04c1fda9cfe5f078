"""What a forecasting network is trained on, and the figure that chooses among its checkpoints."""

from collections.abc import Container, Sequence

import numpy as np
from torch import Tensor

from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.metrics import LONG
from viewcast.evaluation.windows import part_windows
from viewcast.forecasting.torch_runner import TorchRunner
from viewcast.models.network import Network, Tensors
from viewcast.models.observations import Observations, VideoContext, futures, observe
from viewcast.models.runner import NetworkModel
from viewcast.sphere.directions import Directions, Floats, great_circle_rad

ValidationWindows = list[tuple[Observations, Directions]]


def network_inputs(network: Network, batch: Tensors) -> Tensors:
    """The arguments of `forward`, with each moment's maps encoded once for all its viewers."""
    inputs: Tensors = {name: batch[name] for name in network.signature.inputs}
    if network.signature.maps:
        scenes = network.encode(**{name: batch[name] for name in network.signature.maps})
        inputs["scene"] = scenes.repeat_interleave(len(batch["future"]) // len(scenes), dim=0)
    return inputs


def batch_loss(network: Network, batch: Tensors) -> Tensor:
    return network.loss(network_inputs(network, batch), batch["future"])


def validation_windows(
    dataset: Dataset,
    most: int,
    audience_size: int | None = None,
    videos: Container[str] | None = None,
) -> ValidationWindows:
    """About `most` of the `val` viewers' benchmark windows, spread evenly, by video."""
    windows = []
    for video, moments in part_windows(dataset, "val", most).items():
        if videos is not None and video not in videos:
            continue
        content = dataset.content_of([viewing for viewing, _ in moments])
        scene = VideoContext(dataset.audience(video, audience_size), content)
        windows.append((observe(moments, scene), futures(moments)))
    return windows


def long_errors(network: Network, maps: str, windows: ValidationWindows) -> list[Floats]:
    """Each window's long OD, by video, through the code that serves forecasts."""
    model = NetworkModel(network.signature, maps, TorchRunner(network))
    return [
        great_circle_rad(model(seen).directions(), future)[:, LONG].mean(1)
        for seen, future in windows
    ]


def long_od(network: Network, maps: str, datasets: Sequence[ValidationWindows]) -> float:
    """Averaged over the datasets."""
    return float(np.mean([np.concatenate(long_errors(network, maps, w)).mean() for w in datasets]))
