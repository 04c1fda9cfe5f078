"""A network as ONNX graphs that take any batch size."""

import logging
import tempfile
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from viewcast.errors import ViewcastError, first_problem
from viewcast.forecasting.onnx_runner import METADATA_KEY
from viewcast.forecasting.runs import GRAPH, encoder_beside
from viewcast.models.network import Network, Tensors, check_forward
from viewcast.models.runner import Arrays


class _Positional(nn.Module):
    """The exporter names its ports by position, so a method's keywords are put in a row."""

    def __init__(self, network: Network, method: str, names: list[str]) -> None:
        super().__init__()
        self.network, self.method, self.names = network, method, names

    def forward(self, *arrays: Tensor) -> Tensors:
        result = getattr(self.network, self.method)(**dict(zip(self.names, arrays, strict=True)))
        outputs: Tensors = {"scene": result} if self.method == "encode" else result
        return outputs


def export_onnx(network: Network, batch: Tensors, graph: Path, metadata: str) -> None:
    """Write `graph`, and beside it the encoder if there are maps. `batch` is one from training."""
    # Three rows, since the exporter takes a size of 0 or 1 to be fixed.
    example = {name: values[[0, 0, 0]] for name, values in batch.items()}
    inputs: Tensors = {name: example[name] for name in network.signature.inputs}
    if maps := {str(name): example[name] for name in network.signature.maps}:
        inputs |= _export(network, "encode", maps, encoder_beside(graph), metadata)
    _export(network, "forward", inputs, graph, metadata)


def try_export(network: Network, batch: Arrays) -> None:
    """A network that cannot be saved should fail before its training, not after."""
    tensors = {name: torch.as_tensor(values) for name, values in batch.items()}
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(network, tensors, Path(folder, GRAPH), "")


def _export(network: Network, method: str, inputs: Tensors, path: Path, metadata: str) -> Tensors:
    module, arrays = _Positional(network, method, list(inputs)).eval(), tuple(inputs.values())
    logging.disable(logging.WARNING)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            outputs: Tensors = module(*arrays)
            if method == "forward":
                check_forward(network, outputs, len(arrays[0]))
            program = torch.onnx.export(
                module,
                arrays,
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in arrays),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_problem(error.__cause__ or error)
        raise ViewcastError(
            f"{type(network).__name__}.{method} cannot be exported to ONNX: {cause}"
        ) from error
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    # The exporter notes each node's source lines, with the paths of the machine that trained it.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    program.model.metadata_props[METADATA_KEY] = metadata
    program.save(path, external_data=False)
    return outputs
