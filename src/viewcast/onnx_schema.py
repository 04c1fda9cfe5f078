"""The part of ONNX's file format that viewcast reads and writes, as protobuf classes.

The `onnx` package has the same classes, but importing it takes longer than all the rest of
`viewcast.load`. Protobuf carries along any field that is not listed here. The numbers are those of
https://github.com/onnx/onnx/blob/main/onnx/onnx.proto.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_FIELDS = {
    "Model": {
        "ir_version": (1, "int64"),
        "graph": (7, "Graph"),
        "opset_import": (8, "Opset[]"),
        "metadata_props": (14, "Entry[]"),
    },
    "Opset": {"domain": (1, "string"), "version": (2, "int64")},
    "Entry": {"key": (1, "string"), "value": (2, "string")},
    "Graph": {
        "node": (1, "Node[]"),
        "name": (2, "string"),
        "initializer": (5, "Tensor[]"),
        "input": (11, "Port[]"),
        "output": (12, "Port[]"),
        "value_info": (13, "Port[]"),
    },
    "Node": {
        "input": (1, "string[]"),
        "output": (2, "string[]"),
        "op_type": (4, "string"),
        "attribute": (5, "Attribute[]"),
    },
    "Attribute": {
        "name": (1, "string"),
        "i": (3, "int64"),
        "g": (6, "Graph"),
        "ints": (8, "int64[]"),
        "type": (20, "int32"),
    },
    "Tensor": {
        "dims": (1, "int64[]"),
        "data_type": (2, "int32"),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
    },
    "Port": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "int32"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, "Axis[]")},
    "Axis": {"dim_value": (1, "int64"), "dim_param": (2, "string")},
}
DATA_TYPES = {"float32": 1, "int32": 6, "int64": 7}
INT_ATTRIBUTE, INTS_ATTRIBUTE = 2, 7

Message = Any
"""An instance of a protobuf class, whose fields a type checker cannot know."""


def _model_class() -> Message:
    file = descriptor_pb2.FileDescriptorProto(name="viewcast_onnx.proto", package="viewcast")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            label = "LABEL_OPTIONAL" if kind == declared else "LABEL_REPEATED"
            field = message.field.add(name=name, number=number, label=label)
            if kind in _FIELDS:
                field.type, field.type_name = field.TYPE_MESSAGE, f".viewcast.{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["viewcast.Model"]


OnnxModel = _model_class()
