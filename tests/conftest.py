import os
import sys

import pytest
from hypothesis import HealthCheck, settings

# Two tests run at once. Libraries that take every core would spin while they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if folder := os.environ.get("F1TENTH_GYM_PATH"):
    sys.path.append(folder)


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Each test has its own working folder and cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DSE_CACHE", str(tmp_path / "cache"))


# With DSE_STRICT_SKIPS set, as in CI, any other skip fails.
ALLOWED_SKIPS = {
    "needs the third-party file": "such data is not ours to ship",
    "F1TENTH Gym is not installed": "the peer is on no package index",
    "set SOFTFLOAT_LIBRARY": "the peer has to be built by hand",
    "set MODEL_ZOO_PATH": "torchvision's wheels need the CUDA build of torch",
    "this machine has a GPU": "the test is of a machine without one",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("DSE_STRICT_SKIPS"):
        reason = str(report.longrepr)
        if not any(allowed in reason for allowed in ALLOWED_SKIPS):
            report.outcome = "failed"
            report.longrepr = f"skipped for a reason that tests/conftest.py does not allow: {reason}"
    return report
