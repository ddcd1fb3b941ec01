"""The stream of training scans, in the layout that the trainers read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dse.core.arrays import Floats
from dse.core.jit import njit
from dse.core.lanes import LANES, aligned_zeros, gather, if_greater, store
from dse.evaluators.perception.architecture import CLIP_M, Training
from dse.evaluators.perception.layer_steps import TILE
from dse.evaluators.perception.recipe import SCALE, SHIFT
from dse.evaluators.perception.samples import Sampler

SCANS_A_DRAW = 512
_MAX_STEPS_A_DRAW = 16  # a small batch still takes up a whole group of lanes


@dataclass(frozen=True)
class Batches:
    """Those of a few consecutive steps. Scan i of a batch is lane i % LANES of group i // LANES."""

    first_step: int
    inputs: Floats  # [step, group, beam, lane], normalised; lanes past the batch's end hold other scans
    labels: Floats  # [name, step, scan]


def draw_batches(sampler: Sampler, training: Training, beams: int) -> Iterator[Batches]:
    """For every step of the training, with the first `beams` beams. Each overwrites the inputs of the one before."""
    steps = min(max(SCANS_A_DRAW // training.batch, 1), _MAX_STEPS_A_DRAW)
    groups = -(-training.batch // LANES)
    size = steps * groups * beams * LANES
    padded = aligned_zeros(size + TILE * LANES)  # a tile may read past the last beam
    inputs = padded[:size].reshape(steps, groups, beams, LANES)
    for first in range(0, training.steps, steps):
        scans, labels = sampler.draw(steps * training.batch)
        if spare := -training.batch % LANES:
            scans = np.pad(scans, ((0, spare), (0, 0)))
        _lay_out(scans, training.batch, inputs)
        left = training.steps - first
        yield Batches(first, inputs[:left], labels.reshape(-1, steps, training.batch)[:, :left])


@njit(cache=True)
def _lay_out(scans: Floats, batch: int, inputs: Floats) -> None:
    steps, groups, beams, _ = inputs.shape
    length = scans.shape[1]
    at = 0
    for step in range(steps):
        for group in range(groups):
            first = (step * batch + group * LANES) * length
            for beam in range(beams):
                ranges = gather(scans, first + beam, length)
                store(inputs, at, if_greater(ranges, CLIP_M, CLIP_M, ranges) * SCALE + SHIFT)
                at += LANES
