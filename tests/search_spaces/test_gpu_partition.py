import ast
import json
import runpy
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import fake_cuda
import numpy as np
import pytest
import yaml
from support import TINY_CFG, cli, write

import dse
from dse.analysis.pwcet import analyse_trace
from dse.evaluators.gpu import profiler
from dse.evaluators.gpu.device import find_device
from dse.evaluators.gpu.latency import model_latency
from dse.evaluators.gpu.profile import Profile, fitted, held_out_errors
from dse.evaluators.gpu.workload import Layer, Workload
from dse.search_spaces.gpu_partition.problem import open_platform

DRIVING = {"duration_s": 1.0, "training": {"steps": 30}}
TOGETHER = {"distance_place": ["with width"], "heading_place": ["with width"]}


def study(parameters, batch=40_000, **settings):
    tenants = [{"name": "camera", "network": write("tiny.cfg", TINY_CFG), "batch": batch}]
    return dse.Study(
        problem="gpu_partition",
        parameters=parameters,
        objectives={"camera_response_ms": "min", "avg_deviation_m": "min"},
        settings={"tenants": tenants, "driving": DRIVING, **settings},
    )


def test_delay_reaches_the_simulation_and_a_missed_deadline_skips_it(monkeypatch):
    from dse.evaluators.driving import with_networks

    delays, drive = [], with_networks.drive
    monkeypatch.setattr(with_networks, "drive", lambda *a: delays.append([t["delay_ms"] for t in a[4]]) or drive(*a))
    places = {c: ["with camera", "with width"] for c in ("distance_place", "heading_place")}
    result = dse.run(study({**places, "camera_sms": [4, 12], "width_sms": [4]}), workers=0)
    assert {trial.design["camera_sms"] for trial in result.trials} == {12}  # on 4 SMs it takes over 40 ms
    assert len(result.trials) == 5 == len({trial.metrics["avg_deviation_m"] for trial in result.trials})
    responses = np.array(
        [[t.metrics[f"{c}_response_ms"] for c in ("width", "distance", "heading")] for t in result.trials]
    )
    expected = (np.ceil(responses * 4) / 4).tolist()
    assert all(row in delays for row in expected) and responses.min() < 0.2 < 10 < responses.max()
    assert all(row in expected or set(row) <= {0, 50} for row in delays)  # the others measure the sensitivity
    assert "launching kernels" in " ".join(result.record.sections[0].text)
    assert [row[0] for row in result.record.sections[1].tables[0].rows] == [
        "equal split",
        "split by work",
        "split by sensitivity",
    ]
    dse.emit(result, result.front[0].number, "out")
    assert json.loads(Path("out/partitions.json").read_text())["partitions"][0]["sms"] == 12


def test_mig_is_searched_legally_and_exported():
    sizes = {
        "camera_mig": ["3g.20gb", "4g.20gb", "7g.40gb"],
        "width_mig": ["3g.20gb", "4g.20gb"],
        "width_place": ["own"],
    }
    result = dse.run(study({"kind": ["mig"], **TOGETHER, **sizes}, device="a100"), workers=0)
    by_split = {trial.design["camera_mig"][0] + trial.design["width_mig"][0]: trial for trial in result.trials}
    assert by_split.keys() == {"33", "34", "43"}
    dse.emit(result, by_split["34"].number, "out")
    [config] = yaml.safe_load(Path("out/mig-parted.yaml").read_text())["mig-configs"]["dse"]
    assert config["mig-enabled"] and config["mig-devices"] == {"3g.20gb": 1, "4g.20gb": 1}
    assert [row["start"] for row in json.loads(Path("out/partitions.json").read_text())["partitions"]] == [4, 0]


@pytest.mark.parametrize("strategy", ["guided", "random", "optuna:tpe", "pymoo:nsga2"])
def test_no_strategy_proposes_an_invalid_design(strategy):
    def valid(design):
        return sum(design.values()) <= 60

    stage = dse.Stage(lambda design, _: {"gain": sum(value**0.5 for value in design.values())}, in_driver=True)
    problem = dse.Problem(stage, {name: {"min": 1, "max": 60} for name in "abcd"}, valid=valid)
    plan = dse.Study(problem=problem, objectives={"gain": "max"})
    trials = dse.run(plan, strategy=strategy, budget=15, workers=0).trials
    assert len(trials) == 15 and all(valid(trial.design) for trial in trials)
    assert dse.check(plan)["estimated_size"] == pytest.approx(487_635, rel=0.25)  # 60 choose 4


def test_bad_splits_are_named():
    with pytest.raises(dse.InputError, match=r"camera_sms: 5 is not among what is offered here"):
        dse.check(study({"camera_sms": [5]}))
    with pytest.raises(dse.InputError, match="valid design"):
        dse.check(study({"camera_sms": [16], "width_place": ["own"]}))
    with pytest.raises(dse.InputError, match=r"settings\.driving: unknown key 'sped'"):
        dse.check(study({}, driving={"sped": 1}))


def test_the_profiler_on_a_stand_in_driver(monkeypatch):
    driver = fake_cuda.install(monkeypatch.setitem, monkeypatch.setattr)
    monkeypatch.setattr(profiler, "DEVICE", "cpu")
    monkeypatch.setattr(profiler, "_LEAST_RUNS", 20)
    parameters = {"kind": ["sm"], **TOGETHER, "width_place": ["own"], "width_sms": [8], "camera_sms": [8, 16]}
    plan = study(parameters, batch=1, device="h100", profile="profile.json", observed_max_margin=1.05)
    profile = json.loads(dse.profile_gpu(plan, seconds=0.02).read_text())
    assert not driver.contexts and not driver.streams and profile["idle_w"] == pytest.approx(100)
    assert all(entry["sms"] == min(entry["asked_sms"] + -entry["asked_sms"] % 8, 132) for entry in profile["entries"])
    assert all((entry["shared"] is None) == (entry["sms"] == 132) for entry in profile["entries"])
    first = profile["entries"][0]
    assert (first["sms"], first["alone"]["p99_ms"], first["energy_mj"]) == pytest.approx((8, 2, 400))
    result = dse.run(plan, workers=0)
    [measured] = [trial for trial in result.trials if trial.design["camera_sms"] == 8]
    assert measured.metrics["camera_response_ms"] == round(1.05 * first["shared"]["max_ms"], 3)
    assert "fit had not seen" in result.record.sections[-1].text[-1]
    with pytest.raises(dse.InputError, match="132 SMs, but the study's device has 16"):
        dse.check(study({}, profile="profile.json"))


def profiled(times_ms, keeps_samples=True, **settings):
    """A study of one design, in which only the camera's partition has been measured."""
    plan = study({**TOGETHER, "width_place": ["own"], "width_sms": [4], "camera_sms": [12]}, batch=1, **settings)
    workload = open_platform(plan).others["camera"].workload
    times = profiler._summary(list(times_ms))
    if not keeps_samples:
        del times["trace"]
    entry = {"workload": workload.key, "asked_sms": 12, "sms": 12, "alone": times}
    whole = {
        "format": 1,
        "provenance": {},
        "sms": 16,
        "workloads": {workload.key: asdict(workload)},
        "entries": [entry],
    }
    write("profile.json", json.dumps(whole))
    return dse.load_study(plan, {"settings.profile": "profile.json"})


def test_a_profiled_tenant_is_held_to_its_bound():
    times = 5 + np.random.default_rng(1).gamma(4, 0.05, 20_000)
    [trial] = dse.run(profiled(times, profile_probability=1e-5), workers=0).trials
    assert trial.metrics["camera_response_ms"] == pytest.approx(analyse_trace(times, 1e-5).bound, rel=0.02)
    assert trial.state == "ok" and trial.metrics["camera_response_ms"] >= times.max()


@pytest.mark.parametrize(("keeps_samples", "reason"), [(True, "too short"), (False, "holds no samples")])
def test_a_profiled_tenant_without_a_bound_is_unproven(keeps_samples, reason):
    result = dse.run(profiled(np.linspace(5, 6, 100), keeps_samples), workers=0)
    [trial] = result.trials
    assert trial.state == "unproven" and reason in trial.reason and dse.pick(result) is None
    assert set(trial.unproven) == {"deadline_use", "camera_response_ms"} and "observed_max_margin" in dse.show(result)


def test_one_late_inference_in_a_thousand_misses_the_deadline():
    assert dse.check(profiled([5] * 999 + [39]))["evaluations"] == 1
    assert dse.check(profiled([5] * 999 + [41]))["evaluations"] == 0
    assert dse.check(profiled([5] * 999 + [39], observed_max_margin=1.1))["evaluations"] == 0


def test_a_damaged_trace_is_refused():
    plan = profiled([5, 6])
    write("profile.json", Path("profile.json").read_text().replace('"trace": "', '"trace": "AAAA'))
    with pytest.raises(dse.InputError, match=r"alone\.trace: the times cannot be unpacked"):
        dse.check(plan)


def test_the_script_stands_alone_and_needs_no_energy_counter(monkeypatch):
    script = dse.profile_gpu(study({}, batch=1, device="h100"), script=True, seconds=0.001)
    tree = ast.parse(script.read_text())
    imported = [
        n.module if isinstance(n, ast.ImportFrom) else n.names[0].name
        for n in ast.walk(tree)
        if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names
    fake_cuda.install(monkeypatch.setitem, monkeypatch.setattr, energy=False)
    script.write_text(script.read_text().replace('"cuda:0"', '"cpu"').replace("_LEAST_RUNS = 100", "_LEAST_RUNS = 2"))
    monkeypatch.setattr(sys, "argv", [str(script), "bare.json"])
    runpy.run_path(str(script), run_name="__main__")
    assert {entry.energy_mj for entry in Profile.model_validate_json(Path("bare.json").read_text()).entries} == {None}


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
def test_without_a_gpu_it_says_so():
    done = cli("profile-gpu")
    assert done.returncode == 1 and "no NVIDIA GPU was found" in done.stderr and not Path("profile.json").exists()


def test_the_fit_recovers_a_devices_constants():
    nominal = find_device("a100", Path())
    true = nominal.model_copy(update={"launch_us": 2.5, "fp16_efficiency": 0.5, "bandwidth_efficiency": 0.6})
    shapes = [(8, 8), (16, 4), (64, 200), (48, 300), (512, 60), (384, 90)]
    loads = [
        Workload((Layer(c * n * n, c * n * n, c, c, 1, (3, 3), 1, (n, n)), Layer(c * n * n, c * n * n)), 4, True, 2)
        for c, n in shapes
    ]
    entries = [
        {
            "workload": w.key,
            "asked_sms": sms,
            "sms": sms,
            "alone": {
                "runs": 1,
                **dict.fromkeys(("median_ms", "p99_ms", "max_ms"), model_latency(w, true, sms, 1).total),
            },
        }
        for w in loads
        for sms in (8, 20, 54, 108)
    ]
    profile = Profile(format=1, provenance={}, sms=108, workloads={w.key: asdict(w) for w in loads}, entries=entries)
    found = fitted(nominal, profile)
    assert (found.launch_us, found.fp16_efficiency, found.bandwidth_efficiency) == pytest.approx(
        (2.5, 0.5, 0.6), rel=0.03
    )
    assert len(errors := held_out_errors(nominal, profile)) == 24 and np.median(errors) < 0.02


def test_the_profiler_runs_true_fp32_beside_every_other_tenant(monkeypatch):
    import torch

    fake_cuda.install(monkeypatch.setitem, monkeypatch.setattr)
    monkeypatch.setattr(profiler, "DEVICE", "cpu")
    seen = []

    def measure(run, others, *rest):
        seen.append((len(others), torch.backends.cudnn.allow_tf32))
        return {}

    monkeypatch.setattr(profiler, "_measure", measure)
    dse.profile_gpu(study({}, batch=1, device="h100"), seconds=0.001)
    # The three estimators are identical twins: with the camera, each tenant has three neighbours.
    assert set(seen) == {(3, False), (0, False)} and torch.backends.cudnn.allow_tf32
