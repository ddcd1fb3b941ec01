"""Find a study, read it, and apply overrides."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dse.core.errors import InputError, suggest
from dse.core.nesting import MAX_DEPTH, TOO_DEEP, parse_toml
from dse.study.definition import Study

SHIPPED = Path(__file__).parents[1] / "studies"
MAX_FILE_BYTES = 10_000_000


def shipped_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted([*SHIPPED.glob("*.toml"), *SHIPPED.glob("*/*.toml")])}


def load_study(study: Study | str | Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """`study` is a file, a shipped study's name or a `Study`. `overrides` maps dotted keys to values."""
    if isinstance(study, Study):
        keys = {name: getattr(study, name) for name in study.model_fields_set | {"folder"}}
    else:
        file = _find(study)
        keys = {"name": file.stem, **_read(file)}
        keys["folder"] = file.absolute().parent / str(keys.get("folder", ""))
    for dotted, value in (overrides or {}).items():
        if dotted.count(".") > MAX_DEPTH:
            raise InputError(f"cannot set {dotted:.40}...: {TOO_DEEP}")
        keys = _with(keys, dotted.split("."), value, dotted)
    return Study(**keys)


def _find(study: str | Path) -> Path:
    if Path(study).is_file():
        return Path(study)
    shipped = shipped_studies()
    if str(study) not in shipped:
        raise InputError(f"no such file, and no shipped study of that name; {suggest(str(study), shipped)}")
    return shipped[str(study)]


def _read(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"a study file may have at most {MAX_FILE_BYTES:,} bytes")
    try:
        return parse_toml(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        if file.suffix.lower() != ".toml":
            raise InputError("not UTF-8 text, so no study; docs/networks.md lists the formats of networks") from None
        raise InputError("not UTF-8 text; save it as UTF-8") from None


def _with(table: Any, path: list[str], value: Any, dotted: str) -> Any:
    if not path:
        return value
    if hasattr(table, "model_fields_set"):
        table = {name: getattr(table, name) for name in table.model_fields_set}
    if not isinstance(table, Mapping):
        raise InputError(f"cannot set {dotted}: {table!r} is not a table")
    return {**table, path[0]: _with(table.get(path[0], {}), path[1:], value, dotted)}
