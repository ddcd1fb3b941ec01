"""Count a kernel's instructions and cache misses, by whatever means its machine allows."""

import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from dse.core.errors import InputError
from dse.native.harness import Machine, run_harness
from dse.native.processes import NativeError, output_of


@dataclass(frozen=True)
class Counts:
    """For each case. A list is empty where nothing can count it."""

    instructions: list[int] = field(default_factory=list)
    l1_misses: list[int] = field(default_factory=list)
    cycles: list[int] = field(default_factory=list)


def has_counters() -> bool:
    """Whether Linux lets this user count events on this processor. Most virtual machines have no counters."""
    devices = Path("/sys/bus/event_source/devices")
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid")
    return any([*devices.glob("cpu*"), *devices.glob("armv*")]) and int(paranoid.read_text()) <= 2


def from_counters(binary: bytes, machine: Machine, given: bytes, cases: int) -> Counts:
    lines = run_harness(binary, machine, "counters", given, cases)
    return Counts(*([count for (count,) in lines[name]] for name in ("instructions", "l1_misses", "cycles")))


def can_simulate(machine: Machine) -> bool:
    return not machine.runner and shutil.which("valgrind") is not None


def valgrind_version() -> str:
    """Empty if there is none that works."""
    try:
        return output_of(["valgrind", "--version"], "valgrind", 60).strip()
    except (InputError, NativeError):
        return ""


def simulated(binary: bytes, machine: Machine, given: bytes, cases: int) -> Counts:
    """Callgrind runs Cachegrind's simulator on one call at a time. Empty if it does not know an instruction."""
    with tempfile.TemporaryDirectory(prefix="dse") as folder:
        options = ["--quiet", "--vgdb=no", "--cache-sim=yes", "--toggle-collect=model_run", "--dump-after=model_run"]
        valgrind = ["valgrind", "--tool=callgrind", *options, f"--callgrind-out-file={folder.replace('%', '%%')}/calls"]
        try:
            run_harness(binary, machine, "run", given, cases, under=valgrind)
        except NativeError:
            return Counts()
        calls = [_totals(Path(folder, f"calls.{case + 1}").read_text(errors="replace")) for case in range(cases)]
    return Counts([call["Ir"] for call in calls], [call.get("D1mr", 0) for call in calls])


def tallied(binary: bytes, machine: Machine, given: bytes, cases: int) -> list[int]:
    return [count for (count,) in run_harness(binary, machine, "tally", given, cases)["instructions"]]


def _totals(profile: str) -> dict[str, int]:
    """Trailing zeros are left out of the file."""
    lines = dict(re.findall(r"^(events|totals): (.*)$", profile, re.MULTILINE))
    return dict(zip(lines["events"].split(), map(int, lines["totals"].split()), strict=False))
