"""What an accelerator reports for a frame: a row for each cell and anchor that may hold an object."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from dse.core.arrays import Floats, Ints
from dse.evaluators.detection.detector import Decoding, image_size
from dse.evaluators.detection.executor import Accelerator

X, Y, LOG_WIDTH, LOG_HEIGHT, OBJECTNESS, CLASSES = range(6)
FLOOR = 0.05  # of objectness. Below it a row counts as all zeros, as in the slides' example
_FLOOR_LOGIT = math.log(FLOOR / (1 - FLOOR))
_LOG_SIZES = -12, 3


def read_heads(accelerator: Accelerator, decoding: Decoding) -> tuple[Ints, Floats]:
    """The cells' numbers and their rows, with positions and sizes as shares of the image.

    Probabilities are rounded to the accelerator's format. One that is NaN is 0, and a box with a NaN is no object.
    """
    graph = accelerator.graph
    first = 0
    cells: list[Any] = []
    rows = []
    for head, node in zip(decoding.heads, graph.outputs.values(), strict=True):
        _, _, height, width = graph.nodes[node].shape
        anchors = np.array(head.anchors) / image_size(graph)
        raw = accelerator.tensor(node).reshape(height * width * len(anchors), -1)
        kept = np.flatnonzero(raw[:, OBJECTNESS] > _FLOOR_LOGIT)
        kept = kept[~np.isnan(raw[kept, :OBJECTNESS]).any(axis=1)]
        logits = raw[kept]
        pixel, anchor = np.divmod(kept, len(anchors))
        row = expit(logits)
        sizes = 2 * np.log(2 * row[:, 2:4] + 1e-9) if head.squared else logits[:, 2:4]
        corner = np.column_stack(np.divmod(pixel, width)[::-1])
        row[:, :2] = (corner + head.scale_xy * (row[:, :2] - 0.5) + 0.5) / (width, height)
        row[:, 2:4] = np.clip(sizes + np.log(anchors[anchor]), *_LOG_SIZES)
        cells.append(first + kept)
        rows.append(row)
        first += len(raw)
    table = np.concatenate(rows)
    table[:, OBJECTNESS:] = accelerator.round(np.fmax(table[:, OBJECTNESS:], 0))
    return np.concatenate(cells).astype(np.int32), table
