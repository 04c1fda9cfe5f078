"""Runs an exported network in ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from viewcast.errors import ViewcastError
from viewcast.forecasting.runs import encoder_beside
from viewcast.models.graph import fits_one_graph, forecast_graph
from viewcast.models.runner import Arrays, GraphModel, NetworkModel
from viewcast.models.signature import Signature
from viewcast.onnx_graphs import Session, drop_output
from viewcast.onnx_schema import Message, OnnxModel
from viewcast.sphere.directions import Floats

METADATA_KEY = "viewcast"
"""Under this key, every graph of ours carries its run's config."""


class OnnxRunner:
    """The graph of a file, with the encoder of maps that lies beside it."""

    def __init__(self, path: Path, threads: int, graph: Message | None = None) -> None:
        """`graph` runs in place of the file's own."""
        with _opening(path):
            self._network = Session(graph or read_graph(path), threads)
        if "scene" in self._network.inputs:
            with _opening(encoder_beside(path)):
                self._encoder = Session(read_graph(encoder_beside(path)), threads)

    def forward(self, inputs: Arrays) -> Arrays:
        return self._network(inputs)

    def encode(self, maps: Arrays) -> Floats:
        return self._encoder(maps)["scene"]


def onnx_model(
    path: Path, graph: Message, signature: Signature, maps: str, threads: int
) -> NetworkModel:
    """A model from the `graph` read at `path`: a run's network, or a whole exported graph."""
    outputs = [port.name for port in graph.graph.output]
    if outputs == ["scene"]:
        raise ViewcastError(f"{path} only encodes maps. Name the model's own file beside it.")
    if "new_state" in outputs:
        # Python projects onto whichever grid is asked for, and only when it is.
        drop_output(graph, "shares")
    elif fits_one_graph(signature, graph):
        graph = forecast_graph(signature, graph)
    else:
        return NetworkModel(signature, maps, OnnxRunner(path, threads, graph))
    return GraphModel(signature, maps, OnnxRunner(path, threads, graph))


def read_graph(path: Path) -> Message:
    """Read an ONNX file.

    Raises:
        ViewcastError: If it is missing or damaged.
    """
    with _opening(path):
        return OnnxModel.FromString(path.read_bytes())


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise ViewcastError(f"{path} is missing or damaged. Export the model again.") from error
