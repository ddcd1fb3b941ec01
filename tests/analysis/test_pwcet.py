import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import shared

import dse
from dse.analysis.pwcet import analyse_trace, conclude, examine_trace

LIGHT = {"normal": stats.norm(100, 5), "gamma": stats.gamma(3, 100, 5), "uniform": stats.uniform(100, 20)}
NEARLY_LIGHT = {
    "lognormal": stats.lognorm(0.4, 1000, 10),
    "student": stats.t(8, 1000, 1),
    "burr": stats.burr12(3, 2, 1000, 5),
    "pareto": stats.pareto(3, 1000),
}


def normal(samples, seed=0):
    return np.random.default_rng(seed).normal(100, 1, samples)


def bounds(traces, probability):
    return np.array([analyse_trace(times, probability).bound or np.inf for times in traces])


@pytest.mark.parametrize("name", LIGHT)
@pytest.mark.parametrize(("samples", "probability", "factor"), [(1000, 1e-4, 3), (10_000, 1e-6, 3), (100_000, 1e-9, 2)])
def test_light_tails_get_a_bound_that_covers_and_is_of_use(name, samples, probability, factor):
    traces = (LIGHT[name].rvs(samples, random_state=seed) for seed in range(9))
    ratios = bounds(traces, probability) / LIGHT[name].isf(probability)
    assert ratios.min() >= 1 and np.median(ratios) < factor


@pytest.mark.parametrize("name", NEARLY_LIGHT)
@pytest.mark.parametrize("samples", [500, 10_000])
def test_heavier_tails_are_covered_at_the_probability_that_they_support(name, samples):
    results = [analyse_trace(NEARLY_LIGHT[name].rvs(samples, random_state=seed), 1e-9) for seed in range(60)]
    covered = [r.supported_bound >= NEARLY_LIGHT[name].isf(r.supported_probability) for r in results if r.tail]
    assert len(covered) >= 50 and np.mean(covered) >= 0.95


def test_the_bound_is_the_profile_likelihoods_limit():
    """The likelihood is SciPy's, searched by brute force above the threshold that gave the bound."""
    times = stats.genpareto(0.2, 1000).rvs(2000, random_state=1)
    result = analyse_trace(times, 1e-5)
    threshold, share = result.tail["threshold"], result.tail["share"]
    excesses = times[times > threshold] - threshold
    shapes, scales = np.meshgrid(np.linspace(0, 1, 150), np.geomspace(0.5, 4, 150))
    likelihoods = sum(stats.genpareto.logpdf(excess, shapes, scale=scales) for excess in excesses)
    possible = 2 * (likelihoods.max() - likelihoods) <= stats.norm.isf(0.001) ** 2
    longest_excess = stats.genpareto.isf(1e-5 / share, shapes, scale=scales)[possible].max()
    assert result.bound - threshold == pytest.approx(longest_excess, rel=0.04)


def test_a_refusal_says_what_is_supported_and_how_many_samples_are_needed():
    short = analyse_trace(normal(1000), 1e-9)
    assert short.bound is None and "too short" in short.refused and short.supported_probability == 1e-6
    assert analyse_trace(normal(1000), 1e-6).bound == short.supported_bound
    assert analyse_trace(normal(1000), 0.99e-6).bound is None
    long = analyse_trace(normal(short.samples_needed), 1e-9)
    assert long.bound > stats.norm(100, 1).isf(1e-9) and long.samples_needed is None and long.refused is None


def test_more_samples_do_not_help_drift_or_dependence():
    for disturbance, reason in [(np.linspace(0, 0.5, 10_000), "identically"), (np.sin(range(10_000)), "independent")]:
        result = analyse_trace(normal(10_000) + disturbance, 1e-4)
        assert reason in result.refused
        assert result.bound is result.supported_probability is result.supported_bound is result.samples_needed is None


def test_a_trace_too_short_to_test_supports_nothing():
    result = analyse_trace(normal(499), 1e-3)
    assert "too short" in result.refused and result.supported_probability is None and result.samples_needed == 500


def test_a_heavy_tail_is_refused_where_its_bound_would_be_absurd():
    result = analyse_trace(stats.pareto(2).rvs(100_000, random_state=0), 1e-9)
    assert "heavy" in result.refused and result.samples_needed > 1_000_000
    assert stats.pareto(2).isf(result.supported_probability) < result.supported_bound <= 5 * result.observed_max


@pytest.mark.parametrize(
    ("times", "reason"), [(np.full(10_000, 150.0), "the same"), (np.insert(normal(9999), 77, 150), "outliers")]
)
def test_without_a_tail_only_counting_supports_a_probability(times, reason):
    result = analyse_trace(times, 1e-6)
    assert reason in result.refused and result.samples_needed > 10_000
    assert result.supported_bound == pytest.approx(150, abs=0.01)
    assert result.supported_probability == pytest.approx(1 - 0.01 ** (1 / 10_000), rel=0.03)


@pytest.mark.parametrize("share", [0.2, 0.01])
def test_a_second_mode_is_bounded_from_above_the_first(share):
    slow = np.random.default_rng(99).random(100_000) < share
    found = bounds((normal(100_000, seed) + 30 * slow for seed in range(7)), 1e-9)
    assert found.min() > stats.norm(130, 1).isf(1e-9 / share) and np.median(found) < 200


@pytest.mark.parametrize("noise", [0, 1e-13])
def test_a_coarse_clock_does_not_lower_the_bound(noise):
    distribution = stats.expon(100, 2)
    traces = (distribution.rvs(10_000, random_state=seed) // 4 * 4 + noise * normal(10_000) for seed in range(9))
    ratios = bounds(traces, 1e-6) / distribution.isf(1e-6)
    assert ratios.min() >= 1 and np.median(ratios) < 2


@given(st.integers(0, 999), st.sampled_from([1e-2, 1e-4, 1e-6]), st.sampled_from([1e-9, 1, 1e9]))
def test_a_bound_is_never_below_the_maximum_and_follows_the_unit(seed, probability, unit):
    times = np.random.default_rng(seed).gamma(1 + seed % 5, size=3000) + 10
    plain, scaled = (analyse_trace(each, probability) for each in (times, times * unit))
    assert plain.bound is None or plain.bound >= times.max()
    assert scaled.bound == (plain.bound and pytest.approx(plain.bound * unit, rel=1e-3))
    assert list(plain.percentiles.values()) == pytest.approx(np.percentile(times, [50, 90, 99, 99.9]))


def test_the_probability_of_a_miss_covers_the_true_one_and_agrees_with_the_verdict():
    distribution = stats.gamma(3, 100, 5)
    trace = examine_trace(distribution.rvs(10_000, random_state=0))
    results = [conclude(trace, 1e-6, deadline) for deadline in np.linspace(90, 900, 200)]
    for result in results:
        assert result.miss_probability >= max(distribution.sf(result.deadline), result.supported_probability)
        assert result.deadline_proven == (result.miss_probability <= 1e-6) == (result.bound <= result.deadline)
    probabilities = [result.miss_probability for result in results]
    assert probabilities == sorted(probabilities, reverse=True) and (probabilities[0], probabilities[-1]) == (1, 1e-8)


def test_observed_misses_give_the_binomial_limit():
    times = normal(1000)
    result = dse.wcet(times, deadline=np.sort(times)[-11:-9].mean())
    limit = stats.binomtest(10, 1000, alternative="less").proportion_ci(0.99).high
    assert result.observed_misses == 10 and limit <= result.miss_probability < 1.1 * limit


def test_no_deadline_is_proven_without_a_bound():
    for times in (normal(1000), normal(100), np.sort(normal(100_000))):
        assert dse.wcet(times, deadline=1e30).deadline_proven is False


@pytest.mark.parametrize("name", ["nucleo-f746zg-matrix_mult", "odroid-h2-acas", "odroid-h2-ann"])
def test_half_of_a_real_trace_bounds_the_other(name):
    first, second = np.split(np.loadtxt(shared(f"timing/{name}.dat")), 2)
    result = analyse_trace(first, 1e-9)
    assert result.bound is None and np.mean(second > result.supported_bound) <= result.supported_probability
