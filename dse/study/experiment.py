"""A study bound to its problem and checked against it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from typing import Any

from dse.core.digests import value_digest
from dse.core.errors import InputError, suggest
from dse.core.failures import Failure, MetricError, failure_from
from dse.core.limits import Limit, missed_limit
from dse.core.metric import Metric, Parts, split_result
from dse.core.observation import Purpose
from dse.core.parameters import Design, find_parameter, laid_over
from dse.core.space import DesignKey, Space, design_key
from dse.core.stages import Call, Stage
from dse.core.unproven import Unproven
from dse.core.values import own_copy, without_numpy
from dse.execution.dependencies import name_of
from dse.execution.ledger import Ledger
from dse.execution.naming import texts_in
from dse.study.definition import Study
from dse.study.description import Identity, StudyDescription
from dse.study.problems import find_problem, is_built_in_problem
from dse.study.user_code import UserCode

_SAMPLE = 4000
_DEFAULT_MAX_SEEDS = 40
MAX_LISTED = 200_000  # a larger space is never walked just to count it


class Experiment:
    def __init__(self, study: Study) -> None:
        self.input_names = tuple(name_of(str(study.folder / path), study.folder) for path in study.inputs)
        self.user_code = UserCode(study.folder, self.input_names)
        self.ledger = Ledger(study.folder, study.outputs)
        known_by_function = bool(study.known) and not isinstance(study.known, list)
        self._runs_no_users_code = (is_built_in_problem(study) or bool(study.table)) and not known_by_function
        self.problem = find_problem(study, self.user_code)
        if defaults := {name: Limit(**bounds) for name, bounds in self.problem.limits.items()}:
            study = study.model_copy(update={"limits": defaults | study.limits})
        self.study = study
        self.space = Space(laid_over(self.problem.parameters, {} if self.problem.merged else study.parameters))
        self.seeds = study.search.seeds
        if self.problem.replicates:
            self.seeds = study.search.derive_seeds("search", max(map(self.problem.replicates, self.problem.designs)))
        self._known = lru_cache(maxsize=MAX_LISTED)(self._compute_known)
        self._existing = set(map(design_key, self.problem.designs))
        self._check_heuristic()
        declared = {metric.name: metric for metric in self.problem.metrics}
        for table, names in (
            ("objectives", study.objectives),
            ("limits", study.limits),
            ("pick.limits", study.pick.limits),
        ):
            for name in names:
                if declared and name not in declared:
                    raise InputError(f"{table}: unknown metric {name!r}; {suggest(name, declared)}")
        for name in study.pick.weights:
            if name not in study.objectives:
                raise InputError(f"pick.weights: unknown objective {name!r}; {suggest(name, study.objectives)}")
        self.metrics = declared or {
            name: Metric(name) for name in (*study.objectives, *study.limits, *study.pick.limits)
        }
        for name, notes in study.metrics.items():
            self.metrics[name] = replace(self.metrics.get(name, Metric(name)), **notes.model_dump(exclude_unset=True))
        self.starts = [self.space.accept(given, f"search.start.{i}") for i, given in enumerate(study.search.start)]
        for index, design in enumerate(self.starts):
            if not self.admits(design):
                why = missed_limit(study.limits, self.known(design)) if self.exists(design) else "no such design exists"
                raise InputError(f"search.start.{index}: {why}")
        if study.search.seeded:
            self.starts += filter(self.admits, filter(self.space.holds, self.problem.starts))

    def _check_heuristic(self) -> None:
        heuristic = self.study.heuristic
        for name in heuristic.order:
            find_parameter(name, self.space.parameters, "heuristic.order")
            if heuristic.order.count(name) > 1:
                raise InputError(f"heuristic.order: {name!r} is listed twice")
        for name, errors in heuristic.errors.items():
            parameter = find_parameter(name, self.space.parameters, "heuristic.errors")
            if len(errors) != parameter.count:
                raise InputError(f"heuristic.errors.{name}: needs one error for each of {parameter}")

    @cached_property
    def noisy(self) -> bool:
        """Whether the same design may give other metrics on another seed."""
        study = self.study
        evaluated = [self.metrics[name] for name in (*study.objectives, *study.limits) if name not in self.known_names]
        measured = [metric for metric in evaluated if metric.basis == "measured" and metric.volatile is not False]
        return len(self.seeds) > 1 or bool(study.search.fresh_seeds) or bool(measured)

    @cached_property
    def fresh_seeds(self) -> list[int]:
        """Those on which a noisy study evaluates its finalists again."""
        search = self.study.search
        if self.problem.held_out and not self.noisy and search.fresh_seeds is None:
            return search.derive_seeds("fresh", 1)
        if not self.noisy or not self.problem.repeatable:
            return []
        if search.fresh_seeds is not None:
            return search.derive_seeds("fresh", search.fresh_seeds)
        usual = max(search.replicates, 3)
        return search.derive_seeds("fresh", min(usual, search.max_seeds or usual))

    @property
    def max_seeds(self) -> int:
        """The most fresh seeds for one design. A study that states its fresh seeds gets no more unless it asks."""
        search = self.study.search
        first = len(self.fresh_seeds)
        if not first or search.max_seeds == 0:
            return 0
        if search.max_seeds:
            return max(search.max_seeds, first)
        if self.noisy and search.fresh_seeds is None:
            return max(_DEFAULT_MAX_SEEDS, first)
        return first

    def seeds_for(self, design: Design, seeds: Sequence[int]) -> Sequence[int]:
        """Those of `seeds` on which this design can be evaluated."""
        return seeds[: self.problem.replicates(design)] if self.problem.replicates else seeds

    def exists(self, design: Design) -> bool:
        listed = not self._existing or design_key(design) in self._existing
        return listed and (not self.problem.valid or self.problem.valid(design))

    @cached_property
    def existing(self) -> Iterable[Design]:
        """Only for a space that is `listable`."""
        designs = self.problem.designs or self.space
        return list(filter(self.problem.valid, designs)) if self.problem.valid else designs

    @property
    def listable(self) -> bool:
        return bool(self._existing) or self.space.size <= MAX_LISTED

    def listing(self) -> Iterator[Design]:
        """The designs that meet the known limits."""
        return filter(self.admits, self.existing)

    def known(self, design: Design) -> dict[str, float]:
        """An unproven one stands at its least value. Raises `MetricError` if the problem's function fails."""
        return self._known(design_key(design)).numbers if self.problem.known and self.exists(design) else {}

    def known_unproven(self, design: Design) -> dict[str, Unproven]:
        return self._known(design_key(design)).unproven if self.problem.known and self.exists(design) else {}

    def _compute_known(self, key: DesignKey) -> Parts:
        assert self.problem.known
        result = self._ask_problem(self.problem.known, self.space.design_of(key))
        parts = split_result(result, needed=[*self.study.objectives, *self.study.limits])
        for name, unproven in parts.unproven.items():
            if unproven.at_least is None:
                message = f"the known metric {name!r} is unproven, and needs at_least for the search to go by"
                raise MetricError(Failure(message, cause=f"{name} is no number"))
            parts.numbers[name] = unproven.at_least
        return parts

    def calls(self, design: Design, seed: int, purpose: Purpose = Purpose.SEARCH, samples: int = 0) -> list[Call]:
        """`samples` is for a longer measurement."""
        if purpose is Purpose.LONGER:
            assert self.problem.longer
            calls = self._ask_problem(self.problem.longer, own_copy(design), seed, samples)
        else:
            stages = self.problem.selection if purpose is Purpose.SELECTION else self.problem.stages
            assert stages
            calls = self._ask_problem(stages, own_copy(design), seed)
        listed = list(calls) if isinstance(calls, list | tuple) else [calls]
        if not all(isinstance(call, Call) for call in listed):
            raise InputError(f"Problem.stages should return calls to stages, but returned {calls!r:.80}")
        return listed

    def admits(self, design: Design) -> bool:
        """False if a known metric breaks a limit. A design whose known metrics fail becomes a failed trial."""
        if not self.study.limits or not self.exists(design):
            return self.exists(design)
        try:
            return not missed_limit(self.study.limits, self.known(design))
        except MetricError:
            return True

    @cached_property
    def known_names(self) -> list[str]:
        for step in range(1, 21):
            design = self.space.from_units([(step * 0.618 * i) % 1 for i in range(1, len(self.space.parameters) + 1)])
            if listed := self.problem.designs or (self.problem.valid and self._valid_sample):
                design = listed[step % len(listed)]
            try:
                return list(self.known(design))
            except MetricError as error:
                reason = error
        raise InputError(f"known: fails on every design tried: {reason}")

    @cached_property
    def admissible(self) -> int | None:
        """How many designs meet the known limits; None if there are too many to count."""
        if not self.study.limits.keys() & set(self.known_names):
            return self.size
        return sum(1 for _ in self.listing()) if self.listable else None

    @property
    def size(self) -> int | None:
        """None if it is infinite, or only known from a sample."""
        if self.problem.valid:
            return len(list(self.existing)) if self.listable else None
        return len(self._existing) or (int(self.space.size) if self.space.finite else None)

    @cached_property
    def _valid_sample(self) -> list[Design]:
        """Those that are valid among `_SAMPLE` designs drawn evenly, or among all of a small space."""
        space = self.space
        rng = Random(0)
        if self.listable:
            found = list(self.existing)
        else:
            drawn = (
                space.at(rng.randrange(int(space.size))) if space.finite else space.sample(rng) for _ in range(_SAMPLE)
            )
            found = list(filter(self.exists, drawn))
        if not (found := found or list(filter(self.exists, filter(space.holds, self.problem.starts)))):
            raise InputError("no combination of the parameters' values was found that is a valid design")
        return found

    @property
    def _estimated_size(self) -> float | None:
        sampled = self.problem.valid and self.space.finite and not self.listable
        return float(f"{self.space.size * len(self._valid_sample) / _SAMPLE:.1g}") if sampled else None

    @cached_property
    def identity(self) -> Identity:
        study = self.study
        parameters = self.space.parameters
        settings = _plain(study.settings, self.user_code)
        hashes = {
            name: value_digest(value, self.ledger.files_of)[:16]
            for name, value in self.problem.identity.items()
            if not _empty(value)
        }
        code = self.user_code.code
        self.ledger.expect_identity(code, watch=bool(study.command))
        if not self._runs_no_users_code:
            values = [parameter.values for parameter in parameters.values()]
            self.ledger.expect_named(texts_in([study.settings, values]))
        self.ledger.add(self.user_code.recorder.take())
        return Identity(
            parameters={name: str(parameter) for name, parameter in parameters.items()},
            parameter_order=list(parameters),
            objectives=dict(study.objectives),
            limits=study.limits,
            settings=settings,
            search={"replicates": study.search.replicates, "seed": study.search.seed},
            hashes=hashes,
            modules={name: digest[:16] for name, digest in sorted(code.modules.items())},
            libraries=dict(sorted(code.libraries.items())),
        )

    def description(self, strategy: str) -> StudyDescription:
        study = self.study
        given_starts = [{name: without_numpy(v) for name, v in start.items()} for start in study.search.start]
        return StudyDescription(
            name=study.name,
            problem=study.problem if isinstance(study.problem, str) else None,
            identity=self.identity,
            objectives=dict(study.objectives),
            search=study.search.model_copy(update={"start": _plain(given_starts, self.user_code)}),
            strategy=strategy,
            metrics=list(self.metrics.values()),
            pick=study.pick,
            heuristic=study.heuristic,
            caution=self.problem.caution,
            assumptions=dict(self.problem.assumptions),
            imported=dict(self.problem.imported),
            known=self.known_names,
            seeds=self.seeds,
            fresh_seeds=self.fresh_seeds,
            repeatable=self.problem.repeatable,
            max_seeds=self.max_seeds,
            space_size=self.size,
            estimated_size=self._estimated_size,
            admissible=self.admissible,
        )

    def _ask_problem(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """An error fails the design's trial."""
        ours = self._runs_no_users_code or isinstance(function, Stage)
        try:
            with nullcontext() if ours else self.user_code.recorder.recording():
                return function(*arguments)
        except (InputError, MetricError):
            raise
        except Exception as error:
            raise MetricError(failure_from(error)) from None


def _empty(value: Any) -> bool:
    return isinstance(value, list) and not value


def _plain(value: Any, code: UserCode) -> Any:
    """As JSON. Anything that JSON lacks, such as an array, stands as its hash."""
    if isinstance(value, dict):
        return {str(key): _plain(item, code) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, code) for item in value]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and abs(value) < float("inf")):
        return value
    if isinstance(value, Path):
        return str(value)
    if callable(value):
        return f"function {code.identify(value)[:16]}"
    try:
        return f"{type(value).__name__} {value_digest(value)[:16]}"
    except (TypeError, OSError) as error:
        raise InputError(f"settings: {error}") from None
