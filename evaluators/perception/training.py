"""Train estimators with Adam and an L2 penalty, on a stream of fresh scans."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.networks.chain import LayerShape
from dse.evaluators.networks.packing import pack
from dse.evaluators.perception.architecture import CLIP_M, Architecture, Training
from dse.evaluators.perception.batches import SCANS_A_DRAW, draw_batches
from dse.evaluators.perception.fast_trainer import FastTrainer, beams_read, covers
from dse.evaluators.perception.inference import held_out_errors
from dse.evaluators.perception.recipe import Weights, export, initial_weights
from dse.evaluators.perception.samples import Sampler, Tracks

_SCAN_STREAM, _WEIGHT_STREAM = 1, 3  # the held-out scans are stream 2


class Trainer(Protocol):
    def fit(self, first_step: int, inputs: Floats, labels: Floats) -> None:
        """One step for each of `inputs[step, group, beam, lane]` and `labels[step, scan]`."""

    def weights(self) -> list[Weights]: ...


OpenTrainer: TypeAlias = Callable[[list[LayerShape], list[Weights], Training], Trainer]


def train(
    component: str, architecture: Architecture, lidar: Lidar, training: Training, seed: int, tracks: Tracks = (None,)
) -> dict[str, Any]:
    """The packed `network` and its held-out mean squared error, `mse`. All networks of a seed see the same scans."""
    return train_together([component], architecture, lidar, training, seed, tracks)[component]


def train_together(
    components: Sequence[str],
    architecture: Architecture,
    lidar: Lidar,
    training: Training,
    seed: int,
    tracks: Tracks = (None,),
    in_torch: bool = False,
) -> dict[str, dict[str, Any]]:
    """What `train` gives for each component, from one draw of the scans. `in_torch` declines the fast trainer."""
    shapes = architecture.shapes(lidar.beams)
    sampler = Sampler(lidar.within(CLIP_M), tracks, np.random.default_rng([_SCAN_STREAM, seed]))
    if covers(architecture) and not in_torch:
        trained = _fit(FastTrainer, components, shapes, beams_read(shapes), sampler, training, seed)
    else:
        from dse.evaluators.perception.torch_trainer import TorchTrainer, one_thread

        with one_thread():
            trained = _fit(TorchTrainer, components, shapes, lidar.beams, sampler, training, seed)

    networks: dict[str, bytes] = {}
    for component, weights in trained.items():
        if not all(layer.finite for layer in weights):
            raise ArithmeticError(f"training the {component} network diverged; lower settings.training.learning_rate")
        networks[component] = pack(export(architecture.chain(lidar.beams), weights))
    errors = held_out_errors(networks, lidar, tracks)
    return {component: {"network": networks[component], "mse": errors[component]} for component in components}


def _fit(
    open_trainer: OpenTrainer,
    components: Sequence[str],
    shapes: list[LayerShape],
    beams: int,
    sampler: Sampler,
    training: Training,
    seed: int,
) -> dict[str, list[Weights]]:
    labels = sampler.draw(SCANS_A_DRAW)[1]
    trainers = {}
    for row in map(COMPONENTS.index, components):
        rng = np.random.default_rng([_WEIGHT_STREAM, row, seed])
        trainers[row] = open_trainer(shapes, initial_weights(rng, shapes, float(labels[row].mean())), training)
    for batches in draw_batches(sampler, training, beams):
        for row, trainer in trainers.items():
            trainer.fit(batches.first_step, batches.inputs, batches.labels[row])
    return {COMPONENTS[row]: trainer.weights() for row, trainer in trainers.items()}
