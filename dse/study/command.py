"""Evaluate a design by running the user's program."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from dse.errors import InputError
from dse.parameters import Design

_TAIL = 4000  # characters of the program's output that a failure keeps


class CommandError(RuntimeError):
    pass


def command_files(command: list[str], folder: Path) -> list[Path]:
    """The arguments that are files, which are part of the study. Raises if the program cannot be found."""
    if not shutil.which(folder / command[0] if "/" in command[0] else command[0]):
        raise InputError(f"command: {command[0]!r} was not found, or is not executable")
    return [folder / argument for argument in command if len(argument) < 255 and (folder / argument).is_file()]


def run_command(command: list[str], settings: dict[str, Any], timeout_s: float, design: Design, seed: int) -> Any:
    request = json.dumps({"design": design, "seed": seed, "settings": settings}, default=str) + "\n"
    try:
        done = subprocess.run(
            command, input=request, capture_output=True, timeout=timeout_s, encoding="utf-8", errors="replace"
        )
    except subprocess.TimeoutExpired:
        raise CommandError(f"timed out after {timeout_s:g} s (search.timeout_s)") from None
    if done.returncode:
        how = f"exited with status {done.returncode}" if done.returncode > 0 else f"died of signal {-done.returncode}"
        raise CommandError(f"{command[0]} {how}\n{(done.stderr or done.stdout)[-_TAIL:]}")
    last = done.stdout.strip().rpartition("\n")[2]
    try:
        return json.loads(last)
    except json.JSONDecodeError:
        raise CommandError(f"the last line printed should be a JSON object of metrics, but is {last[:200]!r}") from None
