"""Simulate every pairing of sizes and delays, for the search benchmark.

A network that must answer sooner needs more of the processor, so the cost is the weights read each second.
"""

import csv
import tempfile
from pathlib import Path

import dse
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.perception.architecture import SIZES

TABLE = Path(__file__).parent / "data" / "f1tenth_delays.csv"
DELAYS_MS = [50, 150, 450]

if __name__ == "__main__":
    overrides = {f"parameters.{component}_delay_ms": DELAYS_MS for component in COMPONENTS}
    with tempfile.TemporaryDirectory() as out:
        overrides |= {"limits": {}, "search.fresh_seeds": 0}
        result = dse.run("f1tenth_sizing", out, strategy="exhaustive", budget=2000, overrides=overrides, progress=True)
    with TABLE.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*result.parameters, "weights_mb_s", "avg_deviation_m"])
        for trial in sorted(result.trials, key=lambda trial: list(trial.design.values())):
            design = trial.design
            cost = sum(SIZES[design[c]].memory_kb(1080) / design[f"{c}_delay_ms"] for c in COMPONENTS)
            writer.writerow([*design.values(), round(cost, 6), round(trial.metrics["avg_deviation_m"], 6)])
