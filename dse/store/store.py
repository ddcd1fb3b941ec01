"""Reading and writing a study's one SQLite file. Only the driver writes it."""

import gc
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import chain
from types import NoneType
from typing import Any

from pydantic import FiniteFloat
from pydantic_core import from_json

from dse.core.codec import decode, encode
from dse.core.observation import ALL_PROVEN, FULL_FIDELITY, Judge, Observation, Proposal, Purpose
from dse.core.parameters import Design
from dse.core.trial import Trial
from dse.core.unproven import Unproven, as_unproven
from dse.core.values import TUPLE_TAG, design_json, from_tagged_json, is_allowed, tagged
from dse.execution.dependencies import Dependency, Fingerprints, Kind
from dse.store.damage import checker, decoded_evidence, reading, require_types
from dse.store.record import Ending, LogEntry, Record, read_part, require_sound

_OUTPUT = "output"  # in the place of a dependency's kind
_BEGAN = "began"
_REMARK = "remark"
_ENDED = "ended"
_UNPROVEN = '{"unproven": "'
_WITH_DESIGNS = ("heuristics", "race", "pruned", "longer")


class Store:
    """Writes become durable at `commit`. `get` and `put` make it the cache of the study's own stages."""

    def __init__(self, connection: sqlite3.Connection, commit: Callable[[], None] | None = None) -> None:
        self._db = connection
        self._commit = commit or connection.commit
        self._trials: dict[Purpose, tuple[Judge, list[Trial]]] = {}
        self._record: Record | None = None
        beginnings = "SELECT coalesce(max(id), 0) FROM log WHERE event = 'began'"
        self._entry: int = self._one(beginnings)
        # Not json_extract, which refuses the Infinity that a setting may hold.
        self._first_entry: int = self._one(f"""{beginnings} AND data LIKE '{{"kind": "restart"%'""")

    def commit(self) -> None:
        self._commit()

    def rollback(self) -> None:
        self._db.rollback()
        self._record = None
        self._trials.clear()

    @property
    def is_empty(self) -> bool:
        return not self._entry

    def record(self) -> Record:
        self._record = self._record or self._read_record()
        return self._record

    @reading("its log or record")
    def _read_record(self) -> Record:
        log: list[LogEntry] = []
        for number, event, text in self._db.execute("SELECT id, event, data FROM log ORDER BY id"):
            data = json.loads(text)
            if event == _BEGAN:
                log.append(LogEntry.from_data(data | {"number": number}))
            elif event == _REMARK:
                log[-1] = replace(log[-1], remarks=[*log[-1].remarks, data])
            else:
                log[-1] = replace(log[-1], ending=Ending(**data))
        rows = self._db.execute("SELECT name, value FROM record")
        record = Record(log, **{name: read_part(name, from_tagged_json(value)) for name, value in rows})
        require_sound(record)
        return record

    def begin_entry(self, entry: LogEntry) -> int:
        """Whatever is stored from now on falls under it. Returns its number."""
        self._entry = self._log(_BEGAN, entry.data())
        if entry.kind == "restart":
            self._first_entry = self._entry
            self._trials.clear()
            self._db.execute("DELETE FROM record")
            self._db.execute("DELETE FROM dependencies WHERE kind != ?", (_OUTPUT,))
            self._db.execute("DELETE FROM stages")
        return self._entry

    def remark(self, text: str) -> None:
        self._log(_REMARK, text)

    def end_entry(self, ending: Ending) -> None:
        self._log(_ENDED, asdict(ending))

    def keep(self, **parts: Any) -> None:
        """Replace fields of the record."""
        parts |= {name: tagged(parts[name]) for name in _WITH_DESIGNS if name in parts}
        rows = [(name, json.dumps(value, default=vars)) for name, value in parts.items()]
        self._record = None
        self._db.executemany("REPLACE INTO record VALUES (?, ?)", rows)

    def propose(self, purpose: Purpose, number: int, design: Design, proposer: str) -> Proposal:
        row = self._entry, purpose.value, number, design_json(design), proposer
        cursor = self._db.execute("INSERT INTO proposals VALUES (NULL, ?, ?, ?, ?, ?)", row)
        return Proposal(cursor.lastrowid or 0, number, design, proposer, {})

    def observe(self, purpose: Purpose, proposal: Proposal, observation: Observation, evidence: Any) -> None:
        seed, known, metrics, failure, cause, fidelity, _, last, unproven = observation
        figures = metrics | {name: each.data() for name, each in unproven.items()}
        texts = json.dumps(known) if known else "{}", json.dumps(figures)
        packed = encode(evidence) if evidence else None
        row = self._entry, proposal.id, purpose.value, seed, fidelity, *texts, failure, cause, packed, last
        self._db.execute("INSERT INTO observations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._trials.pop(purpose, None)

    @reading("a trial")
    def proposals(self, purpose: Purpose, seeds: Sequence[int], fidelity: str = FULL_FIDELITY) -> list[Proposal]:
        """By number, each with its latest observations."""
        with _without_collection():
            ids, numbers, designs, proposers = self._columns("proposals", "id, number, design, proposer", purpose)
            require_types(numbers, int)
            require_types(proposers, str)
            proposals = list(map(Proposal, ids, numbers, _designs(designs), proposers, ({} for _ in ids)))
            by_id = dict(zip(ids, proposals, strict=True))
            names = "proposal, seed, known, metrics, failure, cause, fidelity, id, last"
            owners, on_seeds, known, metrics, failures, causes, *rest = self._columns("observations", names, purpose)
            require_types(on_seeds, int, NoneType)
            require_types(chain(failures, causes), str)
            figures, unproven = _figures(metrics)
            observations = map(Observation, on_seeds, _metrics(known), figures, failures, causes, *rest, unproven)
            for owner, observation in zip(owners, observations, strict=True):
                if observation.fidelity == fidelity:
                    by_id[owner].take(observation, seeds)
        return proposals

    def trials(self, purpose: Purpose, judge: Judge) -> list[Trial]:
        """The proposals that have an observation on every seed."""
        if purpose not in self._trials or self._trials[purpose][0] != judge:
            with _without_collection():
                trials = list(filter(None, map(judge.trial, self.proposals(purpose, judge.seeds))))
            self._trials[purpose] = judge, trials
        return list(self._trials[purpose][1])

    @reading("a trial")
    def proposers(self) -> dict[str, list[int]]:
        """The numbers of the search's proposals, by who made them."""
        query = "SELECT proposer, json_group_array(number) FROM proposals WHERE purpose = ? AND entry >= ?"
        rows = self._db.execute(f"{query} GROUP BY proposer ORDER BY min(id)", (Purpose.SEARCH, self._first_entry))
        return {proposer: from_json(numbers) for proposer, numbers in rows}

    @reading("a trial's evidence")
    def evidence(
        self, design: Design, purposes: Sequence[Purpose], seeds: Sequence[int], number: int | None
    ) -> list[Any]:
        """For each seed; empty if none has any. The proposal's `number`, if it is known, saves a search by design."""
        match, value = ("design", design_json(design)) if number is None else ("number", str(number))
        latest: dict[int, bytes | None] = {}
        for purpose in purposes:
            proposal = f"SELECT id FROM proposals WHERE purpose = ? AND {match} = ? AND entry >= {self._first_entry}"
            query = (
                f"SELECT seed, evidence FROM observations WHERE proposal = ({proposal}) AND fidelity = ? ORDER BY id"
            )
            latest |= self._db.execute(query, (purpose, value, FULL_FIDELITY))
        packed = [latest.get(seed) for seed in seeds]
        return [decoded_evidence(each) if each else None for each in packed] if any(packed) else []

    @reading("its list of dependencies")
    def dependencies(self) -> tuple[Fingerprints, list[str]]:
        """The study's ledger: what its results rest on, and the files that it writes."""
        rows = self._db.execute("SELECT kind, name, fingerprint FROM dependencies").fetchall()
        require_types(chain.from_iterable(rows), str)
        fingerprints = {Dependency(Kind(kind), name): value for kind, name, value in rows if kind != _OUTPUT}
        return fingerprints, [name for kind, name, _ in rows if kind == _OUTPUT]

    def add_dependencies(self, fingerprints: Fingerprints, outputs: Sequence[str]) -> None:
        rows = [(kind.value, name, value) for (kind, name), value in fingerprints.items()]
        rows += [(_OUTPUT, name, "") for name in outputs]
        if rows:
            self._db.executemany("REPLACE INTO dependencies VALUES (?, ?, ?)", rows)

    def get(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT result FROM stages WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        with reading("a stage's result"):
            decode(row[0])
        return bytes(row[0])

    def put(self, key: str, data: bytes) -> None:
        self._db.execute("REPLACE INTO stages (key, result) VALUES (?, ?)", (key, data))

    def copy_stages(self, other: "Store") -> None:
        rows = ((key, other.get(key)) for (key,) in other._db.execute("SELECT key FROM stages"))
        self._db.executemany("INSERT OR IGNORE INTO stages (key, result) VALUES (?, ?)", rows)

    def outdate(self) -> None:
        """Ask for every observation so far to be repeated."""
        self.keep(outdated_up_to=self._one("SELECT coalesce(max(id), 0) FROM observations"), format_1_time=None)
        self._db.execute("DELETE FROM stages")

    def _log(self, event: str, data: Any) -> int:
        self._record = None
        return self._db.execute("INSERT INTO log VALUES (NULL, ?, ?)", (event, json.dumps(data))).lastrowid or 0

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _columns(self, table: str, names: str, purpose: Purpose) -> list[Sequence[Any]]:
        query = f"SELECT {names} FROM {table} WHERE purpose = ? AND entry >= ? ORDER BY id"
        rows = self._db.execute(query, (purpose, self._first_entry))
        return list(zip(*rows, strict=True)) or [() for _ in names.split(",")]


def _as_list(texts: Sequence[str]) -> str:
    return f"[{','.join(texts)}]"  # one call to a parser is far faster than many


def _designs(texts: Sequence[str]) -> list[Design]:
    text = _as_list(texts)
    designs: list[Design] = from_tagged_json(text) if TUPLE_TAG in text else from_json(text, allow_inf_nan=False)
    require_types(designs, dict)
    may_hold_tables = text.count("{") > len(texts)
    if len(designs) != len(texts) or (may_hold_tables and not is_allowed([list(d.values()) for d in designs])):
        raise ValueError("not a design")
    return designs


def _metrics(texts: Sequence[str]) -> list[dict[str, float]]:
    metrics: list[dict[str, float]] = checker(list[dict[str, FiniteFloat]]).validate_json(_as_list(texts), strict=True)
    return metrics


def _figures(texts: Sequence[str]) -> tuple[list[dict[str, float]], list[Mapping[str, Unproven]]]:
    """Each observation's numbers, and the unproven metrics that are stored among them."""
    numbers = list(texts)
    unproven = [ALL_PROVEN] * len(texts)
    for row, text in enumerate(texts):
        if _UNPROVEN in text:
            stored = json.loads(text)
            unproven[row] = {name: each for name, value in stored.items() if (each := as_unproven(value))}
            numbers[row] = json.dumps({name: value for name, value in stored.items() if name not in unproven[row]})
    return _metrics(numbers), unproven


@contextmanager
def _without_collection() -> Iterator[None]:
    """Python's search for cycles would double the time that it takes to load many trials, which have none."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
