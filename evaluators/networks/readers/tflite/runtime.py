"""TFLite's two runtimes. TFLite Micro defines our integer arithmetic; LiteRT runs floats, and is built everywhere."""

import os
import pickle
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from tempfile import TemporaryFile
from typing import Any, TypeVar

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from dse.core.errors import InputError
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.tensors import Array
from dse.evaluators.networks.verification import Cases, NoRuntime, Runtime

T = TypeVar("T")
_ARENA_SLACK_BYTES = 1 << 20


def require_sound(content: bytes) -> None:
    """LiteRT checks every offset of the file, which the schema's own classes do not."""

    def load() -> None:
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        with suppress(RuntimeError, ValueError):  # such as for a custom operator; only an abort counts
            interpreter.allocate_tensors()

    _apart(load, "it is damaged or cut short")


def open_interpreter(content: bytes, keep_all: bool = False) -> Any:
    """On one thread. With `keep_all`, the plain reference kernels, whose inner tensors can be read."""
    kernels = OpResolverType.BUILTIN_REF if keep_all else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that keeping all takes memory
        interpreter = Interpreter(
            model_content=content,
            num_threads=1,
            experimental_op_resolver_type=kernels,
            experimental_preserve_all_tensors=keep_all,
        )
    interpreter.allocate_tensors()
    return interpreter


def open_checker(content: bytes, graph: Graph, tensors: Mapping[str, int], names: list[str]) -> Runtime:
    wanted = {name: tensors[name] for name in names}
    zeros = [[np.zeros(graph.nodes[index].shape, graph.nodes[index].result.type) for index in graph.inputs]]

    def by_micro(cases: Cases) -> list[dict[str, Array]]:
        arena_bytes = _ARENA_SLACK_BYTES + len(content) + 16 * graph.activation_values
        return _apart(partial(_run_micro, content, arena_bytes, wanted, cases), "TFLite Micro cannot run it")

    def by_litert(cases: Cases) -> list[dict[str, Array]]:
        return _apart(partial(_run_litert, content, wanted, cases), "LiteRT cannot run it")

    is_quantised = any(graph.nodes[index].result.quantisation for index in graph.layers)
    if is_quantised and not graph.opaque and find_spec("tflite_micro"):
        import_module("tflite_micro")  # once, and not in each child
        with suppress(InputError):  # it lacks some operators and types
            by_micro(zeros)
            return Runtime("TFLite Micro", by_micro)
    if graph.opaque:
        try:
            by_litert(zeros)
        except InputError as error:  # a custom operator
            raise NoRuntime(str(error)) from None
    return Runtime(f"LiteRT {metadata.version('ai-edge-litert')}", by_litert, integer_slack=1)


def _run_litert(content: bytes, wanted: Mapping[str, int], cases: Cases) -> list[dict[str, Array]]:
    interpreter = open_interpreter(content, keep_all=True)
    inputs = [details["index"] for details in interpreter.get_input_details()]
    results = []
    for case in cases:
        for index, array in zip(inputs, case, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        results.append({name: interpreter.get_tensor(index) for name, index in wanted.items()})
    return results


def _run_micro(content: bytes, arena_bytes: int, wanted: Mapping[str, int], cases: Cases) -> list[dict[str, Array]]:
    from tflite_micro import runtime

    keep_all = runtime.InterpreterConfig.kPreserveAllTensors
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_bytes, intrepreter_config=keep_all)
    results = []
    for case in cases:
        for position, array in enumerate(case):
            interpreter.set_input(array, position)
        interpreter.invoke()
        results.append({name: interpreter.GetTensor(index, 0)["tensor_data"].copy() for name, index in wanted.items()})
    return results


def _apart(work: Callable[[], T], failure: str) -> T:
    """In a child process, since both runtimes print their complaints and may abort on a file that they dislike."""
    with TemporaryFile() as result, TemporaryFile() as complaints:
        child = os.fork()
        if not child:
            status = 1
            try:
                os.dup2(complaints.fileno(), 2)
                pickle.dump(work(), result)
                result.flush()
                status = 0
            except Exception as error:
                os.write(2, f"\n{error}".encode(errors="replace"))
            finally:
                os._exit(status)
        if os.waitpid(child, 0)[1]:
            complaints.seek(0)
            words = " ".join(complaints.read().decode(errors="replace").split())
            raise InputError(f"{failure}: {words or 'the runtime aborted':.300}")
        result.seek(0)
        return pickle.load(result)
