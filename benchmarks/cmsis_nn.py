"""An int8 graph as a bare program that calls CMSIS-NN's kernels as TFLite Micro does, without its interpreter."""

import math

import numpy as np

from dse.evaluators.codegen.integer_functions import code_bounds
from dse.evaluators.networks.fixed_point import Multiplier

SCRATCH_BYTES = 32_768
SUM_HEADROOM = 20


def sources(graph):
    """Its tensors have their channels last, so a transposition or a reshape is only another name."""
    program = Program(graph)
    for index in graph.layers:
        program.add(index, graph.nodes[index])
    return {"peer.c": program.text()}


def braces(*values):
    return "{" + ", ".join(map(str, values)) + "}"


def dims(shape):
    """From [batch, channel, row, column]."""
    batch, channels, rows, columns = shape
    return braces(batch, rows, columns, channels)


def activation(node):
    low, high = code_bounds(node)
    return braces(low - 128, high - 128)


def zero(node):
    return node.result.quantisation.zero


def scale(node):
    return node.result.quantisation.scale


class Program:
    def __init__(self, graph):
        self.graph = graph
        [first] = graph.inputs
        self.names = {first: "input"}
        self.declarations = [f"_Alignas(8) int8_t input[{graph.nodes[first].result.size}];"]
        self.calls = []

    def text(self):
        context = f"static _Alignas(8) int8_t scratch[{SCRATCH_BYTES}];\n"
        context += f"static const cmsis_nn_context context = {{scratch, {SCRATCH_BYTES}}};"
        body = ["void entry(void)", "{", *self.calls, "}"]
        return "\n".join(['#include "arm_nnfunctions.h"', context, *self.declarations, *body, ""])

    def add(self, index, node):
        kind = node.operator.kind
        if kind in ("Reshape", "Transpose"):
            self.names[index] = self.names[node.operands[0]]
            return
        self.names[index] = "output" if index in self.graph.outputs.values() else f"tensor_{index}"
        self.declarations.append(f"_Alignas(8) int8_t {self.names[index]}[{node.result.size}];")
        write = {
            "Conv": self.convolution,
            "Dense": self.dense,
            "Add": self.addition,
            "AveragePool": self.pool,
            "Softmax": self.softmax,
        }[kind]
        function, *arguments = write(node, *self.graph.operands_of(node), result=self.names[index])
        self.calls.append(f"{function}({', '.join(map(str, arguments))});")

    def constant(self, c_type, text, suffix=""):
        name = f"constant_{len(self.declarations)}"
        self.declarations.append(f"static _Alignas(4) const {c_type} {name}{suffix} = {text};")
        return name

    def array(self, c_type, values):
        return self.constant(c_type, braces(*np.ravel(values).tolist()), "[]")

    def record(self, c_type, text):
        return "&" + self.constant(f"cmsis_nn_{c_type}", text)

    def multipliers(self, node, x, weights):
        by = Multiplier.of(scale(x) * np.array(weights.result.quantisation.scales) / scale(node))
        filters = node.shape[1]
        return [f"(int32_t *){self.array('int32_t', np.resize(part, filters))}" for part in (by.mantissa, by.shift)]

    def layer_arguments(self, node, x_dims, weight_dims, weights, result_dims):
        """What follows a layer's parameters, but for its result."""
        biases = self.graph.weights[node.operands[2]]
        return [
            *(self.record("dims", x_dims), self.names[node.operands[0]]),
            *(self.record("dims", weight_dims), self.array("int8_t", weights)),
            *(self.record("dims", braces(1, 1, 1, len(biases))), self.array("int32_t", biases)),
            self.record("dims", result_dims),
        ]

    def convolution(self, node, x, weights, _biases, result):
        window = node.operator.window
        tiles = [braces(*reversed(pair)) for pair in (window.strides, window.pads_before, window.dilations)]
        values = self.graph.weights[node.operands[1]]
        if node.operator.groups > 1:
            function, values = "arm_depthwise_conv_wrapper_s8", values.transpose(1, 2, 3, 0)
            parameters = self.record("dw_conv_params", braces(-zero(x), zero(node), 1, *tiles, activation(node)))
        else:
            function, values = "arm_convolve_wrapper_s8", values.transpose(0, 2, 3, 1)
            parameters = self.record("conv_params", braces(-zero(x), zero(node), *tiles, activation(node)))
        scaling = self.record("per_channel_quant_params", braces(*self.multipliers(node, x, weights)))
        rest = self.layer_arguments(node, dims(x.shape), braces(*values.shape), values, dims(node.shape))
        return function, "&context", parameters, scaling, *rest, result

    def dense(self, node, x, weights, _biases, result):
        filters, terms = weights.shape
        parameters = self.record("fc_params", braces(-zero(x), 0, zero(node), activation(node)))
        is_per_channel = int(len(weights.result.quantisation.scales) > 1)
        scaling = self.record("quant_params", braces(*self.multipliers(node, x, weights), is_per_channel))
        shapes = braces(1, 1, 1, terms), braces(terms, 1, 1, filters)
        rest = self.layer_arguments(node, *shapes, self.graph.weights[node.operands[1]], braces(1, 1, 1, filters))
        return "arm_fully_connected_wrapper_s8", "&context", parameters, scaling, *rest, result

    def addition(self, node, first, second, result):
        common = 2 * max(scale(first), scale(second))
        arguments = [self.names[operand] for operand in node.operands]
        for operand in (first, second):
            by = Multiplier.of(scale(operand) / common)
            arguments += [-zero(operand), by.mantissa, by.shift]
        by = Multiplier.of(common / (2**SUM_HEADROOM * scale(node)))
        low, high = (code - 128 for code in code_bounds(node))
        rest = [zero(node), by.mantissa, by.shift, low, high, node.result.size]
        return "arm_elementwise_add_s8", *arguments, SUM_HEADROOM, result, *rest

    def pool(self, node, x, result):
        window = node.operator.window
        tiles = [braces(*reversed(pair)) for pair in (window.strides, window.pads_before)]
        parameters = self.record("pool_params", braces(*tiles, activation(node)))
        shapes = [self.record("dims", each) for each in (dims(x.shape), braces(1, *window.sizes, 1), dims(node.shape))]
        return "arm_avgpool_s8", "&context", parameters, shapes[0], self.names[node.operands[0]], *shapes[1:], result

    def softmax(self, node, x, result):
        by = Multiplier.of(min(node.operator.beta * scale(x) * 2**26, 2**31 - 1))
        *outer, length = x.shape
        rest = [math.prod(outer), length, by.mantissa, by.shift, -by.radius(5)]
        return "arm_softmax_s8", self.names[node.operands[0]], *rest, result
