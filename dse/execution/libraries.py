"""What tells one installation of a library from another."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from dse.core.digests import file_digest, value_digest
from dse.core.imports import locate

ABSENT = "absent"
# Importing Ray puts its own copies of some libraries on the module path. They are a part of Ray, not installations.
_RAYS_COPIES = "ray/thirdparty_files"
_FEW_FILES = 100  # the sources of a library this small are read, since people edit those in place
_RECORDED_HASH = re.compile(r"^(?!\.\./|[^/,]*\.dist-info/)[^,\n]+,sha256=[^,\n]+", re.MULTILINE)


@dataclass(frozen=True)
class _Installed:
    fingerprint: str
    requires: list[str]


def libraries_behind(modules: Iterable[str]) -> dict[str, str]:
    """The fingerprints, by name, of the libraries that hold these top-level modules and of those that they require."""
    found = {}
    waiting = [name for module in modules for name in _distributions_of(module)]
    while waiting:
        name = waiting.pop()
        if name not in found and (installed := _installed(name)):
            found[name] = installed.fingerprint
            waiting += installed.requires
    return found


def library_fingerprint(name: str) -> str:
    """Its version and a hash of its files, because a library built from source keeps its version as it changes."""
    installed = _installed(name)
    return installed.fingerprint if installed else ABSENT


def version_in(fingerprint: str) -> str:
    return fingerprint.partition(" ")[0]


def describe_library_change(name: str, before: str, now: str) -> str:
    if version_in(before) == version_in(now):
        return f"the library {name} has changed, though it is still version {version_in(now)}"
    return f"the library {name} was {version_in(before)} and is now {version_in(now)}"


def forget_libraries() -> None:
    """Libraries are looked up once for each run."""
    for memory in (_installed, _distributions_of, _distributions_by_module):
        memory.cache_clear()


@cache
def _distributions_of(module: str) -> list[str]:
    if _distribution(module):
        return [_normal(module)]
    return [_normal(name) for name in _distributions_by_module().get(module, [])] or [module]


@cache
def _distributions_by_module() -> Mapping[str, list[str]]:
    """As `metadata.packages_distributions`, which takes ten times as long."""
    found: dict[str, list[str]] = {}
    for distribution in metadata.distributions(path=_module_path()):
        listed = distribution.read_text("top_level.txt")
        record = "" if listed else distribution.read_text("RECORD") or ""
        modules = listed.split() if listed else set(re.findall(r"^(\w+)[/.]", record, re.MULTILINE))
        names = _fields(distribution, "Name")
        for module in modules:
            found.setdefault(module, []).extend(names)
    return found


@cache
def _installed(name: str) -> _Installed | None:
    distribution = _distribution(name)
    if distribution is None:
        files = _files_of_module(name)
        return _Installed(f"unversioned {files}", []) if files else None
    recorded = sorted(_RECORDED_HASH.findall(distribution.read_text("RECORD") or ""))
    if len(recorded) <= _FEW_FILES:
        paths = (Path(str(distribution.locate_file(line.partition(",")[0]))) for line in recorded)
        recorded += [file_digest(path) for path in paths if path.suffix == ".py" and path.is_file()]
    files = hashlib.sha256("".join(recorded).encode()).hexdigest()[:12] if recorded else _files_of_module(name)
    needed = [line for line in _fields(distribution, "Requires-Dist") if "extra ==" not in line]
    requires = [_normal(re.split(r"[^\w.-]", line)[0]) for line in needed]
    return _Installed(" ".join([*_fields(distribution, "Version"), files]), requires)


def _files_of_module(name: str) -> str:
    """For what was put among the libraries without a list of its files."""
    found = locate(name.replace("-", "_"))
    if found is None or found.file is None or _RAYS_COPIES in str(found.file):
        return ""
    return value_digest(found.file.parent if found.file.stem == "__init__" else found.file)[:12]


def _distribution(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name, path=_module_path())), None)


def _module_path() -> list[str]:
    return [entry for entry in sys.path if _RAYS_COPIES not in str(entry)]


def _fields(distribution: metadata.Distribution, field: str) -> list[str]:
    """Without parsing the whole description, which is most of a run's start otherwise."""
    text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    return re.findall(rf"^{field}: *(\S.*)", text.partition("\n\n")[0], re.MULTILINE)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
