import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy import stats
from support import cli, shared, write

import dse

LIGHT = {
    "normal": stats.norm(100, 5),
    "exponential": stats.expon(0, 3),
    "gumbel": stats.gumbel_r(50, 4),
    "gamma": stats.gamma(3, 10, 2),
    "weibull": stats.weibull_min(1.5, 0, 20),
    "uniform": stats.uniform(10, 5),
    "logistic": stats.logistic(100, 2),
    "narrow lognormal": stats.lognorm(0.2, 0, 100),
    "ticks": stats.poisson(40),
}
HEAVY = {
    "pareto": stats.pareto(3),
    "lognormal": stats.lognorm(1),
    "frechet": stats.invweibull(4),
    "student": stats.t(3, 1e4),
}


def analysed(distribution, count=100):
    return [dse.wcet(distribution.rvs(10_000, random_state=seed)) for seed in range(count)]


@pytest.mark.parametrize("name", LIGHT)
def test_light_tails_get_a_bound_that_covers_and_is_tight(name):
    ratios = np.array([r.bound for r in analysed(LIGHT[name]) if r.bound is not None]) / LIGHT[name].isf(1e-9)
    assert len(ratios) >= 80 and np.mean(ratios >= 1) >= 0.95 and np.median(ratios) < 1.5


@pytest.mark.parametrize("name", HEAVY)
def test_heavy_tails_are_refused(name):
    assert all(result.bound is None and result.refused for result in analysed(HEAVY[name]))


def test_each_refusal_gives_its_reason():
    noise = np.random.default_rng(0).normal(100, 1, 10_000)
    assert "identically" in dse.wcet(noise + np.linspace(0, 0.5, 10_000)).refused
    assert "independent" in dse.wcet(noise + np.sin(np.arange(10_000))).refused
    assert "too short" in dse.wcet(noise[:499]).refused
    assert "the same" in dse.wcet([3.0] * 1000).refused
    assert "heavy" in dse.wcet(np.where(np.arange(10_000) == 77, 150, noise)).refused


def test_two_light_modes_are_bounded():
    rng = np.random.default_rng(0)
    times = rng.normal(100, 1, 10_000) + 30 * (rng.random(10_000) < 0.2)
    assert stats.norm(130, 1).isf(5e-9) < dse.wcet(times).bound < 150


@given(st.integers(0, 999), st.sampled_from([1e-3, 1e-9]), st.sampled_from([1e-9, 1, 1e9]))
def test_a_bound_is_never_below_the_maximum_and_follows_the_unit(seed, probability, unit):
    times = np.random.default_rng(seed).gamma(1 + seed % 5, size=3000)
    plain, scaled = (dse.wcet(t, probability=probability) for t in (times, times * unit))
    assert plain.bound is None or plain.bound >= times.max()
    assert scaled.bound == (plain.bound and pytest.approx(plain.bound * unit))


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n2\n3.25\n",
        "3.25\n1\n2\n",
        "\ufeffBoard A, run 3\r\n\r\ntime (us)\r\n 1.5 \r\n\r\n2\r\n3.25",
        "# a comment\n2\n1,5\n3,25\n",
        "run,time\n0,1.5\n1,2\n2,3.25\n",
        "Run;Zeit\n1;1,5\n2;2\n3;3,25\n",
        "1\t1.5\n2\t2\n3\t3.25\n",
        "task,us\nacas,1.5\nacas,2\nacas,3.25\n",
        ",0\n0,1.5\n1,2\n2,3.25\n",
        "Zeit\n1,5\n2,0\n3,25\n",
        "1.5,\n2,\n3.25,\n",
    ],
)
def test_traces_as_people_save_them(text):
    result = dse.wcet(write("tr ace é.csv", text))
    assert (result.samples, result.percentiles["50"], result.observed_max) == (3, 2, 3.25)


def test_a_workbook_and_a_chosen_column():
    book = Workbook()
    for row in (["Timing"], [], ["cold", "warm"], [9, 4], [7.5, 3]):
        book.active.append(row)
    book.save("t.xlsx")
    assert dse.wcet("t.xlsx", column="Warm").observed_max == 4
    with pytest.raises(dse.InputError, match="--column from cold, warm"):
        dse.wcet("t.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        ("1.5\nfast\n2\n", "line 2.*'fast'"),
        ("1.5x\n2\n3\n", "line 1.*'1.5x'"),
        ("1.5\nnan\n2\n", "line 2.*no value"),
        ("run,us\n0,n/a\n1,7.5\n2,3\n", "line 2.*no value"),
        ("run,us\n0,\n1,\n2,\n", "counts its rows"),
        ("1.5\n-2\n", "sample 2"),
        ("1065,3196\n1070,2900\n", "one number or two"),
        ("1 106\n2 110\n3 1200\n", "line 1.*one number or several"),
        ("0,741\n1,1054\n2,980\n", "one number or two"),
    ],
)
def test_bad_traces_are_named(text, message):
    with pytest.raises(dse.InputError, match=message):
        dse.wcet(write("t.txt", text))


def test_the_command_on_real_traces():
    steady = json.loads(cli("wcet", shared("timing/nucleo-f746zg-matrix_mult.dat"), "--format", "json").stdout)
    assert steady["refused"] is None and steady["bound"] > steady["observed_max"] == 2191
    done = cli("wcet", shared("timing/nucleo-f746zg-bogo_sort.dat"))
    assert done.returncode == 0 and "No bound" in done.stdout
