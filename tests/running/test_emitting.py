"""What is emitted is what was measured, and a later result can be held against it."""

import hashlib
import json
from dataclasses import replace
from random import Random

import pytest
from support import QUICK_SIZING, cli, write

import dse


def quality(seed):
    return Random(seed).uniform(1, 2)


def trained(files=lambda design, seed: {"weights": f"{seed}".encode()}):
    def elsewhere(design, seed):
        return {"error": 10 * quality(seed), "contacts": quality(seed) == least}

    study = dse.Study(table="-", objectives={"y": "min"}, search={"replicates": 3})
    least = min(map(quality, [*study.search.seeds, *study.search.derive_seeds("fresh", 3)]))
    problem = dse.Problem(
        dse.Stage(lambda design, seed: {"error": design["x"] * quality(seed), "contacts": 0}, reuse="never"),
        parameters={"x": [1, 50]},
        known=lambda design: {"size": design["x"]},
        metrics=[dse.Metric("error"), dse.Metric("size"), dse.Metric("contacts", fatal=True)],
        files=files,
        selection=dse.Stage(elsewhere, reuse="never"),
    )
    return dse.Study(problem=lambda: problem, objectives={"error": "min"}, search={"replicates": 3, "fresh_seeds": 3})


def test_the_best_files_that_keep_the_limits_elsewhere_are_emitted_with_their_own_metrics():
    result = dse.run(trained(), "out", workers=0)
    weights, file = dse.emit(result)
    manifest = json.loads(file.read_text())
    trial = dse.pick(result)
    second_best = sorted(result.by_seed(trial), key=quality)[1]
    assert (file.name, int(weights.read_text()), manifest["chosen_from"]) == ("manifest.json", second_best, 6)
    assert (manifest["trial"], manifest["design"]) == (trial.number, {"x": 1})
    assert manifest["files"] == {"weights": hashlib.sha256(weights.read_bytes()).hexdigest()}
    assert manifest["metrics"] == {"size": 1, "error": quality(second_best), "contacts": 0}
    shown = cli("pick", "out").stdout
    assert "the files to deploy" in shown and f"{quality(second_best):.4g}" in shown


def test_another_trial_gets_its_best_files_and_a_named_replicate_its_own():
    result = dse.run(trained(), "out", workers=0)
    [other] = [trial for trial in result.trials if trial.design["x"] == 50]
    assert json.loads(dse.emit(result, other.number)[-1].read_text())["chosen_from"] == 6
    weights, file = dse.emit(result, replicate=2)
    seed = result.record.study.seeds[2]
    assert int(weights.read_text()) == seed and json.loads(file.read_text())["metrics"]["error"] == quality(seed)


def test_files_that_are_the_same_on_every_seed_have_the_designs_metrics():
    result = dse.run(trained(files=lambda design, _: {"manifest.json": b"theirs"}), "out", workers=0)
    theirs, ours = dse.emit(result)
    assert theirs.read_text() == "theirs" and json.loads(ours.read_text())["metrics"] == dse.pick(result).metrics


@pytest.mark.slow
def test_emitted_networks_given_back_drive_as_their_manifest_says():
    text = QUICK_SIZING.replace('["c", "a"]', '["a"]').replace('["a", "c"]', '["a"]')
    result = dse.run(write("study.toml", text), "out", workers=0, overrides={"settings.training.steps": 1500})
    manifest = json.loads(dse.emit(result, out="deploy")[-1].read_text())
    assert manifest["chosen_from"] == 5 and len(manifest["files"]) == 3
    overrides = {"search.replicates": 1}
    for component in manifest["design"]:
        overrides[f"settings.sizes.{component}.onnx"] = f"deploy/{component}.onnx"
        overrides[f"parameters.{component}"] = [component]
    [again] = dse.run("study.toml", "again", workers=0, overrides=overrides).trials
    assert again.metrics["avg_deviation_m"] == pytest.approx(manifest["metrics"]["avg_deviation_m"], rel=0.05)


@pytest.mark.parametrize(
    ("rows", "status", "says"),
    [
        ("1,1,9,0\n2,4,2,0\n3,9,1,0\n4,900,0.9,0", 0, "None."),  # only the knee moves
        ("1,1,9,0\n2,4,2.1,0\n3,9,1,0", 1, "error 2.1 against 2"),
        ("1,1,9,0\n2,4,2,1\n3,4,1,0", 1, "is now infeasible"),
        ("1,1,9,1\n2,4,2,1\n3,9,1,1", 1, "no design to recommend"),
        ("1,1,9,0\n5,3,1.5,0\n3,9,1,0", 0, "None."),  # another design does its job
    ],
)
def test_diff_gates_on_a_regression(rows, status, says):
    for name, content in (("old", "1,1,9,0\n2,4,2,0\n3,9,1,0"), ("new", rows)):
        table = write(f"{name}.csv", f"x,cost,error,heat\n{content}")
        objectives = {"cost": "min", "error": "min"}
        dse.run(dse.Study(table=table, objectives=objectives, limits={"heat": {"max": 0}}), name, workers=0)
    difference = dse.diff("old", "new")
    assert bool(difference.regressions) == status and says in str(difference)
    if "against" in says:
        assert [cli("diff", "old", "new", *flag).returncode for flag in ([], ["--gate"])] == [0, 1]


def test_the_gate_sees_a_rare_rise_in_a_worst_case():
    bad = dse.Study(table="-", objectives={"y": "min"}).search.seeds[0]
    for name, spike in (("old", 0), ("new", 90)):
        study = dse.Study(
            evaluator=lambda design, seed, spike: {"y": 10 + quality(seed) + (spike if seed == bad else 0)},
            parameters={"x": [1]},
            objectives={"y": "min"},
            metrics={"y": {"combine": "max"}},
            search={"replicates": 5},
            settings={"spike": spike},
        )
        dse.run(study, name, workers=0)
    assert dse.diff("old", "new").regressions and not dse.diff("new", "old").regressions


@pytest.mark.parametrize(
    ("values", "worse"), [([10.1], False), ([12, 13, 14], False), ([14, 13, 12], False), ([20, 21], True)]
)
def test_the_order_of_a_tables_rows_means_nothing_to_the_gate(values, worse):
    for name, own in (("old", [10, 11, 12]), ("new", values)):
        table = write(f"{name}.csv", "x,y\n" + "".join(f"1,{value}\n" for value in own))
        dse.run(dse.Study(table=table, objectives={"y": "min"}), name, workers=0)
    assert bool(dse.diff("old", "new").regressions) == worse


def test_files_that_all_break_a_limit_elsewhere_come_with_a_warning():
    study = trained()
    crashing = dse.Stage(lambda design, seed: {"error": 1, "contacts": 1}, reuse="never")
    problem = replace(study.problem(), selection=crashing)
    result = dse.run(study.model_copy(update={"problem": lambda: problem}), "out", workers=0)
    assert "contacts is 1" in json.loads(dse.emit(result)[-1].read_text())["warning"]
    assert "No seed's files keep the limits" in cli("pick", "out").stdout
