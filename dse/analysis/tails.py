"""The generalised Pareto tails that the longest times of a trace leave possible."""

import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import special

from dse.core.arrays import Floats

_STANDARD_ERRORS = 3.09  # a one-sided confidence of 99.9%
_LEAST_EXCESSES = 20
_MOST_USUAL_EXCESSES = 3000
_MISFIT_LEVEL = 0.005  # of each test
_HARMLESS_OVERSTATEMENT = 2.0  # of the longest excesses, by a tail that still counts as plausible

# Values of shape / scale, with the median excess as the unit. The first stands for an exponential tail, and no
# lighter one is considered: a trace cannot show that times have an upper end.
_RATES = 0.05 * np.sinh(np.linspace(1e-6, 14, 280))


class Tail(TypedDict):
    """The `share` of the times above `threshold` follows a generalised Pareto distribution."""

    threshold: float
    share: float
    scale: float
    shape: float


def exceeded_with(probability: float, tail: Tail) -> float:
    rarer = math.log(tail["share"] / probability)
    return tail["threshold"] + tail["scale"] * rarer * float(special.exprel(tail["shape"] * rarer))


@dataclass(frozen=True)
class Fit:
    """What the times above one threshold say about the tail."""

    likeliest: Tail
    scales: Floats
    shapes: Floats
    """With `scales`, the upper edge of the likelihood's confidence region."""

    def worst_at(self, probability: float) -> Tail:
        """The tail that gives the profile likelihood's upper limit for this quantile."""
        rarer = math.log(self.likeliest["share"] / probability)
        worst = np.argmax(self.scales * special.exprel(self.shapes * rarer))
        return {**self.likeliest, "scale": float(self.scales[worst]), "shape": float(self.shapes[worst])}

    def most_probability_above(self, time: float) -> float:
        excess = time - self.likeliest["threshold"]
        rarer = np.log1p(self.shapes * excess / self.scales) / self.shapes
        return self.likeliest["share"] * math.exp(-rarer.min())


def plausible_fits(longest: Floats, samples: int) -> list[Fit]:
    """A fit for each threshold that the data do not contradict, lowest first. `longest` descends, without ties.

    Each threshold keeps half the times of the one before. They rise to the usual one, and beyond it only until one
    is plausible, as when the usual one lies below a second mode.
    """
    plausible = []
    count = most_excesses(samples)
    while count >= _LEAST_EXCESSES:
        excesses = longest[:count] - longest[count]
        fit = _fit(excesses, float(longest[count]), count / samples)
        too_light, too_heavy = _misfits(excesses, fit.likeliest)
        highest = count // 2 < _LEAST_EXCESSES
        if not too_light and (highest or not too_heavy):
            plausible.append(fit)
            if count <= _usual_excesses(samples):
                return plausible
        count //= 2
    return []  # the very longest times follow no tail, so what the lower thresholds say cannot be trusted


def most_excesses(samples: int) -> int:
    return min(4 * _usual_excesses(samples), samples // 2)


def foreseen_bound(tail: Tail, samples: int, probability: float) -> float:
    """Roughly the upper limit that so many samples from this tail would give, with one standard error of bad luck."""
    share = min(_usual_excesses(samples) / samples, tail["share"])
    threshold = exceeded_with(share, tail)
    scale = tail["scale"] + tail["shape"] * (threshold - tail["threshold"])
    standard_error = (1 + tail["shape"]) / math.sqrt(share * samples)
    shape = tail["shape"] + (_STANDARD_ERRORS + 1) * standard_error
    return exceeded_with(probability, Tail(threshold=threshold, share=share, scale=scale, shape=shape))


def _usual_excesses(samples: int) -> int:
    """It grows more slowly than the trace, so that the threshold rises and the model's own error falls."""
    return min(round(3 * math.sqrt(samples)), _MOST_USUAL_EXCESSES)


def _fit(excesses: Floats, threshold: float, share: float) -> Fit:
    """At a fixed rate = shape / scale, the likeliest shape is the mean of log(1 + rate * excess).

    A shape t times that lowers the log-likelihood by count * (log t + 1/t - 1), which Lambert's W solves for t.
    """
    count = len(excesses)
    rates = _RATES / excesses[count // 2]
    terms = np.outer(rates, excesses)
    shapes = np.log1p(terms, out=terms).mean(axis=1)
    likelihoods = -count * (np.log(shapes / rates) + shapes)
    best = likelihoods.argmax()
    slack = likelihoods - likelihoods[best] + _STANDARD_ERRORS**2 / 2
    inside = slack > 1e-6  # W is not real beyond its branch point, which rounding can cross at no slack
    upper_shapes = shapes[inside] / -special.lambertw(-np.exp(-1 - slack[inside] / count)).real
    shape = float(shapes[best])
    likeliest = Tail(threshold=threshold, share=share, scale=shape / float(rates[best]), shape=shape)
    return Fit(likeliest, upper_shapes / rates[inside], upper_shapes)


def _misfits(excesses: Floats, tail: Tail) -> tuple[bool, bool]:
    """Whether the longest 1, 2, 4, ... times show the tail to be too light, and whether far too heavy.

    Under the tail, the residuals are standard exponential, so the sum of the k largest above the next is Gamma(k).
    """
    residuals = np.log1p(tail["shape"] * excesses / tail["scale"]) / tail["shape"]
    counts = 2 ** np.arange((len(excesses) // 2).bit_length())
    sums = np.cumsum(residuals)[counts - 1] - counts * residuals[counts]
    too_light = special.gammaincc(counts, sums).min() < _MISFIT_LEVEL
    too_heavy = special.gammainc(counts, _HARMLESS_OVERSTATEMENT * sums).min() < _MISFIT_LEVEL
    return bool(too_light), bool(too_heavy)
