"""Results that 0.2.0 wrote, each beside what that release exported and picked from it."""

import json
import lzma
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import DATA, DSE, isolated, write

import dse

OLD = DATA / "format_1"
STORED = ["number", "design", "state", "metrics", "replicates", "reason", "fresh"]
BUILT_IN = ["f1tenth_sizing", "plant_sizing", "cpu_tiling", "trust_precision", "gpu_partition", "codesign"]


def old_result(name, folder="out"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "study.sqlite").write_bytes(lzma.decompress((OLD / f"{name}.sqlite.xz").read_bytes()))
    expected = json.loads(lzma.decompress((OLD / f"{name}.json.xz").read_bytes()))
    return expected | {"trials": stored(expected["trials"])}


def old_project(name="evaluator"):
    shutil.copytree(OLD / "own", ".", dirs_exist_ok=True)
    return old_result(name)


def stored(trials):
    """Without what is worked out from the observations."""
    return [{name: trial[name] for name in STORED} for trial in trials]


def exported(folder="out"):
    return stored(json.loads(dse.export(folder))["trials"])


def figures(trials):
    """Of trials that were computed again, whose last digits depend on the processor."""
    return [(trial["design"], trial["state"], pytest.approx(trial["metrics"], rel=1e-9)) for trial in trials]


def exported_figures():
    """Without the plant's one metric that format 1 did not have."""
    trials = exported()
    for trial in trials:
        trial["metrics"].pop("deviation_bound", None)
    return [(trial["design"], trial["state"], trial["metrics"]) for trial in trials]


def contents(folder="out"):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.name != ".lock"}


def query(text):
    with closing(sqlite3.connect("out/study.sqlite")) as db:
        return db.execute(text).fetchone()[0]


def calls():
    return Path("calls.log").read_text().split() if Path("calls.log").exists() else []


@pytest.mark.parametrize("name", [*BUILT_IN, "evaluator", "command"])
def test_it_opens_whole_and_stays_as_it_is(name):
    expected, before = old_result(name), contents()
    result = dse.load("out")
    assert exported() == expected["trials"] and [trial.number for trial in result.front] == expected["front"]
    chosen = dse.pick("out")
    assert chosen in result.heuristic_trials or getattr(chosen, "number", None) == expected["pick"]
    assert "or any before it" in dse.show("out")  # it cannot say which strategy proposed which trial
    assert not dse.diff("out", "out").changes
    page = dse.report("out", "report.html").read_text(encoding="utf-8")
    assert all(section.title in page for section in result.record.sections)
    assert contents() == before


def test_a_longest_time_that_stood_in_for_a_bound_meets_no_deadline():
    old_result("cpu_tiling")
    assert dse.pick("out").metrics["wcet_ms"] < 1 and dse.pick("out", limits={"wcet_ms": {"max": 1}}) is None
    with closing(sqlite3.connect("out/study.sqlite")) as db, db:
        limit = """json_set(value, '$.identity.limits.wcet_ms', json('{"max": 1}'))"""
        db.execute(f"UPDATE notes SET value = {limit} WHERE name = 'study'")
    assert dse.load("out").trials[0].state == "unproven" and dse.pick("out") is None


def test_evidence_keeps_its_seeds():
    old_result("evaluator")
    result = dse.load("out")
    for trial in result.trials:
        kept = [] if trial.state == "failed" else [{"seed": seed} for seed in result.seeds_of(trial)]
        assert result.evidence(trial) == kept


def test_one_of_the_first_release_opens_too():
    result = dse.load(OLD / "first")
    assert (len(result.trials), [trial.number for trial in result.front]) == (6, [1, 3])
    assert result.trials[0].metrics == {"coefficients": 18, "error": 0.049197473827275046}
    page = dse.report(result, "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Regret: ladder, on fresh seeds", "0.084 ± ", "Race of strategies"))


@pytest.mark.parametrize("killed", [False, True])
def test_it_opens_on_a_read_only_disk(killed):
    expected = old_result("evaluator")
    if killed:  # which leaves the last trials in a second file
        writing = "PRAGMA journal_mode = WAL; UPDATE trials SET reason = 'late' WHERE state = 'failed'"
        script = (
            f"import os, sqlite3; db = sqlite3.connect('out/study.sqlite'); db.executescript({writing!r}); os._exit(0)"
        )
        subprocess.run([sys.executable, "-c", script], check=True)
        Path("out/study.sqlite-shm").unlink()
        expected["trials"][2]["reason"] = "late"
    prefix = isolated("mount --bind out out && mount -o remount,bind,ro out && ! touch out/file 2> /dev/null")
    done = subprocess.run([*prefix, *DSE, "export", "out"], capture_output=True, text=True)
    assert stored(json.loads(done.stdout)["trials"]) == expected["trials"]


def test_an_unchanged_study_goes_on_without_repeating_anything(caplog):
    expected = old_project()
    write("mended", "")
    result = dse.run("evaluator.toml", "out", workers=0)
    assert (exported(), calls(), query("PRAGMA user_version")) == (expected["trials"], [], 2)
    assert "its evaluations are kept" in caplog.text and [entry.kind for entry in result.log] == ["run", "resume"]
    result = dse.run("evaluator.toml", "out", workers=0, retry_failed=True)
    assert result.trials[2].state == "ok" and set(calls()) == {"3"}


def test_a_command_goes_on_unless_its_program_is_newer(monkeypatch, caplog):
    program = write("bin/python3", f'#!/bin/sh\necho 1 >> calls.log; exec {sys.executable} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    for modified, evaluations in ((0, 1), (time.time() + 100, 3)):
        old_project("command")
        os.utime(program, (modified, modified))
        write("calls.log", "")
        dse.run("command.toml", "out", workers=0, budget=3)
        assert len(calls()) == evaluations
    assert "no hash of python3" in caplog.text


def test_a_changed_study_is_refused_before_anything_is_written():
    old_project()
    before = contents()
    write("helper.py", "def scaled(x): return 700 * x")
    with pytest.raises(dse.InputError, match="the evaluator has changed"):
        dse.run("evaluator.toml", "out", workers=0)
    assert contents() == before


@pytest.mark.parametrize("reuse", [False, True])
def test_a_modified_file_that_only_a_later_run_is_seen_to_open_has_everything_computed_again(reuse, monkeypatch):
    monkeypatch.setattr("dse.execution.ledger.Ledger.expect_named", lambda *_: None)  # as if its name were computed
    old_project()
    later = time.time() + 100
    os.utime(write("gain.txt", "70"), (later, later))
    assert dse.run("evaluator.toml", "out", workers=0).front[0].metrics["y"] < 700
    write("mended", "")  # so that the one design without a result gets as far as the file
    options = {"out": "new", "reuse": "out", "budget": 8} if reuse else {"out": "out", "retry_failed": True}
    result = dse.run("evaluator.toml", workers=0, **options)
    assert all(trial.metrics["y"] >= 700 for trial in result.trials if trial.state != "failed")


def test_a_file_that_format_1_did_not_hash_has_everything_computed_again(caplog):
    old_project()
    later = time.time() + 100
    os.utime(write("gain.txt", "70"), (later, later))
    resumed = dse.run("evaluator.toml", "out", workers=0)
    assert "no hash of gain.txt" in caplog.text and "will be computed again" in caplog.text
    fresh = dse.run("evaluator.toml", "new", workers=0)
    assert [(t.design, t.metrics) for t in resumed.searched] == [(t.design, t.metrics) for t in fresh.searched]
    assert resumed.front[0].metrics["y"] >= 700
    assert query("SELECT count(*) FROM observations WHERE entry = 1 AND purpose = 'search'") == 11  # they stay


def test_a_built_in_problem_is_computed_again_once_and_says_so(caplog):
    expected = old_result("plant_sizing")
    dse.run("linear_sizing", "out", budget=6, workers=0)
    assert exported_figures() == figures(expected["trials"]) and "will be computed again" in caplog.text
    observed = query("SELECT count(*) FROM observations")
    assert observed == 2 * query("SELECT count(*) FROM observations WHERE entry = 1")
    dse.run("linear_sizing", "out", budget=6, workers=0)
    assert query("SELECT count(*) FROM observations") == observed


KILLED_AT_A_STATEMENT = """
import os, signal, sqlite3, sys
import dse
left, connect = int(sys.argv[1]), sqlite3.connect
def count(statement):
    global left
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
def traced(name, **options):
    db = connect(name, **options)
    if "mode=rwc" in name:
        db.set_trace_callback(count)
    return db
sqlite3.connect = traced
dse.run("linear_sizing", "out", budget=6, workers=0)
"""


@pytest.mark.slow
def test_a_kill_during_the_migration_or_the_repeats_loses_nothing():
    versions = set()
    for statement in (4, 30, 100, 150, 175, 200):
        shutil.rmtree("out", ignore_errors=True)
        expected = old_result("plant_sizing")
        done = subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, str(statement)], capture_output=True)
        assert done.returncode == -signal.SIGKILL and exported_figures() == figures(expected["trials"])
        versions.add(query("PRAGMA user_version"))
        assert dse.run("linear_sizing", "out", budget=6, workers=0).status == "finished"
        assert exported_figures() == figures(expected["trials"])
    assert versions == {1, 2}
