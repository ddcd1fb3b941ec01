"""Small problems and shortcuts that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import dse

DATA = Path(__file__).parent / "data"
DSE = [sys.executable, "-m", "dse"]

# Four designs with barely trained networks: the whole F1TENTH problem in a few seconds.
QUICK_SIZING = """
name = "quick"
problem = "f1tenth_sizing"
[parameters]
width = ["c", "a"]
distance = ["a"]
heading = ["a", "c"]
[objectives]
memory_kb = "min"
avg_deviation_m = "min"
[search]
replicates = 2
[settings]
duration_s = 3.0
training = { steps = 150 }
"""


def cli(*args, **options):
    return subprocess.run([*DSE, *map(str, args)], capture_output=True, text=True, timeout=300, **options)


def write(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def staged_study(function, parameters, objectives, known=None, **keys):
    """A study of `function(design, seed)` as a single stage."""
    stage = dse.Stage(function, reuse="study")
    return dse.Study(
        problem=dse.Problem(stages=stage, known=known), parameters=parameters, objectives=objectives, **keys
    )


def outcomes(result):
    return [(trial.number, trial.design, trial.state, trial.metrics) for trial in result.trials]


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return "Z" not in subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
