"""Fix the lengths that a file leaves free."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from pydantic import PositiveInt

from dse.core.errors import InputError, suggest
from dse.evaluators.networks.tensors import Shape

InputShapes: TypeAlias = tuple[PositiveInt, ...] | dict[str, tuple[PositiveInt, ...]] | None
"""The setting `input_shape`: for a network's only input, or for inputs by name."""


def fix_shapes(declared: Mapping[str, Sequence[int | None] | None], given: InputShapes) -> dict[str, Shape]:
    """For inputs whose free lengths, or whole shapes, are None. A free batch is 1, and the rest must be given."""
    if given is None:
        given = {}
    elif not isinstance(given, Mapping):
        if len(declared) != 1:
            raise InputError(f"input_shape should be a table by name, for the inputs {', '.join(declared)}")
        given = dict.fromkeys(declared, given)
    for name in given.keys() - declared.keys():
        raise InputError(f"input_shape: there is no input {name!r}; {suggest(name, declared)}")
    shapes = {}
    for name, lengths in declared.items():
        shown = "of no stated shape" if lengths is None else str(list(lengths)).replace("None", "free")
        if name in given:
            shapes[name] = tuple(given[name])
            if lengths is not None and not _fits(shapes[name], lengths):
                raise InputError(f"input_shape {list(given[name])} does not fit the input {name!r}, which is {shown}")
        elif lengths is None or None in lengths[1:]:
            raise InputError(f"the input {name!r} is {shown}; give its lengths as input_shape")
        else:
            shapes[name] = tuple(1 if length is None else length for length in lengths)
    return shapes


def _fits(shape: Shape, lengths: Sequence[int | None]) -> bool:
    return len(shape) == len(lengths) and all(b in (a, None) for a, b in zip(shape, lengths, strict=True))
