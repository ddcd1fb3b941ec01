import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import alive, isolated, staged_study, write

import dse

pytestmark = pytest.mark.slow


def test_whatever_an_evaluator_does_fails_only_its_own_trial_and_leaves_no_child(tmp_path):
    home = os.environ["HOME"]

    def evaluate(design, seed):
        import ctypes

        kind = design["kind"]
        if kind not in ("fine", "good"):
            (tmp_path / kind).write_text(str(subprocess.Popen(["sleep", "100"], start_new_session=True).pid))
        ctypes.CDLL(None).puts(f"said {kind}".encode())
        if kind == "raise":
            raise ValueError("no")
        if kind == "exit":
            os._exit(1)
        if kind == "segfault":
            ctypes.string_at(0)
        if kind == "hang":
            ctypes.PyDLL(None).sleep(100)  # in native code, holding the interpreter's lock
        hoard = []
        while kind == "hoard" and len(hoard) < 100:
            hoard.append(b"x" * 20_000_000)
            time.sleep(0.01)
        return {"home": os.environ["HOME"] == home}

    reasons = {
        "raise": "ValueError: no", "exit": "died with status 1", "segfault": "died of SIGSEGV",
        "hang": "timed out after 20 s", "hoard": "ran out of memory",
    }  # fmt: skip
    limits = {"search": {"timeout_s": 20}, "resources": {"evaluate": {"memory_gb": 0.4}}}
    study, environment = (
        staged_study(evaluate, {"kind": [*reasons, "fine", "good"]}, {"home": "max"}, **limits),
        dict(os.environ),
    )
    trials = {trial.design["kind"]: trial for trial in dse.run(study, workers=2).trials}
    for kind, reason in reasons.items():
        assert reason in trials[kind].reason.splitlines()[0] and f"said {kind}" in trials[kind].reason
        assert not alive(int((tmp_path / kind).read_text()))
    assert "in evaluate" in trials["hang"].reason and "in evaluate" in trials["segfault"].reason
    assert trials["fine"].metrics == trials["good"].metrics == {"home": 1}
    assert {name: os.environ[name] for name in environment} == environment


def test_a_lost_worker_is_not_the_designs_fault(tmp_path, capfd):
    def evaluate(design, seed):
        if not (tmp_path / "once").exists():
            (tmp_path / "once").write_text(str(os.getpid()))
            os.kill(os.getppid(), 9)  # the Ray worker that watches this process
            time.sleep(100)
        print("at work")
        return {"y": 1}

    assert dse.run(staged_study(evaluate, {"x": [1]}, {"y": "min"}), workers=1).trials[0].state == "ok"
    assert not alive(int((tmp_path / "once").read_text())) and "at work" in capfd.readouterr().err


def test_what_this_machine_lacks_is_named():
    for needs, message in (({"named": {"board": 1}}, "only a cluster has"), ({"gpus": 99}, "no machine has.*GPU")):
        with pytest.raises((dse.InputError, dse.RunError), match=message):
            dse.run(staged_study(lambda *_: {}, {"x": [1]}, {"y": "min"}, resources={"<lambda>": needs}), workers=1)


SCRIPT = """
import time
{first}
import dse
stage = dse.Stage(lambda design, seed: time.sleep(2) or {{"y": 1}})
study = dse.Study(problem=dse.Problem(stage), parameters={{"x": [1, 2]}}, objectives={{"y": "min"}})
assert len(dse.run(study, workers=1).front) == 2
"""


@pytest.mark.parametrize("first", ["", "import ray, dse.evaluators.networks.readers.onnx.runtime"])
def test_ray_binds_and_connects_to_loopback_only(first):
    """In a network namespace of its own, so that a failure here sends nothing out. Its /dev/shm has 1 MB."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    long = Path("t" * 200).absolute()
    long.mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto", "-o", "trace.txt"]
    command = [
        *isolated("mount -t tmpfs -o size=1m none /dev/shm"),
        *trace,
        sys.executable,
        write("script.py", SCRIPT.format(first=first)),
    ]
    subprocess.run(command, check=True, timeout=200, env={**os.environ, "TMPDIR": str(long)})
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', Path("trace.txt").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.slow
def test_importing_ray_changes_no_librarys_fingerprint():
    program = (
        "from dse.execution.libraries import forget_libraries, libraries_behind\n"
        "before = libraries_behind(['tqdm', 'psutil']); import ray; forget_libraries()\n"
        "assert libraries_behind(['tqdm', 'psutil']) == before"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
