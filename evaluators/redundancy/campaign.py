"""One accelerator on a run of frames: a clean pass of each, and then trials with faults. All schemes share it."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.evaluators.detection.clustering import clustered
from dse.evaluators.detection.detector import Decoding, body_of, convolutions, image_size
from dse.evaluators.detection.detector_files import load_detector
from dse.evaluators.detection.executor import Accelerator
from dse.evaluators.detection.faults import FaultSites, draw_count
from dse.evaluators.detection.formats import Precision
from dse.evaluators.detection.heads import read_heads
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.packing import unpack
from dse.evaluators.networks.reading import NetworkFiles

DetectorSource: TypeAlias = NetworkFiles | bytes  # bytes are a packed graph


class Run(Protocol):
    def images(self, width: int, height: int) -> Iterator[Any]: ...


class Campaign(TypedDict):
    """Outputs are numbered by frame and then by trial, the clean pass first. Each is a list of cells with the row
    that each reports. Row 0 is all zeros, and a row that a fault left alone is stored once."""

    rows: Floats
    cells: Ints
    row_of: Ints
    ends: Ints  # [frame, trial]: where each output's list ends


def run_campaign(
    source: DetectorSource,
    decoding: Decoding,
    clusters: int,
    precision: Precision,
    ranges: Sequence[float],
    run: Run,
    faults: tuple[float, bool, int, int] | None = None,
) -> Campaign:
    """`faults` is the rate, whether the mantissa is hit too, the trials for each frame and the seed."""
    rate, mantissa, trials, seed = faults or (0, False, 0, 0)
    graph = clustered(_body(source, decoding), clusters)
    accelerator = Accelerator(graph, precision, ranges)
    sites = FaultSites(graph, precision, mantissa)
    rng = np.random.default_rng(seed)
    rows: list[Floats] = [np.zeros((1, 5 + decoding.classes), np.float32)]
    outputs = []
    stored = 1
    for image in run.images(*image_size(graph)):
        accelerator.run(image)
        cells, clean = read_heads(accelerator, decoding)
        place = np.full(decoding.boxes, -1)
        place[cells] = np.arange(len(cells))
        outputs.append((cells, stored + place[cells]))
        rows.append(clean)
        first = stored
        stored += len(clean)
        for _ in range(trials):
            accelerator.rerun(sites.draw(draw_count(rate, rng), rng))
            cells, struck = read_heads(accelerator, decoding)
            new = place[cells] < 0
            new[~new] = (struck[~new] != clean[place[cells[~new]]]).any(axis=1)
            outputs.append((cells, np.where(new, stored + np.cumsum(new) - 1, first + place[cells])))
            rows.append(struck[new])
            stored += len(rows[-1])
    cells, row_of = (np.concatenate(column).astype(np.int32) for column in zip(*outputs, strict=True))
    ends = np.cumsum([len(output[0]) for output in outputs]).reshape(-1, 1 + trials)
    return Campaign(rows=np.concatenate(rows), cells=cells, row_of=row_of, ends=ends)


def calibrate(source: DetectorSource, decoding: Decoding, runs: Sequence[Run]) -> list[float]:
    """For int8: each convolution's largest input in FP32, over the first frame of each run."""
    graph = _body(source, decoding)
    accelerator = Accelerator(graph, Precision())
    ranges = []
    for run in runs:
        accelerator.run(next(run.images(*image_size(graph))))
        ranges.append([np.abs(accelerator.tensor(node.operands[0])).max() for node in convolutions(graph)])
    return np.max(ranges, axis=0).tolist()


def _body(source: DetectorSource, decoding: Decoding) -> Graph:
    return body_of(unpack(source) if isinstance(source, bytes) else load_detector(source), decoding.heads)
