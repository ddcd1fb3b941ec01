"""A TFLite file for each operator."""

import numpy as np
from network_files import TfliteWriter

from dse.evaluators.networks.reading import read_network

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
