"""The parameters that a target offers for a network, and the designs to start from."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dse.core.errors import InputError
from dse.core.parameters import Design, Parameter, Value, narrowed, parse_parameter
from dse.core.space import Space
from dse.evaluators.codegen.choices import STORAGE_BYTES, Arithmetic
from dse.evaluators.timing.designs import Outline, tile_names
from dse.native.toolchain import Compiler
from dse.search_spaces.cpu_tiling.subject import INTEGER, Subject

UNKNOWN_INPUTS = (
    "The network's inputs are not known, so only fp32 is tried. Narrower arithmetic needs settings.test_set, or bounds "
    "as settings.input_range."
)
_TILES = [1, 2, 4, 8]
_LEVELS = ["O0", "O1", "O2", "O3"]
_SMALL_WORK = 4_000_000  # multiply-adds; a network with more gets only the widest vectors by default
_WORTH_PARTIAL_SUMS = 0.05  # the dense layers' share of the multiply-adds

# What a study may ask for beyond the default lists.
_ALLOWED: dict[str, Any] = {
    "neurons": range(1, 33),
    "pixels": range(1, 33),
    "fusion": [True, False],
    "layout": ["panels", "columns", "rows"],
    "block": range(0, 1 << 16, 16),
    "unroll": [1, 2, 4, 8, 16],
    "prefetch": range(4097),
    "sums": [1, 2, 4, 8],
    "level": ["O0", "O1", "O2", "O3", "Os"],
}

# Our reading of the four versions of Chichin et al., all scalar and at -O2.
VERSIONS: dict[str, Design] = {
    "1 plain loop": {"layout": "columns"},
    "2 contiguous weights": {"layout": "rows"},
    "3 prefetch": {"layout": "rows", "prefetch": 64, "unroll": 8},
    "4 four neurons at once": {"layout": "rows", "prefetch": 64, "unroll": 8, "neurons": 4},
}


def parameters(subject: Subject, compilers: Mapping[str, Compiler], given: Mapping[str, Any]) -> dict[str, Any]:
    """The study's own entries replace the defaults, after a check that the target can do what they ask."""
    outline = subject.form.outline
    gnu = {name: compiler for name, compiler in compilers.items() if compiler.gnu}
    lanes = sorted(set.intersection(*(set(compiler.lanes) for compiler in gnu.values())))
    fused = [True, False] if all(compiler.fma for compiler in gnu.values()) else [False]
    only_gnu = {"compiler": list(gnu)} if len(gnu) < len(compilers) else {}
    in_floats = {"arithmetic": ["float"]} if subject.can_be_quantised else {}
    widest = max((layer.terms for layer in outline.layers.values() if layer.dense), default=1)
    sums = [count for count in (1, 2, 4, 8) if Arithmetic(sums=count).sums_for(widest) == count]
    specs: dict[str, Any] = {
        "layout": {"choices": _ALLOWED["layout"]},
        "lanes": {"choices": lanes, "when": {"layout": ["panels", "columns"], **only_gnu}},
        **{name: {"choices": _TILES} for name in _tiles_searched(outline, given)},
        "block": {"ordered": [*(size for size in (64, 256) if size < widest), 0]},
        "unroll": {"choices": [1, 2, 4, 8]},
        "prefetch": {"choices": [0, 16, 64], "when": only_gnu},
        "arithmetic": {"choices": ["float", INTEGER]},
        "sums": {"choices": sums, "when": in_floats},
        "fused": {"choices": fused, "when": only_gnu | in_floats},
        "storage": {"choices": list(STORAGE_BYTES), "when": in_floats},
        "compiler": {"choices": list(compilers)},
        "level": {"ordered": _LEVELS, "when": only_gnu},
    }
    if not outline.is_dense:
        _narrow_for_tuning(specs, outline)
    return _for_the_subject(specs, subject, given, {**_ALLOWED, "lanes": lanes, "fused": fused})


def counted_parameters(subject: Subject, has_fma: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    """For a microcontroller. Tiles are always tuned, and what is left trades flash against cycles and error."""
    in_floats = {"arithmetic": ["float"]} if subject.can_be_quantised else {}
    specs: dict[str, Any] = {
        "arithmetic": {"choices": ["float", INTEGER]},
        "storage": {"choices": list(STORAGE_BYTES), "when": in_floats},
        "fused": {"choices": [False], "when": in_floats},
        "unroll": {"ordered": [1, 4, 16]},
        "level": {"choices": ["Os", "O3"]},
        "inline": {"choices": [False, True], "when": {"level": ["O1", "O2", "O3"]}},
    }
    allowed = {name: _ALLOWED[name] for name in ("neurons", "pixels", "fusion", "layout", "unroll", "sums", "level")}
    return _for_the_subject(specs, subject, given, {**allowed, "fused": [True, False] if has_fma else [False]})


def _for_the_subject(
    specs: dict[str, Any], subject: Subject, given: Mapping[str, Any], allowed: Mapping[str, Any]
) -> dict[str, Any]:
    layers = subject.form.outline.layers
    if all(layer.integer for layer in layers.values()):
        specs = {name: spec for name, spec in specs.items() if name not in ("sums", "fused", "storage")}
    elif not subject.inputs_are_known:
        given = {**given, "storage": _only_fp32(given.get("storage", ["fp32"]))}
    if not subject.can_be_quantised:
        if "arithmetic" in given:
            raise InputError("parameters.arithmetic: only a network of floats with a test_set has it")
        del specs["arithmetic"]
    by_layer = {f"neurons_{number}": _ALLOWED["neurons"] for number in layers}
    return narrowed(specs, given, {**allowed, **by_layer})


def _tiles_searched(outline: Outline, given: Mapping[str, Any]) -> list[str]:
    """A study's own `neurons` holds for every layer."""
    if not outline.is_dense:
        return []
    return ["neurons"] if "neurons" in given else ["neurons", *tile_names(outline)]


def _narrow_for_tuning(specs: dict[str, Any], outline: Outline) -> None:
    """Each layer's tile is tuned, and a design takes seconds to build, so only what could win is left."""
    for name in ("block", "unroll", "prefetch"):
        del specs[name]
    dense_work = sum(outline.multiply_adds[number] for number, layer in outline.layers.items() if layer.dense)
    sums = specs["sums"]["choices"]
    specs["sums"]["choices"] = sums[:3:2] if dense_work > _WORTH_PARTIAL_SUMS * outline.work else [1]
    specs["lanes"]["choices"] = specs["lanes"]["choices"][-2 if outline.work <= _SMALL_WORK else -1 :]
    specs["layout"]["choices"] = ["panels"]
    specs["fused"]["choices"] = specs["fused"]["choices"][:1]
    specs["level"]["ordered"] = ["O2"]
    specs["fusion"] = {"choices": [True, False]}


def _only_fp32(spec: Any) -> list[str]:
    if "fp32" not in parse_parameter("storage", spec).values:
        raise InputError(f"parameters.storage: {UNKNOWN_INPUTS}")
    return ["fp32"]


def promising(specs: Mapping[str, Any]) -> list[Design]:
    """For each storage format: the widest vectors in panels, with 8 sums in flight to hide the latency of one.
    Last, for scale, the plain loop without optimisation."""
    space = Space(specs)

    def nearest(wishes: Mapping[str, Any], parameter: Parameter) -> Value:
        wish = wishes.get(parameter.name.partition("_")[0])
        values: list[Any] = [parameter.at(index) for index in range(parameter.count)]
        return min(values, key=lambda value: abs(value - wish) if type(wish) is int else value != wish)

    common = {"layout": "panels", "lanes": 16, "block": 0, "unroll": 2, "prefetch": 0, "fused": True, "level": "O2"}
    common |= {"arithmetic": "float", "fusion": True}
    plain = {"layout": "columns", "lanes": 1, "neurons": 1, "unroll": 1, "sums": 1, "fused": False, "level": "O0"}
    wishes = [{**common, "storage": storage, "neurons": 8, "sums": 1} for storage in STORAGE_BYTES]
    wishes += [{**common, "storage": "fp32", "neurons": 4, "sums": 4}]
    wishes += [{**common, "arithmetic": INTEGER, "neurons": 8}, {**common, **plain}]
    return [space.build(partial(nearest, each)) for each in wishes]
