"""Every heuristic that climbs follows the way that a parameter says is better."""

import pytest
from support import QUICK_SIZING, write

import dse
from dse.core.parameters import narrowed
from dse.core.space import Space
from dse.search.heuristics.baselines import frontier_growth, knapsack, size_costs
from dse.search.heuristics.ladder import ladder, uniform
from dse.study.experiment import Experiment


def climbed(space, name):
    return [design[name] for design in ladder(space, [name])]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ([50, 0, 20], [0, 20, 50]),
        ({"choices": [0, 50, 20], "better": "lower"}, [50, 20, 0]),
        ({"ordered": [50, 0], "better": "lower"}, [50, 0]),
        ({"ordered": [50, 0], "better": "higher"}, [0, 50]),
        ({"min": 1, "max": 3, "better": "lower"}, [3, 2, 1]),
        ({"min": 0.0, "max": 11.0, "better": "lower"}, list(range(11, -1, -1))),
    ],
)
def test_the_ladder_climbs_from_the_worst_value_to_the_best(spec, expected):
    assert climbed(Space({"delay": spec}), "delay") == pytest.approx(expected)


def test_a_parameter_that_is_switched_on_starts_at_its_worst():
    space = Space({"size": [1, 2], "delay": {"choices": [0, 9], "better": "lower", "when": {"size": 2}}})
    assert ladder(space, ["size", "delay"]) == [{"size": 1}, {"size": 2, "delay": 9}, {"size": 2, "delay": 0}]
    assert uniform(space, ["size", "delay"]) == [{"size": 1}, {"size": 2, "delay": 0}]


def test_a_shorter_period_is_a_larger_size():
    study = dse.Study(
        evaluator=lambda design, seed: {"error": design["period"]},
        known=lambda design: {"load": 40 / design["period"]},
        parameters={"period": {"choices": [10, 20, 40], "better": "lower"}},
        objectives={"load": "min", "error": "min"},
    )
    experiment = Experiment(study)
    sizes = size_costs(experiment, ["period"])
    assert sizes == {"period": [0, 1, 3]}
    packed = knapsack(experiment, sizes, {"period": 1}, {"period": [1, 5, 4]})  # 20 is worse than the cheaper 40
    assert packed == [{"period": 40}, {"period": 10}]
    trials = {trial.design["period"]: trial for trial in dse.run(study, "out", workers=0).trials}
    grown = frontier_growth(experiment, ["period"], lambda designs: [trials[design["period"]] for design in designs])
    assert list(grown) == [[{"period": 40}], [{"period": 20}], [{"period": 10}]]


def test_a_studys_own_values_keep_the_problems_direction():
    offered = {"delay": {"choices": [0, 5, 9], "better": "lower"}}
    problem = dse.Problem(lambda design, seed: [], parameters=offered)
    study = dse.Study(problem=problem, parameters={"delay": [0, 5]}, objectives={"error": "min"})
    assert climbed(Experiment(study).space, "delay") == [5, 0]
    assert climbed(Space(narrowed(offered, {"delay": [0, 5]})), "delay") == [5, 0]


def test_an_estimators_delay_and_period_improve_downwards():
    given = {
        "parameters.width_delay_ms": [0, 50],
        "parameters.heading_period_ms": {"min": 10, "max": 30, "step": 10},
        "parameters.distance_delay_ms": {"choices": [0, 50], "better": "higher"},
        "parameters.width_filters": [2, 4],
    }
    space = Experiment(dse.load_study(write("study.toml", QUICK_SIZING), given)).space
    assert [climbed(space, key.removeprefix("parameters.")) for key in given] == [
        [50, 0],
        [30, 20, 10],
        [0, 50],
        [2, 4],
    ]


def test_names_have_no_lower_or_higher():
    with pytest.raises(dse.InputError, match="better needs numbers"):
        Space({"size": {"ordered": ["a", "b"], "better": "lower"}})
