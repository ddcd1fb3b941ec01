"""Load a model, with any weights that it keeps in other files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, numpy_helper
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from dse.core.errors import InputError
from dse.evaluators.networks.limits import MAX_FILE_BYTES, require_file, require_within


def load_model(file: Path, data: Mapping[str, Path] | None = None) -> Any:
    """The model with any external weights included. They lie beside it, unless `data` says where they are."""
    require_file(file)
    size = file.stat().st_size
    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
        for tensor in _external_tensors(model):
            folder = file.absolute().parent
            if data is not None:
                location = _location(tensor)
                folder = data[location.value].parent
                location.value = data[location.value].name
            size += _external_bytes(tensor, folder)
            require_within(size, MAX_FILE_BYTES, "bytes")
            load_external_data_for_tensor(tensor, str(folder))  # refuses a location outside the folder
            tensor.data_location = TensorProto.DEFAULT
            del tensor.external_data[:]
            numpy_helper.to_array(tensor)  # fails if the file was cut short
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file.name} is not a readable ONNX file: {error}") from None
    return model


def data_files(file: Path) -> dict[str, Path]:
    """Those of external weights, by the model's names for them. For a file that `load_model` has accepted."""
    model = onnx.load(file, "protobuf", load_external_data=False)
    names = sorted({_location(tensor).value for tensor in _external_tensors(model)})
    return {name: file.parent / name for name in names}


def weight_bytes(model: Any) -> int:
    """As the file stores them, whatever its operators. Shapes and single constants are left out."""
    constants = (node.attribute[0].t for node in model.graph.node if node.op_type == "Constant" and node.attribute)
    tensors = [*model.graph.initializer, *(tensor for tensor in constants if np.prod(tensor.dims) > 1)]
    try:
        return sum(numpy_helper.to_array(tensor).nbytes for tensor in tensors if tensor.data_type != TensorProto.INT64)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"a stored tensor is damaged: {error}") from None


def _external_bytes(tensor: Any, folder: Path) -> int:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    if "length" in entries:
        return int(entries["length"])
    return (folder / entries["location"]).stat().st_size - int(entries.get("offset", 0))


def _external_tensors(part: Message) -> Iterator[Any]:
    """At any depth. ONNX's own walk passes over sparse tensors, whose files ONNX Runtime would then open itself."""
    if isinstance(part, TensorProto):
        if uses_external_data(part):
            yield part
        return
    for field, value in part.ListFields():
        if field.message_type:
            children = [value] if isinstance(value, Message) else value
            for child in children:
                yield from _external_tensors(child)


def _location(tensor: Any) -> Any:
    """The entry that names the tensor's file. Of several, ONNX takes the last."""
    return {entry.key: entry for entry in tensor.external_data}["location"]
