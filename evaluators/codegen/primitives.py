"""Call the primitives of `native/templates/primitives.toml` in a formula, and define those that were called."""

import math
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from dse.evaluators.codegen.c_text import c_float, environment

_SCALAR_TYPES = {"F": "float", "I": "int32_t", "Q": "s_input_quad", "W": "s_weight_quads"}
_VECTOR_TYPES = {"F": "v_float", "I": "v_int", "Q": "v_input_quad", "W": "v_weight_quads"}
_BODIES = {"x86": ("x86", "any"), "neon": ("neon", "any"), "lanewise": ("lanewise", "any")}
_X86_UNITS = {4: "__SSE4_1__", 8: "__AVX2__", 16: "__AVX512F__"}
_CALL = re.compile(r"\b([sv])_(\w+)\(")


@dataclass(frozen=True)
class Definition:
    head: str
    body: str


@dataclass(frozen=True)
class _Primitive:
    result: str
    parameters: list[tuple[str, str]]  # type and name
    bodies: dict[str, str]


def c_type(kind: str, width: str) -> str:
    """`width` is s or v."""
    return (_VECTOR_TYPES if width == "v" else _SCALAR_TYPES).get(kind, kind)


class CMaths:
    """Writes a statement for each primitive that a formula calls."""

    def __init__(self, width: str) -> None:
        self.width = width
        self._lines: list[str] = []
        self._count = 0

    def call(self, primitive: str, *operands: Any) -> Any:
        signature = _primitives()[primitive]
        kinds = [kind for kind, _ in signature.parameters]
        text = f"{self.width}_{primitive}({', '.join(map(self._argument, kinds, operands))})"
        if signature.result == "void":
            self._lines.append(f"{text};")
            return None
        self._count += 1
        value = CValue(self, f"t{self._count}")
        self._lines.append(f"const {c_type(signature.result, self.width)} {value.name} = {text};")
        return value

    def take_lines(self) -> list[str]:
        lines, self._lines = self._lines, []
        return lines

    def _argument(self, kind: str, operand: Any) -> str:
        """A number is spread over the lanes where a vector is wanted."""
        if isinstance(operand, CValue):
            return operand.name
        if isinstance(operand, str):
            return operand
        if kind in ("F", "float") and not math.isfinite(operand):
            bits = 0x7FC00000 if math.isnan(operand) else 0x7F800000 if operand > 0 else -0x800000
            literal = f"s_from_bits({bits})"
        else:
            literal = c_float(operand) if kind in ("F", "float") else str(operand)
        if self.width == "v" and kind in ("F", "I"):
            return f"{'v_splat' if kind == 'F' else 'v_isplat'}({literal})"
        return literal


@dataclass(frozen=True)
class CValue:
    """Its operators are those of floats."""

    maths: CMaths
    name: str

    def __add__(self, other: Any) -> Any:
        return self.maths.call("add", self, other)

    def __sub__(self, other: Any) -> Any:
        return self.maths.call("sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self.maths.call("sub", other, self)

    def __mul__(self, other: Any) -> Any:
        return self.maths.call("mul", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self.maths.call("div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self.maths.call("div", other, self)


def definitions(code: str, lanes: int, dsp: bool = False) -> dict[str, Any]:
    """What `primitives.c.j2` needs for the primitives that this code calls, directly or not."""
    sections: dict[str, Any] = {}
    scalar_code = code
    for target in _BODIES if lanes > 1 else ():
        sections[target] = _closure(code, "v", target, lanes)
        scalar_code += "".join(definition.body for definition in sections[target])
    sections["scalar"] = _closure(scalar_code, "s", "dsp" if dsp and lanes == 1 else "scalar", lanes)
    words = set(re.findall(r"\w+", scalar_code + "".join(definition.body for definition in sections["scalar"])))
    return {
        **sections,
        "words": words,
        "lanes": lanes,
        "mm": _x86_words(lanes)["mm"],
        "x86_needs": _needs(words, lanes),
    }


def _closure(code: str, width: str, target: str, lanes: int) -> list[Definition]:
    found: dict[str, Definition] = {}

    def visit(text: str) -> None:
        for name in dict.fromkeys(name for prefix, name in _CALL.findall(text) if prefix == width):
            if name not in found:
                definition = _definition(name, width, target, lanes)
                visit(definition.body)
                found[name] = definition

    visit(code)
    return list(found.values())


@cache
def _definition(name: str, width: str, target: str, lanes: int) -> Definition:
    primitive = _primitives()[name]
    listed = [f"{c_type(kind, width)} {each}".replace("* ", "*") for kind, each in primitive.parameters]
    head = f"{c_type(primitive.result, width)} {width}_{name}({', '.join(listed) or 'void'})"
    if target == "dsp":
        portable = _definition(name, width, "scalar", lanes)
        if "dsp" not in primitive.bodies:
            return portable
        macro = primitive.bodies.get("dsp_needs", "ARM_DSP")
        return Definition(head, f"#if defined({macro})\n{primitive.bodies['dsp']}\n#else\n{portable.body}\n#endif")
    keys: tuple[str, ...] = _BODIES.get(target, (target,))
    if target == "x86" and lanes == 16:
        keys = ("avx512", *keys)
    body = next((primitive.bodies[key] for key in keys if key in primitive.bodies), None)
    if body is None:
        return Definition(head, _lane_by_lane(name, primitive, lanes))
    return Definition(head, environment().from_string(body).render(**_x86_words(lanes)).strip())


def _lane_by_lane(name: str, primitive: _Primitive, lanes: int) -> str:
    arguments = []
    for kind, each in primitive.parameters:
        in_lane = f"{each}.lane[i]" if kind in ("F", "I") else each
        arguments.append(f"&{each}[i]" if kind.endswith("*") else in_lane)
    loop = f"for (size_t i = 0U; i < {lanes}U; i++)"
    call = f"s_{name}({', '.join(arguments)})"
    if primitive.result == "void":
        return f"{loop} {call};"
    return f"{c_type(primitive.result, 'v')} r;\n{loop} r.lane[i] = {call};\nreturn r;"


def _x86_words(lanes: int) -> dict[str, Any]:
    bits = 32 * lanes
    mm = f"_mm{bits}" if lanes > 4 else "_mm"
    return {"lanes": lanes, "mm": mm, "si": f"si{bits}", "ints": f"__m{bits}i", "load_bytes": _load_bytes}


def _load_bytes(count: int, pointer: str) -> str:
    if count == 4:
        return f"_mm_cvtsi32_si128(*(const four_bytes *){pointer})"
    function = {8: "_mm_loadl_epi64", 16: "_mm_loadu_si128", 32: "_mm256_loadu_si256"}[count]
    return f"{function}((const {'__m256i' if count == 32 else '__m128i'} *){pointer})"


def _needs(words: set[str], lanes: int) -> list[str]:
    """The macros that say that an x86 target has every instruction."""
    if lanes == 1:
        return []
    needs = [_X86_UNITS[lanes]]
    if lanes == 16:
        return [*needs, "__AVX512BW__"] if words & {"v_dot", "v_imad"} else needs
    for word, macro in (("v_fma", "__FMA__"), ("v_weight_fp16", "__F16C__"), ("v_high_product", "__AVX2__")):
        if word in words:
            needs.append(macro)
    return list(dict.fromkeys(needs))


@cache
def _primitives() -> dict[str, _Primitive]:
    text = resources.files("dse.native").joinpath("templates/primitives.toml").read_text(encoding="utf-8")
    primitives = {}
    for name, bodies in tomllib.loads(text).items():
        result, _, listed = bodies.pop("signature").partition(" (")
        parameters = [(kind.strip(), each) for kind, each in re.findall(r"([^,]+?[ *])(\w+)[,)]", listed)]
        primitives[name] = _Primitive(result, parameters, bodies)
    return primitives
