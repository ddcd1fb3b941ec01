"""The problem's own parts of the report: what each axis moves, joint against sequential, and the figures' sources."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dse.analysis.findings import Findings
from dse.analysis.front import costs, pareto_front
from dse.analysis.indicators import Yardstick
from dse.core.drawing import heading
from dse.core.intervals import Estimate, paired_difference
from dse.core.problem import Compute
from dse.core.section import Grid, Section
from dse.core.space import design_key
from dse.core.trial import Trial
from dse.evaluators.gpu.sections import model_section
from dse.search_spaces.codesign.axes import AXES, axis_of
from dse.search_spaces.codesign.system import Computer

BASELINE = "one axis after another"


def sections(computer: Computer, result: Findings, _: Compute) -> list[Section]:
    feasible = {design_key(t.design): t for t in (*result.compared, *result.searched) if t.state == "ok"}
    plan = result.record.heuristics.get(BASELINE)
    keys = map(design_key, plan.designs if plan else [])
    sequential = [feasible[key] for key in keys if key in feasible]
    joint = [trial for trial in result.searched if trial.state == "ok"]
    compared = []
    if joint and sequential:
        compared = [_joint(result, joint, sequential), _axes(result, sequential)]
    return [*compared, _sources(computer), model_section(computer)]


def _joint(result: Findings, joint: Sequence[Trial], sequential: Sequence[Trial]) -> Section:
    objectives = result.objectives
    yardstick = Yardstick([*joint, *sequential], result.objectives)
    fronts = {"all axes at once": pareto_front(joint, objectives), BASELINE: pareto_front(sequential, objectives)}
    spent = len(result.searched), len(result.record.heuristics[BASELINE].designs)
    rows = []
    for (name, front), other, count in zip(fronts.items(), [*fronts.values()][::-1], spent, strict=True):
        own, theirs = costs(front, objectives)[:, None], costs(other, objectives)
        beaten = np.any(np.all(theirs <= own, axis=2) & np.any(theirs < own, axis=2), axis=1).sum()
        best = (
            f"{front[int(column.argmin())].metrics[metric]:.4g}"
            for metric, column in zip(objectives, own[:, 0].T, strict=True)
        )
        rows.append([name, str(count), str(len(front)), str(beaten), f"{yardstick.hypervolume(front):.1%}", *best])
    text = (
        "The second method starts from the usual design and settles sizes, precisions, tilings and the GPU in turn, "
        "once for each of several weightings. Both are on the search's seeds, and hypervolume is a share of the two "
        "together."
    )
    columns = ["method", "evaluations", "front", "of which the other beats", "hypervolume"]
    return Section(
        "Joint against sequential", [text], [Grid([*columns, *(f"best {name}" for name in objectives)], rows)]
    )


def _axes(result: Findings, trials: Sequence[Trial]) -> Section:
    effects: dict[tuple[str, str], list[Estimate]] = {}
    for first, second in combinations(trials, 2):
        axes = {
            axis_of(name)
            for name in first.design.keys() & second.design.keys()
            if first.design[name] != second.design[name]
        }
        same_place = all(
            first.design[n] == second.design[n]
            for n in first.design
            if n.endswith("_place") and "cpu" in (first.design[n], second.design[n])
        )
        if len(axes) != 1 or not same_place:
            continue
        for metric in result.objectives:
            gap = paired_difference(first.samples(metric), second.samples(metric))
            effects.setdefault((*axes, metric), []).append(Estimate(abs(gap.mean), gap.half_width))  # type: ignore[arg-type]

    def cell(axis: str, metric: str) -> str:
        largest = max(effects.get((axis, metric), []), key=lambda effect: effect.mean, default=None)
        if not largest:
            return ""
        if not largest.mean:
            return "none"
        return f"{largest}" if largest.sign else f"{largest} (within noise)"

    text = (
        "The largest difference between two feasible designs that differ on one axis alone, with its 95% interval over "
        "the seeds. A figure without an interval does not vary between seeds, or comes from a single one."
    )
    rows = [[axis, *(cell(axis, metric) for metric in result.objectives)] for axis in AXES]
    return Section(
        "What each axis moves", [text], [Grid(["axis", *(heading(result.metrics[m]) for m in result.objectives)], rows)]
    )


def _sources(computer: Computer) -> Section:
    cpu = computer.cpu
    footage = "real footage" if computer.bench.settings.footage else "synthetic road scenes"
    gpu = "measured where the profile has the network and partition, else modelled" if computer.profile else "modelled"
    margin = computer.settings.observed_max_margin
    worst = f"the longest call measured, with a margin of {margin:g}" if margin else "the bound on cold calls"
    rows = [
        [
            "Deviation and collisions",
            "simulated",
            "the closed loop, with the weights rounded and each estimate delayed",
        ],
        ["Time on the GPU", gpu, "the per-layer model, plus queueing and time slices"],
        [
            "Time on the CPU",
            "measured" if cpu.slowdown == 1 and margin else "modelled",
            f"the generated C on {computer.toolchain.host.version}: {worst}, times {cpu.slowdown:g}",
        ],
        ["Detection errors", "simulated", f"fault injection on {footage}, with every operation rounded"],
        [
            "Power",
            "modelled",
            f"counted operations and traffic at {computer.settings.technology}, busy SMs and idle power, "
            f"and {cpu.busy_w:g} W for a busy core",
        ],
        ["Memory", "modelled", "measured code, weights and stack on the CPU; counted weights on the GPU"],
    ]
    return Section("Where each figure comes from", tables=[Grid(["figure", "basis", "source"], rows)])
