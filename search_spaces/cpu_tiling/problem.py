"""The entry point of the problem `cpu_tiling`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dse.core.errors import InputError
from dse.core.metric import Basis, Metric
from dse.core.parameters import Design
from dse.core.problem import Problem
from dse.core.schema import parse
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.energy.cpu import cpu_energy
from dse.evaluators.energy.technology import ENERGY_ASSUMPTION, Technology, find_technology
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import Reading, named_in_errors, read_network
from dse.evaluators.networks.summary import describe
from dse.evaluators.perception.architecture import MAX_PARAMETERS, SIZES, Training
from dse.evaluators.timing.plan import Outline, Plan
from dse.evaluators.timing.sources import dense_chain, kernel_chain, without_scaling
from dse.evaluators.timing.stages import RANDOM_NETWORK, KernelStages
from dse.evaluators.timing.target import Toolchain
from dse.search_spaces.cpu_tiling.choices import parameters, promising
from dse.search_spaces.cpu_tiling.sections import exceedance_evidence, sections
from dse.search_spaces.cpu_tiling.settings import Settings
from dse.study.definition import Study

_TRAIN = Stage("dse.evaluators.perception.training:train")


def build(study: Study) -> Problem:
    settings = parse(Settings, study.settings, "settings")
    technology = find_technology(settings.technology, study.folder)
    toolchain = Toolchain(settings.target, study.folder)
    reading = read_network(study.folder / settings.network, settings.input_shape) if settings.network else None
    network, outline = _network(settings, reading)
    kernel = partial(KernelStages, toolchain, network, outline, input_range=settings.input_range)
    measured_energy = toolchain.measures_energy

    def stages(design: Design, seed: int) -> list[Call]:
        own = kernel(design)
        verified = own.verified()
        calls = [_error(own.expected["error"]), verified]
        if not measured_energy:
            calls.append(_modelled_energy(own.plan, verified, technology, settings.target.cache_kib))
        return [*calls, own.timed(settings.sampling, seed)]

    specs = parameters(outline, toolchain.compilers, study.parameters)
    counted: Basis = "measured" if toolchain.counts_events else "simulated"
    return Problem(
        stages,
        parameters=specs,
        merged=True,
        starts=promising(specs),
        metrics=_metrics(counted, measured_energy, settings),
        report=partial(sections, kernel, settings),
        evidence=exceedance_evidence,
        assumptions=_assumptions(toolchain),
        imported={str(settings.network): describe(reading)} if reading else {},
        files=lambda design, _: kernel(design).files(settings.symbol),
        identity={**toolchain.identity, "the network": network.args, "the technology": technology},
    )


def _assumptions(toolchain: Toolchain) -> dict[str, str]:
    assumptions = {
        "Timing": f"{'; '.join(c.version for c in toolchain.compilers.values())}. Times hold for the core and the "
        "interference that they were measured with. A bound rests on independent runs and a light tail.",
        "Numerics": "Bits and error are checked on 64 inputs. Magnitudes below 2^-40 are taken as zero.",
    }
    if not toolchain.measures_energy:
        assumptions["Energy"] = ENERGY_ASSUMPTION
    return assumptions


def _network(settings: Settings, reading: Reading | None) -> tuple[Call, Outline]:
    if settings.perception:
        lidar = Lidar()
        architecture = SIZES[settings.perception.size]
        trained = _TRAIN(settings.perception.component, architecture, lidar, Training(), 0, [None])
        return trained["network"], Outline.of(architecture.chain(lidar.beams))
    if reading:
        with named_in_errors(reading.name):
            chain = kernel_chain(reading.graph)
            if not chain.graph.has_weights:
                raise InputError("a C kernel needs its weights")
        if not settings.normalise:
            chain = without_scaling(chain)
        call = _given(pack(chain.graph))
        outline = Outline.of(chain)
    else:
        assert settings.layers
        call = RANDOM_NETWORK(settings.layers)
        outline = Outline.of(dense_chain(settings.layers))
    if outline.parameters > MAX_PARAMETERS:
        raise InputError(f"the network has {outline.parameters:,} parameters; the limit is {MAX_PARAMETERS:,}")
    return call, outline


@partial(Stage, reuse="never", in_driver=True, label="network")
def _given(network: bytes) -> bytes:
    return network


@partial(Stage, reuse="never", in_driver=True, label="error")
def _error(error: float) -> dict[str, float]:
    return {"error": error}


@partial(Stage, reuse="never", in_driver=True, label="energy")
def _modelled_energy(plan: Plan, counts: Mapping[str, Any], technology: Technology, cache_kib: float) -> Any:
    energy = cpu_energy(plan, counts.get("instructions"), technology, cache_kib)
    return {"energy_uj": float(f"{energy.total / 1e6:.3g}")}


def _metrics(counted: Basis, measured_energy: bool, settings: Settings) -> list[Metric]:
    energy = Metric("energy_uj", "µJ", "measured", "the processor packages' energy for one warm call, by RAPL.")
    if not measured_energy:
        how = f"one warm call's operations, instruction fetches and weight traffic, at {settings.technology}."
        energy = Metric("energy_uj", "µJ", "modelled", how)
    wcet = (
        f"the time that a cold call exceeds with probability {settings.sampling.probability:g} at most or, if marked "
        "as unproven, the longest time observed."
    )
    return [
        Metric(
            "cycles", "", "measured", "time_us at the clock that the reference kernel saw, so steady as that moves."
        ),
        Metric("time_us", "µs", "measured", "the 10th percentile of warm calls, which other work disturbs least."),
        Metric("memory_kb", "kB", "measured", "code, static buffers, weights and stack.", volatile=False),
        Metric(
            "error",
            "",
            "simulated",
            "the largest difference from the original network over its largest output.",
            combine="max",
        ),
        energy,
        Metric("wcet_ms", "ms", "modelled", wcet, caveat="unproven", volatile=True, combine="max"),
        Metric(
            "unproven",
            "",
            "modelled",
            "1 if the cold samples failed a test that a bound needs.",
            volatile=True,
            combine="max",
        ),
        Metric("warm_median_us", "µs", "measured"),
        Metric("warm_p99_us", "µs", "measured"),
        Metric("cold_median_us", "µs", "measured", "with the kernel's code and data flushed from every cache."),
        Metric("cold_p99_us", "µs", "measured"),
        Metric("observed_max_us", "µs", "measured", combine="max"),
        Metric("disturbed", "samples", "measured", "those that met a context switch or page fault; all are kept."),
        Metric("drift", "", "measured", "by what share the time of a fixed reference kernel varied meanwhile."),
        Metric("instructions", "", counted, "in one call; checked to be the same for different inputs."),
        Metric("l1_misses", "", counted, "first-level data read misses in one warm call."),
        Metric("ipc", "", counted, "instructions in a cycle.", volatile=True),
        Metric("code_kb", "kB", "measured", "the kernel's code and static buffers."),
        Metric("stack_bytes", "B", "measured", combine="max"),
    ]
