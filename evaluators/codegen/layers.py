"""The C functions of a dense layer or a convolution."""

import math
from dataclasses import dataclass
from functools import partial

from dse.evaluators.codegen import integer_functions as integers
from dse.evaluators.codegen.c_text import NAME, Functions, index, render, restrict
from dse.evaluators.codegen.choices import STORAGE_BYTES, Arithmetic, Tile, Tiling
from dse.evaluators.codegen.float_functions import activate
from dse.evaluators.codegen.layer_numbers import LayerNumbers
from dse.evaluators.codegen.primitives import CMaths, CValue, c_type
from dse.evaluators.codegen.steps import Product
from dse.evaluators.codegen.tiles import LayerPlan, Nest, TileFunction, geometry_of

_WEIGHT_TYPES = {"fp32": "float", "fp16": "uint16_t", "bf16": "uint16_t", "int8": "int8_t"}


@dataclass(frozen=True)
class _Form:
    """The primitives and types of a tile's sums."""

    width: str
    sum_type: str
    weight_type: str
    input_type: str
    weight: str
    input: str
    mad: str
    address: str = "&"  # empty where `input` takes a value


def plan_layer(step: Product, arithmetic: Arithmetic, tiling: Tiling, tile: Tile) -> LayerPlan:
    g = geometry_of(step)
    in_floats = not g.integer
    return LayerPlan(
        geometry=g,
        tile=tile,
        layout=tiling.layout,
        lanes=g.lanes_for(tiling.lanes, tiling.layout),
        sums=arithmetic.sums_for(g.terms) if g.dense and in_floats else 1,
        block=tiling.block,
        prefetch=tiling.prefetch,
        weight_bytes=STORAGE_BYTES[arithmetic.storage] if in_floats else 1,
        dsp=tiling.dsp,
    )


class LayerWriter:
    def __init__(
        self, step: Product, plan: LayerPlan, numbers: LayerNumbers, arithmetic: Arithmetic, functions: Functions
    ) -> None:
        self._step = step
        self._plan = plan
        self._numbers = numbers
        self._functions = functions
        g = self._geometry = plan.geometry
        self._width = "v" if plan.lanes > 1 else "s"
        self._form = _form(self._width, plan, arithmetic)
        number, element = ("int32_t", "uint8_t") if g.integer else ("float", "float")
        alone = restrict(is_portable=plan.lanes == 1 and not plan.dsp)
        self._types = {
            "w": f"const {'int8_t' if g.integer else _WEIGHT_TYPES[arithmetic.storage]} *",
            "b": f"const {number} *",
            "c": f"const {number} *",
            "x": f"const {element} *{alone}",
            "skip": f"const {element} *",
            "carried": f"float *{alone}",
            "y": f"{element} *{alone}",
        }
        self._finish_pointers = [] if g.integer else ["b"]
        if numbers.factors is not None:
            self._finish_pointers.append("c")
        if step.skip:
            self._finish_pointers.append("skip")
        self._finish = functions.define("finish", self._finish_text())

    def define(self) -> tuple[str, list[str]]:
        """The layer's function, and the pointers that it takes."""
        calls = []
        used = set()
        for nest in self._plan.nests():
            pointers = self._pointers(nest.function)
            used.update(pointers)
            calls.append((nest.loops, self._call(nest, pointers)))
        pointers = [name for name in self._types if name in used]
        g = self._geometry
        kind = "dense" if g.dense else "depthwise" if g.depthwise else "conv"
        text = render("layer.c.j2", name=NAME, parameters=self._parameters(pointers), calls=calls)
        return self._functions.define(f"{kind}_{g.terms * g.unit}x{g.groups * g.filters}", text), pointers

    def _parameters(self, pointers: list[str]) -> list[str]:
        return [self._types[name] + name for name in pointers]

    def _pointers(self, function: TileFunction) -> list[str]:
        needed = {"w", "x"} if function.runs else set()
        if function.finishes:
            needed |= {"b", "y", *self._finish_pointers}
        if function.resumes or not function.finishes:
            needed.add("carried")
        return [name for name in self._types if name in needed]

    def _call(self, nest: Nest, pointers: list[str]) -> str:
        function = nest.function
        arguments = []
        for name in pointers:
            at = index(nest.offsets[name], *((loop.variable, loop.strides[name]) for loop in nest.loops))
            if name == "b" and self._numbers.signed_biases_at:
                at += f" + (SIGNED_CODES * {self._numbers.signed_biases_at}U)"
            arguments.append(f"&{name}[{at}]")
        parameters = self._parameters(pointers)
        if function.has_rows:
            arguments.append(f"{nest.rows}U")
            parameters.append("size_t rows")
        start, finish = partial(self._start, function), partial(self._store, function)
        text = render(
            "tile.c.j2", name=NAME, parameters=parameters, tile=function, form=self._form, start=start, finish=finish
        )
        stem = f"tile_{function.pixels}x{function.vectors}x{function.lanes}"
        return f"{self._functions.define(stem, text)}({', '.join(arguments)})"

    def _start(self, function: TileFunction, pixel: int, vector: int, part: int) -> str:
        if function.resumes:
            return f"{self._width}_load(&carried[{function.carried_index(vector, part)}])"
        if not self._geometry.integer:
            return f"{self._width}_splat(0.0f)"
        row = function.column_classes[pixel] * self._geometry.groups * self._plan.padded
        return f"{self._width}_load_integer(&b[{index(row + vector * function.lanes)}])"

    def _store(self, function: TileFunction, pixel: int, vector: int) -> str:
        g = self._geometry
        first = vector * function.lanes
        offsets = {"b": first, "c": first, "skip": first + pixel * g.skip_strides[1] if g.skip_strides else 0}
        arguments = [f"sum{pixel}_{vector}_0", *(f"&{name}[{index(offsets[name])}]" for name in self._finish_pointers)]
        store = f"{self._width}_{'store_code' if g.integer else 'store'}"
        operands = f"&y[{index(first + pixel * g.y_strides[1])}], {self._finish}({', '.join(arguments)})"
        lanes = function.panel.last_lanes if vector == function.vectors - 1 else function.lanes
        if lanes == function.lanes or self._may_overrun():
            return f"{store}({operands})"
        return f"{store}_part({operands}, {lanes}U)"

    def _may_overrun(self) -> bool:
        """A buffer of the arena fills whole vectors."""
        result = self._step.result
        return self._geometry.dense and not result.buffer.name and result.buffer.size == math.prod(result.shape)

    def _finish_text(self) -> str:
        """From a sum to what is stored."""
        step = self._step
        maths = CMaths(self._width)
        value = self._in_integers(maths) if self._geometry.integer else self._in_floats(maths)
        if step.with_skip:
            value = step.with_skip(maths, value, maths.call("load_code" if self._geometry.integer else "load", "skip"))
        sum_type = self._form.sum_type
        parameters = ", ".join([f"{sum_type} sum", *self._parameters(self._finish_pointers)])
        body = "".join(f"    {line}\n" for line in (*maths.take_lines(), f"return {value.name};"))
        return f"INLINE {sum_type} {NAME}({parameters})\n{{\n{body}}}"

    def _in_floats(self, maths: CMaths) -> CValue:
        total = CValue(maths, "sum")
        if self._numbers.factors is not None:
            total = total * maths.call("load", "c")
        return activate(maths, self._step.node.activation, total + maths.call("load", "b"))

    def _in_integers(self, maths: CMaths) -> CValue:
        factors = self._numbers.factors
        assert factors is not None

        def row(number: int) -> CValue:
            return maths.call("load_integer", f"&c[{index(number * factors.shape[1])}]")

        by = integers.Rescaling(row(0) if factors[0].max() > 1 else None, row(1), row(2), row(3))
        return integers.to_code(maths, self._step.node, CValue(maths, "sum"), by)


def _form(width: str, plan: LayerPlan, arithmetic: Arithmetic) -> _Form:
    g = plan.geometry
    if g.integer and g.depthwise:
        ints = c_type("I", width)
        return _Form(width, ints, ints, ints, f"{width}_load_int8", f"{width}_load_code", f"{width}_imad")
    if g.integer:
        ints, weights, codes = (c_type(kind, width) for kind in "IWQ")
        return _Form(width, ints, weights, codes, f"{width}_quads", f"{width}_quad", f"{width}_dot")
    floats = c_type("F", width)
    weight = f"{width}_load" if arithmetic.storage == "fp32" else f"{width}_weight_{arithmetic.storage}"
    mad = f"{width}_{'fma' if arithmetic.fused else 'mad'}"
    if g.depthwise:
        return _Form(width, floats, floats, floats, weight, f"{width}_load", mad)
    return _Form(width, floats, floats, floats, weight, f"{width}_splat", mad, address="")
