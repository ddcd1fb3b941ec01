"""Our kernel and its peers as native functions, all timed by one compiled loop, so that Python plays no part."""

import ctypes
import os
import subprocess
import sys
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numba import njit

from dse.evaluators.networks.readers.onnx.runtime import onnxruntime  # with its telemetry off

# Places in ONNX Runtime's table of functions, which never change (onnxruntime_c_api.h).
CREATE_ENV = 3
SESSION_FROM_ARRAY = 8
RUN = 9
CREATE_OPTIONS = 10
INTRA_THREADS = 24
INTER_THREADS = 25
TENSOR_WITH_DATA = 49
CPU_MEMORY_INFO = 69

_Eight = CFUNCTYPE(c_size_t, *[c_size_t] * 8)
_Two = CFUNCTYPE(None, c_size_t, c_size_t)


@dataclass
class Runner:
    function: object
    arguments: tuple
    output: np.ndarray
    keep: tuple = ()

    def seconds(self, calls):
        repeat = _repeat_two if len(self.arguments) == 2 else _repeat_eight
        began = time.perf_counter()
        repeat(self.function, self.arguments, calls)
        return (time.perf_counter() - began) / calls


@njit
def _repeat_two(function, a, calls):
    for _ in range(calls):
        function(a[0], a[1])


@njit
def _repeat_eight(function, a, calls):
    for _ in range(calls):
        function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7])


def compiled(command, sources, symbol, x, outputs):
    folder = sources[0].parent
    subprocess.run(
        [*command, "-shared", "-fPIC", "-fno-semantic-interposition", *sources, "-o", folder / "k.so", "-lm"],
        check=True,
    )
    library = ctypes.CDLL(str(folder / "k.so"))
    output = np.zeros(outputs, np.float32)
    return Runner(_Two((symbol, library)), (x.ctypes.data, output.ctypes.data), output, (library, x))


def emx(model, folder, x, outputs):
    """With its temporaries on the stack instead of the heap, which is its faster setting."""
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model)
    command = [sys.executable, "-m", "emx_onnx_cgen", "compile", "model.onnx", "model.c", "--large-temp-threshold", "0"]
    environment = {**os.environ, "PYTHONPATH": os.environ.get("EMX_ONNX_CGEN_PATH", "")}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    runner = compiled(["gcc", "-O3", "-march=native"], [folder / "model.c"], "model", x, outputs)
    if (folder / "model.bin").exists():
        runner.keep[0].model_load(bytes(folder / "model.bin"))
    return runner


def ort(model, names, x, outputs):
    """One thread, all graph optimisations, and tensors bound once."""
    library = ctypes.CDLL(str(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.*"))))
    library.OrtGetApiBase.restype = POINTER(CFUNCTYPE(POINTER(c_size_t), ctypes.c_uint32))
    table = library.OrtGetApiBase()[0](17)

    def call(index, *arguments):
        if CFUNCTYPE(c_void_p, *[c_void_p] * len(arguments))(table[index])(*arguments):
            raise RuntimeError(f"ONNX Runtime's function {index} failed")

    def make(index, *arguments):
        call(index, *arguments, byref(made := c_void_p()))
        return made

    options = make(CREATE_OPTIONS)
    memory = make(CPU_MEMORY_INFO, 1, 0)
    output = np.zeros(outputs, np.float32)
    call(INTRA_THREADS, options, 1)
    call(INTER_THREADS, options, 1)
    session = make(SESSION_FROM_ARRAY, make(CREATE_ENV, 3, b"bench"), model, len(model), options)
    shapes = [np.array([1, len(array)], np.int64) for array in (x, output)]
    tensors = [
        make(TENSOR_WITH_DATA, memory, array.ctypes.data, array.nbytes, shape.ctypes.data, 2, 1)
        for array, shape in zip((x, output), shapes, strict=True)
    ]
    labels = [ctypes.c_char_p(name.encode()) for name in names]
    at = ctypes.addressof
    arguments = session.value, 0, at(labels[0]), at(tensors[0]), 1, at(labels[1]), 1, at(tensors[1])
    return Runner(_Eight(table[RUN]), arguments, output, (labels, tensors, x))


def read_seconds(size):
    """The least time in which this core reads a buffer of that size, over and over."""
    buffer = np.ones(size // 4 + 1024, np.uint32)
    words = buffer[-buffer.ctypes.data % 64 // 4 :][: size // 4]
    repeats = max(50_000_000 // size, 3)
    best = np.inf
    for _ in range(8):
        began = time.perf_counter()
        _read(words, repeats)
        best = min(best, (time.perf_counter() - began) / repeats)
    return best


@njit
def _read(words, repeats):
    """One word of each cache line: no arithmetic could keep up with less."""
    total = 0
    for repeat in range(repeats):
        for i in range(len(words) // 16):
            total += words[np.uint64(16 * i + (repeat & 1))]
    return total
