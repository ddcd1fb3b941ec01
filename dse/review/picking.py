"""`dse pick`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dse.analysis.decision import choose, study_rule
from dse.errors import InputError
from dse.result import Result, load
from dse.schema import parse
from dse.study.definition import Pick
from dse.trial import Trial


def pick(
    result: Result | str | Path,
    *,
    limits: Mapping[str, Mapping[str, float]] | None = None,
    weights: Mapping[str, float] | None = None,
    knee: bool = False,
) -> Trial | None:
    """The design to build; None if none qualifies. `limits`, as in a study file, replace those under the study's
    [pick] for the same metrics. `weights` or `knee` replace its rule."""
    opened = load(result)
    return choose(opened, rule_for(opened, limits, weights, knee))


def rule_for(result: Result, limits: Mapping[str, Any] | None, weights: Mapping[str, Any] | None, knee: bool) -> Pick:
    if weights and knee:
        raise InputError("give weights or the knee, not both")
    own = study_rule(result)
    return parse(Pick, {"limits": {**own.limits, **(limits or {})}, "weights": {} if knee else weights or own.weights})


def parse_limits(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    limits: dict[str, dict[str, str]] = {}
    for text in texts:
        if not (found := re.fullmatch(r"\s*(.+?)\s*([<>])=\s*(\S+)\s*", text)):
            raise InputError(f"--limit takes 'metric<=value' or 'metric>=value', in quotes, but got {text!r}")
        limits.setdefault(found[1], {})["max" if found[2] == "<" else "min"] = found[3]
    return limits


def parse_weights(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"--weight takes objective=number, but got {text!r}")
    return {name.strip(): weight for name, _, weight in (text.rpartition("=") for text in texts)}
