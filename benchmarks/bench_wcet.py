"""How often the statistical bound is too low, how often it is refused, and how tight it is.

Generated traces are held against their true quantiles. Of a real trace, each half is held against the other; TIMING
names the folder of these. An argument, `development`, `held-out`, `forecast`, `real` or `speed`, runs that
part alone.
"""

import os
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import dse
from benchmarks.harness import best_seconds, remark
from benchmarks.wcet_families import DEVELOPMENT, HELD_OUT, Family
from dse.analysis.pwcet import analyse_trace, conclude, examine_trace

TRACES = 400
SIZES = (500, 1000, 10_000, 100_000)
PROBABILITIES = (1e-4, 1e-6, 1e-9)
MOST_UNSAFE = 0.05
TIMING = Path(os.environ.get("TIMING", Path(__file__).parents[2] / "shared/data/timing"))


def ratios(family: Family, samples: int) -> dict[str, np.ndarray]:
    """By probability, each trace's bound over the true quantile. A refusal is an infinite bound."""
    rng = np.random.default_rng([zlib.crc32(family.name.encode()), samples])
    rows = []
    for _ in range(TRACES):
        trace = examine_trace(family.draw(samples, rng))
        results = [conclude(trace, probability) for probability in PROBABILITIES]
        bounds = [(result.bound, result.probability) for result in results]
        bounds.append((results[0].supported_bound, results[0].supported_probability))
        rows.append([np.inf if bound is None else bound / family.quantile(p) for bound, p in bounds])
    names = [*(f"{probability:.0e}" for probability in PROBABILITIES), "supported"]
    return dict(zip(names, np.array(rows).T, strict=True))


def generated(half: str, families: list[Family]) -> None:
    remark(f"{half}, simulated. At each probability: too low, refused, median of bound over quantile")
    unsafe = {}
    within_2x = {}
    for family in families:
        for samples in SIZES:
            found = ratios(family, samples)
            cells = []
            for name, each in found.items():
                too_low = np.mean(each < 1)
                unsafe[f"{family.name}, {samples:,} samples, {name}"] = too_low
                cells.append(f"{name}: {too_low:5.1%} {np.mean(np.isinf(each)):4.0%} {np.median(each):5.2f}")
            remark(f"{family.name:30}{samples:8,} | {' | '.join(cells)}")
            if family.light and samples == SIZES[-1]:
                within_2x[family.name] = np.mean(found["1e-09"] <= 2)
    worst = max(unsafe, key=unsafe.get)
    over = sum(share > MOST_UNSAFE for share in unsafe.values())
    remark(f"{half}: {over} of {len(unsafe)} cases are too low in over 5%; the worst is {worst}: {unsafe[worst]:.1%}")
    each_light = ", ".join(f"{name} {share:.0%}" for name, share in within_2x.items())
    pooled = np.mean(list(within_2x.values()))
    remark(f"{half}: within 2x at 1e-9 from {SIZES[-1]:,} samples in {pooled:.0%} of light tails ({each_light})")


def forecast() -> None:
    """Whether a trace as long as 1,000 samples ask for gets its bound. Longer ones than a million are not drawn."""
    rng = np.random.default_rng(0)
    for probability in (1e-6, 1e-9):
        bounded = []
        for family in DEVELOPMENT + HELD_OUT:
            for _ in range(10):
                needed = analyse_trace(family.draw(1000, rng), probability).samples_needed
                if needed is not None and needed <= 1_000_000:
                    bounded.append(analyse_trace(family.draw(needed, rng), probability).bound is not None)
        remark(f"At {probability:g}, the samples asked for suffice in {np.mean(bounded):.0%} of {len(bounded)} cases")


def real() -> None:
    files = sorted(TIMING.glob("*.dat"))
    if not files:
        remark("The real traces are missing: set TIMING")
    for file in files:
        first, second = np.array_split(np.loadtxt(file), 2)
        for name, fitted, other in (("first", first, second), ("second", second, first)):
            result = dse.wcet(fitted)
            if result.supported_bound is None:
                remark(f"{file.stem}, {name} half: {result.refused}")
                continue
            longer = np.sum(other > result.supported_bound)
            allowed = len(other) * result.supported_probability
            remark(
                f"{file.stem}, {name} half: {result.supported_bound:.6g} at {result.supported_probability:g} "
                f"(modelled); the other half exceeds it {longer} times (measured), where {allowed:.2g} are allowed"
            )


def speed() -> None:
    for samples in (1000, 1_000_000):
        times = stats.gamma(3, 100, 5).rvs(samples, random_state=0)
        seconds = best_seconds(partial(analyse_trace, times, 1e-9), 5)
        remark(f"{samples:,} samples are analysed in {1000 * seconds:.3g} ms (measured)")


if __name__ == "__main__":
    parts = {
        "development": partial(generated, "development", DEVELOPMENT),
        "held-out": partial(generated, "held out", HELD_OUT),
        "forecast": forecast,
        "real": real,
        "speed": speed,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
