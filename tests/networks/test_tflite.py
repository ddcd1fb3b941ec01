"""Each TFLite operator: in int8 bit for bit with TFLite Micro, and in floats against LiteRT."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tflite_cases import IN_BOTH, Case

from dse import InputError
from dse.evaluators.networks.readers.tflite import runtime
from dse.evaluators.networks.reading import read_network
from dse.evaluators.networks.refusals import list_faults, unread_nodes


@pytest.mark.skipif(not find_spec("tflite_micro"), reason="TFLite Micro is not built for this machine")
@pytest.mark.parametrize("kind", [*IN_BOTH, "QUANTIZE"])
def test_int8_is_tflite_micros(kind):
    for seed in range(12):
        reading = Case(seed, "int8").read(kind)
        assert not reading.graph.opaque and reading.check.startswith("agrees with TFLite Micro bit for bit"), seed


@pytest.mark.parametrize("kind", [*IN_BOTH, "RESIZE_BILINEAR", "GELU", "LOG_SOFTMAX", "SQUARED_DIFFERENCE"])
def test_floats_are_literts(kind):
    for seed in range(5):
        reading = Case(seed, "float32").read(kind)
        assert not reading.graph.opaque and reading.check.startswith("agrees with LiteRT"), seed


def test_where_tflite_micro_is_absent_litert_checks_int8(monkeypatch):
    monkeypatch.setattr(runtime, "find_spec", lambda _: None)
    for kind in IN_BOTH:
        assert Case(0, "int8").read(kind).check.startswith("agrees with LiteRT")


def test_keras_flattening_with_a_free_batch_is_folded_and_its_transposes_cancel():
    case = Case(0, "float32")
    writer = case.writer
    image = case.build("CONV_2D")
    size = int(np.prod(writer.graph.tensors[image].shape))
    shape = writer.add("SHAPE", [image], writer.tensor([4], "int32"), "Shape", outType=2)
    ends = [writer.constant([value]) for value in (0, 1, 1)]
    batch = writer.add("STRIDED_SLICE", [shape, *ends], writer.tensor([], "int32"), "StridedSlice", shrinkAxisMask=1)
    lengths = writer.add("PACK", [batch, writer.constant(size)], writer.tensor([2], "int32"), "Pack", valuesCount=2)
    flat = writer.add("RESHAPE", [image, lengths], case.result((1, size)))
    scores = writer.add("FULLY_CONNECTED", [flat, *case.numbers((3, size), 0)], case.result((1, 3)), "FullyConnected")
    reading = read_network(writer.write(scores))
    graph = reading.graph
    assert [graph.nodes[index].operator.kind for index in graph.layers] == ["Transpose", "Conv", "Reshape", "Dense"]
    assert len(reading.passes["fold constants and shape arithmetic"]) == 3


def test_what_is_not_supported_is_listed():
    case = Case(0, "float32")
    writer = case.writer
    weight = writer.constant(np.ones((2, 168), "i1"), 0.1)
    hybrid = writer.add(
        "FULLY_CONNECTED",
        [writer.add("SIN", [case.x], case.result()), weight, -1],
        case.result((1, 2)),
        "FullyConnected",
    )
    graph = read_network(writer.write(hybrid)).graph
    assert list_faults(graph, unread_nodes(graph)).split("\n") == [
        "- SIN at 't2': it is not supported",
        "- FULLY_CONNECTED at 't3': it is not supported: with dynamic-range quantisation; convert the network to "
        "full int8, or to floats",
    ]


@settings(max_examples=250)
@given(st.sampled_from(IN_BOTH), st.sampled_from(["int8", "float32"]), st.integers(0, 10**6))
def test_a_damaged_file_is_read_or_refused(kind, type, seed):
    case, rng = Case(0, type), np.random.default_rng(seed)
    file = case.writer.write(case.build(kind))
    content = np.fromfile(file, np.uint8)
    content[rng.integers(len(content), size=2)] = rng.choice([0, 1, 2, 3, 9, 127, 128, 255], 2)
    content[: rng.choice([len(content)] * 9 + [rng.integers(len(content))])].tofile(file)
    try:
        reading = read_network(file)
    except InputError as error:
        assert str(error).startswith("g.tflite: ")
    else:
        assert reading.graph.opaque or reading.check.startswith(("agrees", "not run"))
