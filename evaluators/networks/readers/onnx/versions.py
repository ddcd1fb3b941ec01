"""Bring an older model to the opset from which on the reader knows each operator's form."""

from typing import Any

import onnx
from onnx import helper, inliner, version_converter

from dse.core.errors import InputError

OLDEST_OPSET = 7
_BASE_OPSET = 18
_OPSET_OF_COORDINATES = 11  # before it, Upsample and Resize had one rule for them
_CONVERSION_ERRORS = (
    RuntimeError, ValueError, IndexError, version_converter.ConvertError, onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
)  # fmt: skip


def opset_of(model: Any) -> int:
    """A model may use only other domains."""
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), _BASE_OPSET)


def up_to_date(model: Any) -> Any:
    opset = opset_of(model)
    newest = onnx.defs.onnx_opset_version()
    if opset < OLDEST_OPSET:
        raise InputError(f"its opset is {opset}; export it with {OLDEST_OPSET} or later")
    if opset > newest:
        raise InputError(f"its opset is {opset}, and the installed onnx knows only up to {newest}; upgrade that")
    try:
        if model.functions:
            model = inliner.inline_local_functions(model)
        if opset < _BASE_OPSET:
            model = version_converter.convert_version(model, _BASE_OPSET)
    except _CONVERSION_ERRORS as error:
        raise InputError(f"ONNX cannot convert it from opset {opset}: {error}") from None
    if opset < _OPSET_OF_COORDINATES:
        _restore_coordinates(model)
    return model


def _restore_coordinates(model: Any) -> None:
    """The converter leaves Resize with the later default, which is another rule."""
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for node in model.graph.node:
        if node.op_type == "Resize":
            kept = [attribute for attribute in node.attribute if attribute.name not in rule]
            del node.attribute[:]
            node.attribute.extend([*kept, *(helper.make_attribute(*entry) for entry in rule.items())])
