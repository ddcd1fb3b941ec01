"""CPU seconds to train a seed's networks on one core, beside the torch trainer and, optionally, an earlier release.

`python -m benchmarks.bench_training [SEEDS]`. BASELINE_PYTHON names the Python of the release's environment.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from statistics import geometric_mean, mean

from benchmarks.harness import emit, emit_missing, remark
from benchmarks.sizing_study import SizingStudy
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.perception.architecture import SIZES, Training
from dse.evaluators.perception.training import train_together

WARM_UP = Training(steps=20)
IN_BASELINE = """
import json, sys, time
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.perception.architecture import SIZES, Training
from dse.evaluators.perception.training import train
size, seed, *components = sys.argv[1:]
train("width", SIZES[size], Lidar(), Training(steps=20), 0)
began = time.process_time()
errors = [train(c, SIZES[size], Lidar(), Training(), int(seed))["mse"] for c in components]
print(json.dumps([time.process_time() - began, errors]))
"""


@dataclass(frozen=True)
class Run:
    """One size's networks for one seed, with drawing the scans and the held-out errors."""

    seconds: float
    errors: list[float]


def run_here(size: str, components: list[str], seed: int, in_torch: bool) -> Run:
    networks = {component: [component] for component in components}
    train_together(networks, SIZES[size], Lidar(), WARM_UP, 0, in_torch=in_torch)
    began = time.process_time()
    trained = train_together(networks, SIZES[size], Lidar(), Training(), seed, in_torch=in_torch)
    return Run(time.process_time() - began, [trained[component]["mse"][component] for component in components])


def run_baseline(python: str, size: str, components: list[str], seed: int) -> Run:
    command = [python, "-I", "-B", "-c", IN_BASELINE, size, str(seed), *components]
    return Run(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def compare(case: str, peer: str, ours: list[Run], theirs: list[Run], seeds: int) -> None:
    errors = [[error for run in runs for error in run.errors] for runs in (ours, theirs)]
    error_ratio = round(geometric_mean(errors[0]) / geometric_mean(errors[1]), 3)
    seconds = [sum(run.seconds for run in runs) / seeds for runs in (ours, theirs)]
    emit(case, peer, seconds[0], seconds[1], "s", seeds=seeds, our_error_over_theirs=error_ratio)


def main(seeds: int) -> None:
    listed = SizingStudy().driving.sizes
    baseline = os.environ.get("BASELINE_PYTHON")
    ours: list[Run] = []
    ours_first: list[Run] = []
    in_torch: list[Run] = []
    released: list[Run] = []
    for size in SIZES:
        components = [component for component, sizes in listed.items() if size in sizes]
        for seed in range(seeds):
            ours.append(run_here(size, components, seed, in_torch=False))
            if baseline:
                released.append(run_baseline(baseline, size, components, seed))
            if seed == 0:  # torch takes the same steps from the same start, so one seed shows all there is
                ours_first.append(ours[-1])
                in_torch.append(run_here(size, components, seed, in_torch=True))
        case = f"size {size}: {', '.join(components)}"
        compare(case, "torch", ours_first[-1:], in_torch[-1:], 1)
        if baseline:
            compare(case, "baseline", ours[-seeds:], released[-seeds:], seeds)
            for i, component in enumerate(components):
                new, old = (mean(run.errors[i] for run in runs[-seeds:]) for runs in (ours, released))
                remark(f"{component} {size}: held-out error {new:.4g}, the baseline's {old:.4g}")
    compare("a seed", "torch", ours_first, in_torch, 1)
    if baseline:
        compare("a seed", "baseline", ours, released, seeds)
    else:
        emit_missing("a seed", "baseline", "set BASELINE_PYTHON to the Python of an earlier release's environment")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
