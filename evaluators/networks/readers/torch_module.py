"""A torch module that a user's function makes. It is exported to ONNX, and then held against the module itself."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dse.core.errors import InputError
from dse.core.failures import failure_from
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.networks.tensors import Array
from dse.evaluators.networks.verification import Runtime
from dse.study.user_code import load_function

_EXPECTED = "should return a torch module, or the module and an example of its input"


class TorchNetwork:
    def __init__(self, folder: Path, reference: str, given: InputShapes) -> None:
        """`reference` is 'file.py:function'."""
        function = load_function(folder, "network", reference)[0]
        self._module, self._example = _module_and_example(_call(function), given)

    def as_onnx(self) -> Any:
        return _export(self._module, self._example)

    def open_runtime(self, outputs: list[str]) -> Runtime:
        def run(arrays: Sequence[Array]) -> dict[str, Array]:
            with torch.no_grad():
                result = self._module(*map(torch.tensor, arrays))
            return {name: np.array(x.numpy()) for name, x in zip(outputs, _tensors_in(result), strict=True)}

        return Runtime(f"torch {torch.__version__}", partial(map, run), integer_slack=1)


def export_with_free_batch(module: torch.nn.Module, example: torch.Tensor) -> bytes:
    model = _export(module, (example,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    return model.SerializeToString()


def _export(module: torch.nn.Module, example: tuple[torch.Tensor, ...], dynamic_shapes: Any = None) -> Any:
    try:
        with _quietly():
            program = torch.onnx.export(
                module, example, dynamo=True, optimize=False, verbose=False, dynamic_shapes=dynamic_shapes
            )
    except Exception as error:  # the user's forward() runs within
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot export it: {cause}") from None
    assert program
    return program.model_proto


def _call(function: Callable[[], Any]) -> Any:
    """Weights that the function leaves random are the same each time."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        try:
            return function()
        except (Exception, SystemExit) as error:
            raise InputError(f"the function failed: {failure_from(error)}") from None


def _module_and_example(made: Any, given: InputShapes) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    module, *rest = made if isinstance(made, tuple | list) and made else [made]
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"the function {_EXPECTED}, but returned {type(module).__name__}")
    example = tuple(_tensors_in(rest))
    if given is not None:
        shapes = given.values() if isinstance(given, dict) else [given]
        example = tuple(torch.zeros(tuple(shape)) for shape in shapes)
    if not example:
        raise InputError("the shape of its input is not known; return an example with the module, or give input_shape")
    return module.eval(), example


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(part)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
