"""Train the small YOLO on synthetic road scenes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dse.evaluators.detection.detector import convolutions
from dse.evaluators.detection.road import HEIGHT, WIDTH, Scene
from dse.evaluators.detection.small_yolo import ANCHORS, CLASSES, small_yolo
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.elementwise import LeakyRelu
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.operators.statistics import BatchNorm
from dse.evaluators.networks.packing import pack
from dse.evaluators.perception.torch_trainer import one_thread

_BATCH = 16
_FIRST_SCENE = 1 << 40  # far from those that studies evaluate
_MOST_SCENES = 4000


def train_detector(steps: int) -> bytes:
    graph, _ = small_yolo()
    rng = np.random.default_rng(0)
    scenes = [Scene(_FIRST_SCENE + index) for index in range(min(4 * steps + _BATCH, _MOST_SCENES))]
    images = torch.from_numpy(np.array([scene.image(0) for scene in scenes])).permute(0, 3, 1, 2)
    targets = torch.from_numpy(np.array([_target(graph, scene) for scene in scenes]))
    with one_thread(), torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = [_layer(graph, node) for node in convolutions(graph)]
        model = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(model.parameters(), fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = 6e-3 * min((step + 1) / 30, 1, 2 * (1 - step / steps))
            batch = rng.integers(len(scenes), size=_BATCH)
            optimiser.zero_grad()
            _loss(model(images[batch] / 255), targets[batch]).backward()
            optimiser.step()
    weights: dict[int, Any] = {}
    for node, layer in zip(convolutions(graph), layers, strict=True):
        weights.update(zip(node.operands[1:], _exported(layer), strict=True))
    return pack(replace(graph, weights=weights))


def _layer(graph: Graph, node: Node) -> nn.Sequential:
    assert isinstance(node.operator, Conv)
    window = node.operator.window
    filters, channels, size, _ = graph.operands_of(node)[1].shape
    conv = nn.Conv2d(channels, filters, size, window.strides[0], window.pads_before[0], bias=not node.activation)
    if not isinstance(node.activation, LeakyRelu):
        return nn.Sequential(conv)
    return nn.Sequential(conv, nn.BatchNorm2d(filters), nn.LeakyReLU(node.activation.alpha))


def _target(graph: Graph, scene: Scene) -> Any:
    """[row, column, anchor, field], as the head lays them out. Each class has its own anchor."""
    _, _, rows, columns = graph.nodes[-1].shape
    target = np.zeros((rows, columns, len(ANCHORS), 5 + CLASSES), np.float32)
    for kind, x, y, width, height in scene.objects(0):
        (column, across), (row, down) = divmod(x * columns, 1), divmod(y * rows, 1)
        sizes = np.log(np.array([width * WIDTH, height * HEIGHT]) / ANCHORS[int(kind)])
        target[int(row), int(column), int(kind)] = across, down, *sizes, 1, *np.eye(CLASSES)[int(kind)]
    return target


def _loss(output: Tensor, target: Tensor) -> Tensor:
    logits = output.permute(0, 2, 3, 1).reshape(target.shape)
    own = logits[target[..., 4] > 0]
    wanted = target[target[..., 4] > 0]
    entropy = functional.binary_cross_entropy_with_logits
    boxes = (torch.cat([own[:, :2].sigmoid(), own[:, 2:4]], 1) - wanted[:, :4]).abs().sum()
    present = entropy(logits[..., 4], target[..., 4], reduction="sum", pos_weight=torch.tensor(4.0))
    return (3 * boxes + present + entropy(own[:, 5:], wanted[:, 5:], reduction="sum")) / len(target)


def _exported(layer: nn.Sequential) -> tuple[Any, Any]:
    numbers = {name: value.numpy() for name, value in layer.state_dict().items()}
    if len(layer) == 1:
        return numbers["0.weight"], numbers["0.bias"]
    statistics = (numbers[f"1.{name}"] for name in ("weight", "bias", "running_mean", "running_var"))
    gain, offset = BatchNorm(1e-5).as_affine(2, *statistics)
    return (numbers["0.weight"] * gain[:, None, None, None]).astype(np.float32), offset.astype(np.float32)
