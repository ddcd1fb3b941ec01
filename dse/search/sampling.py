"""The strategies that ignore results: exhaustive and random."""

import math
from collections.abc import Iterator
from random import Random

from dse.errors import InputError
from dse.parameters import Design
from dse.search.strategy import Context
from dse.space import Space, design_key
from dse.study.experiment import MAX_LISTED, Experiment
from dse.trial import Trial

_PATIENCE = 200  # fruitless draws in a row before a small space is listed instead
_MAX_FRUITLESS = 100_000  # and before a large one is given up


class _Sequence:
    adaptive = False

    def __init__(self, context: Context, designs: Iterator[Design]) -> None:
        self._designs = filter(context.is_open, designs)

    def ask(self) -> Design | None:
        return next(self._designs, None)

    def tell(self, trial: Trial) -> None:
        pass


def exhaustive(context: Context) -> _Sequence:
    space = context.experiment.space
    for parameter in space.parameters.values():
        if not parameter.count:
            raise InputError(f"exhaustive search cannot list the real parameter {parameter.name}; give it a step")
    return _Sequence(context, spread_order(space))


def random(context: Context) -> _Sequence:
    return _Sequence(context, random_designs(context.experiment, context.seed))


def spread_order(space: Space) -> Iterator[Design]:
    """Every design once, in golden-ratio strides, so that a run cut short has still seen all regions."""
    size = int(space.size)
    stride = size * 618_033_988_749_895 // 10**15
    while math.gcd(stride, size) != 1:
        stride += 1
    return (space.at(step * stride % size) for step in range(size))


def random_designs(experiment: Experiment, seed: int) -> Iterator[Design]:
    """Distinct designs within the known limits. The sequence depends on the seed alone."""
    space, rng = experiment.space, Random(seed)
    seen, fruitless = set(), 0
    listable = space.size <= MAX_LISTED
    while fruitless < (_PATIENCE if listable else _MAX_FRUITLESS):
        design = space.build(lambda parameter: parameter.from_unit(rng.random()))
        fruitless += 1
        if design_key(design) not in seen and experiment.admits(design):
            seen.add(design_key(design))
            fruitless = 0
            yield design
    if listable:
        rest = [design for design in space if design_key(design) not in seen and experiment.admits(design)]
        rng.shuffle(rest)
        yield from rest
