"""How far a design's outputs lie from the original network's, on any target."""

from typing import Any

from dse.analysis.findings import Findings
from dse.core.metric import Metric
from dse.core.section import Grid, Section
from dse.core.stages import Call, Stage
from dse.core.trial import Trial
from dse.evaluators.timing.design_stages import DesignStages
from dse.search_spaces.cpu_tiling.choices import UNKNOWN_INPUTS
from dse.search_spaces.cpu_tiling.subject import Subject
from dse.study.definition import Study

NUMERICS = "The error is the worst that was found, and is no proof. Magnitudes below 2^-40 are taken as zero."
_ERROR = Stage("dse.evaluators.timing.accuracy:measure_error", label="error")


def error_of(subject: Subject, own: DesignStages[Any]) -> Call:
    return _ERROR(subject.form.network, own.network, own.recipe.arithmetic, subject.real)


def caution_for(subject: Subject, study: Study) -> str:
    if all(layer.integer for layer in subject.form.outline.layers.values()):
        return ""
    if not subject.inputs_are_known:
        return UNKNOWN_INPUTS
    judged = {*study.objectives, *study.limits, *study.pick.limits}
    if judged & {"error", "top_changed", "accuracy"} or study.parameters.keys() & {"storage", "arithmetic"}:
        return ""
    return "Nothing in this study limits the error, so a design may be as coarse as int8. Add a limit on `error`."


def accuracy_metrics(subject: Subject) -> list[Metric]:
    margin = ""
    if not subject.inputs_are_known:
        where = "on probes from -1 to 1, which may be unlike the real inputs"
    elif not isinstance(subject.real, Call) and "low" in subject.real:
        where = "within the inputs' bounds"
    else:
        where, margin = "on the test set", ", with a margin for unseen inputs"
    error = f"the largest difference of an output from the original network's, over its range, {where}{margin}."
    metrics = [
        Metric("error", "", "simulated", error, combine="max"),
        Metric("top_changed", "", "simulated", f"the share of inputs whose largest output is another one, {where}."),
    ]
    if subject.has_labels:
        metrics.append(Metric("accuracy", "", "simulated", "the share of the test set whose top output is its label."))
    return metrics


def output_errors(result: Findings, trial: Trial) -> list[Section]:
    for run in result.evidence(trial):
        if run and "outputs" in run:
            outputs = run["outputs"]
            each = zip(outputs["number"], outputs["range"], outputs["error"], strict=True)
            rows = [[str(number), f"{spread:.3g}", f"{error:.2g}"] for number, spread, error in each]
            text = f"On {run['cases']:,} inputs. Of many outputs, only those with the largest errors are listed."
            return [Section("Error of each output", [text], [Grid(["output", "range", "error (simulated)"], rows)])]
    return []
