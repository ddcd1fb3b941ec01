import sqlite3
from pathlib import Path

import pytest
from filelock import FileLock
from support import outcomes, staged_study

import dse

GRID = {"x": {"min": 0, "max": 4}, "y": [1, 2]}


def bowl(design, seed):
    return {"f": (design["x"] - 2) ** 2 + design["y"] + seed % 7}


def test_an_interrupted_run_loses_and_repeats_nothing():
    calls, keys = [], {"search": {"replicates": 2, "fresh_seeds": 0}}

    def evaluate(design, seed):
        calls.append((*design.values(), seed))
        if len(calls) == 8:
            raise KeyboardInterrupt
        return bowl(design, seed)

    study = staged_study(evaluate, GRID, {"f": "min"}, **keys)
    with pytest.raises(KeyboardInterrupt):
        dse.run(study, "out", workers=0)
    assert (dse.load("out").status, len(dse.load("out").trials)) == ("interrupted", 3)
    assert "interrupted" in dse.show("out")
    resumed = dse.run(study, "out", workers=0)
    assert len(calls) == len(set(calls)) + 1 == 21  # only the call that was cut runs again
    assert outcomes(resumed) == outcomes(dse.run(staged_study(bowl, GRID, {"f": "min"}, **keys), "uncut", workers=0))


def test_a_limit_must_hold_in_every_replicate():
    def evaluate(design, seed):
        return {"f": 0, "g": design["x"] if seed == seeds[1] else 0}

    keys = {"limits": {"g": {"max": 1}}, "search": {"replicates": 3}}
    seeds = dse.check(staged_study(bowl, GRID, {"f": "min"}, **keys))["seeds"]
    trials = dse.run(staged_study(evaluate, {"x": [1, 2]}, {"f": "min"}, **keys), workers=0).searched
    assert [(trial.state, trial.metrics["g"]) for trial in trials] == [("ok", 1 / 3), ("infeasible", 2 / 3)]


def test_a_known_limit_prunes_without_costing_budget():
    study = staged_study(bowl, GRID, {"f": "min"}, lambda d: {"cost": d["x"] * 0.1}, limits={"cost": {"max": 0.3}})
    result = dse.run(study, budget=8, workers=0)
    assert sorted(trial.design["x"] for trial in result.trials) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"parameters.y": [1, 3]}, "parameters.y was 1 < 2 and is now 1 < 3"),
        ({"objectives.f": "max"}, "objectives.f was min and is now max"),
        ({"settings.gain": 2}, "settings.gain was unset and is now 2"),
        ({"search.seed": 1}, "search.seed"),
        ({"problem": dse.Problem(dse.Stage(lambda design, seed: {"f": 0}))}, "code has changed"),
    ],
)
def test_a_changed_study_is_refused_and_the_folder_kept(overrides, named):
    study = staged_study(bowl, GRID, {"f": "min"})
    before = dse.export(dse.run(study, "out", workers=0))
    with pytest.raises(dse.InputError, match=named):
        dse.run(study, "out", workers=0, overrides=overrides)
    assert dse.export("out") == before


def test_a_folder_in_use_is_refused():
    Path("out").mkdir()
    with FileLock("out/.lock"), pytest.raises(dse.InputError, match="another run"):
        dse.run(staged_study(bowl, GRID, {"f": "min"}), "out", workers=0)


def test_a_result_is_one_file_that_can_be_moved():
    before = outcomes(dse.run(staged_study(bowl, GRID, {"f": "min"}), "out", workers=0))
    Path("moved #1?").mkdir()
    Path("out/study.sqlite").rename("moved #1?/study.sqlite")
    assert outcomes(dse.load("moved #1?")) == before


def test_foreign_folders_are_refused():
    dse.run(staged_study(bowl, GRID, {"f": "min"}), "out", workers=0)
    sqlite3.connect("out/study.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(dse.InputError, match="format version 99"):
        dse.load("out")
    Path("out/study.sqlite").write_text("not a database, just some text")
    with pytest.raises(dse.InputError, match="not a readable study"):
        dse.load("out")
    with pytest.raises(dse.InputError, match="not a result folder"):
        dse.load(".")


def test_failed_trials_can_be_retried():
    def flaky(design, seed):
        if design["x"] == 2 and not Path("fixed").exists():
            raise ConnectionError
        return bowl(design, seed)

    study = staged_study(flaky, GRID, {"f": "min"})
    first = dse.run(study, workers=0)
    Path("fixed").touch()
    assert dse.run(study, workers=0).trials == first.trials
    assert outcomes(dse.run(study, workers=0, retry_failed=True)) == outcomes(dse.run(study, "new", workers=0))


@pytest.mark.parametrize("strategy", ["random", "guided"])
def test_known_limits_that_leave_a_few_designs_in_a_trillion(strategy):
    parameters = {f"p{index}": {"min": 1, "max": 10} for index in range(12)}
    known, limits = lambda design: {"total": sum(design.values())}, {"total": {"max": 15}}
    study = staged_study(lambda design, seed: {"f": design["p0"]}, parameters, {"f": "max"}, known, limits=limits)
    assert [trial.state for trial in dse.run(study, strategy=strategy, budget=20, workers=0).trials] == ["ok"] * 20


def test_text_is_kept_as_evidence_and_a_wrong_known_value_fails():
    study = staged_study(
        lambda d, seed: {"f": 1, "k": d["x"], "solver": "fine"}, {"x": [1, 2]}, {"f": "min"}, lambda d: {"k": 1}
    )
    result = dse.run(study, workers=0)
    assert result.evidence(result.front[0]) == [{"solver": "fine"}]
    assert result.trials[1].reason == "'k' is known to be 1, but evaluates to 2"
