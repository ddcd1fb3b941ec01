"""What a problem gives the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from dse.parameters import Design
from dse.stages import Call
from dse.trial import Trial

if TYPE_CHECKING:
    from dse.analysis.ordering import Ordering
    from dse.reporting.section import Section
    from dse.result import Result

Basis: TypeAlias = Literal["measured", "simulated", "modelled"]

Compute: TypeAlias = Callable[[Any], Any]
"""Takes a call, or lists and dictionaries that hold calls, and returns the same with results in their place."""

Evaluate: TypeAlias = Callable[[Sequence[Design]], list[Trial]]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str = ""
    basis: Basis | None = None  # None where the user has not said
    description: str = ""
    caveat: str = ""
    """Another metric. Where that is above 0, its name is shown beside this one's value."""

    fatal: bool = False
    """A design in which this is ever above 0 is not recommended, whatever the study's limits."""

    volatile: bool | None = None
    """Whether a repeat on the same seed gives another value. By default, if it is measured and not known."""


@dataclass(frozen=True)
class Problem:
    stages: Callable[[Design, int], Call | Sequence[Call]]
    """The calls that give a design's metrics for one seed. Each returns a dictionary of numbers, plus any data for
    the report under "evidence". They run in order, and a missed limit skips the rest."""

    parameters: Mapping[str, Any] = field(default_factory=dict)
    """As in a study file, whose own entries replace these."""

    merged: bool = False
    """True if the problem was built from the study, and `parameters` already holds the study's entries."""

    metrics: Sequence[Metric] = ()
    """If given, objectives and limits are checked against these names before anything runs."""

    known: Callable[[Design], Mapping[str, float]] | None = None
    """Metrics that cost nothing. Limits on them prune designs."""

    designs: Sequence[Design] = ()
    """If given, the only designs that exist."""

    valid: Callable[[Design], bool] | None = None
    """False for a combination of values that is no design. None is ever proposed."""

    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """As in a study file, whose own entries replace these."""

    starts: Sequence[Design] = ()
    """Promising designs. A seeded search tries them after the study's own starts, and so does greedy tuning."""

    repeatable: bool = True
    """False if only the study's own seeds can be evaluated, as with recorded results."""

    held_out: bool = False
    """True if seeds other than the search's see other data, so that finalists are always evaluated again."""

    preflight: Sequence[Call] = ()
    """Run before anything is written. A stage refuses the study by raising `InputError`."""

    sensitivity: Callable[[Compute, Sequence[int]], "Sequence[Ordering]"] | None = None
    """Orderings of the parameters, given the study's seeds. The heuristics follow the first."""

    errors: Callable[[Compute, Sequence[int]], Mapping[str, Sequence[float]]] | None = None
    """For the knapsack heuristic: the error that each value of each sized parameter has on its own."""

    baselines: Callable[[Compute, Sequence[int], Evaluate], Mapping[str, Sequence[Design]]] | None = None
    """The problem's own rules of thumb, each with its designs. They take the place of the general heuristics, and a
    run evaluates them outside its budget."""

    report: Callable[["Result", Compute], "Sequence[Section]"] | None = None
    """The problem's own sections. They are stored with the result, so showing them needs none of its code."""

    evidence: Callable[["Result", Trial, Compute], "Sequence[Section]"] | None = None
    """What the report shows of one design, which is stored too. By default, its evidence as lines and text."""

    caution: str = ""
    """What no reader of the result should miss, such as that its data are synthetic."""

    assumptions: Mapping[str, str] = field(default_factory=dict)
    """For the report: what each of the problem's models takes for granted."""

    files: Callable[[Design, int], Mapping[str, Any]] | None = None
    """What `dse emit` writes for a design and seed: file names, each with bytes or a call that gives them."""

    identity: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else decides the results, such as files. A study resumes only while these are unchanged."""
