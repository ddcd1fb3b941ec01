"""Decide whether a result folder may take more trials of a study."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dse.errors import InputError
from dse.store import Store
from dse.study.experiment import Experiment


def continues(store: Store, experiment: Experiment, folder: Path) -> bool:
    """True to resume, False to start afresh; raises if the folder holds the results of a different study."""
    if "study" not in store.notes():
        return False
    if store.count("ok") + store.count("infeasible") == 0:  # nothing to lose, and the cause may have been fixed
        return not changes_since(store.notes()["study"], experiment) and store.count("failed") == 0
    require_same_study(store, experiment, folder)
    return True


def require_same_study(store: Store, experiment: Experiment, folder: Path) -> None:
    if changes := changes_since(store.notes()["study"], experiment):
        raise InputError(
            f"{folder} holds results of a different study: {'; '.join(changes)}. Undo that to continue, or run into "
            "another folder with --out, which reuses what is still valid in the shared stage cache"
        )


def changes_since(description: dict[str, Any], experiment: Experiment) -> list[str]:
    return list(differences(description["identity"], json.loads(json.dumps(experiment.identity()))))


def differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for name in {**before, **now}:
            yield from differences(before.get(name), now.get(name), f"{key}.{name}".lstrip("."))
    elif before != now:
        if key.startswith("hashes."):
            yield f"{key.removeprefix('hashes.')} has changed"
        else:
            yield f"{key} was {'unset' if before is None else before} and is now {'unset' if now is None else now}"
