from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from network_files import normal, write_steps
from support import TINY_CFG, shared, write, write_darknet_weights, write_onnx
from torch import nn
from torch.nn import functional

from dse import InputError
from dse.evaluators.detection.clustering import clustered
from dse.evaluators.detection.detector import body_of, conv_sizes, convolutions, image_size
from dse.evaluators.detection.detector_files import load_detector, read_darknet, read_onnx_detector
from dse.evaluators.detection.executor import Accelerator
from dse.evaluators.detection.faults import FAULT, NO_FAULTS, FaultSites, draw_count
from dse.evaluators.detection.footage import open_clip, run_of
from dse.evaluators.detection.formats import Precision, make_precision
from dse.evaluators.detection.heads import read_heads
from dse.evaluators.energy.accelerator import Array, system_energy
from dse.evaluators.energy.technology import find_technology
from dse.evaluators.networks.readers.darknet import reader as darknet_reader
from dse.evaluators.networks.readers.darknet import runtime as darknet_runtime
from dse.evaluators.networks.reading import read_network
from dse.evaluators.redundancy.schemes import UNPROTECTED, detect
from dse.evaluators.redundancy.system import System

IMAGE = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
PRECISIONS = st.builds(
    lambda pair, rounding: make_precision(*pair, rounding),
    st.sampled_from(
        [(name, "same") for name in ("fp16", "fp13", "fp8", "e4m3", "bf16", "fp32", "int8", "e7m12")]
        + [("fp16", "fp32"), ("fp8", "fp16"), ("e4m3", "bf16"), ("bf16", "fp32"), ("int8", "int16"), ("fp11", "e6m16")]
    ),
    st.sampled_from(["nearest", "truncate"]),
)


def body(detector):
    return body_of(detector.reading.graph, detector.decoding.heads)


def darknet(cfg, folder=Path()):
    return read_darknet(write(folder / "tiny.cfg", cfg), write_darknet_weights(cfg, folder / "tiny.weights"))


@cache
def tiny_body():
    with TemporaryDirectory() as folder:
        return body(darknet(TINY_CFG, Path(folder)))


def tiny(precision):
    return Accelerator(tiny_body(), precision, [1, 2, 2, 2, 2])


def numbers(graph):
    return [[graph.weights[operand] for operand in node.operands[1:]] for node in convolutions(graph)]


def every_bit(accelerator):
    values = np.concatenate([accelerator.tensor(node) for node in sorted(accelerator.graph.flowing)], axis=None)
    return np.where(np.isnan(values), np.nan, values).view(np.int32)


def in_torch(weights):
    def conv(x, number, **options):
        return functional.conv2d(x, *map(torch.tensor, weights[number]), **options)

    first = functional.mish(
        conv(torch.tensor(IMAGE / 255, dtype=torch.float32).permute(2, 0, 1), 0, stride=2, padding=1)
    )
    x = functional.leaky_relu(functional.leaky_relu(conv(first[10:], 1, padding=2, groups=10), 0.1) + first[10:], 0.1)
    x = functional.max_pool2d(functional.silu(conv(functional.max_pool2d(x, 2), 2, groups=2)), 3, 1, 1)
    return conv(x, 3), conv(torch.cat([functional.interpolate(x[None], scale_factor=2)[0], first]), 4, padding=1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "tolerance"), [("fp32", 1e-5), ("fp16", 1e-2), ("int8", 0.1)])
def test_every_kind_of_layer_against_torch(name, tolerance):
    accelerator = tiny(make_precision(name))
    accelerator.run(IMAGE)
    for head, expected in zip(tiny_body().outputs.values(), in_torch(numbers(tiny_body())), strict=True):
        error = np.abs(accelerator.tensor(head) - expected.permute(1, 2, 0).numpy()).max()
        assert tolerance / 1000 < error < tolerance


def test_fp16_is_a_loop_of_numpy_halves_and_a_fault_flips_one_of_its_results():
    cfg = "[net]\nwidth=32\nheight=24\n[conv]\nfilters=6\nsize=3\nactivation=leaky\n[yolo]\nanchors=1,1\nclasses=1"
    graph = body(darknet(cfg))
    accelerator, [(weight, bias)] = Accelerator(graph, make_precision("fp16")), numbers(graph)
    terms = list(
        zip(weight[4].transpose(1, 2, 0).astype("f2").flat, (IMAGE[1:4, 5:8] / 255).astype("f2").flat, strict=True)
    )
    for term, in_sum, bit in [(-1, 0, 0), (7, 0, 15), (20, 1, 13), (3, 0, 12)]:
        total = np.float16(0)
        for index, (w, x) in enumerate(terms):
            mask = np.uint16((index == term) << bit)
            total += ((w * x).view("u2") ^ mask * (1 - in_sum)).view("f2")
            total = (total.view("u2") ^ mask * in_sum).view("f2")
        total += bias.astype("f2")[4]
        accelerator.run(IMAGE, np.array([(0, 35, 4, term, in_sum, bit)] * (term >= 0), FAULT))
        assert accelerator.tensor(graph.layers[0])[1, 5, 4] == (total if total > 0 else total * np.float16(0.1))


@pytest.mark.slow
@given(PRECISIONS, st.integers(0, 999))
def test_the_vector_loop_is_the_plain_one_and_a_partial_pass_a_full_one(precision, seed):
    fast, plain, rng = tiny(precision), tiny(precision), np.random.default_rng(seed)
    plain._lowered.program.steps["variant"] = 0
    fast.run(IMAGE)
    clean, changed = every_bit(fast), 0
    for count in (1, 1, 3, 40, 400):
        faults = FaultSites(tiny_body(), precision, mantissa=bool(seed % 2)).draw(count, rng)
        fast.rerun(faults)
        plain.run(IMAGE, faults)
        np.testing.assert_array_equal(every_bit(fast), every_bit(plain))
        changed += (every_bit(fast) != clean).any()
    fast.rerun(NO_FAULTS)
    assert changed and (every_bit(fast) == clean).all()


def test_faults_fall_evenly_on_operations_and_spare_the_mantissa():
    rng = np.random.default_rng(0)
    faults = FaultSites(tiny_body(), make_precision("fp16"), mantissa=False).draw(50_000, rng)
    shares = np.array([conv.outputs * conv.terms for conv in conv_sizes(tiny_body())]) / tiny_body().multiply_adds
    np.testing.assert_allclose(np.bincount(faults["step"]) / 50_000, shares, atol=0.005)
    assert set(faults["bit"]) == set(range(10, 16))
    assert np.mean([draw_count(0.7, rng) for _ in range(20_000)]) == pytest.approx(0.7 / (1 - np.exp(-0.7)), rel=0.02)


def test_clustering_leaves_few_values_and_beats_even_steps():
    index = convolutions(tiny_body())[-1].operands[1]
    weight = np.random.default_rng(0).laplace(size=tiny_body().nodes[index].shape).astype("f")
    few = clustered(replace(tiny_body(), weights={**tiny_body().weights, index: weight}), 32).weights[index]
    step = np.ptp(weight) / 32
    assert len(np.unique(few)) == 32 and np.mean((few - weight) ** 2) < step**2 / 12 / 2


class Exported(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.SiLU())
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(4, 4, 3, 1, 1), nn.Mish(), nn.Conv2d(4, 4, 1), nn.LeakyReLU(0.2)
        )
        self.coarse, self.fine = nn.Conv2d(4, 7, 1), nn.Conv2d(8, 14, 1)

    def forward(self, image):
        x = self.stem(image)
        low = self.down(x[:, 4:])
        x = torch.cat([torch.relu(functional.interpolate(low, scale_factor=2) + x[:, :4]), x[:, 4:]], 1)
        return self.coarse(low), self.fine(x).reshape(1, 2, 7, -1).sigmoid()


def test_an_onnx_detector_is_read_up_to_its_heads():
    module = Exported().eval()
    file = write_onnx(module, (1, 3, 24, 32))
    detector = read_onnx_detector(file, [[(4, 5), (9, 8)], [(20, 9)]], 1.0, False)
    accelerator = Accelerator(body_of(load_detector(detector.files), detector.decoding.heads), Precision())
    heads = list(accelerator.graph.outputs.values())
    accelerator.run(IMAGE)
    coarse, fine = (out.detach()[0] for out in module(torch.tensor(IMAGE / 255).float().permute(2, 0, 1)[None]))
    np.testing.assert_allclose(accelerator.tensor(heads[1]), coarse.permute(1, 2, 0), atol=1e-5)
    np.testing.assert_allclose(accelerator.tensor(heads[0]).reshape(-1, 2, 7), fine.logit().permute(2, 0, 1), atol=1e-4)
    with pytest.raises(InputError, match=r"2 head\(s\), but anchors are given for 1"):
        read_onnx_detector(file, [[(4, 5)]], 1.0, False)
    gated = read_onnx_detector(
        write_onnx(nn.Sequential(nn.Conv2d(3, 7, 1), nn.Sigmoid()), (1, 3, 8, 8)), [[(4, 5)]], 1.0, False
    )
    assert gated.reading.graph.nodes[-1].activation and not body(gated).nodes[-1].activation
    for last, message in (
        (nn.ReLU(), "end in a Conv"),
        (nn.Sequential(nn.Flatten(2), nn.Unflatten(2, (8, 8)), nn.Conv2d(7, 7, 1)), "Reshape at"),
    ):
        with pytest.raises(InputError, match=message):
            read_onnx_detector(
                write_onnx(nn.Sequential(nn.Conv2d(3, 7, 1), last), (1, 3, 8, 8)), [[(4, 5)]], 1.0, False
            )
    with pytest.raises(InputError, match=r"Conv \+ Elu at"):
        read_onnx_detector(
            write_onnx(nn.Sequential(nn.Conv2d(3, 7, 1), nn.ELU()), (1, 3, 8, 8)), [[(4, 5)]], 1.0, False
        )


@pytest.mark.parametrize("between", [[], [("Sigmoid", [None], {})]])
def test_no_pass_moves_a_files_decoding_into_its_head(between):
    weight, bias = normal(6, 3, 1, 1), normal(6)
    steps = [("Conv", [None, weight, bias], {}), ("Transpose", [None], {"perm": [0, 2, 3, 1]}), *between]
    steps += [("Mul", [None, np.array([8, 8, 8, 8, 1, 1], "f")], {}), ("Transpose", [None], {"perm": [0, 3, 1, 2]})]
    detector = read_onnx_detector(write_steps([1, 3, 4, 4], steps), [[(4, 5)]], 1.0, False)
    [[_, found]] = numbers(body_of(load_detector(detector.files), detector.decoding.heads))
    assert found.tolist() == bias.tolist()


def test_a_cfg_as_people_save_it():
    untidy = "\ufeff; mine\n" + TINY_CFG.replace("=", " = ").replace("\n", "  # note\r\n\r\n").replace("[net]", "[Net]")
    assert read_network(write("a b é.cfg", untidy)).graph.nodes == read_network(write("t.cfg", TINY_CFG)).graph.nodes


@settings(max_examples=300)
@given(
    st.integers(0, len(TINY_CFG)),
    st.integers(0, 9),
    st.sampled_from(["", "0", "-1", "99999999", "1e99", ",", "\n", "[x]\n", "=", ".5"]),
)
def test_a_damaged_cfg_is_read_or_refused(at, length, piece):
    cfg = TINY_CFG[:at] + piece + TINY_CFG[at + length :]
    try:
        graph = body(read_darknet(write("tiny.cfg", cfg), None))
    except InputError as error:
        assert "tiny.cfg" in str(error)
    else:
        if graph.multiply_adds < 1e7 and len(convolutions(graph)) == len(convolutions(tiny_body())):
            detector = darknet(cfg)
            accelerator = Accelerator(body(detector), Precision())
            accelerator.run(np.zeros(accelerator.tensor(0).shape, np.uint8))
            assert read_heads(accelerator, detector.decoding)[1].shape[1] == 5 + detector.decoding.classes


def test_bad_files_are_named():
    cfg = TINY_CFG.replace("dropout", "lstm").replace("size=5", "size=5\ndilation=2").replace("swish", "stair")
    with pytest.raises(InputError, match=r"(?s)dilation is not.*line 23, \[lstm\]: unknown layer.*activation 'stair'"):
        read_darknet(write("tiny.cfg", cfg), None)
    file = write_darknet_weights(TINY_CFG)
    for length in (0, 10, -4):
        Path("cut.weights").write_bytes(file.read_bytes()[:length])
        with pytest.raises(InputError, match="cut short"):
            read_darknet(write("tiny.cfg", TINY_CFG), Path("cut.weights"))


def test_energy_follows_the_table_and_a_replica_adds_no_dram_traffic():
    old, fp16 = find_technology("45nm", Path()), make_precision("fp16")
    alone, lockstep, trust = (
        system_energy(tiny_body(), system, Array(), old)
        for system in (
            System("unprotected", fp16),
            System("lockstep", fp16),
            System("trust", fp16, make_precision("fp13")),
        )
    )
    assert alone.operations == pytest.approx(1.5 * tiny_body().multiply_adds) == lockstep.operations / 2
    assert alone.dram == trust.dram and alone.sram == lockstep.sram < trust.sram
    assert alone.operations < trust.operations < lockstep.operations
    cramped = system_energy(tiny_body(), System("unprotected", fp16), Array(buffer_kib=1), old)
    assert cramped.dram > alone.dram > 2 * tiny_body().parameters / 8 * 1300


@pytest.mark.slow
def test_yolov4_has_its_published_size_and_runs():
    text = shared("detector/yolov4.cfg").read_text()
    detector = read_darknet(write("yolov4.cfg", text), None)
    assert (detector.reading.graph.multiply_adds, detector.decoding.boxes) == (64_194_741_248, 22_743)
    small = darknet(text.replace("=608", "=96"))  # the benchmark runs it at 608
    assert "agrees with OpenCV" in small.reading.check and small.files.weights.stat().st_size == 257_717_640
    small.files.weights.unlink()
    accelerator = Accelerator(body(small), make_precision("fp16"))
    accelerator.run(np.resize(IMAGE, (96, 96, 3)))
    assert all(0 < accelerator.tensor(head).std() < np.inf for head in accelerator.graph.outputs.values())


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["test_video.mp4", "solidWhiteRight.mp4"])
def test_yolo_fastests_boxes_are_opencvs(clip, monkeypatch):
    import cv2

    for module in (darknet_reader, darknet_runtime):
        monkeypatch.setattr(module, "EPSILON", 1e-6)  # OpenCV's
    files = [shared(f"detector/yolo-fastest-1.1.{suffix}") for suffix in ("cfg", "weights")]
    detector, opened = read_darknet(*files), open_clip(shared(f"footage/{clip}"))
    accelerator, net, cars = Accelerator(body(detector), Precision()), cv2.dnn.readNetFromDarknet(*map(str, files)), 0
    images = list(run_of(opened, range(len(opened.frames))).images(*image_size(accelerator.graph)))
    for image in images:
        net.setInput(image.transpose(2, 0, 1)[None].astype("f") / 255)
        theirs = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
        accelerator.run(image)
        cells, rows = read_heads(accelerator, detector.decoding)
        scores = rows[:, 4:5] * rows[:, 5:]
        ours = np.hstack([rows[:, :2], np.exp(rows[:, 2:4]), rows[:, 4:5], scores * (theirs[cells, 5:] > 0)])
        np.testing.assert_allclose(ours, theirs[cells], atol=1e-3)
        assert np.delete(theirs[:, 4], cells).max() < 0.051 and scores[theirs[cells, 5:] == 0].max() < 0.201
        window = np.zeros((3, 1, detector.decoding.boxes), np.int32)
        window[..., cells] = 1 + np.arange(len(cells))
        cars += np.sum(detect(np.pad(rows, ((1, 0), (0, 0))), window, UNPROTECTED, 0.0, 0.5, False)[:, 0] == 2)
    assert cars == pytest.approx({38: 90, 221: 581}[len(images)], rel=0.25)  # OpenCV resizes without smoothing
