"""`cpu_tiling` on a microcontroller, from a study to the objects that a firmware links."""

import subprocess
from pathlib import Path

import pytest
from bare_programs import toolchain_of
from tflite_cases import Case

import dse
from dse.evaluators import microcontroller


def study_of(limits=None, parameters=None, **settings):
    return dse.Study(
        problem="cpu_tiling",
        objectives={"wcet_ms": "min", "flash_kb": "min"},
        parameters=parameters or {"unroll": [1, 4], "level": ["Os"]},
        limits=limits or {},
        settings={"microcontroller": "cortex-m4", **settings},
    )


def int8_network():
    case = Case(3, "int8")
    return case.writer.write(case.build("CONV_2D"))


def size_of(file):
    printed = subprocess.run(["arm-none-eabi-size", file], capture_output=True, text=True, check=True).stdout
    return dict(zip(*map(str.split, printed.splitlines()), strict=True))


@pytest.mark.slow
def test_the_emitted_script_builds_the_code_that_was_counted():
    toolchain_of("cortex-m4")
    result = dse.run(study_of({"wcet_ms": {"max": 100}}, network=int8_network(), symbol="kws"), "out", workers=0)
    files = {file.name: file for file in dse.emit(result, out="kernel")}
    metrics = dse.pick(result).metrics
    subprocess.run(["sh", files["kws_build.sh"]], check=True)
    sizes = [size_of(f"kernel/{name}.o") for name in ("kws", "kws_weights")]
    assert 0 <= 1000 * metrics["flash_kb"] - sum(int(size["text"]) for size in sizes) < 200  # the call, and alignment
    assert 1000 * metrics["ram_kb"] > int(sizes[0]["bss"]) + metrics["stack_bytes"]
    assert "Where the cycles go" in Path("out/report.html").read_text()

    script = files["kws_build.sh"]
    script.write_text(script.read_text().replace("-Os", "-O1"))
    changed = subprocess.run(["sh", script], capture_output=True, text=True)
    assert (changed.returncode, Path("kernel/kws.o").exists()) == (1, False)
    assert "not the code that the study analysed" in changed.stderr


@pytest.mark.slow
def test_no_design_meets_a_deadline_with_floats_in_software():
    toolchain_of("rv32im")
    parameters = {"unroll": [1], "level": ["Os"], "storage": ["fp32"]}
    study = study_of({"wcet_ms": {"max": 1e9}}, parameters, layers=[3, 4, 1], microcontroller="rv32im")
    [trial] = dse.run(study, "out", workers=0).trials
    assert trial.state == "unproven"
    assert "wcet_ms" not in trial.metrics


@pytest.mark.slow
def test_a_users_own_processor_sets_the_clock_and_the_limits():
    toolchain_of("cortex-m4")
    shipped = Path(microcontroller.__file__).with_name("processors") / "cortex-m4.toml"
    Path("mine.toml").write_text(shipped.read_text().replace("kib = 512", "kib = 0.5"))
    chip = {"processor": "mine.toml", "clock_mhz": 16}
    result = dse.run(study_of(network=int8_network(), microcontroller=chip), "out", workers=0)
    assert {trial.state for trial in result.trials} == {"infeasible"}
    assert "flash_kb" in result.trials[0].reason
    assert result.trials[0].metrics["wcet_ms"] == pytest.approx(result.trials[0].metrics["cycles"] / 16_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"), [("divu mul ", "divu ", "cycles of `mul"), ("rv32im", "rv32imac", "compressed")]
)
def test_a_processors_file_that_lacks_an_instruction_is_named(old, new, message):
    toolchain_of("rv32im")
    shipped = Path(microcontroller.__file__).with_name("processors") / "rv32im.toml"
    Path("mine.toml").write_text(shipped.read_text().replace(old, new))
    study = study_of(network=int8_network(), microcontroller="mine.toml")
    with pytest.raises(dse.InputError, match=message):
        dse.run(study, "out", workers=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"microcontroller": "cortex-m7"}, "neither a file nor one of cortex-m4, rv32im"),
        ({"microcontroller": {"processor": "cortex-m4", "clock_mhz": 0}}, "clock_mhz"),
        ({"microcontroller": {"processor": "cortex-m4", "flash": {"kib": 64}}}, "wait_states"),
        ({"microcontroller": {"processor": "cortex-m4", "clock_mhz": 168e6}}, "clock_mhz"),
        ({"limits": {"ram_kb": {"max": 100}}}, "the chip has 98.304 kB"),
        ({"sampling": {"runs": 100}}, "takes no sampling"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(dse.InputError, match=message):
        dse.run(study_of(layers=[3, 4, 1], **settings), "out", workers=0)
