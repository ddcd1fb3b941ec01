"""ONNX's own tests of each operator: a case passes, or is refused by name. None gives a wrong value."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from dse import InputError
from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.readers.onnx import layers, quantised, shaping
from dse.evaluators.networks.reading import NetworkFiles, load_graph
from dse.evaluators.networks.refusals import list_faults, unread_nodes

SUPPORTED = layers.translations() | shaping.translations() | quantised.translations()


def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        every = collect_testcases(None)
    return [case for case in every if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in SUPPORTED]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case, flowing):
    """The first `flowing` inputs stay inputs, and the others become constants, as weights and shapes are."""
    [(inputs, expected)] = case.data_sets
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for value, given in list(zip(model.graph.input, inputs, strict=True))[flowing:]:
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(as_array(given)), value.name))
    onnx.save(model, "case.onnx")
    shapes = {
        v.name: np.shape(as_array(x))
        for v, x in zip(model.graph.input[:flowing], inputs, strict=False)
        if x is not None and not isinstance(x, list)
    }
    try:
        graph = load_graph(NetworkFiles(Path("case.onnx"), ".onnx", shapes=shapes))
    except InputError as error:
        assert "the input" in str(error), f"{case.name}: {error}"
        return "refused"
    if graph.opaque:
        assert model.graph.node[0].op_type in list_faults(graph, unread_nodes(graph))
        return "refused"
    for ours, theirs in zip(run(graph, list(map(as_array, inputs[:flowing]))), map(as_array, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), case.name
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=case.rtol, atol=max(case.atol, 1e-6), err_msg=case.name)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=case.name)
    return "passed"


@pytest.mark.slow
def test_every_case_passes_or_is_refused_by_name():
    found = cases()
    outcomes = {case.name: outcome(case, flowing=1) for case in found}
    for case in found:
        outcome(case, flowing=len(case.data_sets[0][0]))
    passing = {case.model.graph.node[0].op_type for case in found if outcomes[case.name] == "passed"}
    assert passing == {case.model.graph.node[0].op_type for case in found}
    counts = Counter(outcomes.values())
    manual = (Path(__file__).parents[2] / "docs/networks.md").read_text()
    assert f"{counts['passed']} pass and {counts['refused']} are refused" in " ".join(manual.split())
