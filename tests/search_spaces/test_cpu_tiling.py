import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from network_files import write_steps
from support import cli, shared, write, write_onnx
from torch import nn

import dse
from dse.analysis.pwcet import Wcet
from dse.evaluators.codegen.choices import Arithmetic
from dse.evaluators.codegen.reference import PlainLoops
from dse.evaluators.energy.technology import FP32, Width, find_technology
from dse.evaluators.networks.chain import as_chain
from dse.evaluators.networks.many_cases import run_exactly
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing import rapl
from dse.evaluators.timing.accuracy import measure_error
from dse.evaluators.timing.real_inputs import draw, read_test_set, within
from dse.evaluators.timing.sources import dense_chain
from dse.native.toolchain import find_compiler, native_flags

ONE_DESIGN = {
    "layout": ["panels"], "lanes": [1], "neurons": [2], "block": [0], "unroll": [2], "prefetch": [0], "sums": [2],
    "fused": [False], "storage": ["fp16"], "compiler": ["gcc"], "level": ["O1"],
}  # fmt: skip


def study(parameters=(), limits=None, **settings):
    quick = {"layers": [6, 40, 3], "references": False, "sampling": {"runs": 40, "max_s": 0.05}}
    return dse.Study(
        problem="cpu_tiling",
        parameters=ONE_DESIGN | dict(parameters),
        objectives={"time_us": "min", "error": "min"},
        limits=limits or {},
        search={"fresh_seeds": 0},
        settings=quick | settings,
    )


@pytest.mark.slow
def test_a_study_measures_reports_and_emits(monkeypatch):
    monkeypatch.setattr("dse.search_spaces.cpu_tiling.sections._SCALING", [(8, 1), (32, 2)])
    limits = {"error": {"max": 2e-3}, "observed_max_us": {"max": 1e7}}
    result = dse.run(study({"storage": ["fp32", "fp16", "int8"]}, limits, references=True, symbol="nav"), workers=0)
    fp32, fp16, int8 = result.trials
    assert fp32.metrics["error"] < 1e-6 < fp16.metrics["error"] < 2e-3 < int8.metrics["error"]
    assert int8.state == "infeasible" and "time_us" not in int8.metrics
    assert fp16.metrics["energy_uj"] > 0 and fp16.metrics["memory_kb"] > 360 * 2 / 1000
    [evidence] = result.evidence(fp16)
    assert len(evidence["samples"]["cold_us"]) >= 30 and "too short" in evidence["wcet"]["refused"]
    assert fp16.metrics["observed_max_us"] >= evidence["samples"]["cold_us"].max() and "wcet_ms" not in fp16.metrics
    assert [s.title for s in result.record.sections] == [
        "WCET",
        "The four versions",
        "Time against parameter count",
    ]
    files = dse.emit(result, fp16.number, "out")
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-Werror", *(f for f in files if f.suffix == ".c"), "-o", "t"], check=True
    )
    assert subprocess.run(["./t"], capture_output=True).returncode == 0 and "nav_run" in Path("out/nav.h").read_text()


def test_a_refused_bound_meets_no_deadline():
    overrides = {"search.longer_sampling_s": 0}
    result = dse.run(study(limits={"wcet_ms": {"max": 1e6}}), workers=0, overrides=overrides)
    [trial] = result.trials
    assert trial.state == "unproven" and "wcet_ms" not in trial.metrics and dse.pick(result) is None
    assert trial.unproven["wcet_ms"].at_least == pytest.approx(trial.metrics["observed_max_us"] / 1000)
    assert "limit observed_max_us" in " ".join(dse.show(result).split())


def test_a_kernel_gets_one_longer_trace_for_all_its_seeds(monkeypatch):
    def analyse(times, probability):
        """In place of the statistics, whose verdict would depend on how quiet the machine is."""
        facts = len(times), {"50": 1, "99": 1}, float(times.max()), probability
        return Wcet(*facts, refused="too short", samples_needed=1500) if len(times) < 2000 else Wcet(*facts, bound=1e8)

    monkeypatch.setattr("dse.evaluators.timing.measurement.analyse_trace", analyse)
    result = dse.run(study(limits={"wcet_ms": {"max": 1e6}}), workers=0, overrides={"search.fresh_seeds": 2})
    trial = dse.pick(result)
    first, second = (evidence["samples"]["cold_us"] for evidence in result.evidence(trial))
    assert trial.metrics["wcet_ms"] == 1e5 and len(first) == 2000 and np.array_equal(first, second)
    assert trial.metrics["observed_max_us"] >= first.max()


def test_a_max_pool_takes_no_branch_on_a_nan_without_optimisation():
    module = nn.Sequential(nn.Conv1d(1, 2, 3), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(6, 1))
    study = dse.Study(
        problem="cpu_tiling",
        parameters={"level": ["O0"], "lanes": [1], "compiler": ["gcc"], "fusion": [True], "neurons": [1], "sums": [1]},
        objectives={"instructions": "min"},
        settings={
            "network": write_onnx(module, (1, 1, 8)),
            "references": False,
            "sampling": {"runs": 30, "max_s": 0.05},
        },
    )
    assert [trial.state for trial in dse.run(study, workers=0).trials] == ["ok"]


def test_a_missed_deadline_is_infeasible():
    [trial] = dse.run(study(limits={"wcet_ms": {"max": 1e-6}}), workers=0).trials
    assert trial.state == "infeasible" and trial.reason.startswith("wcet_ms")


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("powerpc-linux-gnu-gcc") and shutil.which("qemu-ppc")), reason="no PowerPC tools")
def test_a_cross_compiler_and_a_runner():
    target = {"compilers": ["powerpc-linux-gnu-gcc"], "flags": ["-static"], "runner": ["qemu-ppc"]}
    cross = study({"compiler": target["compilers"], "fused": [True]}, target=target)
    assert dse.run(cross, workers=0).trials[0].metrics["time_us"] > 0
    with pytest.raises(dse.InputError, match=r"lanes: 4 is not among what is offered here: \[1\]"):
        dse.check(study({"compiler": target["compilers"], "lanes": [4]}, target=target))


@pytest.mark.slow
def test_compcert_is_offered_only_what_it_has():
    stand_in = write(
        "ccomp", '#!/bin/sh\n[ "$1" = --version ] && echo The CompCert C verified compiler || exec gcc "$@"\n'
    )
    stand_in.chmod(0o755)
    both = study({"compiler": ["gcc", str(stand_in)]}, target={"compilers": ["gcc", str(stand_in)]})
    with_gcc, with_compcert = dse.run(both, workers=0).trials
    assert with_compcert.state == "ok"
    assert with_gcc.design.keys() - with_compcert.design.keys() == {"lanes", "prefetch", "fused", "level"}


def test_layers_of_different_shapes_get_their_own_tiles():
    parameters = dse.check(study(layers=[100, 64, 128, 2]).model_copy(update={"parameters": {}}))["identity"][
        "parameters"
    ]
    assert [name for name in parameters if name.startswith("neurons")] == ["neurons", "neurons_1"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": {"compilers": ["no-such-cc"]}}, "'no-such-cc' is not installed"),
        ({"target": {"flags": ["-march=nonsense"]}}, "nonsense"),
        ({"target": {"runner": ["no-such-runner"]}}, "cannot start no-such-runner"),
        ({"symbol": "x; system()"}, "settings.symbol"),
        ({"layers": [6, 5000, 5000]}, "the limit is 20,000,000"),
        ({"layers": [6, 10**6, 10**6]}, "the limit is 250,000,000"),
        ({"network": "a.onnx"}, "exactly one of"),
        ({"technology": "3nm"}, "45nm, 7nm"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(dse.InputError, match=message):
        dse.run(study(**settings), workers=0)


def test_a_board_that_traps_fails_its_trial_and_can_be_retried():
    write("board.sh", '[ -e broken ] && [ "$2" = time ] && kill -ILL $$\nexec "$@"\n')
    write("broken", "")
    board = study(target={"runner": ["sh", "board.sh"]})
    with pytest.raises(dse.RunError, match="illegal instruction"):
        dse.run(board, workers=0)
    Path("broken").unlink()
    assert dse.run(board, workers=0, retry_failed=True).front
    assert cli("show", "results/study").returncode == 0


def test_rapl_sums_packages_and_survives_a_wrap(monkeypatch):
    monkeypatch.setattr(rapl, "POWERCAP", Path("powercap"))
    zones = {"0": "package-0", "0:0": "core", "1": "psys", "2": "package-1"}

    def set_all(microjoules):
        for zone, name in zones.items():
            for file, text in (("name", name), ("energy_uj", microjoules), ("max_energy_range_uj", 5_000_000)):
                write(f"powercap/intel-rapl:{zone}/{file}", f"{text}\n")

    set_all(4_500_000)
    assert rapl.joules_during(lambda: set_all(250_000))[0] == 1.5
    result = dse.run(study(), workers=0)
    assert result.metrics["energy_uj"].basis == "measured" and result.trials[0].metrics["energy_uj"] == 0


def test_the_energy_model_passes_through_its_table_and_predicts_bf16():
    old, new = (find_technology(name, Path()) for name in ("45nm", "7nm"))
    half, brain = Width(11, 5), Width(8, 8)
    assert [old.multiply_add_pj(w, w) for w in (half, FP32)] == pytest.approx([1.5, 4.6])
    assert old.multiply_add_pj(Width(8), Width(32)) == pytest.approx(0.3)
    assert new.multiply_add_pj(brain, brain) == pytest.approx(0.21 + 0.11, rel=0.05)  # published, and not in our table
    np.testing.assert_allclose([old.sram_pj(8, size) for size in (8, 32, 1024)], [10, 20, 100])


def own_network(module, shape, cases=None, labels=None, **keys):
    """A study of one tiling, in every arithmetic that the inputs allow."""
    write_onnx(module, shape)
    if cases is not None:
        np.savez("test.npz", inputs=cases, **({} if labels is None else {"labels": labels}))
        keys["test_set"] = "test.npz"
    plan = study(layers=None, network="own.onnx", **keys)
    offered = {"compiler": ["gcc"], "level": ["O1"], "sums": [1], "fused": [False]}
    if not any(isinstance(part, nn.Conv2d) for part in module):
        offered = {name: values for name, values in ONE_DESIGN.items() if name != "storage"} | offered
    return plan.model_copy(update={"parameters": offered})


def emitted_function(result, trial, outputs):
    files = dse.emit(result, trial.number, f"out{trial.number}")
    library = files[0].with_name("model.so")
    subprocess.run(
        ["cc", "-shared", "-fPIC", files[0], files[0].with_name("model_weights.c"), "-o", library], check=True
    )
    run = ctypes.CDLL(str(library.absolute())).model_run

    def on_each(cases):
        found = np.zeros((len(cases), outputs), np.float32)
        for case, row in zip(cases, found, strict=True):
            run(ctypes.c_void_p(case.ctypes.data), ctypes.c_void_p(row.ctypes.data))
        return found

    return on_each


def in_engineering_units():
    """Pressure in pascals, an angle and a speed. One output is a thousand times the other."""
    torch.manual_seed(0)
    middle, spread = np.array([101_325, 0, 30], "f"), np.array([4000, 0.04, 10], "f")
    module = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 2)).requires_grad_(False)
    module[0].weight /= torch.tensor(spread)
    module[0].bias -= module[0].weight @ torch.tensor(middle)
    module[2].weight[0] *= 1000
    return module, (middle + spread * np.random.default_rng(0).uniform(-1, 1, (4000, 3))).astype("f")


@pytest.mark.slow
def test_the_error_is_that_of_the_emitted_c_on_inputs_that_the_study_never_saw():
    module, cases = in_engineering_units()
    result = dse.run(own_network(module, (1, 3), cases[:3000]), workers=0)
    exact = module.double()(torch.tensor(cases[3000:]).double()).numpy()
    errors = {}
    for trial in result.trials:
        found = emitted_function(result, trial, 2)(cases[3000:])
        held_out = (np.abs(found - exact).max(axis=0) / np.ptp(exact, axis=0)).max()
        assert trial.metrics["error"] / 2 < held_out <= trial.metrics["error"]
        errors[trial.design.get("storage", "integer")] = trial.metrics["error"]
    assert errors["fp32"] < 1e-4 < errors["fp16"] < 0.02 < errors["integer"] and len(errors) == 5
    assert "Error of each output" in Path(result.folder, "report.html").read_text()


def test_with_no_known_inputs_only_fp32_is_tried():
    plan = own_network(in_engineering_units()[0], (1, 3))
    checked = dse.check(plan, overrides={"parameters.storage": ["fp32", "int8"]})
    assert checked["evaluations"] == 1 and "needs settings.test_set" in checked["caution"]
    with pytest.raises(dse.InputError, match=r"needs settings\.test_set"):
        dse.check(plan, overrides={"parameters.storage": ["bf16"]})
    assert dse.check(plan, overrides={"settings.input_range": [0, 2e5]})["evaluations"] == 4


@pytest.mark.slow
def test_a_search_within_the_files_bounds_finds_no_less_than_more_uniform_inputs_do():
    graph = read_network(shared("acas/ACASXU_run2a_1_1_batch_2000.nnet")).graph
    scaling = as_chain(graph).scaling
    real = within(graph, scaling.low, scaling.high)
    searched = measure_error(pack(graph), pack(graph), Arithmetic("bf16"), real)
    others = draw(graph, real, 100_000, np.random.default_rng(5))
    [exact], [ours] = run_exactly(graph, others), PlainLoops(graph, Arithmetic("bf16")).run(others)
    sampled = (np.abs(ours - exact).max(axis=0) / np.ptp(exact, axis=0)).max()
    assert searched["error"] >= sampled > 0.01


@pytest.mark.slow
def test_a_convolutional_classifier_is_tuned_quantised_and_traced():
    torch.manual_seed(0)
    layers = nn.Conv2d(2, 24, 3, padding=1), nn.ReLU(), nn.Conv2d(24, 24, 3, padding=1), nn.ReLU()
    module = nn.Sequential(*layers, nn.Conv2d(24, 24, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(24 * 36, 4))
    images = torch.randn(40, 2, 6, 6)
    labels = module(images).argmax(1).numpy()
    labels[:10] = (labels[:10] + 1) % 4
    plan = own_network(module, (1, 2, 6, 6), images.numpy(), labels)
    lanes = max(find_compiler("gcc", native_flags()).lanes)
    few = {"parameters.storage": ["fp32"], "parameters.fusion": [True], "parameters.lanes": [lanes]}
    result = dse.run(plan, workers=0, overrides=few)
    in_floats, in_integers = result.trials
    assert (in_floats.metrics["accuracy"], in_floats.metrics["top_changed"]) == (0.75, 0)
    assert in_floats.metrics["error"] < 1e-5 and 1e-3 < in_integers.metrics["error"] < 0.3
    assert in_integers.metrics["arena_kb"] < in_floats.metrics["arena_kb"] / 2
    assert in_floats.metrics["memory_kb"] == pytest.approx(in_floats.metrics["flash_kb"] + in_floats.metrics["ram_kb"])
    np.testing.assert_allclose(
        emitted_function(result, in_floats, 4)(images.numpy()), module(images).detach(), atol=1e-5
    )
    functions = json.loads(Path("out0/model_trace.json").read_text())["functions"]
    assert functions["/2/Conv"] == functions["/3/Relu"] != [] and functions["/6/Flatten"] == []
    assert f"static void {functions['/7/Gemm'][0]}(" in Path("out0/model.c").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,label\n1,2.5,3,1\n4,5,6,0\n",
        "\ufeffLabel;a;b;c\r\n1;1;2,5;3\r\n\r\n0;4;5;6\r\n",
        "1\t2.5\t3\n4\t5\t6",
        ",0,1,2\n0,1,2.5,3\n1,4,5,6\n",
        "0,1,2\n1,2.5,3\n4,5,6\n",
    ],
)
def test_a_test_set_as_a_table(text):
    real = read_test_set(write("t.csv", text), dense_chain([3, 2]).graph)
    assert real["cases"][0].tolist() == [[[1, 2.5, 3]], [[4, 5, 6]]]
    assert list(real.get("labels", [1, 0])) == [1, 0] and ("labels" in real) == ("abel" in text)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((4, 6))}, "should hold the array 'inputs', but holds x"),
        ({"inputs": np.zeros((4, 3, 2))}, r"each case has the shape \[3, 2\], but the network takes \[1, 6\]"),
        ({"inputs": np.full((4, 6), np.nan)}, "NaN or infinite"),
        ({"inputs": np.zeros((1, 6))}, "two cases or more"),
        ({"inputs": np.zeros((4, 6)), "labels": np.array([0, 1, 2, 3])}, "from 0 to 2"),
        ({"inputs": np.array([{}] * 4)}, "not a readable .npz"),
    ],
)
def test_a_bad_test_set_is_named(arrays, message):
    np.savez("t.npz", **arrays)
    with pytest.raises(dse.InputError, match=f"settings.test_set: t.npz: .*{message}"):
        dse.check(study(test_set="t.npz"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\n0,1,2\n1,3,4\n", "takes 3 values, but the table has 2 columns of inputs: a, b"),
        ("a,b,c,label,note\n1,2,3,0,x\n1,2,3,0,y\n", "has 4 columns of inputs: a, b, c, note"),
        ("a,b,c\n1,2,3\n4,,6\n", "test_set: t.csv, line 3, column b: it has no value"),
    ],
)
def test_a_table_that_does_not_fit_is_named(text, message):
    with pytest.raises(dse.InputError, match=message):
        read_test_set(write("t.csv", text), dense_chain([3, 2]).graph)


def test_a_network_that_is_undefined_for_negative_inputs_still_has_an_error():
    network = pack(read_network(write_steps([1, 40], [("Log", [None], {})])).graph)
    assert 0 < measure_error(network, network, Arithmetic(), {})["error"] < 1e-6
