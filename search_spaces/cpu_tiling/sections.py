"""The problem's own parts of the report: exceedance curves, the slides' four versions, and scaling."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from dse.analysis.findings import Findings
from dse.core.drawing import PALETTE, heading, literal
from dse.core.problem import Compute
from dse.core.section import Grid, Section
from dse.core.trial import Trial, describe
from dse.core.unproven import Unproven
from dse.evaluators.timing.designs import Outline
from dse.evaluators.timing.measurement import Sampling
from dse.evaluators.timing.real_inputs import RealInputs
from dse.evaluators.timing.sources import dense_chain
from dse.evaluators.timing.stages import RANDOM_NETWORK, SIMULATED_WORK, KernelStages
from dse.search_spaces.cpu_tiling.choices import VERSIONS
from dse.search_spaces.cpu_tiling.exceedance import exceedance_figure
from dse.search_spaces.cpu_tiling.numerics import output_errors
from dse.search_spaces.cpu_tiling.settings import Settings

_SCALING = [(32, 2), (128, 2), (256, 4), (512, 8)]  # width and hidden layers, from the slides' table
_COLUMNS = ["cycles", "time_us", "cold_median_us", "wcet_ms", "instructions", "ipc", "l1_misses", "memory_kb"]
_MAX_ROWS = 30


def sections(
    kernel: Callable[..., KernelStages], settings: Settings, result: Findings, compute: Compute
) -> list[Section]:
    timed = result.front or [trial for trial in result.trials if "time_us" in trial.metrics]
    timed = sorted((trial for trial in timed if "time_us" in trial.metrics), key=lambda trial: trial.metrics["cycles"])
    if not timed:
        return []
    best = timed[0]
    runs = {f"trial {trial.number}": _worst_run(result, trial) for trial in timed[:_MAX_ROWS]}
    own = kernel(best.design)
    if not settings.references or not (own.outline.is_dense or own.outline.work <= SIMULATED_WORK):
        return [_wcet(result, runs, list(runs)[:3])]
    versions = {
        name: kernel({"neurons": 1, "pixels": 1, **design, "fused": own.toolchain.host.fma})
        for name, design in VERSIONS.items()
    }
    counts = compute({name: version.verified() for name, version in versions.items()})
    times = compute({name: version.timed(settings.sampling, 0) for name, version in versions.items()})
    runs |= {f"version {name}": time["evidence"] for name, time in times.items()}
    rows = {name: counts[name] | times[name] for name in versions} | {
        f"trial {best.number}": best.metrics | best.unproven
    }
    first, *_, last = versions
    lines = {f"version {name}": versions[name] for name in (first, last)} | {f"trial {best.number}": own}
    return [_wcet(result, runs, list(lines)), _versions(result, rows, best), _scaling(lines, compute)]


def design_evidence(result: Findings, trial: Trial, _: Compute) -> list[Section]:
    return [*output_errors(result, trial), *_exceedance(result, trial)]


def _exceedance(result: Findings, trial: Trial) -> list[Section]:
    if "observed_max_us" not in trial.metrics:
        return []
    run = _worst_run(result, trial)
    text = []
    if "wcet_ms" in trial.unproven:
        text.append(f"No bound: {trial.unproven['wcet_ms'].reason}.")
    figure = exceedance_figure({f"trial {trial.number}": run}, _deadline_ms(result))
    return [Section("Exceedance", text, figures=[figure])]


def _deadline_ms(result: Findings) -> float | None:
    limit = result.limits.get("wcet_ms")
    return limit.max if limit else None


def _worst_run(result: Findings, trial: Trial) -> dict[str, Any]:
    runs = [run for run in result.evidence(trial) if run and "wcet" in run]
    refused = [run for run in runs if run["wcet"]["bound"] is None]
    return max(refused or runs, key=lambda run: run["wcet"]["bound"] or run["wcet"]["observed_max"])


def _wcet(result: Findings, runs: Mapping[str, Any], drawn: list[str]) -> Section:
    rows = []
    for name, run in runs.items():
        wcet = run["wcet"]
        disturbed = len(run["samples"]["cold_disturbed"])
        times = [f"{time:.4g}" for time in (*map(wcet["percentiles"].get, ("50", "99")), wcet["observed_max"])]
        bound = f"{wcet['bound']:.4g}" if wcet["bound"] else f"none; {wcet['refused']}"
        rows.append([name, f"{wcet['samples']:,}", str(disturbed), *times, bound])
    columns = ["design", "samples", "disturbed", *(f"{c} (µs, measured)" for c in ("median", "99%", "maximum"))]
    text = "Cold-cache calls, each design in its worst measurement. Without a bound it meets no limit on wcet_ms."
    grid = Grid([*columns, f"bound at {wcet['probability']:g} (µs, modelled)"], rows)
    return Section(
        "WCET", [text], [grid], [exceedance_figure({name: runs[name] for name in drawn}, _deadline_ms(result))]
    )


def _versions(result: Findings, rows: Mapping[str, Mapping[str, Any]], best: Trial) -> Section:
    plain = next(iter(rows.values()))["cycles"]
    cells = [
        [name, f"{plain / row['cycles']:.1f}", *(_number(row[c]) if c in row else "" for c in _COLUMNS)]
        for name, row in rows.items()
    ]
    text = (
        "The four versions of Chichin et al. as we read them: scalar, fp32, at -O2, and fused where the target can. "
        f"They are references, not trials. Trial {best.number} is the fastest found: {describe(best.design)}."
    )
    columns = ["version", "speed-up", *(heading(result.metrics[name]) for name in _COLUMNS)]
    return Section("The four versions", [text], [Grid(columns, cells)])


def _number(value: float | Unproven) -> str:
    if isinstance(value, Unproven):
        return "unproven"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def _scaling(lines: Mapping[str, KernelStages], compute: Compute) -> Section:
    shapes = [(6, *[width] * depth, 1) for width, depth in _SCALING]
    traces = []
    for (name, line), colour in zip(lines.items(), PALETTE, strict=False):
        design = {key: value for key, value in line.design.items() if not key.startswith("neurons_")}
        kernels = [
            replace(
                line,
                network=RANDOM_NETWORK(s),
                outline=Outline.of(dense_chain(s).graph),
                design=design,
                real=RealInputs(),
            )
            for s in shapes
        ]
        compute([kernel.checked() for kernel in kernels])
        times = compute([kernel.timed(Sampling(max_s=0.2), 0, cold=False)["time_us"] for kernel in kernels])
        sizes = [kernel.outline.parameters for kernel in kernels]
        traces.append(
            {"x": sizes, "y": times, "name": literal(name), "mode": "lines+markers", "line": {"color": colour}}
        )
    titles = {"xaxis": "parameters", "yaxis": "time_us (µs, measured)"}
    layout = {axis: {"title": {"text": title}, "type": "log"} for axis, title in titles.items()}
    names = ", ".join(f"{width} x {depth}" for width, depth in _SCALING)
    text = f"Warm time of the same designs on dense networks of {names} hidden neurons, with 6 inputs and 1 output."
    return Section("Time against parameter count", [text], figures=[{"data": traces, "layout": layout}])
