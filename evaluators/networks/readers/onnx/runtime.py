"""ONNX Runtime, on one thread and with its telemetry off."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx

from dse.core.errors import InputError
from dse.evaluators.networks.tensors import Array
from dse.evaluators.networks.verification import Runtime

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import; without it ONNX Runtime reports to its maker
import onnxruntime


def open_session(model: bytes, optimised: bool = True) -> Any:
    """Without VNNI, products of uint8 activations and int8 weights saturate, unless the weights are made unsigned."""
    try:
        return _open_session(model, optimised, unsigned_weights=True)
    except InputError:  # no kernel takes those with int8 activations, which do not saturate
        return _open_session(model, optimised, unsigned_weights=False)


def _open_session(model: bytes, optimised: bool, unsigned_weights: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1" if unsigned_weights else "0")
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its exceptions share no narrower base
        raise InputError(f"ONNX Runtime cannot load it: {error}") from None


def open_checker(model: Any, inputs: list[str], unread: set[str], names: list[str]) -> Runtime:
    """On the file as it was written, up to the nodes that have no meaning, with those tensors as its outputs."""
    part = _part_giving(model, unread, names)
    outputs = [value.name for value in part.graph.output]
    in_integers = any(node.op_type.startswith(("QLinear", "QGemm")) for node in part.graph.node)
    first_failure = ""
    try:
        session = open_session(part.SerializeToString(), optimised=in_integers)
        name = f"ONNX Runtime {onnxruntime.__version__}"
    except InputError as refusal:  # it trails the standard in opsets and types
        session = _open_reference(part, refusal)
        name = "ONNX's reference evaluator"
        first_failure = f"{refusal}; and "

    def run(arrays: Sequence[Array]) -> dict[str, Array]:
        try:
            with np.errstate(all="ignore"):
                results = session.run(outputs, dict(zip(inputs, arrays, strict=True)))
        except Exception as error:
            raise InputError(f"{first_failure}{name} cannot run it: {error}") from None
        return dict(zip(outputs, map(np.asarray, results), strict=True))

    return Runtime(name, partial(map, run), integer_slack=1)


def _part_giving(model: Any, unread: set[str], names: list[str]) -> Any:
    part = onnx.ModelProto()
    part.CopyFrom(model)
    graph = part.graph
    lost = set(unread) - {""}
    available = {value.name for value in (*graph.input, *graph.initializer)}
    kept = []
    for node in model.graph.node:
        if lost.isdisjoint([*node.input, *node.output[:1]]):
            kept.append(node)
            available.update(node.output)
        else:
            lost.update(filter(None, node.output))
    if len(kept) < len(graph.node):
        del graph.node[:]
        graph.node.extend(kept)
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name in available)
    return part


def _open_reference(model: Any, refusal: InputError) -> Any:
    from onnx.reference import ReferenceEvaluator

    try:
        return ReferenceEvaluator(model)
    except Exception:
        raise refusal from None
