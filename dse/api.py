"""The Python form of each command."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

from dse.analysis.ordering import Ordering
from dse.driver import Driver, open_driver
from dse.errors import InputError
from dse.progress import Watcher
from dse.reporting.exports import render_export
from dse.result import Result, load
from dse.running import find_orderings, run_study
from dse.search.registry import choose_strategy
from dse.study.definition import Study
from dse.study.experiment import Experiment
from dse.study.loading import load_study

StudyLike: TypeAlias = Study | str | Path
ResultLike: TypeAlias = Result | str | Path


def run(
    study: StudyLike,
    out: str | Path | None = None,
    *,
    cache: str | Path | None = None,
    strategy: str | None = None,
    budget: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool | Watcher = False,
) -> Result:
    """Run or resume a study in the folder `out`, and write its report there.

    `workers` defaults to the number of cores; 0 evaluates in this process. `overrides` maps dotted keys of the
    study to values. `progress` is True for bars on standard error, or a function that receives each update.
    """
    search = {"search.strategy": strategy, "search.budget": budget, "search.seed": seed}
    overrides = {**(overrides or {}), **{key: value for key, value in search.items() if value is not None}}
    with _driver(study, overrides, workers, cache, progress) as driver:
        folder = Path(out or driver.experiment.study.default_out)
        run_study(driver, folder)
    result = load(folder)
    report(result)
    return result


def check(
    study: StudyLike, *, cache: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Validate a study and say what a run would do, without evaluating a design."""
    with _driver(study, overrides, 0, cache, False) as driver:
        experiment = driver.experiment
        budget, admissible = experiment.study.search.budget, experiment.admissible
        return {
            **experiment.description(),
            "strategy": choose_strategy(experiment),
            "evaluations": budget if admissible is None else min(budget, admissible),
            "out": str(experiment.study.default_out),
        }


def sensitivity(
    study: StudyLike,
    *,
    cache: str | Path | None = None,
    workers: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool | Watcher = False,
) -> list[Ordering]:
    """The study's orderings of its parameters. The heuristics follow the first."""
    with _driver(study, overrides, workers, cache, progress) as driver:
        return find_orderings(driver)


def export(result: ResultLike, format: str = "json", out: str | Path | None = None) -> str:
    """The trials as JSON or CSV text, also written to `out` if that is given."""
    text = render_export(load(result), format)
    if out is not None:
        Path(out).write_text(text, encoding="utf-8", newline="")
    return text


def report(result: ResultLike, out: str | Path | None = None) -> Path:
    """Write the HTML report, by default into the result folder."""
    from dse.reporting.html import render_report

    opened = load(result)
    file = Path(out) if out else opened.folder / "report.html"
    file.write_text(render_report(opened), encoding="utf-8")
    return file


@contextmanager
def _driver(
    study: StudyLike,
    overrides: Mapping[str, Any] | None,
    workers: int | None,
    cache: str | Path | None,
    progress: bool | Watcher,
) -> Iterator[Driver]:
    if workers is None:
        workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers < 0:
        raise InputError(f"workers should be 0 or more, but is {workers}")
    try:
        experiment = Experiment(load_study(study, overrides))
    except InputError as error:
        raise error if isinstance(study, Study) else InputError(f"{study}: {error}") from None
    with _watching(progress) as watcher, open_driver(experiment, workers, cache, watcher) as driver:
        yield driver


def _watching(progress: bool | Watcher) -> AbstractContextManager[Watcher | None]:
    if progress is True:
        from dse.reporting.progress_bars import progress_bars

        return progress_bars()
    return nullcontext(progress or None)
