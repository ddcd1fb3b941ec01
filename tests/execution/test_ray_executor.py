import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import alive, staged_study, write

import dse


def test_a_crash_or_a_hang_fails_only_its_own_trial(tmp_path):
    home = os.environ["HOME"]

    def evaluate(design, seed):
        if design["kind"] == "crash":
            os._exit(1)
        if design["kind"] == "hang":
            (tmp_path / "child").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
            time.sleep(100)
        return {"home": os.environ["HOME"] == home}

    study = staged_study(
        evaluate, {"kind": ["crash", "hang", "fine", "good"]}, {"home": "max"}, search={"timeout_s": 5}
    )
    environment = dict(os.environ)
    trials = {trial.design["kind"]: trial for trial in dse.run(study, workers=2).trials}
    assert "worker process died" in trials["crash"].reason
    assert "timed out after 5 s" in trials["hang"].reason
    assert trials["fine"].metrics == trials["good"].metrics == {"home": 1}
    assert not alive(int((tmp_path / "child").read_text()))
    assert {name: os.environ[name] for name in environment} == environment


SCRIPT = """
import time
{first}
import dse
stage = dse.Stage(lambda design, seed: time.sleep(2) or {{"y": 1}})
study = dse.Study(problem=dse.Problem(stage), parameters={{"x": [1, 2]}}, objectives={{"y": "min"}})
assert len(dse.run(study, workers=1).front) == 2
"""
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.parametrize("first", ["", "import ray, dse.evaluators.perception.onnx_runtime"])
def test_ray_binds_and_connects_to_loopback_only(first):
    """In a network namespace of its own, so that a failure here sends nothing out."""
    if not all(map(shutil.which, ("strace", "unshare", "ip"))) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs strace, unshare and ip, and the right to create a network namespace")
    long = Path("t" * 200).absolute()
    long.mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto", "-o", "trace.txt"]
    command = [*ISOLATED, *trace, sys.executable, write("script.py", SCRIPT.format(first=first))]
    subprocess.run(command, check=True, timeout=200, env={**os.environ, "TMPDIR": str(long)})
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', Path("trace.txt").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
