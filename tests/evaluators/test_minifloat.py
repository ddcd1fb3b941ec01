"""The arithmetic against independent oracles, one operation at a time and inside the vector loop."""

import ctypes
import os

import apytypes
import numpy as np
import pytest
from gfloat import RoundMode, formats, round_ndarray

from dse import InputError
from dse.evaluators.detection.executor import Accelerator
from dse.evaluators.detection.formats import NumberFormat, Precision, make_precision, parse_format
from dse.evaluators.detection.lowering import CONV
from dse.evaluators.detection.rounding import flip, processor_rounding, rounded
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.operators.windows import Window
from dse.evaluators.networks.tensors import Tensor

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # the oracle's signalling NaNs

EIGHT_BITS = ["e2m5", "e3m4", "e4m3", "fp8", "e6m1"]
WIDER = ["fp11", "fp13", "fp16", "bf16", "e6m10", "e7m8", "tf32", "e5m11", "e6m17", "e8m15", "e3m23", "fp32"]


def decode(codes, format):
    return apytypes.APyFloatArray.from_bits(codes.tolist(), format.exponent, format.mantissa)


def operands(format):
    """Every value of a small format. Otherwise the edges, and seeded values that are partly close in size."""
    if format.bits <= 8:
        return decode(np.arange(256), format)
    rng, unit = np.random.default_rng(format.bits), 1 << format.mantissa
    infinite, one = ((1 << format.exponent) - 1) * unit, format.bias * unit
    edges = [
        at + step for at in (2, unit, 2 * unit, one, one - unit, infinite - unit, infinite) for step in (-2, -1, 0, 1)
    ]
    codes = np.concatenate([edges, rng.integers(infinite, size=70), rng.integers(one - 3 * unit, one + unit, size=62)])
    return decode(np.concatenate([codes, codes | 1 << format.bits - 1]), format)


def oracle(values, truncate):
    """The products and sums of all pairs."""
    mode = apytypes.QuantizationMode.TO_ZERO if truncate else apytypes.QuantizationMode.TIES_EVEN
    a, b = values.reshape((-1, 1)), values.reshape((1, -1))
    with apytypes.APyFloatQuantizationContext(mode):
        return (a * b).to_numpy(), (a + b).to_numpy()


def assert_same_bits(ours, theirs):
    ours, theirs = (np.where(np.isnan(v), np.nan, np.asarray(v, np.float64)).view(np.int64) for v in (ours, theirs))
    np.testing.assert_array_equal(ours, theirs)


def pointwise(image_shape, weights, biases):
    builder = Builder()
    image = builder.input("image", Tensor(image_shape))
    numbers = map(builder.constant, (weights.reshape(len(weights), -1, 1, 1), biases))
    return builder.finish({"head": builder.add(Conv(Window.even(2, 1)), image, *numbers)})


def through_a_convolution(inputs, weights, biases, precision):
    """[input, filter] = input x weight + bias."""
    accelerator = Accelerator(pointwise((1, 1, 1, len(inputs)), weights, biases), precision)
    accelerator._shades = inputs.astype(np.float32)
    accelerator.run(np.arange(len(inputs)).reshape(1, -1, 1))
    return accelerator.tensor(accelerator.graph.outputs["head"])[0]


def operate(operation, a, b, format, truncate):
    """As the executor does it: in double precision under the processor's rounding mode, and then narrowed."""
    with processor_rounding(truncate), np.errstate(invalid="ignore"):
        doubles = operation(a, b, dtype=np.float64)
    return rounded(doubles, format, truncate)


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("name", EIGHT_BITS + WIDER)
def test_every_operation_is_apytypes(name, truncate):
    format = parse_format(name)
    values = operands(format)
    x, (products, sums) = values.to_numpy(), oracle(values, truncate)
    a, b = np.meshgrid(x, x, indexing="ij")
    assert_same_bits(operate(np.multiply, a, b, format, truncate), products)
    assert_same_bits(operate(np.add, a, b, format, truncate), sums)
    # A convolution's sum starts at +0, which a zero of either sign leaves as it is.
    precision = Precision(format, format, truncate)
    assert_same_bits(through_a_convolution(x, x, np.zeros(len(x)), precision), products + 0.0)
    assert_same_bits(through_a_convolution(x, np.ones(len(x)), x, precision), sums + 0.0)


@pytest.mark.parametrize("truncate", [False, True])
def test_fp16_is_softfloats(truncate):
    if not os.environ.get("SOFTFLOAT_LIBRARY"):
        pytest.skip("set SOFTFLOAT_LIBRARY to Berkeley SoftFloat 3, built as a shared library")
    library, fp16 = ctypes.CDLL(os.environ["SOFTFLOAT_LIBRARY"]), parse_format("fp16")
    ctypes.c_uint8.in_dll(library, "softfloat_roundingMode").value = int(truncate)
    edges = operands(fp16).to_numpy().astype(np.float16).view(np.uint16)
    codes = np.hstack(
        [np.reshape(np.meshgrid(edges, edges), (2, -1)), np.random.default_rng(0).integers(1 << 16, size=(2, 200_000))]
    )
    a, b = codes.astype(np.uint16).view(np.float16)
    for ours, theirs in ((np.multiply, library.f16_mul), (np.add, library.f16_add)):
        theirs.restype = ctypes.c_uint16
        with np.errstate(invalid="ignore"):
            assert_same_bits(
                operate(ours, a, b, fp16, truncate),
                np.array(list(map(theirs, *codes.tolist())), np.uint16).view(np.float16),
            )


@pytest.mark.parametrize(("name", "theirs"), [("fp16", "binary16"), ("bf16", "bfloat16"), ("fp8", "ocp_e5m2")])
@pytest.mark.parametrize("mode", [RoundMode.TiesToEven, RoundMode.TowardZero])
def test_conversion_is_gfloats(name, theirs, mode):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 2.0 ** rng.integers(-140, 135, 20_000) ** rng.integers(0, 2, 20_000)
    expected = round_ndarray(getattr(formats, f"format_info_{theirs}"), values, mode)
    assert_same_bits(rounded(values, parse_format(name), mode == RoundMode.TowardZero), expected)


def test_truncation_ends_with_the_call():
    rounded([0.1], parse_format("fp13"), truncate=True)
    assert np.float64(1) / np.float64(10) > np.float64(0.09999999999999999)


@pytest.mark.parametrize("name", ["e4m3", "fp8", "fp13"])
def test_a_flip_is_one_bit_of_the_encoding(name):
    format = parse_format(name)
    codes = np.arange(0, 1 << format.bits, 1 if format.bits == 8 else 7)
    values = decode(codes, format).to_numpy()
    for bit in range(format.bits):
        flipped = [flip(value, format.exponent, format.mantissa, bit) for value in values[~np.isnan(values)]]
        assert_same_bits(flipped, decode(codes ^ 1 << bit, format).to_numpy()[~np.isnan(values)])
    assert [flip(value, 0, 15, bit) for value, bit in ((5, 1), (5, 15), (-1, 14))] == [7, 5 - 32768, -1 - 16384]


def test_the_usual_formats_take_the_vector_loop():
    graph = pointwise((1, 3, 2, 2), np.ones((2, 3), "f"), np.ones(2, "f"))
    for name in ("fp32", "fp16", "bf16", "fp13", "fp8", "int8"):
        steps = Accelerator(graph, make_precision(name), [1])._lowered.program.steps
        assert steps["variant"][steps["kind"] == CONV].all()


def test_names():
    assert parse_format(" FP13") == NumberFormat(5, 7) and parse_format("fp13").largest == 65280
    assert rounded(1 - 2**-11, parse_format("fp13"), truncate=True) == 0.99609375  # the slides' 0.996
    assert make_precision("fp16", "bf16").accumulator == NumberFormat(8, 10)
    for wrong in ("fp64", "e9m3", "int4", 16):
        with pytest.raises(InputError, match="unknown format"):
            parse_format(wrong)
