"""Darknet's layers as a graph. Its outputs are what the [yolo] layers take, or else the last layer's."""

from functools import partial
from pathlib import Path

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Label
from dse.evaluators.networks.limits import MAX_VALUES, require_tensor_fits, require_within
from dse.evaluators.networks.operators.elementwise import Activation, Add, LeakyRelu
from dse.evaluators.networks.operators.moving import Concat, Resize, Slice
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.operators.statistics import BatchNorm, Mean, Softmax
from dse.evaluators.networks.operators.windows import MaxPool, Window
from dse.evaluators.networks.readers.darknet.cfg import CfgSection, read_sections
from dse.evaluators.networks.readers.darknet.runtime import EPSILON, open_opencv
from dse.evaluators.networks.readers.parsed import Parsed
from dse.evaluators.networks.tensors import Array, Tensor

_LAYERS = ("convolutional", "maxpool", "avgpool", "route", "shortcut", "upsample", "dropout", "softmax", "cost", "yolo")
# Options that change inference and that we do not run, each with its harmless value.
_UNSUPPORTED = {
    "letter_box": "0", "dilation": "1", "antialiasing": "0", "maxpool_depth": "0", "binary": "0", "xnor": "0",
    "flipped": "0", "sway": "0", "rotate": "0", "stretch": "0", "coordconv": "0", "weights_type": "none", "scale": "1",
    "share_index": None, "stride_x": None, "stride_y": None, "dontload": "0", "dontloadscales": "0", "tree": None,
    "temperature": "1", "spatial": "0",
}  # fmt: skip
_FAULTS_SHOWN = 40


def parse_darknet(text: str, weights: Path | None = None) -> Parsed:
    """Without weights, batch normalisation counts as folded."""
    sections = read_sections(text)
    _refuse_unsupported(sections)
    layers = _Layers(sections, with_statistics=weights is not None)
    if weights is None:
        return Parsed(layers.graph(), "Darknet, without weights", None)
    numbers = layers.load(weights)
    return Parsed(layers.graph(), "Darknet", partial(open_opencv, sections, numbers, layers.variances))


def _activations() -> dict[str, Activation | None]:
    named = {name: kind() for name, kind in Activation.named_in("darknet").items()}
    return {"linear": None, "leaky": LeakyRelu(0.1), **named}


def _refuse_unsupported(sections: list[CfgSection]) -> None:
    activations = _activations()
    faults = []
    for section in sections:
        where = f"- line {section.line}, [{section.name}]"
        options = section.options
        if section is not sections[0] and section.name not in _LAYERS:
            faults.append(f"{where}: unknown layer")
        elif options.get("activation", "linear") not in activations:
            faults.append(f"{where}: unknown activation {options['activation']!r:.40}")
        for key, harmless in _UNSUPPORTED.items():
            if options.get(key, harmless) != harmless:
                faults.append(f"{where}: the option {key} is not supported")
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"- and {len(faults) - _FAULTS_SHOWN:,} more"]
    if faults:
        known = f"We run the layers {', '.join(_LAYERS)}, and the activations {', '.join(activations)}."
        raise InputError("\n".join(["these parts are not supported:", *faults, known]))


class _Layers:
    def __init__(self, sections: list[CfgSection], with_statistics: bool) -> None:
        net, *layers = sections
        self._builder = Builder()
        self._with_statistics = with_statistics
        self._stored: list[int] = []
        """The constants, in the order of the file of weights."""

        self._variance_nodes: set[int] = set()
        self.variances: list[slice] = []
        self._results: list[int] = []
        self._outputs: dict[str, int] = {}
        with net.named_in_errors():
            shape = 1, net.whole("channels", 3), net.whole("height"), net.whole("width")
            x = self._builder.input("image", Tensor(shape))
        for number, section in enumerate(layers):
            self._builder.name = f"{section.name} {number}"
            with section.named_in_errors():
                x = self._add(section, x)
            self._results.append(x)
            if section.name == "yolo":
                self._outputs[self._builder.name] = x
        if not layers:
            raise InputError("it has no layer")
        self._outputs = self._outputs or {"output": x}
        for name, index in self._outputs.items():
            self._builder.label(index, Label(name))
        require_within(sum(self._builder.nodes[index].result.size for index in self._stored), MAX_VALUES, "weights")

    def graph(self) -> Graph:
        return self._builder.finish(self._outputs)

    def load(self, file: Path) -> Array:
        """Returns all the file's numbers."""
        if not file.is_file():
            raise InputError(f"{file} does not exist")
        major, minor = np.resize(np.fromfile(file, "<i4", 2), 2).tolist()
        header = 20 if 10 * major + minor >= 2 else 16
        tensors = [self._builder.nodes[index].result for index in self._stored]
        size = file.stat().st_size
        needed = header + sum(tensor.bytes for tensor in tensors)
        if size != needed:
            cause = "it is cut short, or" if size < needed else "it"
            raise InputError(f"{file.name} has {size:,} bytes, not {needed:,}: {cause} belongs to another .cfg")
        numbers = np.fromfile(file, "<f4", offset=header)
        start = 0
        for index, tensor in zip(self._stored, tensors, strict=True):
            part = slice(start, start + tensor.size)
            start = part.stop
            self._builder.weights[index] = numbers[part].reshape(tensor.shape)
            if index in self._variance_nodes:
                self.variances.append(part)
        if not np.isfinite(numbers).all() or any((numbers[part] < 0).any() for part in self.variances):
            raise InputError(f"{file.name} holds NaN, infinity or a negative variance")
        return numbers

    def _add(self, section: CfgSection, x: int) -> int:
        builder = self._builder
        match section.name:
            case "convolutional":
                return self._activated(self._convolution(section, x), section.options.get("activation", "logistic"))
            case "maxpool":
                stride = section.whole("stride", 1)
                size = section.whole("size", stride)
                padding = section.whole("padding", size - 1)
                return builder.add(MaxPool(Window.even(2, size, stride, padding // 2, padding - padding // 2)), x)
            case "avgpool":
                return builder.add(Mean((2, 3)), x)
            case "route":
                parts = [self._group_of(section, source) for source in self._earlier(section, "layers")]
                return builder.add(Concat(1), *parts) if len(parts) > 1 else parts[0]
            case "shortcut":
                others = self._earlier(section, "from")
                if len(others) > 1 or builder.shape(others[0]) != builder.shape(x):
                    shapes = [list(builder.shape(index)[1:]) for index in (x, *others)]
                    raise InputError(f"can add only two layers of one shape, but these have {shapes}")
                return self._activated(builder.add(Add(), x, others[0]), section.options.get("activation", "linear"))
            case "upsample":
                return self._upsampled(x, section.whole("stride", 2))
            case "softmax":
                if builder.shape(x)[2:] != (1, 1) or section.whole("groups", 1) != 1:
                    raise InputError("it is supported only on one pixel, and in one group")
                return builder.add(Softmax(1), x)
        return x

    def _convolution(self, section: CfgSection, x: int) -> int:
        builder = self._builder
        filters, size, groups = section.whole("filters", 1), section.whole("size", 1), section.whole("groups", 1)
        channels = builder.shape(x)[1]
        if min(filters, size, groups) < 1 or channels % groups:
            raise InputError(f"filters, size and groups should be positive, and groups divide {channels} channels")
        padding = size // 2 if section.whole("pad", 0) else section.whole("padding", 0)
        conv = Conv(Window.even(2, size, section.whole("stride", 1), padding, padding), groups)
        bias = self._next_stored(filters)
        if not (section.whole("batch_normalize", 0) and self._with_statistics):
            return builder.add(conv, x, self._next_stored(filters, channels // groups, size, size), bias)
        scale, mean, variance = (self._next_stored(filters) for _ in range(3))
        self._variance_nodes.add(variance)
        sums = builder.add(conv, x, self._next_stored(filters, channels // groups, size, size))
        return builder.add(BatchNorm(EPSILON), sums, scale, bias, mean, variance)

    def _next_stored(self, *shape: int) -> int:
        self._stored.append(self._builder.placeholder(Tensor(shape)))
        return self._stored[-1]

    def _activated(self, x: int, name: str) -> int:
        activation = _activations()[name]
        return self._builder.add(activation, x) if activation else x

    def _earlier(self, section: CfgSection, key: str) -> list[int]:
        count = len(self._results)
        if not all(-count <= index < count for index in section.wholes(key)):
            raise InputError(f"{key}={section.options[key]} names no earlier layer")
        return [self._results[index] for index in section.wholes(key)]

    def _group_of(self, section: CfgSection, source: int) -> int:
        groups, group = section.whole("groups", 1), section.whole("group_id", 0)
        channels = self._builder.shape(source)[1]
        if not 0 <= group < groups or channels % groups:
            raise InputError(f"group {group} of {groups} does not fit its layers' channels")
        count = channels // groups
        return self._builder.add(Slice(1, group * count, count), source) if groups > 1 else source

    def _upsampled(self, x: int, stride: int) -> int:
        _, channels, *lengths = self._builder.shape(x)
        if stride < 1:
            raise InputError("stride should be positive")
        require_tensor_fits([channels, *(stride * length for length in lengths)])
        return self._builder.add(Resize.repeating(lengths, stride), x) if stride > 1 else x
