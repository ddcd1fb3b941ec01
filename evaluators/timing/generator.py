"""A plan as C source."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from dse.evaluators.timing.activations import EXPM1_SERIES, c_arguments, c_name
from dse.evaluators.timing.plan import STORAGE_BYTES, Function, Plan
from dse.evaluators.timing.sources import open_chain
from dse.evaluators.timing.storage import TINY, lay_out

_WEIGHT_TYPES = {"fp32": "float", "fp16": "uint16_t", "bf16": "uint16_t", "int8": "int8_t"}
_STRINGS = {4: ("uint_least32_t", "U"), 2: ("uint_least16_t", "u"), 1: ("unsigned char", "")}
_TEST_CASES = 8


def kernel_sources(plan: Plan, symbol: str = "model") -> dict[str, str]:
    """The .c and the .h."""
    return {f"{symbol}.{suffix}": _render(f"kernel.{suffix}.j2", plan, symbol) for suffix in "ch"}


def deployable(
    network: bytes, plan: Plan, expected: Mapping[str, Any], symbol: str, flags: Sequence[str]
) -> dict[str, bytes]:
    """The kernel, its weights and its self-test, which holds the first of the `expected` cases."""
    weights, constants = lay_out(open_chain(network), plan)
    cases = {"cases": expected["cases"][:_TEST_CASES], "expected": expected["outputs"][:_TEST_CASES]}
    options = " ".join(flags).replace("*/", "* /").replace("/*", "/ *")  # they stand in a comment
    sources = {
        **kernel_sources(plan, symbol),
        f"{symbol}_weights.c": _render(
            "weights.c.j2", plan, symbol, weight_lines=_string_lines(weights), constant_values=constants
        ),
        f"{symbol}_test.c": _render("self_test.c.j2", plan, symbol, flags=options, **cases),
    }
    return {name: text.encode() for name, text in sources.items()}


def _render(template: str, plan: Plan, symbol: str, **more: Any) -> str:
    outline = plan.outline
    arithmetic = plan.arithmetic
    functions = list(dict.fromkeys(layer.function for layer in plan.layers))
    names = _function_names(functions)
    summary = (
        f"{outline.parameters:,} parameters as {arithmetic.storage} in {functions[0].layout}, "
        f"{'fused' if arithmetic.fused else 'separate'} multiply and add, up to {arithmetic.sums} partial sum(s)"
    )
    return (
        _environment()
        .get_template(template)
        .render(
            symbol=symbol,
            summary=summary,
            inputs=outline.inputs,
            outputs=outline.outputs,
            scaled=outline.scaled,
            activations=list(map(c_name, outline.activations)),
            outputs_by_channel=outline.outputs_by_channel,
            storage=arithmetic.storage,
            fused=arithmetic.fused,
            weight_type=_WEIGHT_TYPES[arithmetic.storage],
            bits_type=_STRINGS[STORAGE_BYTES[arithmetic.storage]][0],
            lanes=plan.lanes,
            layers=plan.layers,
            functions=names,
            weights=plan.weights,
            constants=plan.constants,
            buffer=max(
                outline.inputs, *((p.positions - 1) * p.function.neurons + p.function.padded for p in plan.layers)
            ),
            carried=max((f.sums * f.padded for f in functions if f.blocks), default=0),
            tiny=TINY,
            series=EXPM1_SERIES,
            **more,
        )
    )


def _function_names(functions: Sequence[Function]) -> dict[Function, str]:
    """Two that differ only in their activations' constants are numbered."""
    names = {}
    taken: Counter[str] = Counter()
    for f in functions:
        name = f"{c_name(f.activation) if f.activation else 'linear'}_{f.terms}x{f.neurons}_tile{f.tile}x{f.lanes}"
        taken[name] += 1
        names[f] = name if taken[name] == 1 else f"{name}_{taken[name]}"
    return names


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("dse.native"), trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    environment.filters.update(c_float=_c_float, c_name=c_name, c_arguments=c_arguments, plus=_plus)
    return environment


def _c_float(value: float) -> str:
    """Hexadecimal, which every compiler reads exactly."""
    digits, _, exponent = float(np.float32(value)).hex().partition("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}f"


def _plus(base: str | int, offset: int) -> str | int:
    if isinstance(base, int):
        return base + offset
    return f"{base} + {offset}" if offset else base


def _string_lines(weights: Any) -> str:
    """32 bytes to a line. A plan's layers fill whole cache lines, so no line is short."""
    size = weights.itemsize
    digits = np.frombuffer(weights.astype(f">u{size}").tobytes().hex().encode(), np.uint8).reshape(-1, 2 * size)

    def beside(text: str, rows: int) -> Any:
        return np.tile(np.frombuffer(text.encode(), np.uint8), (rows, 1))

    body = np.hstack([beside("\\x", len(digits)), digits]).reshape(len(digits) * size // 32, -1)
    return (
        np.hstack([beside(f'    {_STRINGS[size][1]}"', len(body)), body, beside('"\n', len(body))]).tobytes().decode()
    )
