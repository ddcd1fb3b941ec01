"""What is known of a network's real inputs: a test set, bounds, or nothing."""

import math
import zipfile
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from dse.core.errors import InputError
from dse.core.tables import HEADER_WITHIN, Sheet, clean, fold, is_number, readings, sheet_from
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.tensors import Array

MAX_BYTES = 2_000_000_000
_LABEL_COLUMNS = ("label", "labels")
_SCANS = 1024
_SCAN_STREAM = 4


class RealInputs(TypedDict, total=False):
    """Each list has an array for each input of the network."""

    cases: list[Array]  # [case, *its shape]
    labels: Array
    low: list[Array]
    high: list[Array]


def read_test_set(file: Path, graph: Graph) -> RealInputs:
    if not file.is_file():
        raise InputError(f"settings.test_set: {file} does not exist")
    if file.suffix.lower() == ".npy":
        raise InputError(f"settings.test_set: save {file.name} with np.savez(file, inputs=...) instead")
    nodes = [graph.nodes[index] for index in graph.inputs]
    try:
        arrays, labels = _read_npz(file, nodes) if file.suffix.lower() == ".npz" else _read_table(file, nodes)
        cases = list(map(_as_cases, arrays, nodes))
        if len({len(each) for each in cases}) > 1 or len(cases[0]) < 2:
            raise InputError("it should have two cases or more, and as many for each input")
        if labels is None:
            return RealInputs(cases=cases)
        outputs = graph.nodes[next(iter(graph.outputs.values()))].result.size
        return RealInputs(cases=cases, labels=_as_classes(labels, len(cases[0]), outputs))
    except InputError as error:
        named = str(error) if str(error).startswith(file.name) else f"{file.name}: {error}"
        raise InputError(f"settings.test_set: {named}") from None


def within(graph: Graph, low: Any, high: Any) -> RealInputs:
    """Inputs in bytes may take any value. Empty if an input in floats has no finite bounds."""
    lows, highs = [], []
    for tensor in (graph.nodes[index].result for index in graph.inputs):
        bounds = (low, high) if tensor.is_float else (np.iinfo(tensor.type).min, np.iinfo(tensor.type).max)
        lows.append(np.broadcast_to(bounds[0], tensor.size).reshape(tensor.shape).astype(np.float64))
        highs.append(np.broadcast_to(bounds[1], tensor.size).reshape(tensor.shape).astype(np.float64))
    if not all(np.isfinite(bound).all() for bound in (*lows, *highs)):
        return RealInputs()
    return RealInputs(low=lows, high=highs)


def draw(graph: Graph, real: RealInputs, count: int, rng: np.random.Generator) -> list[Array]:
    """Cases of the test set, or uniform ones within the bounds. With neither, probes from -1 to 1."""
    if "cases" in real:
        chosen = rng.choice(len(real["cases"][0]), count, replace=count > len(real["cases"][0]))
        return [cases[chosen] for cases in real["cases"]]
    bounds = real or within(graph, -1, 1)
    each = zip(graph.inputs, bounds["low"], bounds["high"], strict=True)
    return [in_type_of(graph.nodes[i], rng.uniform(low, high, (count, *low.shape))) for i, low, high in each]


def in_type_of(node: Node, values: Array) -> Array:
    """As a kernel takes it. C has no half precision."""
    if not node.result.is_float:
        return np.rint(values).astype(node.result.type)
    return values.astype(np.float64 if node.result.type == "float64" else np.float32)


def estimators_scans(lidar: Lidar) -> RealInputs:
    from dse.evaluators.perception.samples import Sampler

    scans = Sampler(lidar, [None], np.random.default_rng([_SCAN_STREAM])).draw(_SCANS)[0]
    return RealInputs(cases=[scans.reshape(_SCANS, 1, 1, -1)])


def _read_npz(file: Path, nodes: list[Node]) -> tuple[list[Array], Array | None]:
    keys = ["inputs"] if len(nodes) == 1 else [node.name for node in nodes]
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"it holds more than the limit of {MAX_BYTES:,} bytes")
        with np.load(file, allow_pickle=False) as arrays:
            for key in keys:
                if key not in arrays:
                    raise InputError(f"it should hold the array {key!r}, but holds {', '.join(arrays) or 'none'}")
            return [arrays[key] for key in keys], arrays.get("labels")
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, OSError, EOFError) as error:
        raise InputError(f"it is not a readable .npz file: {error}") from None


def _read_table(file: Path, nodes: list[Node]) -> tuple[list[Array], Array | None]:
    """A column for each input value in order, and optionally one called label."""
    sizes = [node.result.size for node in nodes]
    sheet = _find_sheet(file, sum(sizes))
    columns = {name: sheet.numbers(name) for name in sheet.columns}
    for name, values in columns.items():
        if None in values:
            raise sheet.error(values.index(None), name, "it has no value")
    label = next((name for name in columns if fold(name) in _LABEL_COLUMNS), None)
    labels = None if label is None else np.array(columns.pop(label), np.float64)
    return np.split(np.array(list(columns.values()), np.float64).T, np.cumsum(sizes)[:-1], axis=1), labels


def _find_sheet(file: Path, values: int) -> Sheet:
    """From a header that names each value, or from a first row of numbers. An unnamed column is left out."""
    nearest: list[str] = []
    for delimiter, read in readings(file):
        rows = enumerate(read(), 1)
        widest = 0
        for line, row in islice(rows, HEADER_WITHIN):
            names = [str(clean(cell)).lstrip("# ") for cell in row]
            inputs = [name for name in names if name and fold(name) not in _LABEL_COLUMNS]
            is_first = widest < len(row)  # of its width
            is_numeric = all(map(is_number, filter(None, names)))
            counts_up = values > 1 and inputs == list(map(str, range(values)))  # as pandas names an array's columns
            if len(inputs) == values and (not is_numeric or (is_first and counts_up)):
                return sheet_from(file, names, rows, delimiter)
            if len(inputs) == len(row) == values and is_first:
                return sheet_from(file, [f"{n + 1}" for n in range(values)], chain([(line, row)], rows), delimiter)
            if is_first:
                widest = len(row)
                nearest = max(nearest, inputs, key=len)
    shown = f"{', '.join(nearest):.200}"
    raise InputError(
        f"the network takes {values:,} values, but the table has {len(nearest):,} columns of inputs: {shown}"
    )


def _as_cases(values: Array, node: Node) -> Array:
    """Flat cases are taken as they come. Any other shape must be the network's, or an image could be transposed."""
    tensor = node.result
    if values.dtype.kind not in "fiub" or not values.ndim:
        raise InputError(f"its inputs should be an array of numbers, but are {values.dtype} {list(values.shape)}")
    lengths, wanted = ([length for length in shape if length != 1] for shape in (values.shape[1:], tensor.shape))
    if lengths != wanted and not (len(lengths) == 1 and math.prod(lengths) == tensor.size):
        raise InputError(
            f"each case has the shape {list(values.shape[1:])}, but the network takes {list(tensor.shape)}"
        )
    real = values.reshape(len(values), *tensor.shape)
    if not (np.abs(real) <= np.finfo(np.float32).max).all():
        raise InputError("an input is NaN or infinite")
    if tensor.is_float:
        return in_type_of(node, real)
    bounds = np.iinfo(tensor.type)
    if values.dtype.kind == "f" and tensor.quantisation:
        if not (real % 1).any():
            raise InputError(
                f"its inputs are whole numbers stored as floats; store the network's steps as {tensor.type}"
            )
        return in_type_of(
            node, np.clip(real / tensor.quantisation.scale + tensor.quantisation.zero, bounds.min, bounds.max)
        )
    if (real % 1).any() or real.min() < bounds.min or real.max() > bounds.max:
        raise InputError(f"its inputs do not fit the network's type, {tensor.type}")
    return real.astype(tensor.type)


def _as_classes(labels: Array, count: int, outputs: int) -> Array:
    """From a class for each case, or a row in which its place is the largest."""
    if labels.dtype.kind in "fiub" and labels.shape == (count, outputs) and outputs > 1:
        return labels.argmax(axis=1)
    classes = labels.ravel()
    if outputs < 2 or classes.shape != (count,) or not np.isin(classes, np.arange(outputs)).all():
        raise InputError(f"labels should give each case the number of its top output, from 0 to {outputs - 1}")
    return classes.astype(np.int64)
