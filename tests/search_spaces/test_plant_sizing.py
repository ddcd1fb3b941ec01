import itertools

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import cont2discrete
from support import write

import dse
from dse.evaluators.plant.errors import EstimateError
from dse.evaluators.plant.linear import LinearLoop, evaluate_linear
from dse.evaluators.plant.nonlinear import NonlinearLoop, evaluate_nonlinear


def points(trials):
    return np.array([[trial.metrics["gflops"], trial.metrics["diameter"]] for trial in trials])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("catalogue", "size", "published", "front"),
    [
        ("dist_yolo.csv", 6, [7373.120420, 5607.817744, 3654.488594], 66),
        ("efficientnet.csv", 8, [51.492672, 43.563834, 32.288020], 83),
    ],
)
def test_the_published_cases(catalogue, size, published, front):
    overrides = {"settings.catalogue": catalogue}
    result = dse.run("linear_sizing", budget=size**5, workers=0, overrides=overrides)
    names = [trial.design["x1"] for trial in sorted(result.trials, key=lambda trial: trial.design["x1"])][:: size**4]
    diameters = {tuple(trial.design.values()): trial.metrics["diameter"] for trial in result.trials}
    designs = [(names[0],) * 5, tuple(names[:5]), (names[-1],) * 5]
    assert [diameters[design] for design in designs] == pytest.approx(published, abs=1e-6)
    assert len(result.front) == front
    scores = [result.orderings[0].samples[f"x{i}"][0] for i in range(1, 6)]
    assert scores == pytest.approx([0.291, 0.905, 0.198, 0.665, 0.553], abs=1e-3)
    assert {"ladder", "uniform", "knapsack", "frontier growth"} <= result.record.heuristics.keys()
    if size == 6:
        true, found = points(result.front), points(dse.run("linear_sizing", "few", budget=40, workers=0).trials)
        volumes = [moocore.hypervolume((p - true.min(axis=0)) / np.ptp(true, axis=0), ref=1.1) for p in (found, true)]
        assert volumes[0] >= 0.99 * volumes[1]


@given(st.integers(0, 10**6), st.tuples(st.integers(0, 2), st.integers(0, 2)))
def test_the_diameter_equals_that_of_every_extreme_run(seed, delays):
    rng = np.random.default_rng(seed)
    a, b, k = rng.normal(size=(2, 2)), rng.normal(size=(2, 1)), rng.normal(size=(1, 2))
    initial, radius, errors = rng.normal(size=2), rng.random(2), rng.random(2)
    biases = rng.normal(size=2)
    runs = []
    for signs in itertools.product((1, -1), repeat=8):
        start, *noise = np.reshape(signs, (4, 2))
        states = [initial + start * radius]
        for step, sign in enumerate(noise):
            seen = np.array([states[max(step - delay, 0)][i] for i, delay in enumerate(delays)])
            states.append(a @ states[-1] - b @ k @ (seen + biases + sign * errors))
        runs.append(states)
    loop = LinearLoop.build(a, b, k, None, initial, radius, 3)
    metrics = evaluate_linear(loop, list(map(EstimateError, errors, biases)), list(delays))
    assert metrics["diameter"] == pytest.approx(np.ptp(runs, axis=0).max())
    ideal = np.array([np.linalg.matrix_power(a - b @ k, step) @ initial for step in range(4)])
    from_the_middle = (np.array(runs[:64]) + runs[-64:]) / 2  # opposite corners of the box, with the same errors
    assert metrics["deviation_bound"] == pytest.approx(np.abs(from_the_middle - ideal).max())


@pytest.mark.parametrize(
    "errors",
    [
        [EstimateError(0.1), EstimateError(0.3, bias=-0.2)],
        [EstimateError(0.1), EstimateError.recorded(np.sin(np.arange(50)) + 0.4)],
    ],
)
def test_a_linear_plant_written_as_functions_deviates_alike(errors):
    a, b, k = np.array([[0, 1.0], [2, -1]]), np.array([[0], [1.0]]), np.array([[9, 4.0]])
    initial = np.array([1.0, 0])
    linear = LinearLoop.build(a, b, k, 0.02, initial, 0 * initial, 80)
    held = cont2discrete((a, b, np.eye(2), np.zeros((2, 1))), 0.02)
    assert linear.closed_loop == pytest.approx(held[0] - held[1] @ k)
    written = NonlinearLoop(lambda x, u: a @ x + b @ u, lambda x: -k @ x, 0.02, initial, 0 * initial, 80)
    assert written.feedback == pytest.approx(linear.feedback, abs=1e-6)
    expected = evaluate_linear(linear, errors, [3, 1])
    assert evaluate_nonlinear(written, errors, [3, 1]) == pytest.approx(
        {name: expected[name] for name in ("deviation", "avg_deviation")}, rel=1e-5
    )


def halving(catalogue, steps=100, out="out"):
    """The metrics by name for x' = x / 2 + e, which a constant error moves by twice its size."""
    write("nets.csv", catalogue)
    settings = {"catalogue": "nets.csv", "initial": [1], "a": [[0.5]], "steps": steps}
    study = dse.Study(problem="plant_sizing", objectives={"cost": "min", "deviation": "min"}, settings=settings)
    return {trial.design["x1"]: trial.metrics for trial in dse.run(study, out, workers=0).trials}


def test_a_bias_moves_the_plant_without_widening_its_reach():
    found = halving("name,cost,error,bias\nfair,1,0.5,\nbiased,2,0.5,-3\n")
    names = ("diameter", "deviation", "deviation_bound")
    assert [found["fair"][name] for name in names] == pytest.approx([2, 1, 1])
    assert [found["biased"][name] for name in names] == pytest.approx([2, 7, 7])


@pytest.mark.parametrize(
    ("reference", "text"),
    [
        ("log.csv", "residual\n4\n-2\n"),
        ("log.csv:net", "frame,net\n0,4\n1,-2\n"),
        ("log.csv:2", "frame,net\n0,4\n1,-2\n"),
        ("log.csv:3", "a.png;Car;4,0;7,5\nb.png;Van;-2,0;8,5\n"),
    ],
)
def test_residuals_are_replayed_in_their_order(reference, text):
    """With errors of 4 and -2 in turn, a run that starts with the 4 is furthest off at once. Held at 4 it reaches 8."""
    write("log.csv", text)
    found = halving(f"name,cost,error,residuals\nreal,1,,{reference}\nstated,2,0.5,\n")
    assert [found["real"][name] for name in ("deviation", "deviation_bound", "diameter")] == pytest.approx([4, 8, 12])
    assert found["stated"]["deviation"] == pytest.approx(1)


def test_every_row_of_a_long_recording_is_played_and_a_changed_one_is_another_study():
    write("log.csv", "residual\n" + "0\n" * 1234 + "9\n" + "0\n" * 700)
    catalogue = "name,cost,residuals\nreal,1,log.csv\n"
    assert halving(catalogue, steps=3)["real"]["deviation"] == 9
    write("log.csv", "residual\n0\n9\n")
    with pytest.raises(dse.InputError, match="a recording in the catalogue has changed"):
        halving(catalogue, steps=3)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.5,log.csv", "line 2, column error: should be blank"),
        (",", "line 2, column error: should be 0 or more"),
        (",gone.csv", "column residuals: .*gone.csv does not exist"),
        (",log.csv:net", "column 'net' is missing"),
        (",log.csv:2", "no numbers in column 2"),
    ],
)
def test_mistakes_in_residuals_are_named(row, message):
    write("log.csv", "residual\n4\n-2\n")
    with pytest.raises(dse.InputError, match=message):
        halving(f"name,cost,error,residuals\nreal,1,{row}\n")


def test_the_cart_and_pole_example():
    result = dse.run(dse.init("cartpole_sizing"), budget=10, workers=0)
    assert all(trial.state == "ok" for trial in result.trials)
    assert result.front[-1].metrics["deviation"] < result.front[0].metrics["deviation"] / 2


@pytest.mark.parametrize(
    ("changes", "catalogue", "message"),
    [
        ({"k": [[-9, 4]]}, "", "closed loop is unstable"),
        ({"continuous": False}, "", "unstable.*continuous = true"),
        ({"b": [[0, 1]]}, "", "settings.b: is 1 x 2, but should be 2 x 1"),
        ({"a": [[0, 1], [2]]}, "", "settings.a: is 2 x 1 or 2, but should be 2 x 2"),
        ({"k": None}, "", "give a; or a, b and k"),
        ({"initial_radius": [1]}, "", "initial_radius: has 1 entries"),
        ({"catalogue": "none.csv"}, "", "none.csv does not exist"),
        ({}, "big,2,-1", "line 3, column error: should be 0 or more"),
        ({}, "small,2,1", "'small' appears twice"),
        ({"a": None, "b": None, "k": None, "dynamics": lambda x, u: [0], "controller": sum}, "", "returns 1 values"),
    ],
)
def test_mistakes_are_named(changes, catalogue, message):
    write("nets.csv", f"name,cost,error\nsmall,1,0.5\n{catalogue}")
    plant = {"a": [[0, 1], [2, -1]], "b": [[0], [1]], "k": [[9, 4]], "continuous": True, "step_s": 0.02}
    settings = {"catalogue": "nets.csv", "initial": [1, 0], **plant, **changes}
    with pytest.raises(dse.InputError, match=message):
        dse.check(dse.Study(problem="plant_sizing", objectives={"cost": "min"}, settings=settings))
