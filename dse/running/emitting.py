"""`dse emit`: choose and compute a design's deployable files, and write them with their manifest."""

import hashlib
import json
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from dse.analysis.deployment import Deployment, best_deployment, on_seed
from dse.analysis.findings import Findings
from dse.core.digests import value_digest
from dse.core.errors import InputError, RunError
from dse.core.observation import Purpose
from dse.core.own_files import replacing, require_replaceable
from dse.core.parameters import Design
from dse.core.problem import Problem
from dse.core.space import design_key
from dse.core.stages import Call
from dse.core.trial import Trial
from dse.core.values import own_copy
from dse.running.driver import Driver
from dse.running.pool import Pool
from dse.running.resume import examine
from dse.store.folder import read_store

MANIFEST = "manifest.json"


def select_files(driver: Driver, result: Findings, trial: Trial) -> Deployment | None:
    """Try each seed's files in the problem's selection scenarios, and give the best; None if there is no choice."""
    problem = driver.experiment.problem
    if not problem.files or _are_the_same_on_every_seed(problem, trial.design, result.record.study.seeds[0]):
        return None
    driver.begin("Choosing the files to deploy")
    pool = Pool(driver, Purpose.SELECTION)
    pool.evaluate_on({design_key(trial.design): list(result.by_seed(trial))})
    return best_deployment(result, trial, pool.observations(trial.design))


def design_files(driver: Driver, result: Findings, trial: Trial, seed: int | None) -> dict[str, bytes]:
    """With their manifest, and only from the code that the result was computed with. Without `seed`, the best one's."""
    with read_store(result.folder) as store:
        continuity = examine(store, driver.experiment, result.folder)
        continuity.require_same_study(result.folder)
        if continuity.doubt:
            raise InputError(
                f"{result.folder} is of format 1, and {continuity.doubt}. Run the study into it again, which brings "
                "its figures up to date, and then emit"
            )
        driver.store.copy_stages(store)
    if driver.experiment.problem.files is None:
        raise InputError("this study's problem has no files to emit")
    deployment = _deployment(driver, result, trial, seed)
    planned = dict(driver.experiment.problem.files(own_copy(trial.design), deployment.seed))
    _check_names(list(map(PurePath, planned)))
    files: dict[str, bytes] = driver.scheduler.compute(planned)
    for name, content in files.items():
        if not isinstance(content, bytes | bytearray | memoryview):
            raise InputError(f"Problem.files: {name!r} should be bytes, but is {content!r:.60}; encode it")
    if deployment.warning:
        logging.getLogger("dse").warning(deployment.warning)
    manifest = json.dumps(_manifest(result, trial, deployment, files), indent=2) + "\n"
    return files | {f"dse_{MANIFEST}" if MANIFEST in files else MANIFEST: manifest.encode()}


def _deployment(driver: Driver, result: Findings, trial: Trial, seed: int | None) -> Deployment:
    problem = driver.experiment.problem
    first_seed = result.record.study.seeds[0]
    if _are_the_same_on_every_seed(problem, trial.design, first_seed):  # so every seed measured these very files
        return Deployment(first_seed if seed is None else seed, trial.metrics)
    if seed is not None:
        return on_seed(result, trial, seed)
    if not problem.selection or not trial.replicates:
        return on_seed(result, trial, first_seed)
    stored = best_deployment(result, trial, result.selections.get(design_key(trial.design), {}))
    if best := stored or select_files(driver, result, trial):
        return best
    raise RunError("the selection scenarios gave no objective on any seed; name a seed with --replicate")


def _are_the_same_on_every_seed(problem: Problem, design: Design, seed: int) -> bool:
    assert problem.files
    try:
        first, second = (value_digest(_as_data(problem.files(own_copy(design), each))) for each in (seed, seed + 1))
    except TypeError:
        return False
    return first == second


def _as_data(tree: Any) -> Any:
    if isinstance(tree, Call):
        return [tree.stage.name, tree.stage.identity, tree.path, _as_data(tree.args), _as_data(tree.kwargs)]
    if isinstance(tree, Mapping):
        return {key: _as_data(item) for key, item in tree.items()}
    return list(map(_as_data, tree)) if isinstance(tree, list | tuple) else tree


def _manifest(result: Findings, trial: Trial, deployment: Deployment, files: dict[str, bytes]) -> dict[str, Any]:
    return {
        "study": result.name,
        "trial": trial.number,
        "design": trial.design,
        "state": trial.state,
        "reason": trial.reason.partition("\n")[0],
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "metrics": deployment.metrics,
        "unproven": {name: each.data() for name, each in trial.unproven.items()},
        "basis": {name: result.metrics[name].basis for name in deployment.metrics if name in result.metrics},
        "seed": deployment.seed,
        "chosen_from": deployment.chosen_from,
        "warning": deployment.warning,
        "design_metrics": trial.metrics,
    }


def write_design_files(files: dict[str, bytes], folder: Path) -> list[Path]:
    """All of them or, if one would replace a file of the user's, none."""
    for name, content in files.items():
        file = folder / name
        if not file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{file} leads out of {folder} through a link; remove that, or choose another --out")
        if blocking := next(filter(Path.is_file, file.parents), None):
            raise InputError(f"cannot write {file}: {blocking} is not a folder")
        require_replaceable(file, partial(_holds, content))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as unfinished:
            unfinished.write_bytes(content)
    return [folder / name for name in files]


def _holds(content: bytes, file: Path) -> bool:
    return file.stat().st_size == len(content) and file.read_bytes() == content


def _check_names(names: list[PurePath]) -> None:
    for name in names:
        if name.is_absolute() or ".." in name.parts or not name.parts or "\0" in str(name):
            raise InputError(f"Problem.files: {str(name)!r} should be a name inside the folder, such as 'src/model.c'")
        if names.count(name) > 1 or any(parent in names for parent in name.parents):
            raise InputError(f"Problem.files: {str(name)!r} collides with another of the names; rename one")
