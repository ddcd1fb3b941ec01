"""The Python form of each command that needs a study's code."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from dse.analysis.comparison import Comparison, compare_stored
from dse.analysis.decision import Recommendation
from dse.api.outputs import report, require_room_for_report
from dse.api.picking import pick, rule_for, rule_options
from dse.api.result import Result, ResultLike, load
from dse.core.errors import InputError, suggest
from dse.core.observation import Purpose
from dse.core.ordering import Ordering
from dse.execution.cache import FolderCache
from dse.execution.progress import Watcher
from dse.reporting.answer import answer
from dse.reporting.comparison import PrintedComparison
from dse.reporting.overview import state_with_reason
from dse.running.driver import Driver, open_driver
from dse.running.emitting import design_files, write_design_files
from dse.running.phases import compare_study, confirm_study, run_study
from dse.running.planning import find_orderings
from dse.running.pool import Pool
from dse.running.provenance import command_line
from dse.running.verification import Verification, verify_result
from dse.search.stopping import StopRules
from dse.study.definition import MOST_SEEDS, STRATEGIES, Study
from dse.study.experiment import Experiment
from dse.study.loading import load_study
from dse.study.problems import file_check_for
from dse.study.source import stored_study

StudyLike: TypeAlias = Study | str | Path

_USUAL_MORE_SEEDS = 10


def run(
    study: StudyLike,
    out: str | Path | None = None,
    *,
    cache: str | Path | None = None,
    strategy: str | None = None,
    budget: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    retry_failed: bool = False,
    reuse: ResultLike | None = None,
    progress: bool | Watcher = False,
) -> Result:
    """Run or resume a study in the folder `out`, and write its report there.

    `workers` defaults to the number of cores; 0 evaluates in this process. `ray` is the address of a cluster.
    `overrides` maps dotted keys of the study to values. `reuse` is an earlier result, or its folder, to start from.
    `progress` is True for bars on standard error, or a function that receives each update.
    """
    if isinstance(reuse, Result):
        reuse = reuse.folder
    search = {"search.strategy": strategy, "search.budget": budget, "search.seed": seed}
    overrides = {**(overrides or {}), **{key: value for key, value in search.items() if value is not None}}
    named = "(a study built in Python)" if isinstance(study, Study) else study
    options = {"--out": out, "--retry-failed": retry_failed, "--reuse": reuse, "--ray": ray}
    command = command_line(["run", named], options, overrides)
    here = Path.cwd()
    with _driver(study, overrides, workers, cache, progress, ray) as driver:
        folder = here / (out or driver.experiment.study.default_out)
        require_room_for_report(folder)
        run_study(driver, folder, command, retry_failed, here / reuse if reuse else None, Result.of)
    result = replace(load(folder), study=driver.experiment.study)
    report(result)
    return result


def compare(
    result: ResultLike,
    *,
    strategies: Sequence[str] = (),
    seeds: int = 3,
    budget: int | None = None,
    study: StudyLike | None = None,
    cache: str | Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool | Watcher = False,
) -> Comparison:
    """Judge the heuristics against the search, evaluating their missing designs, and update the report.

    `strategies` also races those, `seeds` times each. `budget` (default: the study's) caps each of them and each
    heuristic that needs results to go on. `study` is needed only if the result cannot say where its code is.
    """
    opened = load(result)
    if isinstance(strategies, str):
        strategies = strategies.split(",")
    names = [name.strip() for name in strategies]
    for name in names:
        if name not in STRATEGIES:
            raise InputError(f"unknown strategy {name!r}; {suggest(name, STRATEGIES)}")
    if seeds < 1 or (budget is not None and budget < 1):
        raise InputError("seeds and budget should be at least 1")
    require_room_for_report(opened.folder)
    options = {"--strategies": ",".join(names), "--seeds": seeds if names else None, "--budget": budget, "--ray": ray}
    command = command_line(["compare", os.path.relpath(opened.folder)], options, overrides or {})
    with _driver(_study_of(opened, study), overrides, workers, cache, progress, ray) as driver:
        compare_study(driver, opened.folder, command, list(dict.fromkeys(names)), seeds, budget, Result.of)
    updated = load(opened.folder)
    report(updated)
    return PrintedComparison(**vars(compare_stored(updated)))


def confirm(
    result: ResultLike,
    *,
    seeds: int | None = None,
    limits: Mapping[str, Mapping[str, float]] | None = None,
    weights: Mapping[str, float] | None = None,
    knee: bool = False,
    study: StudyLike | None = None,
    cache: str | Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool | Watcher = False,
) -> Result:
    """Give the contenders up to `seeds` more fresh seeds each, and update the report. The default is the number that
    the recommendation is expected to need. `limits`, `weights` and `knee` are as for `pick`."""
    opened = load(result)
    rule = rule_for(opened, (limits or {}).items(), weights, knee)
    stored = opened.record.study
    if not stored.fresh_seeds:
        raise InputError(
            f"{opened.folder} has no fresh seeds to add to: it is a table, or its study has none. If the evaluation is "
            "noisy, run it again with --set search.fresh_seeds=3"
        )
    if seeds is not None and not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"seeds should be from 1 to {MOST_SEEDS:,}, but is {seeds}")
    so_far = max((len(trial.replicates) for trial in opened.finalists.values()), default=0)
    more = seeds or Recommendation(opened, rule).more_seeds or max(so_far, _USUAL_MORE_SEEDS)
    require_room_for_report(opened.folder)
    words = ["confirm", os.path.relpath(opened.folder), *rule_options(limits or {}, weights or {}, knee)]
    command = command_line(words, {"--seeds": seeds, "--ray": ray}, {})
    with _driver(_study_of(opened, study), None, workers, cache, progress, ray) as driver:
        confirm_study(driver, opened.folder, command, rule, min(so_far + more, MOST_SEEDS), Result.of)
    updated = replace(load(opened.folder), study=opened.study)
    report(updated)
    return updated


def check(
    study: StudyLike, *, cache: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Validate a study and say what a run would do, without evaluating a design.

    Given a network's file in place of a study, it returns only `imported`: what was read of it.
    """
    if isinstance(study, str | Path) and (check_file := file_check_for(Path(study))):
        return {"imported": {str(study): asdict(check_file(Path(study), overrides or {}))}}
    with _driver(study, overrides, 0, cache, False) as driver:
        experiment = driver.experiment
        budget = experiment.study.search.budget
        admissible = experiment.admissible
        return {
            **driver.study.data(),
            "evaluations": budget if admissible is None else min(budget, admissible),
            "out": str(experiment.study.default_out),
        }


def sensitivity(
    study: StudyLike,
    *,
    cache: str | Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool | Watcher = False,
) -> list[Ordering]:
    """The study's orderings of its parameters. The heuristics follow the first.

    Unless the problem measures its own, this evaluates about two designs for each parameter.
    """
    with _driver(study, overrides, workers, cache, progress, ray) as driver:
        pool = Pool(driver, Purpose.COMPARISON)
        orderings = find_orderings(driver, pool.evaluate)
        StopRules(driver.experiment.study, list(pool.trials.values())).require_a_success()
        return orderings


def emit(
    result: ResultLike,
    trial: int | None = None,
    out: str | Path | None = None,
    *,
    replicate: int | None = None,
    force: bool = False,
    study: StudyLike | None = None,
    cache: str | Path | None = None,
) -> list[Path]:
    """Write a trial's deployable files, such as its networks as ONNX, and last their manifest.

    The default is the recommended trial. Where the files differ by seed they are those of the best one, unless
    `replicate` names one of the search's. An infeasible, unproven or failed trial needs `force`.
    """
    opened = load(result)
    if trial is None:
        if not (recommended := pick(opened)):
            why = " ".join(answer(opened, opened.record.study.pick).why)
            raise InputError(f"{opened.folder} has no design to recommend; name a trial. {why}")
        trial = recommended.number
    chosen = next((each for each in opened.candidates if each.number == trial), None)
    seeds = opened.record.study.seeds
    if chosen is None:
        raise InputError(f"{opened.folder} has no trial {trial}")
    if chosen.state != "ok" and not force:
        raise InputError(f"trial {trial} is {state_with_reason(chosen)}. To write its files anyway, give --force")
    for name in opened.record.study.pick.limits:
        if name in chosen.unproven and not force:
            why = chosen.unproven[name].reason
            raise InputError(f"trial {trial} has no {name}: {why}. To write its files anyway, give --force")
    if replicate is not None and not 0 <= replicate < len(seeds):
        raise InputError(f"replicate should be from 0 to {len(seeds) - 1}, but is {replicate}")
    with _driver(_study_of(opened, study), None, 0, cache, False) as driver:
        files = design_files(driver, opened, chosen, None if replicate is None else seeds[replicate])
    return write_design_files(files, Path(out) if out else opened.folder / f"trial_{trial}")


def verify(
    result: ResultLike,
    *,
    sample: int = 3,
    tolerance: float = 0.25,
    study: StudyLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool | Watcher = False,
) -> Verification:
    """Evaluate `sample` designs again with an empty cache. Figures must agree to 1e-9, and objectives that rest on a
    measurement to `tolerance`. Nothing is written."""
    if sample < 1 or not tolerance >= 0:
        raise InputError("sample should be at least 1, and tolerance at least 0")
    opened = load(result)
    with (
        TemporaryDirectory(prefix="dse") as empty,
        _driver(_study_of(opened, study), None, workers, empty, progress, ray) as driver,
    ):
        return verify_result(driver, opened, sample, tolerance)


def _study_of(result: Result, given: StudyLike | None) -> StudyLike:
    return given or result.study or stored_study(result.record.last_run.source, result.folder)


@contextmanager
def _driver(
    study: StudyLike,
    overrides: Mapping[str, Any] | None,
    workers: int | None,
    cache: str | Path | None,
    progress: bool | Watcher,
    ray: str | None = None,
) -> Iterator[Driver]:
    """The user's code runs in the study's folder, so that its relative paths mean what the study's do."""
    if workers is None and not ray:
        workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers is not None and ray and workers < 1:
        raise InputError(f"workers should be 1 or more on a cluster, but is {workers}")
    if workers is not None and workers < 0:
        raise InputError(f"workers should be 0 or more, but is {workers}")
    shared = FolderCache(cache)
    with ExitStack() as stack:
        try:
            loaded = load_study(study, overrides)
            stack.enter_context(chdir(loaded.folder))
            experiment = Experiment(loaded)
        except InputError as error:
            raise error if isinstance(study, Study) else InputError(f"{study}: {error}") from None
        watcher = stack.enter_context(_watching(progress))
        yield stack.enter_context(open_driver(experiment, workers, shared, watcher, ray))


def _watching(progress: bool | Watcher) -> AbstractContextManager[Watcher | None]:
    if progress is True:
        from dse.reporting.progress_bars import progress_bars

        return progress_bars()
    return nullcontext(progress or None)
