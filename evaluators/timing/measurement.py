"""Time a verified kernel, warm and cold, and bound its worst case."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from dse.analysis.pwcet import analyse_trace
from dse.core.schema import Schema
from dse.evaluators.networks.tensors import Array
from dse.evaluators.timing.deadlines import MOST_SAMPLES, bound_of, least, resting_on
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.rapl import joules_during, packages
from dse.native.harness import Machine, run_harness
from dse.native.toolchain import Executable

_RANKED_PERCENTILE = 10  # other work only ever adds time, so a low percentile moves least
LONGER_SEED = -1  # a kernel's time does not depend on the seed, so one longer trace serves them all
_BUSY_S = 0.3  # RAPL's counter moves about once a millisecond


class Sampling(Schema):
    runs: int = Field(1000, ge=30, le=MOST_SAMPLES)
    max_s: PositiveFloat = 1.0
    probability: float = Field(1e-9, gt=0, le=1e-2)

    def longer(self, runs: int, max_s: float) -> "Sampling":
        return self.model_copy(update={"runs": runs, "max_s": max(max_s, self.max_s)})


def time_kernel(
    program: Executable,
    network: bytes,
    recipe: Recipe,
    tuned: Mapping[int, Any],
    inputs: list[Array],
    machine: Machine,
    runs: int,
    max_s: float,
    _seed: int,
) -> dict[str, Any]:
    """The raw samples. The seed only tells one measurement from another."""
    job = recipe.kernel(network, tuned).payload(inputs, machine.big_endian), len(inputs[0]), machine.core
    patient = replace(machine, timeout_s=machine.timeout_s + 2 * max_s)  # sampling for long is no sign of a hang
    lines = run_harness(program["binary"], patient, "time", *job, max_s, runs)
    [[overhead]] = lines["overhead"]
    [[calls]] = lines["calls"]
    warm, cold = (np.array(lines[name], np.int64).reshape(-1, 3) for name in ("warm", "cold"))
    samples = {
        "warm_us": ((warm[:, 0] - overhead) / calls / 1000).astype(np.float32),
        "cold_us": ((cold[:, 0] - overhead).clip(min=0) / 1000).astype(np.float32),
        "warm_round": warm[:, 2].astype(np.uint8),
        "warm_disturbed": np.flatnonzero(warm[:, 1]),
        "cold_disturbed": np.flatnonzero(cold[:, 1]),
        "reference_mhz": np.array([1000 * cycles / ns for ns, cycles in lines["reference"]]),
        "cold_span_s": sum(ns for [ns] in lines["cold_span"]) / 1e9,
        "calls_in_a_warm_sample": calls,
        "timer_overhead_us": overhead / 1000,
    }
    if not machine.runner and packages():
        joules, busy = joules_during(lambda: run_harness(program["binary"], machine, "busy", *job, _BUSY_S, 0))
        samples["energy_uj"] = joules * 1e6 / busy["calls"][0][0]
    return samples


def summarise(samples: dict[str, Any], probability: float, counts: dict[str, float]) -> dict[str, Any]:
    """Every sample counts, disturbed or not. `counts` is what `verify` gave."""
    warm = samples["warm_us"]
    cold = samples["cold_us"]
    reference = samples["reference_mhz"]
    metrics = {
        "cycles": round(np.percentile(warm * reference[samples["warm_round"]], _RANKED_PERCENTILE)),
        "time_us": np.percentile(warm, _RANKED_PERCENTILE),
        "warm_median_us": np.median(warm),
        "warm_p99_us": np.percentile(warm, 99),
        "disturbed": len(samples["warm_disturbed"]) + len(samples["cold_disturbed"]),
        "drift": reference.max() / reference.min() - 1,
    }
    if "energy_uj" in samples:
        metrics["energy_uj"] = samples["energy_uj"]
    if "instructions" in counts and "ipc" not in counts:
        metrics["ipc"] = counts["instructions"] / max(metrics["cycles"], 1)
    if not len(cold):
        return {**metrics, "evidence": {"samples": samples}}
    analysis = analyse_trace(cold, probability)
    longest = float(max(cold.max(), warm.max()))
    bound_us = bound_of(analysis, longest, samples["cold_span_s"] / len(cold))
    metrics |= {
        "cold_median_us": np.median(cold),
        "cold_p99_us": np.percentile(cold, 99),
        "observed_max_us": longest,
        "wcet_ms": resting_on(least(bound_us) / 1000, [bound_us]),
    }
    return {**metrics, "evidence": {"samples": samples, "wcet": asdict(analysis)}}
