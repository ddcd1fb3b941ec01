"""Our kernel and its peers as native functions, all timed by one compiled loop, so that Python plays no part."""

import ctypes
import os
import resource
import subprocess
import sys
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter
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

_TYPES = {"float32": 1, "int8": 3}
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


@dataclass
class Invoked:
    """LiteRT has no C interface in its package. The time of invoking a model that does nothing is taken off."""

    interpreter: object
    idle: object

    @property
    def output(self):
        return self.interpreter.get_tensor(self.interpreter.get_output_details()[0]["index"])

    def seconds(self, calls):
        return max(_invoke(self.interpreter, calls) - _invoke(self.idle, calls), 1e-9) / calls


def _invoke(interpreter, calls):
    invoke = interpreter.invoke
    began = time.perf_counter()
    for _ in range(calls):
        invoke()
    return time.perf_counter() - began


def litert(model, idle_model, x):
    """With its default delegate, XNNPACK, on one thread."""
    interpreter, idle = (Interpreter(model_content=content, num_threads=1) for content in (model, idle_model))
    interpreter.allocate_tensors()
    idle.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    return Invoked(interpreter, idle)


def limits(flags, folder):
    """The multiply-adds in a microsecond that this core can do with these flags, in fp32 and in int8."""
    source = folder / "peak.c"
    source.write_text(_PEAK)
    rates = {}
    for number, name in enumerate(("fp32", "int8")):
        done = np.zeros(16, np.float32)
        runner = compiled(["gcc", "-O2", *flags, f"-DINTEGER={number}"], [source], "peak", done, done, f"{name}.so")
        rates[name] = max(1e-6 / runner.seconds(50) * runner.output[0] for _ in range(40))
    return rates


_PEAK = """
#include <immintrin.h>
#if defined(__AVX512F__)
#define V(name) _mm512_##name
typedef __m512 floats; typedef __m512i ints;
#else
#define V(name) _mm256_##name
typedef __m256 floats; typedef __m256i ints;
#endif
#if !INTEGER
#define STEP(s) s = V(fmadd_ps)(a, a, s); __asm__ volatile("" : "+v"(s));
typedef floats vector; enum { EACH = 1 };
#elif defined(__AVX512VNNI__)
#define STEP(s) s = V(dpbusd_epi32)(s, a, a); __asm__ volatile("" : "+v"(s));
typedef ints vector; enum { EACH = 4 };
#else
#define STEP(s) __asm__ volatile("" : "+v"(a)); \\
    s = V(add_epi32)(s, V(madd_epi16)(a, a)); __asm__ volatile("" : "+v"(s));
typedef ints vector; enum { EACH = 2 };
#endif
void peak(const float *x, float *done)
{
    vector a = {0}, b = a, c = a, d = a, e = a, f = a, g = a, h = a, i = a, j = a, k = a, l = a, m = a;
    __asm__ volatile("" : "+v"(a) : "r"(x));
    for (int n = 0; n < 10000; n++) {
        STEP(b) STEP(c) STEP(d) STEP(e) STEP(f) STEP(g) STEP(h) STEP(i) STEP(j) STEP(k) STEP(l) STEP(m)
    }
    *done = 120000.0f * EACH * (sizeof a / 4);
}
"""


def compiled(command, sources, symbol, x, like, name="k.so"):
    """`like` has the output's shape and type."""
    folder = sources[0].parent
    subprocess.run(
        [*command, "-shared", "-fPIC", "-fno-semantic-interposition", *sources, "-o", folder / name, "-lm"],
        check=True,
    )
    library = ctypes.CDLL(str(folder / name))
    output = np.zeros_like(like)
    return Runner(_Two((symbol, library)), (x.ctypes.data, output.ctypes.data), output, (library, x))


def emx(model, folder, x, like):
    """With its temporaries on the stack instead of the heap, which is its faster setting."""
    folder.mkdir()
    resource.setrlimit(resource.RLIMIT_STACK, (120 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    parsed = onnx.load_from_string(model)
    for node in parsed.graph.node:
        if node.op_type == "Resize":
            node.input[1] = ""  # it refuses the empty region that torch writes, which means none
    onnx.save(parsed, folder / "model.onnx")
    command = [sys.executable, "-m", "emx_onnx_cgen", "compile", "model.onnx", "model.c", "--large-temp-threshold", "0"]
    command += ["--model-name", "model"]
    environment = {**os.environ, "PYTHONPATH": os.environ.get("EMX_ONNX_CGEN_PATH", "")}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    runner = compiled(["gcc", "-O3", "-march=native"], [folder / "model.c"], "model", x, like)
    if (folder / "model.bin").exists():
        runner.keep[0].model_load(bytes(folder / "model.bin"))
    return runner


def ort(model, names, x, like):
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
    output = np.zeros_like(like)
    call(INTRA_THREADS, options, 1)
    call(INTER_THREADS, options, 1)
    session = make(SESSION_FROM_ARRAY, make(CREATE_ENV, 3, b"bench"), model, len(model), options)
    shapes = [np.array(array.shape, np.int64) for array in (x, output)]
    tensors = [
        make(
            TENSOR_WITH_DATA,
            memory,
            array.ctypes.data,
            array.nbytes,
            shape.ctypes.data,
            array.ndim,
            _TYPES[array.dtype.name],
        )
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
