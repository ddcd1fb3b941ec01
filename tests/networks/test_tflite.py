"""Each TFLite operator: in int8 bit for bit with TFLite Micro, and in floats against LiteRT."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from network_files import TfliteWriter

from dse import InputError
from dse.evaluators.networks.readers.tflite import runtime
from dse.evaluators.networks.reading import read_network
from dse.evaluators.networks.refusals import list_faults, unread_nodes

IMAGE = (1, 7, 6, 4)


class Case:
    """One operator on a random image, with random scales."""

    def __init__(self, seed, type):
        self.rng, self.type, self.writer = np.random.default_rng(seed), type, TfliteWriter()
        self.quantised = type == "int8"
        self.grid = self.random_grid()
        self.x = self.writer.input(IMAGE, type, *self.grid)
        self.fused = self.pick(0, 1, 2, 3)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def random_grid(self, around=0.05):
        if not self.quantised:
            return ()
        return np.float32(around * np.exp(self.rng.uniform(-1.5, 1.5))), self.rng.integers(-128, 128)

    def result(self, shape=IMAGE, grid=None):
        return self.writer.tensor(shape, self.type, *(grid if grid and self.quantised else self.random_grid()))

    def other(self, shape):
        if not self.quantised:
            return self.writer.constant(self.rng.normal(size=shape).astype("f"))
        return self.writer.constant(self.rng.integers(-128, 128, shape).astype("i1"), *self.random_grid(0.01))

    def numbers(self, shape, axis):
        filters = shape[axis]
        if not self.quantised:
            return [self.other(shape), self.other([filters])]
        scales = self.rng.uniform(0.0003, 0.003, self.pick(1, filters)).astype("f")
        weight = self.writer.constant(self.rng.integers(-127, 128, shape).astype("i1"), scales, axis=axis)
        return [
            weight,
            self.writer.constant(self.rng.integers(-3000, 3000, filters).astype("i4"), scales * self.grid[0]),
        ]

    def window(self, filters, dilation=1):
        same, stride = self.pick(True, False), self.pick(1, 2)
        spans = 2 * dilation + 1, 2
        lengths = [-(-n // stride) if same else (n - k) // stride + 1 for n, k in zip(IMAGE[1:3], spans, strict=True)]
        options = {
            "padding": int(not same),
            "strideH": stride,
            "strideW": stride,
            "fusedActivationFunction": self.fused,
        }
        return (1, *lengths, filters), options

    def build(self, kind):
        add, x, constant = self.writer.add, self.x, self.writer.constant
        match kind:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                dilation = self.pick(1, 2)
                shape, options = self.window(8, dilation)
                options |= {"dilationHFactor": dilation}
                if kind == "CONV_2D":
                    return add(kind, [x, *self.numbers((8, 3, 2, 4), 0)], self.result(shape), "Conv2D", **options)
                operands = [x, *self.numbers((1, 3, 2, 8), 3)]
                return add(kind, operands, self.result(shape), "DepthwiseConv2D", depthMultiplier=2, **options)
            case "FULLY_CONNECTED":
                operands = [x, *self.numbers((5, 168), 0)]
                return add(kind, operands, self.result((1, 5)), "FullyConnected", fusedActivationFunction=self.fused)
            case "MAX_POOL_2D" | "AVERAGE_POOL_2D":
                shape, options = self.window(4)
                return add(kind, [x], self.result(shape, self.grid), "Pool2D", filterHeight=3, filterWidth=2, **options)
            case "ADD" | "SUB" | "MUL":
                operands = [x, self.other(self.pick(IMAGE, (4,), (1, 1, 1, 4)))]
                return add(kind, operands, self.result(), kind.title(), fusedActivationFunction=self.fused)
            case "PRELU":
                return add(kind, [x, self.other((1, 1, 4))], self.result())
            case "MAXIMUM" | "MINIMUM":
                return add(kind, [x, self.writer.input(IMAGE, self.type, *self.grid)], self.result(grid=self.grid))
            case "RELU" | "ELU" | "HARD_SWISH":
                return add(kind, [x], self.result())
            case "RELU6":
                return add(kind, [x], self.result(grid=self.grid))
            case "LEAKY_RELU":
                return add(kind, [x], self.result(), "LeakyRelu", alpha=0.2)
            case "LOGISTIC" | "TANH":
                return add(kind, [x], self.result(grid=(1 / 256, -128) if kind == "LOGISTIC" else (1 / 128, 0)))
            case "SOFTMAX":
                return add(kind, [x], self.result(grid=(1 / 256, -128)), "Softmax", beta=self.pick(1.0, 0.5))
            case "MEAN" | "REDUCE_MAX":
                result = self.result((1, 4), self.grid if kind != "MEAN" else self.pick(self.grid, None))
                return add(kind, [x, constant([1, 2])], result, "Reducer")
            case "CONCATENATION":
                return add(kind, [x, x], self.result((1, 7, 6, 8), self.grid), "Concatenation", axis=-1)
            case "SPLIT":
                halves = [self.result((1, 7, 3, 4), self.grid) for _ in range(2)]
                return add(kind, [constant(2), x], halves, "Split", numSplits=2)
            case "PAD" | "MIRROR_PAD":
                operands = [x, constant([[0, 0], [1, 2], [0, 1], [0, 0]])]
                options = {"options": "MirrorPad", "mode": self.pick(0, 1)} if kind == "MIRROR_PAD" else {}
                return add(kind, operands, self.result((1, 10, 7, 4), self.grid), **options)
            case "SLICE":
                operands = [x, constant([0, 2, 0, 1]), constant([1, 3, -1, 2])]
                return add(kind, operands, self.result((1, 3, 6, 2), self.grid))
            case "STRIDED_SLICE":
                operands = [x, constant([0, -3, 5, 1]), constant([1, 0, 0, 2]), constant([1, 1, -2, 1])]
                return add(
                    kind, operands, self.result((1, 3, 3), self.grid), "StridedSlice", endMask=2, shrinkAxisMask=8
                )
            case "TRANSPOSE":
                return add(kind, [x, constant([0, 3, 1, 2])], self.result((1, 4, 7, 6), self.grid))
            case "RESIZE_NEAREST_NEIGHBOR" | "RESIZE_BILINEAR":
                flags = self.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
                options = "ResizeBilinear" if kind == "RESIZE_BILINEAR" else "ResizeNearestNeighbor"
                return add(kind, [x, constant([11, 12])], self.result((1, 11, 12, 4), self.grid), options, **flags)
            case "QUANTIZE":
                real = add("DEQUANTIZE", [add(kind, [x], self.result())], self.writer.tensor(IMAGE))
                return add(kind, [real], self.result())
            case "GELU":
                return add(kind, [x], self.result(), "Gelu", approximate=self.pick(True, False))
            case "LOG_SOFTMAX":
                return add(kind, [x], self.result())
            case "SQUARED_DIFFERENCE":
                return add("RSQRT", [add(kind, [x, self.other((4,))], self.result())], self.result())

    def read(self, kind):
        return read_network(self.writer.write(self.build(kind)))


IN_BOTH = [
    *(
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "FULLY_CONNECTED",
        "MAX_POOL_2D",
        "AVERAGE_POOL_2D",
        "ADD",
        "SUB",
        "MUL",
        "PRELU",
    ),
    *("MAXIMUM", "MINIMUM", "RELU", "RELU6", "ELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "TANH", "SOFTMAX", "MEAN"),
    *("REDUCE_MAX", "CONCATENATION", "SPLIT", "PAD", "MIRROR_PAD", "SLICE", "STRIDED_SLICE", "TRANSPOSE"),
    "RESIZE_NEAREST_NEIGHBOR",
]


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
