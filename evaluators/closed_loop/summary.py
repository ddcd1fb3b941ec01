"""One design's metrics over all scenarios."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from scipy.special import betaincinv

from dse.core.unproven import Unproven, joined

CONFIDENCE = 0.95
_MEANS = ("avg_deviation_m", "max_deviation_m", "cross_track_m")


def over_scenarios(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Averages stay averages, and the rest is at its worst. Laps are those of the scenarios that have some."""

    def values(name: str) -> list[Any]:
        return [run[name] for run in runs if name in run]

    metrics: dict[str, Any] = {name: fmean(values(name)) for name in _MEANS}
    metrics |= {name: max(values(name)) for name in ("worst_deviation_m", "worst_cross_track_m")}
    if len(runs) > 1:
        metrics["worst_scenario_deviation_m"] = max(values("avg_deviation_m"))
    metrics["min_clearance_m"] = min(values("min_clearance_m"))
    metrics["collisions"] = sum(values("collisions"))
    metrics["crash_rate_bound"] = crash_rate_bound(metrics["collisions"], sum(values("runs")))
    if times := values("lap_time_s"):
        unfinished = [time for time in times if isinstance(time, Unproven)]
        metrics["lap_time_s"] = joined(unfinished) if unfinished else fmean(times)
        metrics["laps_completed"] = fmean(values("laps_completed"))
    kept_names = ("avg_deviation_m", "cross_track_m", "collisions", "runs", "driven_m")
    kept = [{**run.get("evidence", {}), **{name: run[name] for name in kept_names}} for run in runs]
    return {**metrics, "evidence": {"runs": kept}}


def crash_rate_bound(crashes: float, runs: int) -> float:
    """The upper limit of Clopper and Pearson."""
    if crashes >= runs:
        return 1.0
    return float(betaincinv(crashes + 1, runs - crashes, CONFIDENCE))


def over_possible_scenarios(runs: Sequence[Mapping[str, Any] | None]) -> dict[str, Any]:
    possible = [run for run in runs if run]
    if not possible:
        raise ValueError("the ideal car hits a wall from every start of the selection scenarios")
    return {name: value for name, value in over_scenarios(possible).items() if name != "evidence"}
