"""Distributions of execution time whose quantiles are known, in two halves.

The method was developed on DEVELOPMENT alone. HELD_OUT was fixed at the same time, and first run once the method was.
Most lie on top of a fixed run time of 100. That makes a refusal rarer, and so is the harder test of safety.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, stats

SECOND_MODE = 0.01


@dataclass(frozen=True)
class Family:
    name: str
    main: Any
    second: Any = None
    """Takes the place of `main` in 1% of the runs."""

    tick: float = 0.0
    """The clock rounds down to this. The true quantile is that of the time before rounding."""

    light: bool = False
    """One mode, whose tail falls at least exponentially, on top of a fixed run time."""

    def draw(self, samples: int, rng: np.random.Generator) -> np.ndarray:
        times = self.main.rvs(samples, random_state=rng)
        if self.second is not None:
            rare = rng.random(samples) < SECOND_MODE
            times[rare] = self.second.rvs(rare.sum(), random_state=rng)
        if self.tick:
            times = np.floor(times / self.tick) * self.tick
        return times

    @cache  # noqa: B019 (the families live as long as the program)
    def quantile(self, probability: float) -> float:
        """The time that is exceeded with this probability."""
        if self.second is None:
            return float(self.main.isf(probability))

        def surplus(time: float) -> float:
            return (1 - SECOND_MODE) * self.main.sf(time) + SECOND_MODE * self.second.sf(time) - probability

        return optimize.brentq(surplus, 0, max(self.main.isf(probability), self.second.isf(probability)))


DEVELOPMENT = [
    Family("normal", stats.norm(100, 5), light=True),
    Family("exponential", stats.expon(100, 10), light=True),
    Family("gamma 3", stats.gamma(3, 100, 5), light=True),
    Family("uniform", stats.uniform(100, 20), light=True),
    Family("inverse Gaussian 0.5", stats.invgauss(0.5, 100, 20), light=True),
    Family("exponential, ticks", stats.expon(100, 4), tick=4, light=True),
    Family("lognormal 0.4", stats.lognorm(0.4, 0, 100)),
    Family("lognormal 1", stats.lognorm(1, 100, 1)),
    Family("Student 8", stats.t(8, 100, 1)),
    Family("Burr 3, 2", stats.burr12(3, 2, 100, 5)),
    Family("log-logistic 8", stats.fisk(8, 0, 100)),
    Family("inverse gamma 10", stats.invgamma(10, 100, 50)),
    Family("Pareto 3", stats.pareto(3, 100, 1)),
    Family("normal, far normal mode", stats.norm(100, 2), stats.norm(150, 5)),
    Family("normal, near exponential mode", stats.norm(100, 2), stats.expon(104, 6)),
    Family("lognormal 0.5, ticks", stats.lognorm(0.5, 100, 5), tick=2),
]
HELD_OUT = [
    Family("half-normal", stats.halfnorm(100, 15), light=True),
    Family("Gumbel", stats.gumbel_r(100, 6), light=True),
    Family("Weibull 1.5", stats.weibull_min(1.5, 100, 15), light=True),
    Family("logistic", stats.logistic(100, 3), light=True),
    Family("gamma 0.5", stats.gamma(0.5, 100, 10), light=True),
    Family("normal, ticks", stats.norm(100, 1.5), tick=2, light=True),
    Family("lognormal 0.25", stats.lognorm(0.25, 0, 100)),
    Family("lognormal 0.7", stats.lognorm(0.7, 100, 3)),
    Family("Student 4", stats.t(4, 1000, 2)),
    Family("Student 15", stats.t(15, 100, 2)),
    Family("Burr 6, 1.5", stats.burr12(6, 1.5, 0, 100)),
    Family("log-logistic 4", stats.fisk(4, 100, 2)),
    Family("inverse Gaussian 3", stats.invgauss(3, 100, 1)),
    Family("Weibull 0.7", stats.weibull_min(0.7, 100, 2)),
    Family("gamma, far lognormal mode", stats.gamma(3, 100, 1), stats.lognorm(0.5, 120, 10)),
    Family("normal, near normal mode", stats.norm(100, 2), stats.norm(110, 4)),
    Family("Student 6, ticks", stats.t(6, 100, 2), tick=1),
]
