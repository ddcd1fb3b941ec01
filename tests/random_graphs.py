"""Random ONNX graphs, as exporters and converters might write them."""

import numpy as np
from network_files import OnnxWriter

from dse.evaluators.networks.readers.onnx.runtime import open_session

PLAIN = ["Relu", "Sigmoid", "Tanh", "Softplus", "Abs", "Neg", "Selu", "HardSigmoid"]


class RandomGraph:
    """ONNX Runtime gives each new tensor's shape, so nothing here repeats the reader's rules."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.writer = OnnxWriter(self.pick(7, 9, 10, 11, 12, 13, 17, 18, 20, 21))
        self.opset = self.writer.opset
        self.inputs, self.shapes = {}, {}
        for _ in range(self.pick(1, 1, 2)):
            shape = [1, *(self.pick(1, 2, 4, 6, 7) for _ in range(self.pick(2, 3, 3)))]
            name = self.writer.input([self.pick(1, "batch", -1), *shape[1:]])
            self.inputs[name], self.shapes[name] = self.normal(*shape), tuple(shape)
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for _ in range(self.rng.integers(3, 14)):
            x = self.pick(*[list(self.shapes)[-1]] * 3, self.pick(*self.shapes))
            y = self.pick(*steps)(x, self.shapes[x])
            if y is not None:
                self.shapes[y] = self.theirs(y)[0].shape
        self.outputs = list(dict.fromkeys([list(self.shapes)[-1], self.pick(*list(self.shapes)[-3:])]))

    def theirs(self, *names):
        return open_session(self.writer.model(*names).SerializeToString(), optimised=False).run(None, self.inputs)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def window(self, lengths, dilations=(1,)):
        dilation = [self.pick(*dilations) for _ in lengths]
        size = [int(self.rng.integers(1, min((n - 1) // d + 1, 3) + 1)) for n, d in zip(lengths, dilation, strict=True)]
        options = {"kernel_shape": size, "strides": [self.pick(1, min(2, k)) for k in size]}
        if max(dilation) > 1:
            options["dilations"] = dilation
        elif self.pick(False, False, True):
            return options | {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        return options | {"pads": [self.pick(0, k // 2) for k in size * 2]}

    def add_convolution(self, x, shape):
        if len(shape) in (3, 4):
            groups = self.pick(*(g for g in (1, 1, 2, shape[1]) if shape[1] % g == 0))
            window, filters = self.window(shape[2:], (1, 1, 2)), groups * self.pick(1, 2, 3)
            weight = self.normal(filters, shape[1] // groups, *window["kernel_shape"]) / 2
            return self.writer.add("Conv", x, weight, *self.pick([], [self.normal(filters)]), group=groups, **window)
        return None

    def add_convolution_with_channels_last(self, x, shape):
        if len(shape) in (3, 4):
            order = [0, len(shape) - 1, *range(1, len(shape) - 1)]
            y = self.add_convolution(self.writer.add("Transpose", x, perm=order), [shape[axis] for axis in order])
            return self.writer.add("Transpose", y, perm=np.argsort(order).tolist())
        return None

    def add_pool(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        kind, window = self.pick("Max", "Average"), self.window(shape[2:])
        if self.opset >= 10 and "pads" in window:
            window["ceil_mode"] = self.pick(0, 1)
        if kind == "Average":
            window["count_include_pad"] = self.pick(0, 1)
        if self.pick(False, False, True):
            return self.writer.add(f"Global{kind}Pool", x)
        return self.writer.add(f"{kind}Pool", x, **window)

    def add_dense(self, x, shape):
        if self.pick(True, False):
            return self.writer.add("MatMul", x, self.normal(shape[-1], 4) / 2)
        terms, turned = int(np.prod(shape[1:])), self.pick(0, 1)
        weight = self.normal(*((3, terms) if turned else (terms, 3))) / terms**0.5
        factors = self.pick({}, {"alpha": 0.5, "beta": 2.0})
        return self.writer.add("Gemm", self.writer.add("Flatten", x), weight, self.normal(3), transB=turned, **factors)

    def add_normalisation(self, x, shape):
        if self.opset >= 17 and shape[-1] > 2 and self.pick(True, False):
            return self.writer.add(
                "LayerNormalization", x, self.normal(shape[-1]), self.normal(shape[-1]), epsilon=0.01
            )
        scale = self.pick(np.abs, np.positive)(self.normal(shape[1]))
        shift, mean, deviation = (self.normal(shape[1]) for _ in range(3))
        return self.writer.add("BatchNormalization", x, scale, shift, mean, deviation**2 + 0.3)

    def add_activation(self, x, shape):
        newer = [kind for kind, since in (("HardSwish", 14), ("Mish", 18), ("Gelu", 20)) if self.opset >= since]
        kind = self.pick(*PLAIN, *newer, "LeakyRelu", "Elu")
        return self.writer.add(kind, x, **({"alpha": 0.3} if kind in ("LeakyRelu", "Elu") else {}))

    def add_clip(self, x, shape):
        if self.opset < 11:
            return self.writer.add("Clip", x, min=-0.5, max=0.7)
        return self.writer.add("Clip", x, self.pick(None, np.float32(-0.5)), np.float32(0.7))

    def add_gate(self, x, shape):
        gated = x
        for kind in self.pick(["Sigmoid"], ["Softplus", "Tanh"], ["Tanh"], ["HardSigmoid"]):
            gated = self.writer.add(kind, gated)
        return self.writer.add("Mul", *self.pick((x, gated), (gated, x)))

    def add_softmax(self, x, shape):
        return self.writer.add(self.pick("Softmax", "LogSoftmax"), x, axis=int(self.rng.integers(1, len(shape))))

    def add_arithmetic_with_a_constant(self, x, shape):
        lengths = [self.pick(1, 1, length) for length in shape][self.rng.integers(len(shape) + 1) :]
        kind, constant = self.pick("Add", "Sub", "Mul", "Div", "PRelu"), self.normal(*lengths)
        if kind in ("Div", "PRelu"):
            return self.writer.add(kind, x, constant + np.sign(constant))
        return self.writer.add(kind, *self.pick((x, constant), (constant, x)))

    def add_branches(self, x, shape):
        other = self.pick(*(name for name, own in self.shapes.items() if own == shape))
        if self.pick(True, False):
            return self.writer.add(self.pick("Add", "Sub", "Mul", "Max", "Min", "Mean"), x, other)
        return self.writer.add("Concat", x, other, axis=int(self.rng.integers(1, len(shape))))

    def add_mean(self, x, shape):
        axes, kind = [int(self.rng.integers(1, len(shape)))], self.pick("ReduceMean", "ReduceMax")
        kept = int(len(shape) < 3 or self.pick(0, 1))
        if self.opset < 18:
            return self.writer.add(kind, x, axes=axes, keepdims=kept)
        return self.writer.add(kind, x, axes, keepdims=kept)

    def add_split(self, x, shape):
        axis = int(np.argmax(shape))
        if shape[axis] < 2:
            return None
        if self.opset >= 18:
            return self.pick(*self.writer.add("Split", x, results=2, axis=axis, num_outputs=2))
        sizes = [1, shape[axis] - 1]
        if self.opset < 13:
            return self.pick(*self.writer.add("Split", x, results=2, axis=axis, split=sizes))
        return self.pick(*self.writer.add("Split", x, sizes, results=2, axis=axis))

    def add_slice(self, x, shape):
        axis = int(self.rng.integers(1, len(shape)))
        if self.opset < 10:
            return self.writer.add("Slice", x, starts=[-2], ends=[99], axes=[axis])
        start, end, step = self.pick((-2, 99, 1), (0, 2**62, 2), (99, -99, -1), (-1, -(2**62), -2))
        return self.writer.add("Slice", x, [start], [end], [axis - len(shape) * (self.opset > 10)], [step])

    def add_pad(self, x, shape):
        mode = self.pick("constant", "edge", "reflect")
        pads = [self.pick(0, 1) if length > 1 else 0 for length in shape * 2]
        if self.opset < 11:
            return self.writer.add("Pad", x, pads=pads, mode=mode, value=0.5)
        return self.writer.add("Pad", x, pads, np.float32(0.5), mode=mode)

    def add_resize(self, x, shape):
        if len(shape) != 4 or np.prod(shape) > 2000:
            return None
        mode, scales = self.pick("nearest", "linear"), np.array([1, 1, self.pick(1, 2, 3), self.pick(1.5, 2)], "f")
        if self.opset < 9:
            return self.writer.add("Upsample", x, scales=scales.tolist(), mode=mode)
        if self.opset < 11:
            return self.writer.add("Upsample" if self.opset == 9 else "Resize", x, scales, mode=mode)
        rule = self.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
        rounding = self.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        sizes = [*shape[:2], self.pick(1, 3, 8), self.pick(2, 5, 12)]
        given = [np.zeros(0, "f"), scales] if rule == "asymmetric" else [np.zeros(0, "f"), np.zeros(0, "f"), sizes]
        return self.writer.add(
            "Resize", x, *given, mode=mode, coordinate_transformation_mode=rule, nearest_mode=rounding
        )

    def add_transpose(self, x, shape):
        return self.writer.add("Transpose", x, perm=[0, *(1 + self.rng.permutation(len(shape) - 1)).tolist()])

    def add_reshape(self, x, shape):
        """As torch writes `x.view(x.size(0), ...)`."""
        batch = self.writer.add("Gather", self.writer.add("Shape", x), [0])
        rest = self.pick(
            [-1],
            [shape[1], -1],
            [-1, shape[-1]],
            [shape[1], 1, -1],
            [length for length in shape[1:] if length > 1] or [1],
        )
        return self.writer.add("Reshape", x, self.writer.add("Concat", batch, rest, axis=0))
