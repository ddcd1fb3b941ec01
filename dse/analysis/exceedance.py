"""How often a run takes longer than a given time, at most, as far as independent samples show it."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np
from scipy import special

from dse.analysis.tails import Fit, Tail, exceeded_with, foreseen_bound, most_excesses, plausible_fits
from dse.core.arrays import Floats, Ints

WIDEST = 5  # a bound beyond this multiple of the longest time says more about the doubt than about the program
_COUNTING_DOUBT = 0.01  # one less the confidence of a probability that is found by counting
_OUTLIERS_FOR_A_TAIL = 50
_FLOAT_NOISE = 1e-9  # times that differ by less than this share of the longest are the same


@dataclass(frozen=True)
class Exceedance:
    values: Floats
    """The distinct times, ascending."""

    counts: Ints
    samples: int
    tick: float
    """The clock's step. A time may have been up to this much longer than it reads."""

    fits: list[Fit]

    @classmethod
    def of(cls, values: Floats, counts: Ints) -> "Exceedance":
        samples = int(counts.sum())
        group_ends = np.flatnonzero(np.diff(values, append=np.inf) > _FLOAT_NOISE * values[-1])
        if len(group_ends) < len(values):
            values, counts = values[group_ends], np.diff(np.cumsum(counts)[group_ends], prepend=0)
        if len(values) == 1:
            return cls(values, counts, samples, 0.0, [])
        tick = _tick(values, counts)
        longest = _longest_untied(values, counts, tick, most_excesses(samples) + 1)
        return cls(values, counts, samples, tick, plausible_fits(longest, samples))

    @property
    def longest(self) -> float:
        return float(self.values[-1]) + self.tick

    @property
    def supported_probability(self) -> float:
        """A tail is followed for no more decades than the trace spans, and only while its bound is of some use."""
        least = self._counted_probability(0)
        if self.fits:
            too_wide_below = self._modelled_probability(WIDEST * float(self.values[-1]))
            least = min(least, max(too_wide_below, 1 / self.samples**2))
        return _rounded_up(least)

    def tail_at(self, probability: float) -> Tail | None:
        """The worst of the plausible tails at a supported probability. None where counting alone gives the bound."""
        if probability >= self._counted_probability(0):
            return None
        worst_of_each = (fit.worst_at(probability) for fit in self.fits)
        return max(worst_of_each, key=lambda tail: exceeded_with(probability, tail))

    def bound_at(self, probability: float) -> float:
        tail = self.tail_at(probability)
        if tail is None:
            return self.longest
        return max(exceeded_with(probability, tail), self.longest)

    def probability_above(self, time: float) -> float:
        """An upper limit, never below the supported probability."""
        maybe_longer = int(self.counts[self.values + self.tick > time].sum())
        probability = self._counted_probability(maybe_longer)
        if self.fits and not maybe_longer:
            probability = min(probability, self._modelled_probability(time))
        return max(_rounded_up(probability), self.supported_probability)

    def samples_needed(self, probability: float) -> int:
        """A forecast for a probability that is not supported, which takes the likeliest tail for the truth."""
        enough_to_count = -math.log(_COUNTING_DOUBT) / max(probability, 1e-300)
        needed = max(least_samples(probability), 2 * self.samples)
        if self.fits:
            tail = self.fits[0].likeliest
            while needed < enough_to_count and self._would_be_too_wide(tail, needed, probability):
                needed *= 2
        elif len(self.values) > 1:
            needed = max(needed, _OUTLIERS_FOR_A_TAIL * self.samples)
        else:
            needed = math.ceil(enough_to_count)
        return int(_rounded_up(max(min(needed, enough_to_count), self.samples + 1)))

    def _would_be_too_wide(self, tail: Tail, samples: int, probability: float) -> bool:
        longest = max(exceeded_with(1 / samples, tail), self.longest)
        return foreseen_bound(tail, samples, probability) > WIDEST * longest

    def _counted_probability(self, longer: int) -> float:
        """Clopper and Pearson's upper limit, which assumes no shape."""
        if longer == self.samples:
            return 1.0
        return float(special.betaincinv(longer + 1, self.samples - longer, 1 - _COUNTING_DOUBT))

    def _modelled_probability(self, time: float) -> float:
        return max(fit.most_probability_above(time) for fit in self.fits)


def least_samples(probability: float) -> int:
    """With fewer, no trace supports this probability."""
    return int(_rounded_up(1 / math.sqrt(probability)))


def _rounded_up(value: float) -> float:
    """To two digits, so that the figure that is printed is the one that holds."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{value:.12g}"))


def _tick(values: Floats, counts: Ints) -> float:
    """The upper quartile of the gaps from each sample to the next distinct time.

    The least gap would be too small where a tick of 41.7 ns reads as 41 or 42.
    """
    gaps = np.diff(values)
    order = np.argsort(gaps)
    samples_so_far = np.cumsum(counts[order])
    return float(gaps[order[np.searchsorted(samples_so_far, 0.75 * samples_so_far[-1])]])


def _longest_untied(values: Floats, counts: Ints, tick: float, wanted: int) -> Floats:
    """The longest times, descending. Equal ones are spread upwards over a tick, as an exponential tail would have
    them. An even spread would put steps in the density, which a fit takes for shape."""
    values, counts = values[::-1][:wanted], counts[::-1][:wanted]
    last_ranks = np.cumsum(counts)
    ranks = np.arange(1, wanted + 1)
    group = np.searchsorted(last_ranks, ranks)
    next_ranks = last_ranks[group] + 1
    first_ranks = next_ranks - counts[group]
    within_tick = np.log(next_ranks / ranks) / np.log(next_ranks / first_ranks)
    return np.sort(values[group] + tick * within_tick)[::-1]
