"""Train estimators with Adam and an L2 penalty, on a stream of fresh scans."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.perception.architecture import CLIP_M, Training
from dse.evaluators.perception.batches import SCANS_A_DRAW, draw_batches
from dse.evaluators.perception.inference import Outputs, held_out_errors
from dse.evaluators.perception.samples import Sampler, Tracks
from dse.evaluators.perception.students import Course, Student, Trainable

SCAN_STREAM = 1  # the held-out scans are stream 2, and the weights 3


def train(
    component: str, trainable: Trainable, lidar: Lidar, training: Training, seed: int, tracks: Tracks = (None,)
) -> dict[str, Any]:
    """The packed `network` and its held-out mean squared error, `mse`. All networks of a seed see the same scans."""
    trained = train_together({component: [component]}, trainable, lidar, training, seed, tracks)[component]
    return {**trained, "mse": trained["mse"][component]}


def train_together(
    networks: Mapping[str, Outputs],
    trainable: Trainable,
    lidar: Lidar,
    training: Training,
    seed: int,
    tracks: Tracks = (None,),
    in_torch: bool = False,
) -> dict[str, dict[str, Any]]:
    """The same for each of these networks, with an error for each output, from one draw of the scans."""
    course = Course(trainable, lidar, training, seed, tracks, in_torch)
    sampler = Sampler(lidar.within(CLIP_M), tracks, np.random.default_rng([SCAN_STREAM, seed]))
    labels = sampler.draw(SCANS_A_DRAW)[1]
    with course.in_session():
        students = [Student(course, each, list(map(COMPONENTS.index, each)), labels) for each in networks.values()]
        for batches in draw_batches(sampler, training, course.beams):
            for student in students:
                student.learn(batches)
        results = [student.result() for student in students]
    trained = [(result["network"], outputs) for result, outputs in zip(results, networks.values(), strict=True)]
    errors = held_out_errors(trained, lidar, tracks)
    return {name: {**result, "mse": mse} for name, result, mse in zip(networks, results, errors, strict=True)}
