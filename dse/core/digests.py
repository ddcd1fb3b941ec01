"""Hashes of values and files."""

import dataclasses
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from dse.core.codec import storable

RESULT_FILE = "study.sqlite"
NOT_IN_DIGEST = {"in_digest": False}  # as a dataclass field's metadata, where another field stands for it
_SETTLED_NS = 2 * 10**9  # the coarsest clock of a file system


class Stamp(NamedTuple):
    """Changes whenever a file is written to, even if that is undone."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp_of(path: str | Path) -> Stamp | None:
    """None if nothing is there."""
    try:
        status = os.stat(path)  # noqa: PTH116  twice as fast
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_digest(file: Path) -> str:
    stamp = stamp_of(file)
    if stamp is None or time.time_ns() - stamp.changed_ns < _SETTLED_NS:  # a second write might keep the stamp
        return _read_digest(file, stamp)
    return _remembered_digest(file, stamp)


def _read_digest(file: Path, _: Stamp | None) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


_remembered_digest = lru_cache(maxsize=1 << 18)(_read_digest)


def files_under(path: Path) -> list[Path]:
    """The file itself, or all in the folder. Links are followed; bytecode and result folders are left out."""
    return sorted(_walk(path, frozenset())) if path.is_dir() else [path]


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link that leads in a circle
        return
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and path.name != "__pycache__" and not (path / RESULT_FILE).exists():
            yield from _walk(path, above | {real})


def value_digest(value: Any, files_of: Callable[[Path], list[Path]] = files_under) -> str:
    """A `Path` counts by the content of the files that `files_of` lists for it."""
    return hashlib.sha256(msgpack.packb(value, default=partial(_hashable, files_of))).hexdigest()


def _hashable(files_of: Callable[[Path], list[Path]], value: Any) -> Any:
    if isinstance(value, Path):
        return ["files", [(str(file.relative_to(value)), file_digest(file)) for file in files_of(value)]]
    if hasattr(type(value), "model_fields"):
        return [type(value).__name__, dict(value)]
    if dataclasses.is_dataclass(value):
        counted = [f.name for f in dataclasses.fields(value) if f.metadata != NOT_IN_DIGEST]
        return [type(value).__name__, {name: getattr(value, name) for name in counted}]
    return storable(value)
