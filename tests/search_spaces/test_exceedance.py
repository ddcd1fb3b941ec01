from dataclasses import asdict

import numpy as np
import pytest

from dse.analysis.pwcet import analyse_trace
from dse.search_spaces.cpu_tiling.exceedance import exceedance_figure

TIMES = np.random.default_rng(0).normal(100, 1, 1000)


def curves(wcet):
    return exceedance_figure({"a": {"samples": {"cold_us": TIMES}, "wcet": wcet}}, None)["data"]


def test_a_refused_tail_ends_at_what_the_trace_supports():
    result = analyse_trace(TIMES, 1e-9)
    measured, modelled = curves(asdict(result))
    assert "no bound" in measured["name"]
    assert (modelled["x"][-1], modelled["y"][-1]) == pytest.approx((result.supported_bound, 1e-6))


def test_evidence_without_a_supported_probability_is_drawn():
    tail = {"threshold": 101.0, "share": 0.1, "scale": 2.0, "shape": 0}
    _, modelled = curves({"probability": 1e-9, "bound": 137.8, "tail": tail})
    assert modelled["x"][-1] == pytest.approx(101 + 2 * np.log(1e8))
    assert len(curves({"probability": 1e-9, "bound": None, "tail": None})) == 1
