"""The problem on a microcontroller, where time is counted."""

from dse.analysis.findings import Findings
from dse.core.errors import InputError
from dse.core.metric import Metric
from dse.core.parameters import Design
from dse.core.problem import Compute, Problem
from dse.core.section import Grid, Section
from dse.core.stages import Call
from dse.core.trial import Trial
from dse.evaluators.microcontroller.processor import Processor, find_processor
from dse.evaluators.microcontroller.stages import CountedStages
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.search_spaces.cpu_tiling.choices import counted_parameters
from dse.search_spaces.cpu_tiling.numerics import NUMERICS, accuracy_metrics, caution_for, error_of, output_errors
from dse.search_spaces.cpu_tiling.settings import Settings
from dse.search_spaces.cpu_tiling.subject import Subject
from dse.study.definition import Study

_MOST_FUNCTIONS = 12


def counted_problem(study: Study, settings: Settings, subject: Subject) -> Problem:
    assert settings.microcontroller
    processor = find_processor(settings.microcontroller, study.folder)
    toolchain = CrossToolchain.of(processor)

    def kernel(design: Design) -> CountedStages:
        form = subject.form_of(design)
        return CountedStages(toolchain, form.network, form.outline, design, subject.real)

    def stages(design: Design, _seed: int) -> list[Call]:
        own = kernel(design)
        return [error_of(subject, own), own.counted()]

    return Problem(
        stages,
        parameters=counted_parameters(subject, toolchain.compiler.fma, study.parameters),
        merged=True,
        limits=_capacities(processor, study),
        metrics=[*accuracy_metrics(subject), *_metrics(processor.clock_mhz)],
        evidence=_evidence,
        caution=caution_for(subject, study),
        assumptions=_assumptions(toolchain),
        files=lambda design, _: kernel(design).files(settings.symbol, subject.passes),
        identity={**subject.identity, "the processor": processor, "a compiler": toolchain.compiler},
    )


def _capacities(processor: Processor, study: Study) -> dict[str, dict[str, float]]:
    """A study's own limit takes the place of each, so it must not allow more."""
    capacities = {"flash_kb": processor.flash.kb, "ram_kb": processor.ram.kb}
    for name, kb in capacities.items():
        own = study.limits.get(name)
        if own and (own.max is None or own.max > kb):
            raise InputError(f"limits.{name}: the chip has {kb:g} kB, so max should be at most that")
    return {name: {"max": kb} for name, kb in capacities.items()}


def _metrics(clock_mhz: float) -> list[Metric]:
    def size(name: str, description: str) -> Metric:
        return Metric(name, "kB", "measured", description, volatile=False)

    cycles = "the most that a call takes, for any input: its one path, with each instruction's worst case."
    return [
        Metric("cycles", "", "modelled", cycles, combine="max"),
        Metric("wcet_ms", "ms", "modelled", f"those cycles at {clock_mhz:g} MHz.", combine="max"),
        size("flash_kb", "the linked program's code and constants."),
        size("ram_kb", "its static buffers and stack, with the arrays of inputs and outputs."),
        size("memory_kb", "flash and RAM together."),
        size("arena_kb", "the one buffer that holds every activation."),
        size("code_kb", "code and static buffers."),
        Metric("stack_bytes", "B", "simulated", "the stack pointer's deepest place in the emulator.", combine="max"),
        Metric("instructions", "", "simulated", "in one call."),
    ]


def _assumptions(toolchain: CrossToolchain) -> dict[str, str]:
    processor = toolchain.processor
    return {
        "Cycle bound": f"No interrupt, DMA or debugger takes the processor or its buses. The clock is at least "
        f"{processor.clock_mhz:g} MHz. Code and constants lie in flash with at most {processor.flash.wait_states} wait "
        f"states, and the rest in RAM with at most {processor.ram.wait_states}; every fetch and access pays them. The "
        "arrays of inputs and outputs are aligned to 8 bytes, and the floating-point unit, if any, is on. The cycles "
        f"of the processor's manual hold. The code is that of {toolchain.compiler.version}.",
        "Numerics": f"Bits are checked on 7 inputs, in an emulator. {NUMERICS}",
    }


def _evidence(result: Findings, trial: Trial, _: Compute) -> list[Section]:
    return [*output_errors(result, trial), *_cycles_by_function(result, trial)]


def _cycles_by_function(result: Findings, trial: Trial) -> list[Section]:
    for run in result.evidence(trial):
        if run and "cycles" in run:
            total = sum(run["cycles"].values())
            heaviest = sorted(run["cycles"].items(), key=lambda pair: -pair[1])[:_MOST_FUNCTIONS]
            rows = [[name, f"{cycles:,}", f"{cycles / total:.1%}"] for name, cycles in heaviest]
            text = "The heaviest functions of the linked program. Each includes what the compiler inlined into it."
            return [Section("Where the cycles go", [text], [Grid(["function", "cycles (modelled)", "share"], rows)])]
    return []
