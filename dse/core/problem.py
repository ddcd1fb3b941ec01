"""What a problem gives the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from dse.core.imported import Imported
from dse.core.metric import Metric
from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.section import Section
from dse.core.stages import Call
from dse.core.trial import Trial
from dse.core.unproven import Unproven

Compute: TypeAlias = Callable[[Any], Any]
"""Takes a call, or lists and dictionaries that hold calls, and returns the same with results in their place."""

Evaluate: TypeAlias = Callable[[Sequence[Design]], list[Trial]]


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

    known: Callable[[Design], Mapping[str, float | Unproven]] | None = None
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

    sensitivity: Callable[[Compute, Sequence[int]], Sequence[Ordering]] | None = None
    """Orderings of the parameters, given the study's seeds. The heuristics follow the first."""

    errors: Callable[[Compute, Sequence[int]], Mapping[str, Sequence[float]]] | None = None
    """For the knapsack heuristic: the error that each value of each sized parameter has on its own."""

    baselines: Callable[[Compute, Sequence[int], Evaluate], Mapping[str, Sequence[Design]]] | None = None
    """The problem's own rules of thumb, each with its designs. They take the place of the general heuristics, and a
    run evaluates them outside its budget."""

    report: Callable[[Any, Compute], Sequence[Section]] | None = None
    """The problem's own sections, given the `dse.Result`. They are stored with it, so showing them needs no code."""

    evidence: Callable[[Any, Trial, Compute], Sequence[Section]] | None = None
    """What the report shows of one design, which is stored too. By default, its evidence as lines and text."""

    caution: str = ""
    """What no reader of the result should miss, such as that its data are synthetic."""

    assumptions: Mapping[str, str] = field(default_factory=dict)
    """For the report: what each of the problem's models takes for granted."""

    files: Callable[[Design, int], Mapping[str, Any]] | None = None
    """What `dse emit` writes for a design and seed: file names, each with bytes or a call that gives them."""

    selection: Callable[[Design, int], Call] | None = None
    """Where the files differ by seed, as trained weights do: a call that judges a seed's files in other scenarios than
    the study's. It gives at least one objective, and `dse emit` writes the best seed's files."""

    identity: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else decides the results, such as files. A study resumes only while these are unchanged."""

    replicates: Callable[[Design], int] | None = None
    """For recorded results in which that differs: how many each of `designs` has. They take the first seeds."""

    imported: Mapping[str, Imported] = field(default_factory=dict)
    """What it read from the user's files, by file. `dse check` shows it, and a result keeps it."""

    longer: Callable[[Design, int, int], Call | Sequence[Call]] | None = None
    """As `stages`, given also how many samples to take, for a metric that is `Unproven` for lack of them. Leave the
    seed out of the measurement if it makes no difference, so that one serves all of a design's seeds."""
