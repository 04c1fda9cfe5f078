"""Writes an ONNX graph as ordinary expressions, and runs it.

    graph = GraphBuilder()
    x = graph.input("x", "n", 3)
    session = Session(graph.model(lengths=(x * x).sum(axis=-1).sqrt()))

ONNX Script does the same, but its import takes over a second, which every `viewcast.load` would
pay. The operators are listed at https://onnx.ai/onnx/operators/.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from viewcast.onnx_schema import DATA_TYPES, INT_ATTRIBUTE, INTS_ATTRIBUTE, Message, OnnxModel

_OPSET, _IR_VERSION = 20, 10
"""Those that PyTorch's exporter gives a network."""
_TO_THE_END = np.iinfo(np.int32).max

Arrays = dict[str, NDArray[np.floating[Any]]]
Attribute = int | Sequence[int]


class GraphBuilder:
    """Collects the inputs, constants and nodes of one graph. All its ports are float32."""

    def __init__(self) -> None:
        self._model = OnnxModel(ir_version=_IR_VERSION, opset_import=[{"version": _OPSET}])
        self._graph = self._model.graph
        self._graph.name = "viewcast"

    def input(self, name: str, *shape: int | str) -> "Value":
        """Declare an input. An axis with a name may have any length."""
        self._graph.input.add(name=name, type=_port_type(shape))
        return Value(self, name)

    def output(self, name: str, value: "Value", *shape: int | str) -> None:
        """Declare an output. Without a shape it is left to the runtime to find."""
        self._graph.node.add(op_type="Identity", input=[value.name], output=[name])
        self._graph.output.add(name=name, type=_port_type(shape))

    def constant(self, numbers: ArrayLike, dtype: type = np.float32) -> "Value":
        """Store numbers in the graph."""
        array: NDArray[Any] = np.asarray(numbers, dtype)
        name = f"constant{len(self._graph.initializer)}"
        data_type = DATA_TYPES[array.dtype.name]
        self._graph.initializer.add(
            name=name, dims=array.shape, data_type=data_type, raw_data=array.tobytes()
        )
        return Value(self, name)

    def integers(self, numbers: ArrayLike) -> "Value":
        """A constant for an operator's indices, axes or sizes."""
        return self.constant(numbers, np.int64)

    def node(
        self,
        operator: str,
        operands: Sequence["Operand"],
        attributes: Mapping[str, Attribute],
        outputs: int = 1,
    ) -> list["Value"]:
        """Add one operator. An operand that is no `Value` becomes a float32 constant."""
        inputs = [x.name if isinstance(x, Value) else self.constant(x).name for x in operands]
        names = [f"{operator}{len(self._graph.node)}.{number}" for number in range(outputs)]
        node = self._graph.node.add(op_type=operator, input=inputs, output=names)
        for name, value in attributes.items():
            if isinstance(value, int):
                node.attribute.add(name=name, type=INT_ATTRIBUTE, i=value)
            else:
                node.attribute.add(name=name, type=INTS_ATTRIBUTE, ints=value)
        return [Value(self, name) for name in names]

    def embed(self, network: Message, inputs: Mapping[str, "Value"]) -> dict[str, "Value"]:
        """Copy in a network, and give its outputs by name.

        An input of the network that is not among `inputs` becomes one of this graph.
        """
        copy = OnnxModel()
        copy.CopyFrom(network)
        _prefix_names(copy.graph, "network/")
        for port, inner in zip(network.graph.input, copy.graph.input, strict=True):
            if port.name not in inputs:
                self._graph.input.append(port)
            source = inputs[port.name].name if port.name in inputs else port.name
            self._graph.node.add(op_type="Identity", input=[source], output=[inner.name])
        self._graph.initializer.extend(copy.graph.initializer)
        self._graph.node.extend(copy.graph.node)
        del self._model.opset_import[:]
        self._model.opset_import.extend(network.opset_import)
        ports = zip(network.graph.output, copy.graph.output, strict=True)
        return {port.name: Value(self, inner.name) for port, inner in ports}

    def model(self, **outputs: "Value") -> Message:
        """The finished graph, with these further outputs."""
        for name, value in outputs.items():
            self.output(name, value)
        return self._model


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. It has no numbers and no known shape until a `Session` runs it.

    `+`, `-`, `*`, `/`, `@` and `<` broadcast as they do in NumPy. Put the `Value` on the left, as
    in `x * 2`; only `-` takes it on either side. Choose with `where`, as Python's `if` cannot see
    into a graph. `op` gives every other operator.
    """

    graph: GraphBuilder
    name: str

    __array_ufunc__ = None
    """Makes NumPy leave `array * value` to this class."""

    def op(self, operator: str, *others: "Operand", **attributes: Attribute) -> "Value":
        """An ONNX operator on this value and `others`. Attributes can only be integers."""
        return self.graph.node(operator, [self, *others], attributes)[0]

    def __add__(self, other: "Operand") -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.op("Sub", other)

    def __rsub__(self, other: ArrayLike) -> "Value":
        return self.graph.constant(other) - self

    def __mul__(self, other: "Operand") -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: "Operand") -> "Value":
        return self.op("MatMul", other)

    def __lt__(self, other: "Operand") -> "Value":
        return self.op("Less", other)

    def __bool__(self) -> bool:
        raise TypeError("A Value is neither true nor false until its graph runs. Use `where`.")

    def __getitem__(self, slices: slice | tuple[slice, ...]) -> "Value":
        """Slices without steps, from the first axis on. For one element, write `x[:, -1:]`."""
        by_axis = slices if isinstance(slices, tuple) else (slices,)
        if not all(isinstance(cut, slice) and cut.step is None for cut in by_axis):
            raise TypeError(f"A Value takes only slices without steps, and was given {slices}.")
        cuts = [
            (cut.start or 0, _TO_THE_END if cut.stop is None else cut.stop, axis)
            for axis, cut in enumerate(by_axis)
            if cut != slice(None)
        ]
        return self.op("Slice", *map(self.graph.integers, zip(*cuts, strict=True)))

    def linear(self, function: Callable[[Any], ArrayLike], *shape: int) -> "Value":
        """Apply a NumPy function to the last axis, as one product with a matrix.

        Args:
            function: Picks, scales, adds or shifts the numbers of one row. It must be linear, apart
                from constants that it adds. Its result is flattened.
            shape: That in which the function gets the row.
        """
        size = math.prod(shape)

        def applied(row: ArrayLike) -> NDArray[np.float64]:
            return np.ravel(function(np.reshape(row, shape))).astype(np.float64)

        offset = applied(np.zeros(size))
        matrix = np.array([applied(row) - offset for row in np.eye(size)])
        trial = np.linspace(-3, 5, size)
        if not np.allclose(applied(trial), trial @ matrix + offset, atol=1e-5):
            raise ValueError(f"{function} is not linear. Write it with the graph's operators.")
        return self @ matrix + offset if offset.any() else self @ matrix

    def flat(self) -> "Value":
        """One row for each of the first axis."""
        return self.reshape(0, -1)

    def where(self, if_true: "Operand", if_false: "Operand") -> "Value":
        """Choose between two values by this condition."""
        return self.op("Where", if_true, if_false)

    def to_index(self) -> "Value":
        return self.op("Cast", to=DATA_TYPES["int32"])

    def sqrt(self) -> "Value":
        return self.op("Sqrt")

    def clip(self, lowest: float, highest: float = np.finfo(np.float32).max.item()) -> "Value":
        return self.op("Clip", lowest, highest)

    def reshape(self, *shape: int) -> "Value":
        """As in NumPy, but a 0 keeps that axis's length."""
        return self.op("Reshape", self.graph.integers(shape))

    def transpose(self, *axes: int) -> "Value":
        return self.op("Transpose", perm=axes)

    def split(self, *lengths: int, axis: int = -1) -> list["Value"]:
        operands = [self, self.graph.integers(lengths)]
        return self.graph.node("Split", operands, {"axis": axis}, len(lengths))

    def reduce(self, operator: str, axis: int) -> "Value":
        """One of ONNX's reductions. The axis stays, with a length of 1."""
        return self.op(operator, self.graph.integers([axis]))

    def sum(self, axis: int) -> "Value":
        return self.reduce("ReduceSum", axis)

    def length(self) -> "Value":
        """Of the vectors along the last axis."""
        return self.reduce("ReduceL2", -1)

    def sum_of_later(self, axis: int) -> "Value":
        """For each element, the sum of those that follow it along the axis."""
        return self.op("CumSum", self.graph.integers(axis), reverse=1, exclusive=1)


Operand = Value | ArrayLike


def concat(values: Sequence[Value], axis: int) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


class Session:
    """A graph that is loaded into ONNX Runtime, on the CPU. Threads may share it."""

    def __init__(self, model: Message, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3  # Errors only.
        options.enable_mem_reuse = False  # It saves little on small tensors, and takes time.
        serialized = model.SerializeToString()
        self._session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
        # The public `run` adds only checks that the runtime repeats, and microseconds count here.
        self._run = self._session._sess.run
        self.inputs = [port.name for port in model.graph.input]
        self.outputs = [port.name for port in model.graph.output]

    def __call__(self, inputs: Arrays) -> Arrays:
        """Every output by name, from at least the graph's inputs."""
        if len(inputs) > len(self.inputs):
            inputs = {name: inputs[name] for name in self.inputs}
        return dict(zip(self.outputs, self._run(self.outputs, inputs, None), strict=True))


def drop_output(model: Message, name: str) -> None:
    """Remove an output and the nodes that only it needs, as ONNX Runtime would still run them."""
    graph = model.graph
    kept_ports = [port for port in graph.output if port.name != name]
    needed, kept_nodes = {port.name for port in kept_ports}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            kept_nodes.append(node)
            needed.update(node.input)
            needed.update(n for inner in _subgraphs(node) for sub in inner.node for n in sub.input)
    del graph.output[:], graph.node[:]
    graph.output.extend(kept_ports)
    graph.node.extend(reversed(kept_nodes))


def _subgraphs(node: Message) -> Iterator[Message]:
    """The bodies of a loop or a condition, at any depth."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
            for inner in attribute.g.node:
                yield from _subgraphs(inner)


def _prefix_names(outer: Message, prefix: str) -> None:
    for graph in [outer, *(inner for node in outer.node for inner in _subgraphs(node))]:
        for named in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
            named.name = prefix + named.name
        for node in graph.node:
            # An empty name stands for an operand that is left out.
            node.input[:] = [name and prefix + name for name in node.input]
            node.output[:] = [name and prefix + name for name in node.output]


def _port_type(shape: Sequence[int | str]) -> dict[str, Any]:
    tensor: dict[str, Any] = {"elem_type": DATA_TYPES["float32"]}
    if shape:
        axes = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape]
        tensor["shape"] = {"dim": axes}
    return {"tensor_type": tensor}
