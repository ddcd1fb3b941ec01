import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import cli, write

import dse
from dse.evaluators.energy.technology import FP32, Width, find_technology
from dse.evaluators.timing import rapl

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
    limits = {"error": {"max": 2e-3}, "wcet_ms": {"max": 1000}}
    result = dse.run(study({"storage": ["fp32", "fp16", "int8"]}, limits, references=True, symbol="nav"), workers=0)
    fp32, fp16, int8 = result.trials
    assert fp32.metrics["error"] < 1e-6 < fp16.metrics["error"] < 2e-3 < int8.metrics["error"]
    assert int8.state == "infeasible" and "time_us" not in int8.metrics
    assert fp16.metrics["energy_uj"] > 0 and fp16.metrics["memory_kb"] > 360 * 2 / 1000
    [evidence] = result.evidence(fp16)
    assert len(evidence["samples"]["cold_us"]) >= 30 and "too short" in evidence["wcet"]["refused"]
    assert fp16.metrics["wcet_ms"] * 1000 >= evidence["samples"]["cold_us"].max() * 0.999999
    assert "(unproven)" in dse.show(result)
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
