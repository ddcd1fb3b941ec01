"""Where a stage runs: the interface, and running in this process."""

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Protocol

from dse.core.codec import encode, encode_result
from dse.core.errors import InputError
from dse.core.failures import Failure, failure_from
from dse.core.machine import machine_name
from dse.core.stages import Call, Stage
from dse.execution.code import Installed
from dse.execution.dependencies import Trace
from dse.execution.recorder import Recorder


@dataclass(frozen=True)
class Outcome:
    result: bytes | Failure
    seconds: float = 0.0
    log: str = ""
    machine: str = ""
    trace: Trace | None = None
    """None for a built-in stage, and for a call whose process died."""


class Executor(Protocol):
    isolates: bool
    """Whether it keeps other calls away from one that must run alone."""

    @property
    def workers(self) -> int: ...

    def measuring_machine(self, stage: Stage) -> str:
        """Names the one machine on which this run's pinned stages, and those that run alone, take place."""

    def start(self, key: str, call: Call, installed: Installed) -> None:
        """Begin a call whose arguments hold no other calls, on a machine that has `installed`."""

    def wait(self) -> list[tuple[str, Outcome]]:
        """The calls that have ended. May be empty, so that the caller can show progress."""

    def close(self) -> None: ...


def is_built_in(stage: Stage) -> bool:
    """Such a stage gets all that it reads through its arguments, so nothing is recorded as it runs."""
    function = stage.function
    if stage.calls_users_code:
        return False
    if isinstance(function, FunctionType):
        return function.__globals__.get("__name__", "").startswith("dse.")
    return isinstance(function, str) and function.startswith("dse.")


def execute(call: Call, recorder: Recorder) -> Outcome:
    began = time.perf_counter()
    recorded = not is_built_in(call.stage)
    value = None
    try:
        with (
            _machine_lock() if call.stage.alone else nullcontext(),
            recorder.recording() if recorded else nullcontext(),
        ):
            value = call.stage.load()(*call.args, **call.kwargs)
        result: bytes | Failure = encode_result(value) if recorded else encode(value)
    except InputError as error:
        result = Failure(str(error), bad_input=True)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        result = failure_from(error)
    handed = [call.args, call.kwargs, value] if call.stage.reuse == "always" else None
    trace = recorder.take(isinstance(result, Failure), handed) if recorded else None
    if trace and call.stage.reuse != "always":  # no other study gets its result, so only what is new need travel
        trace = replace(trace, whole=None) if trace.new or trace.unsure or trace.outputs else None
    return Outcome(result, time.perf_counter() - began, trace=trace)


def _machine_lock() -> AbstractContextManager[object]:
    """Shared by all of this user's studies, whatever their cache."""
    from filelock import FileLock

    return FileLock(f"/tmp/safety-dse-{os.getuid()}.lock")


class InlineExecutor:
    """No workers and no timeout, so that a debugger can step into a stage."""

    workers = 1
    isolates = False

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def measuring_machine(self, stage: Stage) -> str:
        return machine_name()

    def start(self, key: str, call: Call, installed: Installed) -> None:
        self._next = key, call

    def wait(self) -> list[tuple[str, Outcome]]:
        key, call = self._next
        outcome = execute(call, self._recorder)
        torch = sys.modules.get("torch")
        if torch and call.stage.gpus:  # all that can be given back without ending the process
            torch.cuda.empty_cache()
        return [(key, outcome)]

    def close(self) -> None:
        pass
