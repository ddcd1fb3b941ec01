"""Run stages on an embedded Ray that talks to nothing but this machine."""

import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dse.errors import InputError, RunError
from dse.execution.executor import Failure, Outcome, execute
from dse.stages import Call

_POLL_S = 0.25
_OBJECT_STORE_BYTES = 256 << 20
_TOKEN = secrets.token_hex(32)  # Ray reads it once in each process


class RayExecutor:
    """Starts Ray on first use. If the caller's program has started Ray already, that one is used and left running."""

    def __init__(self, workers: int, timeout_s: float) -> None:
        self.workers = workers
        self._timeout_s = timeout_s
        self._ray: Any = None
        self._running: dict[Any, tuple[str, float]] = {}
        self._cleanup = ExitStack()
        self._home = os.environ.get("HOME", str(Path.home()))

    def start(self, key: str, call: Call) -> None:
        if self._ray is None:
            self._ray = self._cleanup.enter_context(_embedded_ray(self.workers))
            self._task = self._ray.remote(num_cpus=1, max_retries=0)(_work)
            # Workers start now, so that no call's timeout pays for it.
            self._ray.get([self._task.remote(None, self._home) for _ in range(self.workers)])
        try:
            reference = self._task.remote(call, self._home)
        except TypeError as error:
            cause = error.__cause__ or error
            raise InputError(f"{call.stage.name} cannot be sent to a worker ({cause}); run with 0 workers") from None
        self._running[reference] = key, time.monotonic() + self._timeout_s

    def wait(self) -> list[tuple[str, Outcome]]:
        ready, _ = self._ray.wait(list(self._running), timeout=_POLL_S)
        ended = [(self._running.pop(reference)[0], self._outcome(reference)) for reference in ready]
        for reference, (key, deadline) in list(self._running.items()):
            if time.monotonic() > deadline and not self._ray.wait([reference], timeout=0)[0]:
                self._ray.cancel(reference, force=True)
                del self._running[reference]
                failure = Failure(f"timed out after {self._timeout_s:g} s (search.timeout_s)")
                ended.append((key, Outcome(failure, self._timeout_s)))
        return ended

    def _outcome(self, reference: Any) -> Outcome:
        errors = self._ray.exceptions
        try:
            outcome: Outcome = self._ray.get(reference)
        except (errors.WorkerCrashedError, errors.OutOfMemoryError) as error:
            return Outcome(Failure("the worker process died: a crash in native code, or out of memory", str(error)))
        except errors.RayError as error:
            raise RunError(f"Ray failed: {error}") from None
        return outcome

    def close(self) -> None:
        for reference in self._running:
            self._ray.cancel(reference, force=True)
        self._cleanup.close()


def _work(call: Call | None, home: str) -> Outcome | None:
    os.environ["HOME"] = home
    return execute(call) if call else None


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _embedded_ray(workers: int) -> Iterator[Any]:
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
        return
    with ExitStack() as stack:
        # Not TMPDIR: Ray's socket paths must fit in 107 bytes.
        folder = tempfile.mkdtemp(prefix="dse", dir="/tmp")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # Ray queries the clouds' metadata addresses unless its home holds this file.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",  # other users of this machine cannot submit work
            "RAY_AUTH_TOKEN": _TOKEN,
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_process_group_cleanup_enabled": "true",  # a killed worker takes its children along
        }
        stack.enter_context(_environment(settings))
        import ray
        from ray._private import ray_constants

        # Read from the environment on import, which the caller's program may have done already.
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown)
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        with _environment({"HOME": folder, "PYTHONPATH": path}):
            ray.init(
                address="local",
                num_cpus=workers,
                num_gpus=0,
                resources={"TPU": 0},  # counting them queries a metadata address
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=folder,
            )
        yield ray
