"""The problem on a processor with an operating system, where time is measured."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dse.core.metric import Basis, Metric
from dse.core.parameters import Design
from dse.core.problem import Problem
from dse.core.stages import Call, Stage
from dse.evaluators.codegen.kernel import Work
from dse.evaluators.energy.cpu import cpu_energy
from dse.evaluators.energy.technology import ENERGY_ASSUMPTION, Technology, find_technology
from dse.evaluators.timing.measurement import LONGER_SEED
from dse.evaluators.timing.stages import KernelStages
from dse.evaluators.timing.target import Toolchain
from dse.search_spaces.cpu_tiling.choices import parameters, promising
from dse.search_spaces.cpu_tiling.numerics import NUMERICS, accuracy_metrics, caution_for, error_of
from dse.search_spaces.cpu_tiling.sections import design_evidence, sections
from dse.search_spaces.cpu_tiling.settings import Settings
from dse.search_spaces.cpu_tiling.subject import Subject
from dse.study.definition import Study

_WITHOUT_A_BOUND = (
    "A bound needs a quiet core, and more samples (settings.sampling.runs and max_s) or a larger "
    "settings.sampling.probability. To accept a measured maximum instead, limit observed_max_us in place of wcet_ms, "
    "to the deadline over a margin of your own."
)


def measured_problem(study: Study, settings: Settings, subject: Subject) -> Problem:
    technology = find_technology(settings.technology, study.folder)
    toolchain = Toolchain(settings.target, study.folder)
    measured_energy = toolchain.measures_energy
    needs_misses = "l1_misses" in (*study.objectives, *study.limits)

    def kernel(design: Design) -> KernelStages:
        form = subject.form_of(design)
        return KernelStages(toolchain, form.network, form.outline, design, subject.real, needs_misses)

    def stages(design: Design, seed: int) -> list[Call]:
        own = kernel(design)
        verified = own.verified()
        calls = [error_of(subject, own), verified]
        if not measured_energy:
            calls.append(_modelled_energy(own.generated["work"], verified, technology, settings.target.cache_kib))
        return [*calls, own.timed(settings.sampling, seed)]

    def longer(design: Design, _seed: int, samples: int) -> Call:
        return kernel(design).timed(settings.sampling.longer(samples, study.search.longer_sampling_s), LONGER_SEED)

    specs = parameters(subject, toolchain.compilers, study.parameters)
    counted: Basis = "measured" if toolchain.counts_events else "simulated"
    return Problem(
        stages,
        parameters=specs,
        merged=True,
        starts=promising(specs),
        metrics=[*accuracy_metrics(subject), *_metrics(counted, measured_energy, settings)],
        report=partial(sections, kernel, settings),
        evidence=design_evidence,
        caution=caution_for(subject, study),
        assumptions=_assumptions(toolchain),
        files=lambda design, _: kernel(design).files(settings.symbol, subject.passes),
        longer=longer,
        identity={**toolchain.identity, **subject.identity, "the technology": technology},
    )


def _assumptions(toolchain: Toolchain) -> dict[str, str]:
    assumptions = {
        "Timing": f"{'; '.join(c.version for c in toolchain.compilers.values())}. Times hold for the core and the "
        "interference that they were measured with. A bound rests on independent runs and a light tail.",
        "Numerics": f"Bits are checked on 7 to 64 inputs. {NUMERICS}",
    }
    if not toolchain.measures_energy:
        assumptions["Energy"] = ENERGY_ASSUMPTION
    return assumptions


@partial(Stage, reuse="never", in_driver=True, label="energy")
def _modelled_energy(work: Work, counts: Mapping[str, Any], technology: Technology, cache_kib: float) -> Any:
    energy = cpu_energy(work, counts.get("instructions"), technology, cache_kib)
    return {"energy_uj": float(f"{energy.total / 1e6:.3g}")}


def _metrics(counted: Basis, measured_energy: bool, settings: Settings) -> list[Metric]:
    energy = Metric("energy_uj", "µJ", "measured", "the processor packages' energy for one warm call, by RAPL.")
    if not measured_energy:
        how = f"one warm call's operations, instruction fetches and weight traffic, at {settings.technology}."
        energy = Metric("energy_uj", "µJ", "modelled", how)
    wcet = f"the time that a cold call exceeds with probability {settings.sampling.probability:g} at most."
    return [
        Metric(
            "cycles", "", "measured", "time_us at the clock that the reference kernel saw, so steady as that moves."
        ),
        Metric("time_us", "µs", "measured", "the 10th percentile of warm calls, which other work disturbs least."),
        Metric("memory_kb", "kB", "measured", "code, static buffers, weights and stack.", volatile=False),
        Metric("flash_kb", "kB", "measured", "code and weights.", volatile=False),
        Metric("ram_kb", "kB", "measured", "static buffers and stack, without the caller's arrays.", volatile=False),
        Metric("arena_kb", "kB", "measured", "the one buffer that holds every activation.", volatile=False),
        energy,
        Metric("wcet_ms", "ms", "modelled", wcet, volatile=True, combine="max", if_unproven=_WITHOUT_A_BOUND),
        Metric("warm_median_us", "µs", "measured"),
        Metric("warm_p99_us", "µs", "measured"),
        Metric("cold_median_us", "µs", "measured", "with the kernel's code and data flushed from every cache."),
        Metric("cold_p99_us", "µs", "measured"),
        Metric(
            "observed_max_us",
            "µs",
            "measured",
            "the longest of all calls, warm or cold. It is no bound.",
            combine="max",
        ),
        Metric("disturbed", "samples", "measured", "those that met a context switch or page fault; all are kept."),
        Metric("drift", "", "measured", "by what share the time of a fixed reference kernel varied meanwhile."),
        Metric("instructions", "", counted, "in one call; checked to be the same for different inputs."),
        Metric("l1_misses", "", counted, "first-level data read misses in one warm call."),
        Metric("ipc", "", counted, "instructions in a cycle.", volatile=True),
        Metric("code_kb", "kB", "measured", "the kernel's code and static buffers."),
        Metric("stack_bytes", "B", "measured", combine="max"),
    ]
