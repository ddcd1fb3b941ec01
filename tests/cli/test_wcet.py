import json

import numpy as np
import pytest
from support import cli, write

import dse

TIMES = np.random.default_rng(0).normal(100, 3, 2000).round()


@pytest.fixture
def trace():
    return write("trace.txt", "".join(f"{time:g} us\n" for time in TIMES))


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 0, "needs about 32,000 samples"),
        (["--probability", "1e-4", "--deadline", "0.2ms"], 0, "200 us is proven"),
        (["--probability", "1e-4", "--deadline", "105"], 1, f"{np.sum(TIMES > 105)} of the 2,000 runs missed it"),
        (["--deadline", "1 s"], 1, "not proven"),
        (["--deadline", "soon"], 2, "'soon'"),
    ],
)
def test_only_a_proven_deadline_passes_the_gate(trace, options, status, words):
    done = cli("wcet", trace, *options)
    assert done.returncode == status and words in " ".join((done.stdout + done.stderr).split())


def test_json_has_the_verdict(trace):
    done = cli("wcet", trace, "--deadline", "1s", "--format", "json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["deadline"], result["unit"], result["deadline_proven"]) == (1, 1e6, "us", False)
    assert result["miss_probability"] == result["supported_probability"] == 1 / 2000**2


def test_a_deadlines_unit_needs_the_traces(trace):
    assert dse.wcet(TIMES, deadline="2 ms", unit="us").deadline == 2000
    with pytest.raises(dse.InputError, match="--unit"):
        dse.wcet(TIMES, deadline="2 ms")
    with pytest.raises(dse.InputError, match="says that it is in us"):
        dse.wcet(trace, unit="ms")


@pytest.mark.parametrize("deadline", [0, -1, float("nan"), "inf", "5 kg"])
def test_a_deadline_is_a_time(deadline):
    with pytest.raises(dse.InputError, match="deadline should be"):
        dse.wcet(TIMES, deadline=deadline)


def test_a_histogram_gets_its_traces_bound_only_when_vouched_for():
    bins = zip(*np.unique(TIMES, return_counts=True), strict=True)
    file = write("h.csv", "us,count\n" + "".join(f"{time:g},{count}\n" for time, count in bins))
    whole, doubted = (dse.wcet(each, probability=1e-4, deadline=500) for each in (TIMES, file))
    assert (doubted.samples, doubted.percentiles, doubted.observed_max) == (2000, whole.percentiles, TIMES.max())
    assert "histogram" in doubted.refused and whole.deadline_proven and not doubted.deadline_proven
    assert dse.wcet(file, probability=1e-4, assume_independent=True).bound == whole.bound


def test_a_histogram_may_stand_for_more_runs_than_memory_holds():
    file = write("h.csv", "us,count\n" + "".join(f"{10 + step},{10 ** (11 - step)}\n" for step in range(12)))
    result = dse.wcet(file, probability=1e-14, assume_independent=True)
    assert result.samples == 111_111_111_111 and 24 <= result.bound < 30  # each step is ten times as rare
