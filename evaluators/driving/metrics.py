"""What a drive measures."""

from dse.core.metric import Combine, Metric

_RESOLUTION_M = 1e-5


def _length(name: str, description: str, combine: Combine) -> Metric:
    return Metric(name, "m", "simulated", description, combine=combine, resolution=_RESOLUTION_M)


METRICS = (
    Metric("memory_kb", "kB", "measured", "the networks' weights and biases, in units of 1,000 bytes."),
    _length("avg_deviation_m", "distance from the ideal car, averaged over time and starts.", "mean"),
    _length("max_deviation_m", "each start's largest distance from the ideal car, averaged.", "max"),
    _length("worst_deviation_m", "the largest distance from the ideal car in any start.", "max"),
    _length(
        "cross_track_m", "distance across the track from the ideal car's path, averaged. Lag does not count.", "mean"
    ),
    _length("worst_cross_track_m", "the largest such distance in any start.", "max"),
    _length("min_clearance_m", "the least gap between the car's body and a wall in any start.", "min"),
    Metric(
        "collisions",
        "starts",
        "simulated",
        "the number of starts from which the car touches a wall.",
        fatal=True,
        combine="max",
    ),
    Metric(
        "crash_rate_bound",
        "",
        "simulated",
        "with 95% confidence, at most this share of such runs touches a wall, judging by one seed's starts.",
        combine="max",
    ),
)
LAP_METRICS = (
    Metric("lap_time_s", "s", "simulated", "from rest, averaged over the laps and starts.", resolution=1e-4),
    Metric(
        "laps_completed", "", "simulated", "the share of all laps that ended with no contact before.", combine="min"
    ),
)
WORST_SCENARIO = _length("worst_scenario_deviation_m", "avg_deviation_m in the worst scenario.", "max")
