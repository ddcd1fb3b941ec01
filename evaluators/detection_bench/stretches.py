"""Cut the footage into runs of frames: one part to search on, and one held out for the finalists."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.evaluators.detection.downloads import locate
from dse.evaluators.detection.footage import Clip, open_clip, run_of
from dse.evaluators.detection.labels import read_labels
from dse.evaluators.detection.road import RoadRun
from dse.evaluators.detection_bench.settings import BenchSettings, Footage

_LONGEST_RUN = 40
_RUN_MULTIPLY_ADDS = 4e11  # in clean passes; keeps a large detector's stage within minutes
_SYNTHETIC_RUN = 20


@dataclass(frozen=True)
class Stretch:
    name: str
    first: int
    frames: int
    run: Any
    labels: Floats | None  # with frames counted from `first`


def split_footage(
    settings: BenchSettings, classes: int, multiply_adds: int, folder: Path
) -> tuple[list[Stretch], list[Stretch]]:
    """Without clips of its own, the held-out part is the second half of each clip."""
    if not settings.footage:
        count = -(-settings.frames // _SYNTHETIC_RUN)
        runs = [RoadRun(scene, min(_SYNTHETIC_RUN, settings.frames)) for scene in range(2 * count)]
        scenes = [Stretch(f"synthetic scene {run.scene}", 0, run.count, run, run.labels()) for run in runs]
        return scenes[::2], scenes[1::2]

    def opened(clips: Sequence[Footage]) -> list[tuple[Clip, Floats | None, range]]:
        pairs = [(open_clip(locate(each.file, folder)), each.labels and folder / each.labels) for each in clips]
        return [(clip, read_labels(clip, table, classes), range(len(clip.frames))) for clip, table in pairs]

    search, held_out = opened(settings.footage), opened(settings.held_out)
    if not held_out:
        for index, (clip, labels, whole) in enumerate(search):
            half = len(whole) // 2
            if half >= 3:
                search[index] = clip, labels, whole[:half]
                held_out.append((clip, labels, whole[half:]))
    if not held_out:
        raise InputError("settings.footage: no clip has the six frames needed to halve it; add settings.held_out")
    longest = int(np.clip(_RUN_MULTIPLY_ADDS / multiply_adds, 6, _LONGEST_RUN))
    return _stretches(search, longest, settings.frames), _stretches(held_out, longest, settings.frames)


def _stretches(spans: Sequence[tuple[Clip, Floats | None, range]], longest: int, most: int) -> list[Stretch]:
    """Of footage beyond `most` frames, evenly spaced runs are taken."""
    runs = []
    for clip, labels, span in spans:
        pieces = min(-(-len(span) // min(longest, most)), len(span) // 3)
        runs += [(clip, labels, span[len(span) * i // pieces : len(span) * (i + 1) // pieces]) for i in range(pieces)]
    total = sum(len(frames) for _, _, frames in runs)
    count = len(runs) if total <= most else max(most * len(runs) // total, 1)
    return [
        Stretch(clip.path.name, frames.start, len(frames), run_of(clip, frames), _within(labels, frames))
        for clip, labels, frames in (runs[(2 * i + 1) * len(runs) // (2 * count)] for i in range(count))
    ]


def _within(labels: Floats | None, frames: range) -> Floats | None:
    if labels is None:
        return None
    return labels[(labels[:, 0] >= frames.start) & (labels[:, 0] < frames.stop)] - np.eye(6)[0] * frames.start
