"""What `dse wcet` says about a trace."""

from dse.analysis.pwcet import Wcet
from dse.core.section import Grid, Section


def wcet_section(result: Wcet) -> Section:
    text = _bound(result)
    if result.supported_bound is not None:
        text.append("A bound is modelled from the trace, and holds only for the conditions that the trace met.")
        if not result.tests:
            text.append("That the runs are independent, and do not drift, is assumed and could not be tested.")
    if result.deadline is not None:
        text.append(_deadline(result, result.deadline))
    rows = [["samples", f"{result.samples:,}"]]
    rows += [[f"percentile {level}", f"{value:.6g}"] for level, value in result.percentiles.items()]
    rows += [["observed maximum", f"{result.observed_max:.6g}"]]
    rows += [[f"p-value of {name}", f"{p:.2g}"] for name, p in result.tests.items()]
    unit = result.unit or "the trace's unit"
    return Section("WCET", text, [Grid(["item", f"value (measured, in {unit})"], rows)])


def _bound(result: Wcet) -> list[str]:
    if result.bound is not None:
        return [f"A run exceeds {_time(result.bound, result)} with probability at most {result.probability:g}."]
    text = [f"No bound. Refused as {result.refused}."]
    if result.supported_bound is not None:
        text.append(
            f"The trace supports a probability of {result.supported_probability:g}, where the bound is "
            f"{_time(result.supported_bound, result)}."
        )
    if result.samples_needed is not None:
        text.append(f"A probability of {result.probability:g} needs about {result.samples_needed:,} samples.")
    return text


def _deadline(result: Wcet, deadline: float) -> str:
    verdict = "proven" if result.deadline_proven else "not proven"
    sentences = [f"The deadline of {_time(deadline, result)} is {verdict} at {result.probability:g}."]
    if result.observed_misses:
        sentences.append(f"{result.observed_misses:,} of the {result.samples:,} runs missed it.")
    if result.miss_probability is not None:
        sentences.append(f"A run misses it with probability at most {result.miss_probability:g}.")
    return " ".join(sentences)


def _time(time: float, result: Wcet) -> str:
    return f"{time:.6g} {result.unit}" if result.unit else f"{time:.6g}"
