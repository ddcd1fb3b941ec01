"""The entry point of the problem `trust_precision`."""

from functools import partial

from dse.core.metric import Metric
from dse.core.problem import Problem
from dse.core.schema import parse
from dse.evaluators.detection_bench.settings import BenchSettings
from dse.evaluators.detection_bench.stages import Bench
from dse.evaluators.energy.technology import ENERGY_ASSUMPTION
from dse.evaluators.redundancy.summary import LEAST_BASELINE
from dse.evaluators.redundancy.system import system_of
from dse.search_spaces.trust_precision.choices import parameters
from dse.search_spaces.trust_precision.sections import detection_evidence, sections
from dse.study.definition import Study

_FIXED = (
    "of the errors that faults cause in the primary alone, the share that the scheme is spared, counting those that "
    f"faults in its other accelerators cause. Given only with at least {LEAST_BASELINE} baseline errors."
)
METRICS = (
    Metric("errors_per_frame", "", "simulated", "false plus missed objects against the reference, at IoU 0.5."),
    Metric("energy_mj", "mJ", "modelled", "one frame on all accelerators: operations, SRAM and DRAM."),
    Metric("false_per_frame", "", "simulated"),
    Metric("missed_per_frame", "", "simulated"),
    Metric("fault_free_errors_per_frame", "", "simulated", "errors_per_frame without any fault."),
    Metric("objects_per_frame", "", "simulated", "in the reference. A design that detects nothing misses them all."),
    Metric("harm_per_frame", "", "simulated", "objects that the scheme adds or removes when there is no fault."),
    Metric("fixed_share", "", "simulated", _FIXED),
    Metric("fixed_half_width", "", "simulated", "of fixed_share's 95% interval."),
    Metric("large_fixed_share", "", "simulated", "fixed_share, without the small changes of confidence."),
    Metric("baseline_errors", "", "simulated", "what all the trials' faults changed in the primary alone."),
    Metric("operations_mj", "mJ", "modelled"),
    Metric("sram_mj", "mJ", "modelled"),
    Metric("dram_mj", "mJ", "modelled"),
    Metric("weights_kb", "kB", "modelled", "as stored in DRAM, once for all accelerators."),
)


def build(study: Study) -> Problem:
    specs = parameters(study.parameters)
    bench = Bench(parse(BenchSettings, study.settings, "settings"), study)
    return Problem(
        stages=lambda design, seed: bench.judge(system_of(design), seed),
        parameters=specs,
        merged=True,
        metrics=METRICS,
        known=lambda design: bench.costs(system_of(design)),
        held_out=True,
        report=partial(sections, bench),
        evidence=partial(detection_evidence, bench),
        caution=bench.caution,
        assumptions={**bench.assumptions, "Energy": f"{ENERGY_ASSUMPTION} A replica shares the primary's fetches."},
        identity=bench.identity,
        imported=bench.imported,
    )
