"""TFLite's two runtimes. TFLite Micro defines our integer arithmetic; LiteRT runs floats, and everywhere."""

import warnings
from collections.abc import Mapping, Sequence
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from dse.core.errors import InputError
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.tensors import Array
from dse.evaluators.networks.verification import NoRuntime, Runtime

_ARENA_SLACK_BYTES = 1 << 20


def require_sound(content: bytes) -> None:
    """LiteRT checks every offset of the file, which the schema's own classes do not."""
    try:
        Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"it is damaged or cut short: {str(error).strip()}") from None


def open_interpreter(content: bytes, keep_all: bool = False) -> Any:
    """On one thread. With `keep_all`, the plain reference kernels, whose inner tensors can be read."""
    kernels = OpResolverType.BUILTIN_REF if keep_all else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that keeping all takes memory
            interpreter = Interpreter(
                model_content=content,
                num_threads=1,
                experimental_op_resolver_type=kernels,
                experimental_preserve_all_tensors=keep_all,
            )
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise InputError(f"LiteRT cannot load it: {str(error).strip()}") from None
    return interpreter


def open_checker(content: bytes, graph: Graph, tensors: Mapping[str, int], names: list[str]) -> Runtime:
    wanted = {name: tensors[name] for name in names}
    try:
        interpreter = open_interpreter(content, keep_all=True)
    except InputError as error:
        if graph.opaque:  # a custom operator
            raise NoRuntime(str(error)) from None
        raise
    is_quantised = any(graph.nodes[index].result.quantisation for index in graph.layers)
    if is_quantised and not graph.opaque and (micro := _open_micro(content, graph, wanted)):
        return micro
    inputs = [details["index"] for details in interpreter.get_input_details()]

    def run(arrays: Sequence[Array]) -> dict[str, Array]:
        try:
            for index, array in zip(inputs, arrays, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return {name: interpreter.get_tensor(index) for name, index in wanted.items()}
        except (ValueError, RuntimeError) as error:
            raise InputError(f"LiteRT cannot run it: {str(error).strip()}") from None

    return Runtime(f"LiteRT {metadata.version('ai-edge-litert')}", run, integer_slack=1)


def _open_micro(content: bytes, graph: Graph, wanted: Mapping[str, int]) -> Runtime | None:
    """None where it is not built for this machine, or lacks one of the operators."""
    if not find_spec("tflite_micro"):
        return None
    from tflite_micro import runtime

    arena = _ARENA_SLACK_BYTES + len(content) + 16 * graph.activation_values
    try:
        interpreter = runtime.Interpreter.from_bytes(
            content, arena_size=arena, intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors
        )
    except (ValueError, RuntimeError):
        return None

    def run(arrays: Sequence[Array]) -> dict[str, Array]:
        try:
            for position, array in enumerate(arrays):
                interpreter.set_input(array, position)
            interpreter.invoke()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"TFLite Micro cannot run it: {error}") from None
        return {name: interpreter.GetTensor(index, 0)["tensor_data"].copy() for name, index in wanted.items()}

    return Runtime("TFLite Micro", run)
