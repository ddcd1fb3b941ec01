"""The one reader for users' CSV and xlsx files, as people and spreadsheets save them."""

import csv
import logging
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from dse.core.errors import InputError, suggest
from dse.core.totals import find_totals
from dse.core.workbooks import sheet_readers

MAX_BYTES = 200_000_000  # for xlsx, after unpacking
HEADER_WITHIN = 50  # rows
_DELIMITERS = ",;\t|"
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\u2013", "\u2014"}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
_SWAP = str.maketrans(",.", ".,")
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # from the full-width forms of East Asian keyboards
_log = logging.getLogger("dse")


def fold(name: str) -> str:
    """Names match whatever their letter case, with spaces for underscores, and however an accent is encoded."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).translate(_NARROW)
    return "_".join(name.casefold().split())


@dataclass(frozen=True)
class Sheet:
    file: Path
    columns: list[str]
    lines: list[int]
    rows: list[list[Any]]
    """Cells are stripped text or, from xlsx, numbers and booleans."""

    delimiter: str

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.columns)

    def cells(self, name: str) -> list[Any]:
        places = [index for index, column in enumerate(self.columns) if fold(column) == fold(name)]
        if len(places) != 1:
            problem = "appears twice" if places else f"is missing; {suggest(name, self.columns)}"
            raise InputError(f"{self.file.name}: column {name!r} {problem}")
        return [row[places[0]] for row in self.rows]

    def only(self, rows: Sequence[int]) -> "Sheet":
        return replace(self, lines=[self.lines[row] for row in rows], rows=[self.rows[row] for row in rows])

    def error(self, row: int, name: str, problem: str) -> InputError:
        return InputError(f"{self.file.name}, line {self.lines[row]}, column {name}: {problem}")

    def is_numeric(self, name: str) -> bool:
        cells = [cell for cell in self.cells(name) if not is_blank(cell)]
        return bool(cells) and all(map(is_number, cells))

    def numbers(self, name: str) -> list[int | float | None]:
        """None for a blank cell. A number that reads two ways, such as 1,234, follows the rest of the file."""
        cells = self.cells(name)
        values = []
        mark: str | None = None
        for row, cell in enumerate(cells):
            point, comma = as_number(cell, "."), as_number(cell, ",")
            if point is None and comma is None and not is_blank(cell):
                raise self.error(row, name, f"{cell!r} is not a finite number")
            if point is not None and comma is not None and point != comma:
                mark = mark or _decimal_mark(cells) or self.file_mark(cell)
                if mark is None:
                    raise self.error(row, name, f"{cell!r} may be {point} or {comma}; write it without ambiguity")
            values.append(comma if point is None or (mark == "," and comma is not None) else point)
        return values

    def filled(self, name: str) -> list[float]:
        """The numbers of a column in which no cell may be blank."""
        values = self.numbers(name)
        if None in values:
            raise self.error(values.index(None), name, "is blank")
        return [float(value) for value in values if value is not None]

    def file_mark(self, cell: str) -> str | None:
        """Without other evidence a point is decimal, except where semicolons hint at a decimal-comma locale."""
        if mark := _decimal_mark(other for row in self.rows for other in row):
            return mark
        return "." if "," not in cell and self.delimiter != ";" else None


def read_table(file: Path, required: Sequence[str]) -> Sheet:
    """The header is the first row with all the `required` columns. Blank rows, comments and totals are skipped."""
    nearest: list[str] = []
    wanted = set(map(fold, required))
    for delimiter, read in readings(file):
        rows = enumerate(read(), 1)
        for _, row in islice(rows, HEADER_WITHIN):
            names = _names_in(row)
            if wanted <= set(map(fold, names)):
                return sheet_from(file, names, rows, delimiter)
            nearest = max(nearest, names, key=lambda ns: (len(wanted & set(map(fold, ns))), len(ns)))
    missing = next(name for name in required if fold(name) not in map(fold, nearest))
    raise InputError(f"{file.name}: column {missing!r} is missing; {suggest(missing, filter(None, nearest))}")


def has_header(file: Path, required: Sequence[str]) -> bool:
    """Whether `read_table` would find these columns."""
    wanted = set(map(fold, required))
    rows = (row for _, read in readings(file) for row in islice(read(), HEADER_WITHIN))
    return any(wanted <= set(map(fold, _names_in(row))) for row in rows)


def _names_in(row: Sequence[Any]) -> list[str]:
    return [str(clean(cell)).lstrip("# ") for cell in row]


def is_number(cell: Any) -> bool:
    return as_number(cell, ".") is not None or as_number(cell, ",") is not None


def read_text(file: Path) -> str:
    with open_text(file) as text:
        return text.read()


@contextmanager
def open_text(file: Path) -> Iterator[TextIO]:
    _require_file(file)
    try:
        with file.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        advice = "; save it as CSV UTF-8, or as xlsx" if file.suffix.lower() == ".csv" else "; save it as UTF-8"
        raise InputError(f"{file.name} is not UTF-8 text{advice}") from None


def _require_file(file: Path) -> None:
    if not file.is_file():
        raise InputError(f"{file} {'is not a regular file' if file.exists() else 'does not exist'}")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file.name} is larger than the limit of {MAX_BYTES:,} bytes")


Reading = tuple[str, Callable[[], Iterable[Sequence[Any]]]]


def readings(file: Path, more_delimiters: str = "") -> Iterable[Reading]:
    """Each way to read the file: a workbook's sheets, or text with each delimiter."""
    if is_workbook(file):
        _require_file(file)
        return (("", read) for read in sheet_readers(file, MAX_BYTES, HEADER_WITHIN))
    return [(delimiter, partial(_csv_rows, file, delimiter)) for delimiter in _DELIMITERS + more_delimiters]


def is_workbook(file: Path) -> bool:
    return file.suffix.lower() in (".xlsx", ".xlsm")


def _csv_rows(file: Path, delimiter: str) -> Iterable[Sequence[Any]]:
    try:
        with open_text(file) as text:
            yield from csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{file.name} is not valid CSV: {error}") from None


def sheet_from(file: Path, names: list[str], rest: Iterable[tuple[int, Sequence[Any]]], delimiter: str) -> Sheet:
    lines = []
    rows = []
    for line, cells in data_rows(file, names, rest, delimiter):
        lines.append(line)
        rows.append(cells)
    if not rows:
        raise InputError(f"{file.name} has no rows below its header")
    return _without_totals(Sheet(file, [name for name in names if name], lines, rows, delimiter))


def data_rows(
    file: Path, names: list[str], rest: Iterable[tuple[int, Sequence[Any]]], delimiter: str
) -> Iterator[tuple[int, list[Any]]]:
    """Each line's number and the cells of its named columns, without blank rows, comments and repeated headers."""
    named = [index for index, name in enumerate(names) if name]
    for line, raw in rest:
        if not raw:
            continue
        cells = [clean(cell) for cell in raw]
        filled = sum(cell != "" for cell in cells)
        if not filled or cells == names or _is_comment(cells[0], filled < len(named)):
            continue
        if delimiter and any(cell != "" for cell in cells[named[-1] + 1 :]):
            raise InputError(f"{file.name}, line {line}: has {len(cells)} cells, but the header has {named[-1] + 1}")
        yield line, [cells[index] if index < len(cells) else "" for index in named]


def _without_totals(sheet: Sheet) -> Sheet:
    def number(cell: Any) -> float | None:
        first, second = (",", ".") if sheet.delimiter == ";" else (".", ",")
        value = as_number(cell, first)
        return as_number(cell, second) if value is None else value

    totals = find_totals(sheet.rows, number)
    for row in totals.doubtful:
        _log.warning(
            f"{sheet.file.name}, line {sheet.lines[row]}: this row is called Total, but is read as data, since it is "
            "not the sum of the others. Delete it if it is a total."
        )
    if not totals.certain:
        return sheet
    return sheet.only([row for row in range(len(sheet.rows)) if row not in totals.certain])


def _is_comment(first: Any, short: bool) -> bool:
    """A full row whose first cell is like #ff0000 or #3 is data. A Markdown fence comes with a pasted table."""
    if str(first).startswith("```"):
        return True
    return str(first).startswith("#") and not is_blank(first) and (short or not str(first)[1:2].isalnum())


def clean(cell: Any) -> Any:
    if cell is None:
        return ""
    return cell if isinstance(cell, int | float) else str(cell).strip()


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and cell.casefold() in _BLANKS


def as_number(cell: Any, mark: str) -> int | float | None:
    """The cell read with `mark` as the decimal mark, and the other of point and comma between thousands."""
    if not isinstance(cell, str):
        return None if isinstance(cell, bool) else cell
    text = cell if cell.isascii() else cell.translate(_NARROW)
    if mark == ",":
        text = text.translate(_SWAP)
    if not _PLAIN.fullmatch(text):
        text = re.sub(r"[ '\u00a0\u2009\u202f\u2019]", ",", text.replace("\u2212", "-"))
        if not (_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text)):
            return None
        text = text.replace(",", "")
    if not math.isfinite(float(text)):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark shown by the numbers that read only one way, if they agree."""
    readable = ([mark for mark in ".," if as_number(cell, mark) is not None] for cell in cells)
    marks = {only[0] for only in readable if len(only) == 1}
    return marks.pop() if len(marks) == 1 else None
