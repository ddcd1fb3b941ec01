import numpy as np
import pytest

import dse
from dse.analysis.pwcet import Wcet

FIXED = {
    "width": ["c"], "distance": ["a"], "heading": ["a"], "distance_precision": ["fp32"], "heading_precision": ["fp32"],
    "width_precision": ["fp32"], "width_place": ["cpu"], "width_lanes": [1], "width_neurons": [4],
    "width_level": ["O2"],
    "distance_place": ["own"], "distance_sms": [4], "heading_place": ["with distance"], "detector_sms": [12],
    "scheme": ["unprotected"],
}  # fmt: skip


def study(parameters, margin=1, **cpu):
    return dse.Study(
        problem="codesign",
        parameters=FIXED | parameters,
        objectives=dict.fromkeys(("power_w", "memory_kb", "errors_per_frame", "avg_deviation_m"), "min"),
        search={"fresh_seeds": 0, "longer_sampling_s": 0},
        settings={
            "detector": {"batch": 1000},
            "observed_max_margin": margin,
            "cpu": {"sampling": {"runs": 30}, **cpu},
            "driving": {"duration_s": 1.0, "training": {"steps": 30}},
            "detection": {"frames": 20, "detector": {"training_steps": 100}, "faults": {"per_frame": 50}},
        },
    )


@pytest.mark.slow
def test_each_axis_reaches_its_objective():
    varied = {"width_precision": ["int8", "fp32"], "width_level": ["O0", "O2"], "scheme": ["unprotected", "triple"]}
    result = dse.run(study(varied), workers=0, overrides={"limits.deadline_use.max": 1e6})
    metrics = {tuple(trial.design[name] for name in varied): trial.metrics for trial in result.trials}
    base, narrow, slow, triple = (
        metrics[key]
        for key in [
            ("fp32", "O2", "unprotected"),
            ("int8", "O2", "unprotected"),
            ("fp32", "O0", "unprotected"),
            ("fp32", "O2", "triple"),
        ]
    )
    assert narrow["avg_deviation_m"] != base["avg_deviation_m"] and narrow["memory_kb"] < base["memory_kb"] - 130
    assert slow["memory_kb"] > base["memory_kb"] and slow["power_w"] > base["power_w"]
    assert triple["errors_per_frame"] < base["errors_per_frame"] and triple["power_w"] > base["power_w"] + 1
    titles = [section.title for section in result.record.sections]
    assert titles[:3] == ["Joint against sequential", "What each axis moves", "Where each figure comes from"]
    names = {file.name for file in dse.emit(result, 0)}
    assert {"width.c", "width_test.c", "heading.onnx", "partitions.json"} <= names and "heading.c" not in names


def scripted(monkeypatch, bound_us):
    """Whatever the machine does, calls take 100 µs but for one of 900, and 2,000 of them give this bound."""

    def time_kernel(*arguments):
        cold_us = np.array([900] + [100] * (arguments[-3] - 1), np.float32)
        samples = {"warm_us": cold_us[1:], "cold_us": cold_us, "warm_round": np.zeros(len(cold_us) - 1, int)}
        return samples | {"warm_disturbed": [], "cold_disturbed": [], "reference_mhz": np.ones(1), "cold_span_s": 1e-3}

    def analyse(times, probability):
        facts = len(times), {}, float(times.max()), probability
        return Wcet(*facts, refused="short", samples_needed=2000) if len(times) < 2000 else Wcet(*facts, bound=bound_us)

    monkeypatch.setattr("dse.evaluators.timing.measurement.time_kernel", time_kernel)
    monkeypatch.setattr("dse.evaluators.timing.measurement.analyse_trace", analyse)


@pytest.mark.parametrize(
    ("margin", "longer_s", "bound_us", "state", "response_ms"),
    [
        (None, 0, 3000, "unproven", None),
        (None, 60, 3000, "ok", 6),
        (None, 60, 30_000, "infeasible", 60),
        (1.5, 60, 3000, "ok", 2.7),
    ],
)
def test_a_deadline_goes_by_a_bound_or_a_stated_margin(monkeypatch, margin, longer_s, bound_us, state, response_ms):
    scripted(monkeypatch, bound_us)
    plan = study({}, margin, slowdown=2, sampling={"runs": 200})
    [trial] = dse.run(plan, workers=0, overrides={"search.longer_sampling_s": longer_s}).trials
    assert (trial.state, trial.metrics.get("width_response_ms")) == (state, pytest.approx(response_ms))


@pytest.mark.parametrize("margin", [None, 1])
def test_an_overloaded_core_is_never_driven(margin):
    [trial] = dse.run(study({}, margin, slowdown=1e5), workers=0).trials
    assert trial.state == "infeasible" and trial.reason.startswith("deadline_use")
    assert "avg_deviation_m" not in trial.metrics


def test_the_shipped_study_has_over_a_million_designs():
    assert dse.check("codesign")["estimated_size"] > 1e9
