"""Real networks read whole, and agree with the frameworks that they came from."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from model_zoo import published_model
from support import shared

from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.reading import read_network

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "parameters", "check"),
    [
        ("networks/mlperf_ad_fp32.tflite", 265_864, "LiteRT"),
        ("networks/mlperf_ad_int8.tflite", 265_864, "TFLite Micro bit for bit"),
        ("networks/mlperf_kws_int8.tflite", 22_604, "TFLite Micro bit for bit"),
        ("networks/mlperf_resnet8_fp32.tflite", 77_706, "LiteRT"),
        ("networks/mlperf_resnet8_int8.tflite", 77_706, "TFLite Micro bit for bit"),
        ("networks/TinyTaxiNet.nnet", 129 * 16 + 17 * 8 + 9 * 8 + 9 * 2, "the format's definition"),
        ("acas/ACASXU_run2a_1_1_batch_2000.nnet", 13_305, "the format's definition"),
        ("acas/TestNetwork2.nnet", 13_305, "the format's definition"),
        ("acas/TestNetwork2.onnx", 13_305, "ONNX Runtime"),
        ("detector/FastestDet.onnx", 240_301, "ONNX Runtime"),
        ("detector/yolo-fastest-1.1.cfg", 326_166, "OpenCV"),
    ],
)
def test_a_published_file_agrees_with_its_runtime(name, parameters, check):
    file = shared(name)
    reading = read_network(file, weights=file.with_suffix(".weights") if file.suffix == ".cfg" else None)
    assert not reading.graph.opaque and reading.graph.parameters == parameters
    assert reading.check.startswith(f"agrees with {check}")


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("lenet", "medley", "resnet18.a1_in1k", "mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large"),
        *("efficientnet_b0", "shufflenet_v2_x1_0", "squeezenet1_1"),
    ],
)
def test_either_exporters_file_gives_torchs_outputs(name, dynamo):
    module, shape = published_model(name)
    free_batch = {} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": [0]}, "do_constant_folding": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (torch.zeros(shape),), "model.onnx", dynamo=dynamo, verbose=False, **free_batch)
    reading = read_network(Path("model.onnx"))
    assert not reading.graph.opaque and reading.check.startswith("agrees with ONNX Runtime")
    images = torch.randn(4, *shape)
    with torch.no_grad():
        theirs = np.array([module(image) for image in images])
    ours = np.array([run(reading.graph, [image.numpy()])[0] for image in images])
    assert np.abs(ours - theirs).max() < 1e-2 * np.median(np.ptp(theirs[:, theirs.any(axis=0)], axis=0))
