"""Measure networks on disjoint SM partitions of an NVIDIA GPU. It only reads the GPU's settings.

This file stands alone: besides the standard library it needs torch, cuda-bindings and nvidia-ml-py.
"""

import base64
import ctypes
import datetime
import json
import math
import platform
import statistics
import struct
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

DEVICE = "cuda:0"
_LEAST_RUNS = 100
MOST_KEPT = 250_000  # of one figure's times, so that a profile stays small enough to read
TICKS_IN_A_MS = 10_000
PROFILE_START = '{"format": 1, "provenance": {'


class NoGpu(RuntimeError):
    pass


class _Cuda:
    def __init__(self) -> None:
        try:
            if "cuda.bindings.driver" not in sys.modules:
                ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise NoGpu("no NVIDIA GPU was found: its driver is not installed on this machine") from None
        try:
            self.torch, self.driver, self.nvml = map(import_module, ("torch", "cuda.bindings.driver", "pynvml"))
        except ImportError as error:
            raise NoGpu(f"{error}; profiling needs: pip install torch cuda-bindings nvidia-ml-py") from None
        if not self.torch.cuda.is_available():
            raise NoGpu("no NVIDIA GPU was found, or this build of torch has no CUDA")
        self.torch.zeros(1, device=DEVICE)  # makes the primary context
        self.device = self.call("cuDeviceGet", 0)
        self._sm = self.driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
        self.whole = self.call("cuDeviceGetDevResource", self.device, self._sm)

    def call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self.driver, name)(*arguments)
        if int(status):
            raise NoGpu(f"{name} failed with {status!r}; green contexts need a driver for CUDA 12.5 or later")
        return results[0] if len(results) == 1 else results

    def split(self, sms: int) -> list[Any]:
        """A group of at least that many SMs and, if enough are left, the rest. One split makes both, so they are
        disjoint, which two of torch's own green contexts are not."""
        if sms >= self.whole.sm.smCount:
            return [self.whole]
        groups, count, rest = self.call("cuDevSmResourceSplitByCount", 1, self.whole, 0, sms)
        if not count:
            return [self.whole]
        return [groups[0], rest] if rest.sm.smCount > 0 else [groups[0]]

    @contextmanager
    def context(self, resource: Any) -> Iterator[tuple[int, Callable[[], Any]]]:
        """The SMs granted, and a function that makes streams on them."""
        flag = self.driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
        green = self.call("cuGreenCtxCreate", self.call("cuDevResourceGenerateDesc", [resource], 1), self.device, flag)
        with ExitStack() as stack:
            stack.callback(self.call, "cuGreenCtxDestroy", green)

            def stream() -> Any:
                raw = self.call("cuGreenCtxStreamCreate", green, self.driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0)
                stack.callback(self.call, "cuStreamDestroy", raw)
                return self.torch.cuda.get_stream_from_external(int(raw), 0)

            yield int(self.call("cuGreenCtxGetDevResource", green, self._sm).sm.smCount), stream

    @contextmanager
    def meter(self) -> Iterator[tuple[Callable[[], float | None], dict[str, str]]]:
        """A function that reads the millijoules so far, or None where the GPU has no counter; and its description."""
        with ExitStack() as stack:
            handle = None
            facts = {"gpu": self.torch.cuda.get_device_name(0)}
            with suppress(self.nvml.NVMLError):
                self.nvml.nvmlInit()
                stack.callback(self.nvml.nvmlShutdown)
                facts["driver"] = str(self.nvml.nvmlSystemGetDriverVersion())
                bus = self.call("cuDeviceGetPCIBusId", 32, self.device).partition(b"\0")[0]
                candidate = self.nvml.nvmlDeviceGetHandleByPciBusId(bus)
                self.nvml.nvmlDeviceGetTotalEnergyConsumption(candidate)
                handle = candidate
            yield lambda: None if handle is None else self.nvml.nvmlDeviceGetTotalEnergyConsumption(handle), facts


def profile(job: Mapping[str, Any], progress: Callable[[str], object] = lambda _: None) -> dict[str, Any]:
    """`job` has `workloads` by key, `others` (each tenant's name, key and period), `sms` to ask for, and `seconds`."""
    cuda = _Cuda()
    seconds = job["seconds"]
    entries: list[dict[str, Any]] = []
    with cuda.meter() as (millijoules, facts), cuda.torch.inference_mode(), _without_tf32(cuda.torch):
        _, idle_w = _sample(lambda: time.sleep(seconds / _LEAST_RUNS), seconds, millijoules)
        for asked in job["sms"]:
            with ExitStack() as stack:
                (granted, stream), *rest = [stack.enter_context(cuda.context(part)) for part in cuda.split(asked)]
                if any(entry["sms"] == granted for entry in entries):
                    continue
                progress(f"{granted} SMs")
                beside = [
                    (name, period, _capture(cuda.torch, job["workloads"][key], make()))
                    for _, make in rest
                    for name, key, period in job["others"]
                ]
                for key, workload in job["workloads"].items():
                    others = [(period, run) for name, period, run in beside if name != workload["name"]]
                    figures = _measure(_capture(cuda.torch, workload, stream()), others, seconds, millijoules, idle_w)
                    entries.append({"workload": key, "asked_sms": asked, "sms": granted, **figures})
                beside.clear()  # their graphs go before their contexts
                others.clear()
    provenance = {**facts, "torch": str(cuda.torch.__version__), "cuda": str(cuda.torch.version.cuda)}
    provenance |= {"system": platform.platform(), "date": datetime.date.today().isoformat(), "seconds": seconds}
    whole = {"format": 1, "provenance": provenance, "sms": int(cuda.whole.sm.smCount), "idle_w": idle_w}
    return {**whole, "workloads": job["workloads"], "entries": entries}


@contextmanager
def _without_tf32(torch: Any) -> Iterator[None]:
    """By default torch lets cuDNN round FP32 convolutions to TF32, which is faster than the FP32 that was asked for."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def _capture(torch: Any, workload: Mapping[str, Any], stream: Any) -> Callable[[], None]:
    """One inference as a CUDA graph, so that Python's speed plays no part: each layer at its real shape, with random
    numbers and without its activation."""
    options = {"device": DEVICE, "dtype": torch.float16 if workload["half"] else torch.float32}
    batch = workload["batch"]
    graph = torch.cuda.CUDAGraph()
    steps: list[tuple[Any, Any]] = []
    with torch.cuda.stream(stream):
        for layer in workload["layers"]:
            if layer["filters"]:
                size = [(n - 1) * layer["stride"] + k for n, k in zip(layer["output"], layer["window"], strict=True)]
                shapes = (
                    (batch, layer["channels"], *size),
                    (layer["filters"], layer["channels"] // layer["groups"], *layer["window"]),
                )
                x, w = (torch.randn(shape, **options).contiguous(memory_format=torch.channels_last) for shape in shapes)
                steps.append((torch.nn.functional.conv2d, (x, w, None, layer["stride"], 0, 1, layer["groups"])))
            else:
                steps.append((torch.neg, (torch.randn(batch * (layer["reads"] + layer["writes"]) // 2, **options),)))
        for function, arguments in steps:  # lets the libraries choose their kernels first
            function(*arguments)
    stream.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for function, arguments in steps:
            function(*arguments)

    def run(_tensors: Any = steps) -> None:
        with torch.cuda.stream(stream):
            graph.replay()
        stream.synchronize()

    return run


def _measure(
    run: Callable[[], None],
    others: Sequence[tuple[float, Callable[[], None]]],
    seconds: float,
    millijoules: Callable[[], float | None],
    idle_w: float | None,
) -> dict[str, Any]:
    run()
    alone, watts = _sample(run, seconds, millijoules)
    energy_mj = None if watts is None or idle_w is None else max(watts - idle_w, 0) * statistics.fmean(alone)
    with _periodically(others):
        shared = _summary(_sample(run, seconds, millijoules)[0]) if others else None
    return {"alone": _summary(alone), "shared": shared, "energy_mj": energy_mj}


def _sample(
    run: Callable[[], None], seconds: float, millijoules: Callable[[], float | None]
) -> tuple[list[float], float | None]:
    """Times in milliseconds, and the mean power. The counter moves only every 10 to 100 ms, so this takes seconds."""
    before = millijoules()
    marks = [time.perf_counter()]
    while len(marks) <= _LEAST_RUNS or marks[-1] < marks[0] + seconds:
        run()
        marks.append(time.perf_counter())
    after = millijoules()
    times = [1000 * (marks[i + 1] - marks[i]) for i in range(len(marks) - 1)]
    return times, None if before is None or after is None else (after - before) / sum(times)


def _summary(times: list[float]) -> dict[str, Any]:
    ordered = sorted(times)
    p99 = ordered[math.ceil(0.99 * len(times)) - 1]
    figures = {"runs": len(times), "median_ms": statistics.median(times), "p99_ms": p99, "max_ms": ordered[-1]}
    return {**figures, "trace": packed_trace(times[:MOST_KEPT])}


def packed_trace(times_ms: Sequence[float]) -> str:
    """In order, as a bound needs them: ticks, rounded up, as little-endian 32-bit numbers in zlib and base64."""
    ticks = [math.ceil(ms * TICKS_IN_A_MS) for ms in times_ms]
    return base64.b64encode(zlib.compress(struct.pack(f"<{len(ticks)}I", *ticks))).decode()


@contextmanager
def _periodically(tenants: Sequence[tuple[float, Callable[[], None]]]) -> Iterator[None]:
    from concurrent.futures import ThreadPoolExecutor

    stop = threading.Event()

    def repeat(period_ms: float, run: Callable[[], None]) -> None:
        while not stop.is_set():
            began = time.perf_counter()
            run()
            stop.wait(began + period_ms / 1000 - time.perf_counter())

    with ThreadPoolExecutor(max(len(tenants), 1)) as pool:
        running = [pool.submit(repeat, *tenant) for tenant in tenants]
        try:
            yield
        finally:
            stop.set()
    for tenant in running:
        tenant.result()  # a neighbour that failed would make the figures look undisturbed


def main(job: str) -> None:
    out = Path(sys.argv[1] if sys.argv[1:] else "profile.json")
    earlier = out.read_bytes() if out.is_file() else b""
    if earlier and not earlier.startswith(PROFILE_START.encode()):
        sys.exit(f"error: {out} exists and is not an earlier profile; name another file")
    try:
        out.write_text(json.dumps(profile(json.loads(job), lambda text: print(text, file=sys.stderr))))
    except NoGpu as error:
        sys.exit(f"error: {error}")
    print(out)
