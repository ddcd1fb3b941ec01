"""One network in training, whether it is an architecture of ours or the user's torch module."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.networks.packing import pack
from dse.evaluators.perception.architecture import Architecture, Training
from dse.evaluators.perception.batches import Batches
from dse.evaluators.perception.fast_trainer import FastTrainer, beams_read, covers
from dse.evaluators.perception.inference import Outputs, fastest_form
from dse.evaluators.perception.recipe import Weights, export, initial_weights
from dse.evaluators.perception.samples import Tracks
from dse.study.own_function import OwnFunction

Trainable: TypeAlias = Architecture | OwnFunction

_WEIGHT_STREAM = 3
_LEAST_SPREAD = 0.01


@dataclass(frozen=True)
class Course:
    """What all the networks of one stage share."""

    trainable: Trainable
    lidar: Lidar
    training: Training
    seed: int
    tracks: Tracks
    in_torch: bool = False
    """Declines the fast trainer."""

    @property
    def is_fast(self) -> bool:
        return isinstance(self.trainable, Architecture) and covers(self.trainable) and not self.in_torch

    @property
    def beams(self) -> int:
        """The first so many reach the output."""
        if self.is_fast and isinstance(self.trainable, Architecture):
            return beams_read(self.trainable.shapes(self.lidar.beams))
        return self.lidar.beams

    @contextmanager
    def in_session(self) -> Iterator[None]:
        if self.is_fast:
            yield
            return
        import torch

        from dse.evaluators.perception.torch_trainer import one_thread

        with one_thread(), torch.random.fork_rng([]):
            yield


class Student:
    def __init__(self, course: Course, outputs: Outputs, rows: list[int], labels: Floats) -> None:
        """`rows` are those of the labels that it learns, and `labels` a sample of all."""
        self._course = course
        self._outputs = outputs
        self._rows = rows
        own = labels[rows]
        self._centres, self._spreads = np.zeros(len(rows), np.float32), np.ones(len(rows), np.float32)
        trainable, beams = course.trainable, course.lidar.beams
        if len(rows) > 1 or outputs[0] not in COMPONENTS or not isinstance(trainable, Architecture):
            self._centres = own.mean(axis=1)
            self._spreads = own.std(axis=1).clip(min=_LEAST_SPREAD)  # so that all outputs count alike
        rng = np.random.default_rng([_WEIGHT_STREAM, rows[0], course.seed])
        self._trainer: Any
        if isinstance(trainable, Architecture):
            shapes = trainable.shapes(beams, len(rows))
            start = initial_weights(rng, shapes, (own.mean(axis=1) - self._centres) / self._spreads)
            self._trainer = _trainer_for(course)(shapes, start, course.training)
        else:
            from dse.evaluators.perception.own_modules import ModuleTrainer

            seed = int(rng.integers(2**63))
            self._trainer = ModuleTrainer(trainable, beams, len(rows), course.training, seed)

    def learn(self, batches: Batches) -> None:
        labels = batches.labels[self._rows].transpose(1, 0, 2)
        scaled = (labels - self._centres[:, None]) / self._spreads[:, None]
        self._trainer.fit(batches.first_step, batches.inputs, np.ascontiguousarray(scaled))

    def result(self) -> dict[str, Any]:
        """The `network` as it is now, and for a module also its `onnx`."""
        course = self._course
        trainable = course.trainable
        if isinstance(trainable, Architecture):
            *layers, last = self._trainer.weights()
            self._require(all(layer.finite for layer in (*layers, last)))
            last = Weights(last.matrix * self._spreads[:, None], last.bias * self._spreads + self._centres)
            return {"network": pack(export(trainable.chain(course.lidar.beams, len(self._rows)), [*layers, last]))}
        self._require(self._trainer.is_finite)
        file, packed = self._trainer.export(self._centres, self._spreads)
        network = fastest_form(file, packed, trainable.name, course.lidar, course.tracks)
        return {"network": network, "onnx": file["content"]}

    def _require(self, is_finite: bool) -> None:
        if not is_finite:
            what = " and ".join(self._outputs)
            raise ArithmeticError(f"training the {what} network diverged; lower settings.training.learning_rate")


def _trainer_for(course: Course) -> Any:
    if course.is_fast:
        return FastTrainer
    from dse.evaluators.perception.torch_trainer import TorchTrainer

    return TorchTrainer
