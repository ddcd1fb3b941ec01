import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from dse import InputError
from dse.core.lanes import LANES
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.driving.stages import DrivingStages
from dse.evaluators.perception import torch_trainer
from dse.evaluators.perception.architecture import SIZES, Architecture, Convolution, Reshaping, Training
from dse.evaluators.perception.batches import draw_batches
from dse.evaluators.perception.fast_trainer import FastTrainer, _view, beams_read, covers
from dse.evaluators.perception.recipe import BETA1, Weights, initial_weights
from dse.evaluators.perception.samples import Sampler
from dse.evaluators.perception.torch_trainer import TorchTrainer
from dse.evaluators.perception.training import train, train_together
from dse.study.loading import load_study

LIDAR = Lidar(beams=131)
OVERLAPPING = Architecture(conv=[Convolution(filters=3, kernel=7, stride=4)])

convolutions = st.builds(
    lambda filters, kernel, pool: Convolution(filters=filters, kernel=kernel, stride=kernel, pool=pool),
    st.integers(1, 35),
    st.integers(1, 5),
    st.integers(1, 3),
)
architectures = st.builds(
    Architecture, conv=st.lists(convolutions, max_size=3), hidden=st.lists(st.integers(1, 40), max_size=2)
)
batch_sizes = st.integers(1, 70)


def start_of(architecture, outputs=1):
    try:
        shapes = architecture.shapes(LIDAR.beams, outputs)
    except InputError:
        assume(False)
    rng = np.random.default_rng(0)
    layers = initial_weights(rng, shapes, 0)
    return shapes, [Weights(layer.matrix, rng.normal(0, 0.5, len(layer.bias)).astype("f")) for layer in layers]


def sampler(lidar=LIDAR):
    return Sampler(lidar, [None], np.random.default_rng(1))


def fitted(kind, shapes, start, training, lidar=LIDAR):
    trainer = kind(shapes, start, training)
    beams = beams_read(shapes) if kind is FastTrainer else lidar.beams
    for batches in draw_batches(sampler(lidar), training, beams):
        trainer.fit(batches.first_step, batches.inputs, batches.labels[: shapes[-1].filters].transpose(1, 0, 2).copy())
    return trainer


def bits(trained):
    return trained["network"]


@given(architectures, batch_sizes, st.integers(1, 3))
def test_gradients_equal_torch(architecture, batch, outputs):
    shapes, start = start_of(architecture, outputs)
    training = Training(steps=1, batch=batch, l2=0.01)
    trainer = fitted(FastTrainer, shapes, start, training)

    first = next(draw_batches(sampler(), training, LIDAR.beams))
    x = torch.tensor(np.hstack(first.inputs[0])[:, :batch], dtype=torch.float64)
    matrices = [torch.tensor(layer.matrix, dtype=torch.float64, requires_grad=True) for layer in start]
    biases = [torch.tensor(layer.bias[:, None], dtype=torch.float64, requires_grad=True) for layer in start]
    errors = torch_trainer._forward(shapes, matrices, biases, x) - torch.from_numpy(first.labels[:outputs, 0])
    (errors.square().mean(dim=1).sum() + training.l2 * sum(matrix.square().sum() for matrix in matrices)).backward()

    for layer, matrix, bias in zip(trainer._layers, matrices, biases, strict=True):
        expected = np.vstack([matrix.grad.T, bias.grad.T])
        gradient = _view(trainer._state.means, layer) / (1 - BETA1)  # Adam's first moment, after one step
        assert np.abs(gradient - expected).max() < 1e-4 * np.abs(expected).max()


@given(architectures, batch_sizes, st.integers(1, 3))
def test_adam_steps_equal_torch(architecture, batch, outputs):
    shapes, start = start_of(architecture, outputs)
    training = Training(steps=18, batch=batch, l2=0.01, learning_rate=1e-4)  # more than one draw, and the decay
    ours, theirs = (fitted(kind, shapes, start, training).weights() for kind in (FastTrainer, TorchTrainer))
    for before, fast, reference in zip(start, ours, theirs, strict=True):
        moved = np.abs(reference.matrix - before.matrix).mean()
        assert np.abs(fast.matrix - reference.matrix).mean() < 0.01 * moved
        assert np.abs(fast.bias - reference.bias).mean() < 0.01 * moved


def test_pooling_gives_a_tie_one_winner():
    lidar = Lidar(beams=131, noise_m=0, range_m=1)  # most beams read the same
    shapes, start = start_of(Architecture(conv=[Convolution(filters=2, kernel=2, stride=2, pool=3)]))
    ours, theirs = (fitted(kind, shapes, start, Training(steps=1), lidar) for kind in (FastTrainer, TorchTrainer))
    expected = theirs._optimisers[0]._means[0].numpy()
    np.testing.assert_allclose(_view(ours._state.means, ours._layers[0])[:-1].T, expected, rtol=1e-3)


@pytest.mark.parametrize("batch", [1, 32, 45, 600])
def test_batches_hold_the_samplers_scans_normalised(batch):
    drawn = list(draw_batches(sampler(), Training(steps=37, batch=batch), 100))
    assert sum(len(batches.inputs) for batches in drawn) == 37

    first = next(draw_batches(sampler(), Training(batch=batch), 100))
    steps = len(first.inputs)
    scans, labels = sampler().draw(steps * batch)
    inputs = first.inputs.transpose(0, 1, 3, 2).reshape(steps, -1, 100)
    assert inputs.shape[1] % LANES == 0
    assert np.allclose(inputs[:, :batch].reshape(-1, 100), scans[:, :100].clip(max=10) * 0.4 - 1.2, atol=1e-6)
    assert np.array_equal(first.labels.reshape(3, -1), labels)


@pytest.mark.parametrize("architecture", [SIZES["b"], OVERLAPPING])
def test_a_network_does_not_depend_on_those_trained_beside_it(architecture):
    together = train_together({name: [name] for name in COMPONENTS[::-1]}, architecture, LIDAR, Training(steps=40), 2)
    for component in COMPONENTS:
        alone = train(component, architecture, LIDAR, Training(steps=40), 2)
        assert bits(alone) == bits(together[component])
        assert alone["mse"] == together[component]["mse"][component]


def test_both_trainers_reach_the_same_error():
    fast, reference = (
        train_together({"pose": COMPONENTS}, SIZES["c"], LIDAR, Training(steps=200), 0, in_torch=in_torch)["pose"][
            "mse"
        ]
        for in_torch in (False, True)
    )
    assert fast == pytest.approx(reference, rel=0.01)


@pytest.mark.parametrize("architecture", [SIZES["b"], OVERLAPPING])
def test_divergence_is_an_error_and_leaves_subnormals_working(architecture):
    with pytest.raises(ArithmeticError, match="heading network diverged"):
        train("heading", architecture, LIDAR, Training(steps=20, learning_rate=1e30), 0)
    assert np.float32(1e-38) / np.float32(4) > 0


def test_the_built_in_sizes_train_without_torch():
    assert all(map(covers, SIZES.values()))
    assert not covers(OVERLAPPING)
    script = (
        "import sys; from dse.evaluators.perception import training as t, architecture as a\n"
        "t.train('width', a.SIZES['a'], t.Lidar(), a.Training(steps=1), 0); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_stage_trains_the_components_that_list_its_size():
    driving = DrivingStages(load_study("f1tenth_sizing", {"parameters.distance": {"ordered": ["a", "d"]}}))

    def components(call):
        return list(call.args[0])

    assert components(driving.train("heading", "a", 0)) == list(COMPONENTS)
    assert components(driving.train("heading", "b", 0)) == ["width", "heading"]
    assert components(driving.train("width", "e", 0)) == ["width"]
    assert components(driving.train("heading", "e", 0)) == ["heading"]
    assert components(driving.obtain("width", Reshaping(filters=3).apply(SIZES["a"]), 0)) == ["width"]
