"""A whole kernel: its steps' functions, its memory and its files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypedDict

from dse.evaluators.codegen.arena import plan_arena
from dse.evaluators.codegen.c_text import NAME, Functions, render
from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.codegen.layer_numbers import lay_out
from dse.evaluators.codegen.layers import LayerWriter, plan_layer
from dse.evaluators.codegen.pools import Pool, checksum, in_byte_order
from dse.evaluators.codegen.primitives import definitions
from dse.evaluators.codegen.schedule import Port, Schedule
from dse.evaluators.codegen.steps import IntegerSoftmax, Product, Step, Sweep, views_of
from dse.evaluators.codegen.sweeps import define_sweep
from dse.evaluators.codegen.views import C_TYPES, ELEMENT_BYTES, View
from dse.evaluators.networks.tensors import Array

_CRC_POLYNOMIAL = 0xEDB88320


@dataclass(frozen=True)
class Parameter:
    """Of `model_run`."""

    name: str
    c_type: str
    macro: str
    size: int
    description: str


@dataclass(frozen=True)
class Header:
    symbol: str
    inputs: list[Parameter]
    outputs: list[Parameter]
    reports_nan: bool

    @property
    def ports(self) -> list[Parameter]:
        return [*self.inputs, *self.outputs]

    @property
    def prototype(self) -> str:
        listed = [f"{'const ' if p in self.inputs else ''}{p.c_type} {p.name}[{p.macro}]" for p in self.ports]
        return f"void {self.symbol}_run({', '.join(listed)})"


@dataclass(frozen=True)
class _ArenaArray:
    type: str
    count: int
    has_codes: bool


class Work(TypedDict):
    """Of the layers in one call. Lanes that hold no filter count."""

    float_multiply_adds: int
    integer_multiply_adds: int
    vector_operations: int
    loaded_bytes: int  # of weights
    stored_bytes: int


class Kernel:
    def __init__(
        self,
        schedule: Schedule,
        arithmetic: Arithmetic,
        tiling: Tiling,
        symbol: str = "model",
        race: Sequence[Tile] = (),
    ) -> None:
        """It takes the schedule's pools for its own. With `race`, each step has one of those tiles, and the first
        input says which step runs."""
        self._schedule = schedule
        self._arithmetic = arithmetic
        self._tiling = tiling
        self._symbol = symbol
        self._is_race = bool(race)
        self.arena = plan_arena(schedule.steps)
        self.layers = {}
        self._numbers = {}
        for place, step in enumerate(schedule.steps):
            if isinstance(step, Product):
                plan = plan_layer(step, arithmetic, tiling, race[place] if race else tiling.tile(step.number))
                numbers = lay_out(step, plan, arithmetic.storage)
                arrays = {"w": numbers.weights, "b": numbers.biases, "c": numbers.factors}
                stored = {name: schedule.pools.add(array) for name, array in arrays.items() if array is not None}
                self.layers[place] = plan
                self._numbers[place] = numbers, stored
        self.pools: list[Pool] = schedule.pools.finish()

    @property
    def stored_bytes(self) -> int:
        return sum(pool.values.nbytes for pool in self.pools)

    def work(self) -> Work:
        work = Work(
            float_multiply_adds=0,
            integer_multiply_adds=0,
            vector_operations=0,
            loaded_bytes=0,
            stored_bytes=self.stored_bytes,
        )
        for plan in self.layers.values():
            g = plan.geometry
            rows, columns = g.places
            weights = g.groups * plan.padded * g.terms * g.unit
            work["integer_multiply_adds" if g.integer else "float_multiply_adds"] += rows * columns * weights
            work["vector_operations"] += rows * columns * weights // (plan.lanes * g.unit)
            work["loaded_bytes"] += rows * -(-columns // plan.tile.pixels) * weights * plan.weight_bytes
        return work

    def payload(self, inputs: Sequence[Array], big_endian: bool) -> bytes:
        """What the harness reads. Each input is [case, *its shape]."""
        cases = [x[case] for case in range(len(inputs[0])) for x in inputs]
        return b"".join(in_byte_order(part, big_endian) for part in (*(pool.values for pool in self.pools), *cases))

    def sources(self) -> dict[str, str]:
        """The .c and the .h."""
        functions, calls, _ = self._code
        read = {view.buffer for step in self._schedule.steps for view in views_of(step)}
        unused = [
            port.buffer.name for port in (*self._schedule.inputs, *self._schedule.outputs) if port.buffer not in read
        ]
        carried = max((plan.sums * plan.padded for plan in self.layers.values() if plan.blocks), default=0)
        lanes = self._tiling.lanes if any("v_" in text for text in functions) else 1
        code = self._render(
            "kernel.c.j2",
            functions=functions,
            calls=calls,
            arena=self._arena_array(),
            carried=carried,
            unused=unused,
            race=self._is_race,
            inline=self._tiling.inline,
            **definitions("".join(functions), lanes, self._tiling.dsp),
        )
        return {f"{self._symbol}.c": code, f"{self._symbol}.h": self._render("kernel.h.j2")}

    def harness_sources(self) -> dict[str, str]:
        return {**self.sources(), "glue.h": self._render("glue.h.j2")}

    def bare_sources(self) -> dict[str, str]:
        """A whole program, with an array for each of `port_names`."""
        weights = {f"{self._symbol}_weights.c": self.weights_source()}
        return {**self.sources(), **weights, "entry.c": self._render("entry.c.j2")}

    @property
    def port_names(self) -> tuple[list[str], list[str]]:
        """Of the inputs, and of the outputs."""
        inputs, outputs = self._schedule.inputs, self._schedule.outputs
        return [port.buffer.name for port in inputs], [port.buffer.name for port in outputs]

    def weights_source(self) -> str:
        return self._render("weights.c.j2", checksum=checksum(self.pools), remainders=_crc_remainders())

    def self_test(self, inputs: Sequence[Array], outputs: Sequence[Array], command: Sequence[str]) -> str:
        flags = " ".join(command).replace("*/", "* /").replace("/*", "/ *")  # they stand in a comment
        return self._render("self_test.c.j2", tables=[*inputs, *outputs], count=len(inputs[0]), flags=flags)

    def functions_by_node(self) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for step, function in zip(self._schedule.steps, self._code[2], strict=True):
            for name in filter(None, step.names):
                found.setdefault(name, {})[function] = None
        return {name: list(functions) for name, functions in found.items()}

    @cached_property
    def _code(self) -> tuple[list[str], list[str], list[str]]:
        """The functions' texts, and each step's call and function."""
        functions = Functions()
        steps = [self._define(place, step, functions) for place, step in enumerate(self._schedule.steps)]
        return (
            functions.texts(),
            [f"{name}({', '.join(arguments)})" for name, arguments in steps],
            [name for name, _ in steps],
        )

    def _define(self, place: int, step: Step, functions: Functions) -> tuple[str, list[str]]:
        if isinstance(step, Sweep):
            name, arguments = define_sweep(step, self._tiling.lanes, functions)
            return name, [self._address(argument.view, argument.offset) for argument in arguments]
        if isinstance(step, IntegerSoftmax):
            *outer, length = step.x.shape
            text = render("softmax.c.j2", name=NAME, rows=math.prod(outer), length=length)
            return functions.define("softmax", text), [
                self._address(v, v.offset) for v in (step.powers, step.x, step.result)
            ]
        numbers, stored = self._numbers[place]
        name, pointers = LayerWriter(step, self.layers[place], numbers, self._arithmetic, functions).define()
        views = {**stored, "x": step.x, "skip": step.skip, "y": step.result}
        addresses = {key: self._address(view, view.offset) for key, view in views.items() if view}
        return name, [addresses.get(pointer, pointer) for pointer in pointers]

    def _address(self, view: View, offset: int) -> str:
        buffer = view.buffer
        if buffer.is_callers:
            return f"&{buffer.name}[{offset}]"
        if buffer.name:
            return f"&{self._symbol}_{buffer.name}.values[{offset}]"
        array = "arena" if buffer.element == "float" or not self._has_floats else "codes"
        return f"&{array}[{self.arena.offsets[buffer] // ELEMENT_BYTES[buffer.element] + offset}]"

    @cached_property
    def _has_floats(self) -> bool:
        return any(buffer.element == "float" for buffer in self.arena.offsets)

    def _arena_array(self) -> _ArenaArray | None:
        if not self.arena.size:
            return None
        if not self._has_floats:
            return _ArenaArray("uint8_t", self.arena.size, has_codes=False)
        has_codes = any(buffer.element == "code" for buffer in self.arena.offsets)
        return _ArenaArray("float", self.arena.size // ELEMENT_BYTES["float"], has_codes)

    def _render(self, template: str, **values: Any) -> str:
        steps = self._schedule.steps
        inputs, outputs = (
            list(map(partial(_parameter, self._symbol), ports))
            for ports in (self._schedule.inputs, self._schedule.outputs)
        )
        reports_nan = any(isinstance(step, Sweep) and step.kind == "Quantise" for step in steps)
        header = Header(self._symbol, inputs, outputs, reports_nan)
        return render(template, symbol=self._symbol, summary=self._summary(), header=header, pools=self.pools, **values)

    def _summary(self) -> str:
        arithmetic = self._arithmetic
        parts = []
        if any(plan.geometry.integer for plan in self.layers.values()):
            parts.append("int8 layers in TFLite Micro's integer arithmetic")
        if not all(plan.geometry.integer for plan in self.layers.values()):
            rounding = "fused" if arithmetic.fused else "separate"
            parts.append(
                f"{arithmetic.storage} weights, {rounding} multiply and add, up to {arithmetic.sums} partial sum(s)"
            )
        return "; ".join(parts) or "a network without layers"


def _parameter(symbol: str, port: Port) -> Parameter:
    buffer = port.buffer
    direction, _, number = buffer.name.partition("_")
    macro = "_".join(filter(None, (symbol, f"{direction}s", number))).upper()
    description = f"as {list(port.tensor.shape)}"
    if quantisation := port.tensor.quantisation:
        description += f"; q stands for {quantisation.scale:.9g} (q - {quantisation.zero})"
    return Parameter(buffer.name, C_TYPES[buffer.element], macro, buffer.size, description)


def _crc_remainders() -> list[int]:
    remainders = []
    for value in range(16):
        for _ in range(4):
            value = value >> 1 ^ _CRC_POLYNOMIAL if value & 1 else value >> 1
        remainders.append(value)
    return remainders
