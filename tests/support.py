"""Small problems and shortcuts that several test files use."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dse
from dse.evaluators.detection.detector import conv_sizes
from dse.evaluators.networks.readers.darknet.cfg import read_sections
from dse.evaluators.networks.readers.darknet.reader import parse_darknet

DATA = Path(__file__).parent / "data"
DSE = [sys.executable, "-m", "dse"]

# Four designs with barely trained networks: the whole F1TENTH problem in a few seconds.
QUICK_SIZING = """
name = "quick"
problem = "f1tenth_sizing"
[parameters]
width = ["c", "a"]
distance = ["a"]
heading = ["a", "c"]
[objectives]
memory_kb = "min"
avg_deviation_m = "min"
[search]
replicates = 2
max_seeds = 0
[settings]
duration_s = 3.0
training = { steps = 150 }
"""


def cli(*args, **options):
    return subprocess.run([*DSE, *map(str, args)], capture_output=True, text=True, timeout=300, **options)


def isolated(setup="true"):
    """A command's prefix for mounts and a network of its own, with nothing but loopback. The test skips without."""
    prefix = [
        "unshare",
        "--net",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        f'ip link set lo up && {setup} && exec "$@"',
        "sh",
    ]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs unshare and ip, and the right to create namespaces")
    return prefix


def write(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def staged_study(function, parameters, objectives, known=None, **keys):
    """A study of `function(design, seed)` as a single stage."""
    stage = dse.Stage(function, reuse="study")
    return dse.Study(
        problem=dse.Problem(stages=stage, known=known), parameters=parameters, objectives=objectives, **keys
    )


def outcomes(result):
    return [(trial.number, trial.design, trial.state, trial.metrics) for trial in result.trials]


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return "Z" not in subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout


def write_ring(image="ring.png", negate=False, yaw=0.0, wall=0, mode="L"):
    """A map whose free space lies between radii 4 and 6 m round the origin, and a centre line at 4.8 m."""
    corner = complex(-7, -8) * np.exp(1j * yaw)
    rows, columns = np.mgrid[319:-1:-1, :300]
    radius = np.abs(corner + (columns + 0.5 + 1j * (rows + 0.5)) * 0.05 * np.exp(1j * yaw))
    pixels = np.where((radius > 4) & (radius < 6), 254, wall).astype(np.uint8)
    Image.fromarray(255 - pixels if negate else pixels).convert(mode).save(image)
    keys = f"image: {image}\nresolution: 0.05\norigin: [{corner.real}, {corner.imag}, {yaw}]\nnegate: {int(negate)}\n"
    points = "".join(f"{z.real}, {z.imag}, 1.1, 1.1\n" for z in 4.8 * np.exp(2j * np.pi * np.arange(60) / 60))
    return (
        write("ring_map.yaml", f"{keys}occupied_thresh: 0.65\nfree_thresh: 0.196\n"),
        write("ring_centerline.csv", f"# x_m, y_m, w_tr_right_m, w_tr_left_m\n{points}"),
    )


def write_onnx(module, shape, name="own.onnx"):
    import torch

    with warnings.catch_warnings(action="ignore"):  # the newer exporter takes seconds
        torch.onnx.export(module, torch.zeros(shape), name, dynamo=False)
    return Path(name)


def shared(name):
    """A third-party file from beside the checkout. The test skips without it."""
    path = Path(__file__).parents[2] / "shared/data" / name
    if not path.exists():
        pytest.skip(f"needs the third-party file {name}")
    return path


# Every kind of layer, on an image of 32 x 24.
TINY_CFG = """[net]
width=32
height=24
channels=3
[convolutional]
batch_normalize=1
filters=20
size=3
stride=2
pad=1
activation=mish
[route]
layers=-1
groups=2
group_id=1
[convolutional]
filters=10
groups=10
size=5
pad=1
activation=leaky
[dropout]
[shortcut]
from=-3
activation=leaky
[maxpool]
size=2
stride=2
[convolutional]
filters=6
groups=2
activation=swish
[maxpool]
size=3
stride=1
[convolutional]
filters=7
activation=linear
[yolo]
mask=1
anchors=4,5, 9,8
classes=2
scale_x_y=1.1
[route]
layers=-3
[upsample]
stride=2
[route]
layers=-1, 0
[convolutional]
filters=14
size=3
pad=1
activation=linear
[yolo]
anchors=4,5, 9,8
classes=2
"""


def write_darknet_weights(cfg, name="tiny.weights", seed=0):
    """Random ones, for the text of a .cfg file."""
    rng, parts = np.random.default_rng(seed), []
    sections = [section for section in read_sections(cfg) if section.name == "convolutional"]
    for section, conv in zip(sections, conv_sizes(parse_darknet(cfg).graph), strict=True):
        statistics = 3 * conv.filters if section.whole("batch_normalize", 0) else 0
        parts += [rng.normal(0, 0.1, conv.filters), rng.uniform(0.7, 1.1, statistics)]
        parts.append(rng.standard_normal(conv.filters * conv.terms, np.float32) / conv.terms**0.5)
    Path(name).write_bytes(np.array([0, 2, 5, 0, 0], "<i4").tobytes() + np.concatenate(parts, dtype="<f4").tobytes())
    return Path(name)
