"""A made-up model of a tiled kernel. Replace it with your own simulation or measurement."""

from typing import Any


def known(design: dict[str, Any], work_mflop: float) -> dict[str, float]:
    return {
        "memory_kb": design["cores"] * design["tile"] ** 2 * 4 / 1000,
        "power_w": 0.3 + 0.25 * design["cores"] * design["clock_ghz"] ** 2,
    }


def evaluate(design: dict[str, Any], seed: int, work_mflop: float) -> dict[str, float]:
    """`design` holds the active parameters only. Draw any random numbers from `seed`."""
    speedup = 1 / (0.08 + 0.92 / design["cores"])
    compute = (1 + 1 / design.get("unroll", 0.8)) / (design["clock_ghz"] * speedup)
    traffic = 4 / design["tile"] + 0.002 * design["tile"] * design["cores"]
    return {"latency_ms": work_mflop * 0.3 * (compute + traffic)}
