"""Runs an exported network in ONNX Runtime."""

from pathlib import Path

import onnxruntime

from viewcast.errors import ViewcastError
from viewcast.forecasting.runs import encoder_beside
from viewcast.models.runner import Arrays
from viewcast.sphere.directions import Floats

METADATA_KEY = "viewcast"


class OnnxRunner:
    def __init__(self, graph: Path, threads: int) -> None:
        self._network = _session(graph, threads)
        self._inputs = [port.name for port in self._network.get_inputs()]
        self._outputs = [port.name for port in self._network.get_outputs()]
        if self._outputs == ["scene"]:
            raise ViewcastError(f"{graph} only encodes maps. Name the model's own file beside it.")
        if "scene" in self._inputs:
            self._encoder = _session(encoder_beside(graph), threads)

    @property
    def metadata(self) -> str | None:
        """The run's config, which every graph of ours carries."""
        text: str | None = self._network.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        return text

    def forward(self, inputs: Arrays) -> Arrays:
        results = self._network.run(self._outputs, {name: inputs[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))

    def encode(self, maps: Arrays) -> Floats:
        scene: Floats = self._encoder.run(None, maps)[0]
        return scene


def _session(graph: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise ViewcastError(f"{graph} is missing or damaged. Export the model again.") from error
