"""The C function of a sweep."""

from dataclasses import dataclass, field
from typing import Any

from dse.evaluators.codegen.c_text import NAME, Functions, Loop, index, render, restrict
from dse.evaluators.codegen.primitives import CMaths, CValue, c_type
from dse.evaluators.codegen.steps import Formula, Gathered, Operand, Sweep, Table, Taps, leaves
from dse.evaluators.codegen.views import C_TYPES, View

_LOADS = {"float": "load", "double": "load_double", "code": "load_code", "int8": "load_int8"}
_STORES = {"float": "store", "double": "store_double", "code": "store_code", "int8": "store_code"}
RESULT = "y"


@dataclass
class _Stretch:
    """A part of the innermost axis."""

    loops: list[Loop]
    first: int
    width: str
    part: int = 0  # the lanes that are stored, if not all
    before: list[str] = field(default_factory=list)
    taps: list[Loop] = field(default_factory=list)
    each_tap: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Argument:
    """Where a pointer starts, in the view's buffer."""

    view: View
    offset: int


def define_sweep(sweep: Sweep, lanes: int, functions: Functions) -> tuple[str, list[Argument]]:
    writer = _Writer(sweep, lanes)
    return functions.define(sweep.kind.lower(), writer.text()), list(writer.arguments.values())


class _Writer:
    def __init__(self, sweep: Sweep, lanes: int) -> None:
        self._sweep = sweep
        self._lanes = lanes
        self._parts = list(leaves(sweep.formula))
        self._pointers: dict[Any, str] = {}
        self.arguments: dict[str, Argument] = {}
        for leaf in dict.fromkeys(part for part in self._parts if not isinstance(part, Formula | float | int)):
            self._add_pointer(leaf)
        self.arguments[RESULT] = Argument(sweep.result, sweep.result.lowest)
        *self._outer, self._inner = self._loops()

    def text(self) -> str:
        stretches = self._stretches()
        for stretch in stretches:
            self._write(stretch)
        parameters = []
        for name, argument in self.arguments.items():
            element = C_TYPES[argument.view.buffer.element]
            parameters.append(
                f"{element} *{restrict(self._lanes == 1)}y" if name == RESULT else f"const {element} *{name}"
            )
        return render("sweep.c.j2", name=NAME, parameters=parameters, outer=self._outer, stretches=stretches)

    def _add_pointer(self, leaf: View | Taps | Gathered | Table) -> None:
        view = leaf if isinstance(leaf, View) else leaf.view
        name = self._pointers[leaf] = f"x{len(self._pointers) + 1}"
        backwards = sum(min(stride, 0) * (count - 1) for count, stride in leaf.loops) if isinstance(leaf, Taps) else 0
        self.arguments[name] = Argument(view, view.lowest + backwards)
        if isinstance(leaf, Gathered):
            self.arguments["offsets"] = Argument(leaf.offsets, leaf.offsets.offset)

    def _loops(self) -> list[Loop]:
        """In the order of the result's memory. Axes that every pointer steps through evenly become one."""
        result = self._sweep.result
        views = {
            name: leaf if isinstance(leaf, View) else leaf.view
            for leaf, name in self._pointers.items()
            if not isinstance(leaf, Table)
        }
        looked_up = [leaf.axis for leaf in self._pointers if isinstance(leaf, Gathered)]
        loops: list[Loop] = []
        for axis in result.order:
            count = result.shape[axis]
            if count == 1:
                continue
            strides = {name: view.strides[axis] for name, view in {**views, RESULT: result}.items()}
            strides["offsets"] = int(axis in looked_up)
            if loops and all(loops[-1].strides[name] == count * stride for name, stride in strides.items()):
                count *= loops.pop().count
            loops.append(Loop(f"i{len(loops)}", count, strides))
        return loops or [Loop("i0", 1)]

    def _stretches(self) -> list[_Stretch]:
        inner = self._inner
        lanes = self._lanes if self._takes_vectors() else 1
        whole, rest = divmod(inner.count, lanes)
        width = "v" if lanes > 1 else "s"
        stretches = [_Stretch(self._counted(whole, lanes), 0, width)] if whole else []
        if not rest:
            return stretches
        past_the_end = any(each.view.buffer.is_callers for name, each in self.arguments.items() if name != RESULT)
        if past_the_end or any(isinstance(part, Formula) and part.whole_vectors for part in self._parts):
            return [*stretches, _Stretch(self._counted(rest, 1), whole * lanes, "s")]
        return [*stretches, _Stretch([], whole * lanes, "v", rest)]

    def _counted(self, count: int, step: int) -> list[Loop]:
        strides = {name: step * stride for name, stride in self._inner.strides.items()}
        return [Loop(self._inner.variable, count, strides)] if count > 1 else []

    def _takes_vectors(self) -> bool:
        strides = self._inner.strides
        side_by_side = strides.get(RESULT) == 1 and not strides["offsets"] and set(strides.values()) <= {0, 1}
        has_doubles = any(argument.view.buffer.element == "double" for argument in self.arguments.values())
        is_scalar = any(isinstance(part, Formula) and part.scalar for part in self._parts)
        return side_by_side and not has_doubles and not is_scalar and 4 * self._inner.count >= self._lanes

    def _write(self, stretch: _Stretch) -> None:
        maths = CMaths(stretch.width)
        value = self._value(self._sweep.formula, stretch, maths)
        element = self._sweep.result.buffer.element
        address = f"&{RESULT}[{self._index(RESULT, stretch)}]"
        if element == "int8":
            address = f"(uint8_t *){address}"
        if stretch.part:
            maths.call(f"{_STORES[element]}_part", address, value, f"{stretch.part}U")
        else:
            maths.call(_STORES[element], address, value)
        stretch.after = maths.take_lines()

    def _value(self, operand: Operand, stretch: _Stretch, maths: CMaths) -> Any:
        if isinstance(operand, Formula):
            return operand.function(maths, *(self._value(inner, stretch, maths) for inner in operand.operands))
        if isinstance(operand, float | int):
            return maths.call("splat" if isinstance(operand, float) else "isplat", operand)
        name = self._pointers[operand]
        if isinstance(operand, Table):
            return name
        if isinstance(operand, Taps):
            return self._total(operand, stretch, maths)
        more = [(f"(size_t)offsets[{self._index('offsets', stretch)}]", 1)] if isinstance(operand, Gathered) else []
        return self._load(name, self._index(name, stretch, *more), maths)

    def _total(self, taps: Taps, stretch: _Stretch, maths: CMaths) -> CValue:
        name = self._pointers[taps]
        kind = "F" if taps.view.buffer.element == "float" else "I"
        total = CValue(maths, "total")
        start = taps.start(maths)
        stretch.before = [*maths.take_lines(), f"{c_type(kind, stretch.width)} total = {start.name};"]
        stretch.taps = [Loop(f"k{number}", count) for number, (count, _) in enumerate(taps.loops)]
        more = [(loop.variable, stride) for loop, (_, stride) in zip(stretch.taps, taps.loops, strict=True)]
        combined = taps.combine(maths, total, self._load(name, self._index(name, stretch, *more), maths))
        stretch.each_tap = [*maths.take_lines(), f"total = {combined.name};"]
        return total

    def _load(self, name: str, at: str, maths: CMaths) -> Any:
        element = self.arguments[name].view.buffer.element
        load = _LOADS[element]
        if maths.width == "v" and not self._inner.strides[name]:
            return maths.call("splat" if element == "float" else "isplat", f"s_{load}(&{name}[{at}])")
        return maths.call(load, f"&{name}[{at}]")

    def _index(self, name: str, stretch: _Stretch, *more: tuple[str, int]) -> str:
        argument = self.arguments[name]
        offset = argument.view.offset - argument.offset + stretch.first * self._inner.strides.get(name, 0)
        terms = [(loop.variable, loop.strides[name]) for loop in (*self._outer, *stretch.loops)]
        return index(offset, *terms, *more)
