"""The commands. Each calls its Python equivalent, prints the answer and sets the exit status."""

import io
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import dse
from dse.cli import review
from dse.cli.options import (
    Cache,
    Folder,
    Format,
    Knee,
    Limits,
    MovedStudy,
    OutputFormat,
    Ray,
    Sets,
    StudyName,
    Weights,
    Workers,
    overrides,
)
from dse.cli.output import BAD_INPUT, FAILED, NOTHING_FEASIBLE, print_as, users_output_aside
from dse.cli.parsing import parse_limit, parse_weights
from dse.cli.signals import ending_on_signals
from dse.core.errors import InputError, RunError

app = Typer(
    help="Design-space exploration for safety-critical embedded AI.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    study: StudyName,
    out: Annotated[Path | None, Option(help="The result folder. Default: results/NAME.")] = None,
    cache: Cache = None,
    strategy: Annotated[str | None, Option(help="Replaces search.strategy.")] = None,
    budget: Annotated[int | None, Option(help="The most designs to evaluate.")] = None,
    seed: Annotated[int | None, Option(help="Replaces search.seed.")] = None,
    workers: Workers = None,
    ray: Ray = None,
    sets: Sets = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Evaluate the failed trials again.")] = False,
    reuse: Annotated[Path | None, Option(metavar="DIR", help="Start from an earlier result's evaluations.")] = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Run or resume a study, and write its report."""
    with users_output_aside():
        result = dse.run(
            study, out, cache=cache, strategy=strategy, budget=budget, seed=seed, workers=workers, ray=ray,
            overrides=overrides(sets), retry_failed=retry_failed, reuse=reuse, progress=True,
        )  # fmt: skip
    review.print_result(result, format)
    print(f"\nReport: {os.path.relpath(result.folder / 'report.html')}", file=sys.stderr)
    raise Exit(0 if result.best_known else NOTHING_FEASIBLE)


@app.command()
def check(
    study: Annotated[str, Argument(metavar="STUDY", help="A study file, a shipped study's name, or a network's file.")],
    cache: Cache = None,
    sets: Sets = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Validate a study, size its space and say what a run would do; or show what is read of a network."""
    from dse.core.section import Section
    from dse.reporting.overview import study_section
    from dse.reporting.terminal import render_text
    from dse.study.description import StudyDescription

    with users_output_aside():
        plan = dse.check(study, cache=cache, overrides=overrides(sets))
    imported = [Section.from_json(each["section"]) for each in plan["imported"].values()]
    if "evaluations" not in plan:
        print_as(format, lambda: plan, lambda: render_text(imported))
        return
    ending = f"The study is valid. A run would evaluate {plan['evaluations']:,} designs into {plan['out']}."
    if plan["caution"]:
        ending = f"{plan['caution']}\n{ending}"
    sections = [*imported, study_section(StudyDescription.model_validate(plan))]
    print_as(format, lambda: plan, lambda: f"{render_text(sections)}\n\n{ending}")
    raise Exit(0 if plan["evaluations"] else NOTHING_FEASIBLE)


@app.command()
def sensitivity(
    study: StudyName,
    cache: Cache = None,
    workers: Workers = None,
    ray: Ray = None,
    sets: Sets = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Order the parameters by how much they matter."""
    from dse.reporting.exports import orderings_data
    from dse.reporting.sensitivity import sensitivity_section
    from dse.reporting.terminal import render_text

    with users_output_aside():
        orderings = dse.sensitivity(
            study, cache=cache, workers=workers, ray=ray, overrides=overrides(sets), progress=True
        )
    print_as(format, lambda: orderings_data(orderings), lambda: render_text([sensitivity_section(orderings)]))


@app.command()
def init(
    name: Annotated[str | None, Argument(help="A shipped study. Leave out to list them.")] = None,
    out: Annotated[Path | None, Option(help="The folder to copy into. Default: NAME.")] = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """List the shipped studies, or copy one to edit."""
    if name:
        file = str(dse.init(name, out))
        print_as(format, lambda: {"study": file}, lambda: f"Copied. Edit it, then: dse run {shlex.quote(file)}")
    else:
        print_as(format, dse.examples, lambda: "\n".join(f"{name:16}{text}" for name, text in dse.examples().items()))


@app.command()
def compare(
    folder: Folder,
    strategies: Annotated[str | None, Option(help="Also race these, as in guided,optuna:tpe.")] = None,
    seeds: Annotated[int, Option(help="Runs of each strategy in the race.")] = 3,
    budget: Annotated[int | None, Option(help="For each strategy and heuristic. Default: the study's.")] = None,
    study: MovedStudy = None,
    cache: Cache = None,
    workers: Workers = None,
    ray: Ray = None,
    sets: Sets = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Judge the heuristics against the search, evaluating their missing designs."""
    from dse.reporting.comparison import comparison_data

    with users_output_aside():
        comparison = dse.compare(
            folder, strategies=strategies or (), seeds=seeds, budget=budget, study=study, cache=cache,
            workers=workers, ray=ray, overrides=overrides(sets), progress=True,
        )  # fmt: skip
    print_as(format, lambda: comparison_data(comparison), lambda: str(comparison))


@app.command()
def confirm(
    folder: Folder,
    seeds: Annotated[int | None, Option(help="At most, for each design. Default: as many as seem needed.")] = None,
    limit: Limits = None,
    weight: Weights = None,
    knee: Knee = False,
    study: MovedStudy = None,
    cache: Cache = None,
    workers: Workers = None,
    ray: Ray = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Add fresh seeds where the recommendation or a verdict is open, and pick again."""
    from dse.api.picking import rule_for

    rule = rule_for(dse.load(folder), map(parse_limit, limit or []), parse_weights(weight or []), knee)
    limits = {name: bounds.bounds() for name, bounds in rule.limits.items()}
    with users_output_aside():
        dse.confirm(
            folder, seeds=seeds, limits=limits, weights=rule.weights, knee=knee, study=study, cache=cache,
            workers=workers, ray=ray, progress=True,
        )  # fmt: skip
    review.pick(folder, limit, weight, knee, format)


for command in (review.show, review.pick, review.report, review.export, review.diff, review.verify):
    app.command()(command)


@app.command()
def emit(
    folder: Folder,
    trial: Annotated[int | None, Option(help="The trial's number. Default: the recommended one.")] = None,
    out: Annotated[Path | None, Option(help="The folder to write. Default: DIR/trial_N.")] = None,
    replicate: Annotated[int | None, Option(help="One of the search's seeds, from 0. Default: the best seed.")] = None,
    force: Annotated[bool, Option("--force", help="Also for an infeasible, unproven or failed one.")] = False,
    study: MovedStudy = None,
    cache: Cache = None,
) -> None:
    """Write a design's deployable files, such as its networks as ONNX, with their manifest."""
    with users_output_aside():
        result = dse.load(folder)
        files = dse.emit(result, trial, out, replicate=replicate, force=force, study=study, cache=cache)
    named = next((each for each in result.candidates if each.number == trial), None)
    if named and named.state != "ok":
        print(f"warning: trial {trial} is {named.state}: {named.reason.splitlines()[0]}", file=sys.stderr)
    print(*files, sep="\n")


@app.command()
def wcet(
    file: Annotated[Path, Argument(help="Times in the order measured: a table, or a timing tool's output.")],
    probability: Annotated[float, Option(help="That one run exceeds the bound.")] = 1e-9,
    column: Annotated[str | None, Option(help="The column, command, benchmark or thread, of several.")] = None,
    deadline: Annotated[str | None, Option(metavar="TIME", help="As 250us, or in the trace's unit.")] = None,
    unit: Annotated[str | None, Option(help="The unit of a trace that states none.")] = None,
    assume_independent: Annotated[
        bool, Option("--assume-independent", help="Bound a histogram, whose runs cannot be tested.")
    ] = False,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Bound the worst-case execution time of a trace, or say why not. The status is 1 if a deadline is not proven."""
    from dse.reporting.terminal import render_text
    from dse.reporting.wcet import wcet_section

    result = dse.wcet(
        file,
        probability=probability,
        column=column,
        deadline=deadline,
        unit=unit,
        assume_independent=assume_independent,
    )
    print_as(format, lambda: vars(result), lambda: render_text([wcet_section(result)]))
    if deadline is not None and not result.deadline_proven:
        raise Exit(FAILED)


@app.command()
def cache(
    cache: Cache = None,
    older_than: Annotated[float | None, Option(metavar="DAYS", help="Remove entries unused for that long.")] = None,
    max_gb: Annotated[float | None, Option(help="Remove the least recently used, down to this size.")] = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Show what the stage cache holds, or prune it."""
    state = dse.cache(cache, older_than_days=older_than, max_gb=max_gb)
    print_as(format, lambda: vars(state), lambda: str(state))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # users' names may be in any script, whatever the locale
    built_in = {command.callback.__name__ for command in app.registered_commands if command.callback}
    if len(sys.argv) < 2 or sys.argv[1] not in built_in:
        from importlib.metadata import entry_points  # only here, since it takes a twentieth of a second

        for entry in entry_points(group="dse.commands"):
            app.command(entry.name)(entry.load())
    try:
        with ending_on_signals():
            app()
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        wrong_path = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError)
        sys.exit(BAD_INPUT if wrong_path or isinstance(error, InputError) else FAILED)
