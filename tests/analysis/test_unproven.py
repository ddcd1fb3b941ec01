"""A metric without a value meets no limit, whoever asks."""

import json
import sys
from pathlib import Path

import pytest
from support import cli, staged_study, write

import dse

REFUSED = dse.Unproven("the tail is heavy", at_least=2)
DEADLINE = {"wcet_ms": {"max": 5}}


def study_of(bounds, objectives=None, **keys):
    """Each design costs its place among `bounds`, so the first is the most tempting."""
    return staged_study(
        lambda design, seed: {"cost": design["x"], "wcet_ms": bounds[design["x"]]},
        {"x": list(range(len(bounds)))},
        objectives or {"cost": "min"},
        **keys,
    )


def in_order(result):
    return sorted(result.trials, key=lambda trial: trial.design["x"])


def run(study):
    return dse.run(study, "out", workers=0, strategy="exhaustive")


def test_no_design_passes_a_deadline_because_its_bound_was_refused():
    result = run(study_of([REFUSED, 6, 4, dse.Unproven("too short", at_least=7)], limits=DEADLINE))
    assert [trial.state for trial in in_order(result)] == ["unproven", "infeasible", "ok", "infeasible"]
    refused, _, proven, late = in_order(result)
    assert refused.metrics == {"cost": 0} and refused.unproven == {"wcet_ms": REFUSED}
    assert late.reason == "wcet_ms is at least 7; the limit is at most 5"
    assert result.front == [proven] and dse.pick(result) == proven
    assert f"Trial {refused.number} has no wcet_ms: the tail is heavy" in dse.show(result)
    exported = json.loads(dse.export(result))["trials"][refused.number]
    assert exported["unproven"] == {"wcet_ms": {"unproven": "the tail is heavy", "at_least": 2}}


@pytest.mark.parametrize("keys", [{"limits": DEADLINE}, {"pick": {"limits": DEADLINE}}, {}])
def test_pick_ends_with_3_and_says_why(keys):
    run(study_of([REFUSED, 6], **keys))
    done = cli("pick", "out", *([] if keys else ["--limit", "wcet_ms<=5"]))
    assert done.returncode == 3 and "the tail is heavy" in " ".join(done.stdout.split())
    assert dse.pick("out", limits=DEADLINE) is None


def test_a_design_may_lack_a_metric_that_nothing_needs():
    assert dse.pick(run(study_of([REFUSED, 4]))).design == {"x": 0}


@pytest.mark.parametrize("where", ["limits", "pick"])
@pytest.mark.parametrize("purpose", ["search", "fresh"])
def test_one_refused_repeat_is_not_hidden_by_the_others_bounds(purpose, where):
    search = {"replicates": 2, "fresh_seeds": 2}
    unlucky = study_of([4], search=search).search.derive_seeds(purpose, 2)[1]

    def evaluate(design, seed):
        return {"cost": design["x"], "wcet_ms": REFUSED if (design["x"], seed) == (0, unlucky) else 4}

    keys = {"limits": DEADLINE} if where == "limits" else {"pick": {"limits": DEADLINE}}
    result = run(staged_study(evaluate, {"x": [0, 1]}, {"cost": "min"}, search=search, **keys))
    assert "wcet_ms" not in in_order(result)[0].metrics and dse.pick(result).design == {"x": 1}


@pytest.mark.parametrize("strategy", ["exhaustive", "guided", "optuna:tpe"])
def test_as_an_objective(strategy):
    bounds = [REFUSED, dse.Unproven("no idea"), 9, 8, REFUSED, 8.5, 3, REFUSED, 4]
    study = study_of(bounds, {"cost": "min", "wcet_ms": "min"})
    result = dse.run(study, "out", workers=0, strategy=strategy)
    assert [trial.design["x"] for trial in result.front] == [2, 3, 6]
    assert sorted(trial.design["x"] for trial in result.trials if trial.state == "unproven") == [0, 1, 4, 7]
    assert dse.compare(result, workers=0).verdicts
    for format in ("csv", "xlsx", "optuna"):
        assert dse.export("out", format)
    assert "2 unproven design(s)" in dse.report("out", format="md").read_text(encoding="utf-8")


def test_the_search_follows_designs_that_are_all_unproven():
    def evaluate(design, seed):
        return {"cost": (design["x"] - 0.3) ** 2 + (design["y"] - 0.8) ** 2, "wcet_ms": REFUSED}

    unit = {"min": 0.0, "max": 1.0}
    study = staged_study(evaluate, {"x": unit, "y": unit}, {"cost": "min"}, limits=DEADLINE)
    result = dse.run(study, workers=0, strategy="guided", budget=25)
    assert not result.front and min(trial.metrics["cost"] for trial in result.trials) < 1e-3


def test_a_known_metric():
    def known(design):
        return {"wcet_ms": [REFUSED, dse.Unproven("too short", at_least=7), 4][design["x"]]}

    study = staged_study(lambda design, seed: {"cost": design["x"]}, {"x": [0, 1, 2]}, {"cost": "min"}, known)
    result = dse.run(study, workers=0, overrides={"limits": DEADLINE})
    assert {t.design["x"]: (t.state, t.metrics.get("wcet_ms")) for t in result.trials} == {
        0: ("unproven", None),
        2: ("ok", 4),
    }


@pytest.mark.parametrize(
    ("printed", "state", "reason"),
    [
        ({"unproven": "no path"}, "unproven", "wcet_ms has no value: no path"),
        ({"unproven": "no path", "at_least": "6"}, "failed", "at_least should be a finite number, but is '6'"),
    ],
)
def test_from_a_command(printed, state, reason):
    write("program.py", f"import json; print(json.dumps({{'wcet_ms': {printed} if '\"x\": 0' in input() else 1}}))")
    study = dse.Study(command=[sys.executable, "program.py"], parameters={"x": [0, 1]}, objectives={"wcet_ms": "min"})
    trial = in_order(run(study))[0]
    assert trial.state == state and reason in trial.reason


@pytest.mark.parametrize("keys", [{"limits": DEADLINE}, {"pick": {"limits": DEADLINE}}])
def test_emit_refuses_an_unproven_design(keys):
    problem = dse.Problem(
        dse.Stage(lambda design, seed: {"cost": 1, "wcet_ms": REFUSED}),
        metrics=[dse.Metric("cost"), dse.Metric("wcet_ms", if_unproven="Buy a quieter board.")],
        files=lambda design, seed: {"a.txt": b"a"},
    )
    result = run(dse.Study(problem=problem, parameters={"x": [0]}, objectives={"cost": "min"}, **keys))
    with pytest.raises(dse.InputError, match=r"the tail is heavy\. Buy a quieter board"):
        dse.emit(result)
    with pytest.raises(dse.InputError, match="the tail is heavy"):
        dse.emit(result, 0)
    dse.emit(result, 0, "files", force=True)
    assert json.loads(Path("files/manifest.json").read_text())["unproven"]["wcet_ms"]["at_least"] == 2
