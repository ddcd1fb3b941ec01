"""Count a scheme's errors on one run of frames, from its accelerators' campaigns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.evaluators.detection.detector import Decoding
from dse.evaluators.detection.faults import MODES
from dse.evaluators.redundancy.campaign import Campaign
from dse.evaluators.redundancy.schemes import MARGIN, SCORE, UNPROTECTED, detect, errors
from dse.evaluators.redundancy.system import (
    BINS,
    BY_CONFIDENCE,
    COLUMNS,
    FALSE,
    FALSE_TO_PRIMARY,
    MISSED,
    MISSED_TO_PRIMARY,
    SCHEMES,
    SMALL,
)

_NEGLIGIBLE = 1e-4  # as a share of the struck frames


class _Outputs:
    """Several accelerators' campaigns over one table of rows."""

    def __init__(self, decoding: Decoding, campaigns: Sequence[Campaign], confidence: float) -> None:
        self._campaigns = campaigns
        self._decoding = decoding
        self._least = confidence - MARGIN
        self._offsets = np.cumsum([0, *(len(campaign["rows"]) for campaign in campaigns)])
        self._rows = np.concatenate([campaign["rows"] for campaign in campaigns])
        self.frames = len(campaigns[0]["ends"])
        self.trials = campaigns[0]["ends"].shape[1] - 1
        self.clean = np.array([[self.output(a, f, 0) for a in range(len(campaigns))] for f in range(self.frames)])

    def output(self, accelerator: int, frame: int, trial: int) -> Ints:
        """Each cell's row. Trial 0 is the clean pass."""
        campaign = self._campaigns[accelerator]
        number = frame * (self.trials + 1) + trial
        span = slice(campaign["ends"].flat[number - 1] if number else 0, campaign["ends"].flat[number])
        output = np.zeros(self._decoding.boxes, np.int32)
        output[campaign["cells"][span]] = campaign["row_of"][span] + self._offsets[accelerator]
        return output

    def objects(self, window: Ints, scheme: int = UNPROTECTED, threshold: float = 0.0) -> Floats:
        return detect(self._rows, window, scheme, threshold, self._least, self._decoding.distance_nms)

    def fault_free(self, scheme: int = UNPROTECTED, threshold: float = 0.0) -> list[Floats]:
        return [self.objects(self.clean[start : start + 3], scheme, threshold) for start in range(self.frames - 2)]


def reference_objects(decoding: Decoding, campaign: Campaign, confidence: float) -> list[Floats]:
    """What one accelerator detects in each window of three frames."""
    return _Outputs(decoding, [campaign], confidence).fault_free()


def labelled_objects(labels: Floats, frames: int) -> list[Floats]:
    """A window is judged by its newest frame."""
    by_frame = (labels[labels[:, 0] == frame] for frame in range(2, frames))
    return [np.column_stack([own[:, 1:], np.ones(len(own))]) for own in by_frame]


def score_run(
    decoding: Decoding,
    campaigns: Sequence[Campaign],
    truth: Sequence[Floats],
    scheme: str,
    threshold: float,
    confidence: float,
    mode: str,
    struck_share: float,
) -> dict[str, Any]:
    """Tallies for each window, with system.py's columns. There is a campaign for each accelerator.

    `clean` is without faults. `struck[case]` is summed over the trials and the three places of the struck frame, and
    `weights[case]` is how often that case arises in a period. `baseline` is the same for the primary alone.
    """
    outputs = _Outputs(decoding, campaigns, confidence)
    code = list(SCHEMES).index(scheme)
    primary = outputs.fault_free()
    own = outputs.fault_free(code, threshold)
    truth = [np.array(t) for t in truth]

    def tally(found: Floats, start: int) -> Ints:
        counts = np.zeros(COLUMNS, np.int32)
        for missed, _, _ in errors(found, truth[start], confidence).tolist():
            counts[MISSED if missed else FALSE] += 1
        for missed, small, index in errors(found, primary[start], confidence).tolist():
            objects = primary[start] if missed else found
            counts[MISSED_TO_PRIMARY if missed else FALSE_TO_PRIMARY] += 1
            counts[BY_CONFIDENCE + _bin(objects[index, SCORE], confidence)] += 1
            if small:
                counts[SMALL] += 1
        return counts

    def strike(hit: Mapping[int, int], code: int, fault_free: Sequence[Floats]) -> Ints:
        clean = np.array([tally(found, start) for start, found in enumerate(fault_free)])
        total = 3 * outputs.trials * clean
        for _, _, start, window in _struck_windows(outputs, hit):
            total[start] += tally(outputs.objects(window, code, threshold), start) - clean[start]
        return total

    cases = _cases(len(campaigns), mode, struck_share)
    return {
        "trials": outputs.trials,
        "objects": sum(int(np.sum(objects[:, SCORE] > confidence)) for objects in truth),
        "histogram": np.bincount(
            [_bin(s, confidence) for o in own for s in o[:, SCORE] if s > confidence], minlength=BINS
        ),
        "clean": np.array([tally(found, start) for start, found in enumerate(own)]),
        "baseline": strike({0: 0}, UNPROTECTED, primary),
        "struck": np.array([strike(hit, code, own) for hit, _ in cases]),
        "weights": [weight for _, weight in cases],
    }


def find_rescue(
    decoding: Decoding, campaigns: Sequence[Campaign], threshold: float, confidence: float
) -> dict[str, Any]:
    """The most confident object that a fault in the primary's newest frame hid and TRUST restored; empty if none."""
    outputs = _Outputs(decoding, campaigns, confidence)
    best = {"confidence": 0}
    primary = outputs.fault_free()
    for frame, _, start, window in _struck_windows(outputs, {0: 0}):
        views = [
            primary[start],
            outputs.objects(window),
            outputs.objects(window, list(SCHEMES).index("trust"), threshold),
        ]
        hidden, left = (errors(view, primary[start], confidence) for view in views[1:])
        score = max(primary[start][hidden[hidden[:, 0] == 1, 2], SCORE], default=0)
        if frame == start + 2 and not len(left) and score > best["confidence"]:
            best = {"confidence": score, "frame": frame, "views": [v[v[:, SCORE] > confidence] for v in views]}  # type: ignore[dict-item]
    return best if best["confidence"] else {}


def _cases(accelerators: int, mode: str, share: float) -> list[tuple[dict[int, int], float]]:
    """Which accelerators are struck together, and how often in a period. Each gets another trial's faults, counted
    on from the primary's, unless all are struck in the same operations."""
    if mode == "mixed":
        return [(hit, chance / len(MODES)) for each in MODES for hit, chance in _cases(accelerators, each, share)]
    if mode == "independent":
        return [({a: 0}, share) for a in range(accelerators)]
    if mode == "same_operation":
        return [(dict.fromkeys(range(accelerators), 0), share)]
    groups = (group for count in range(accelerators, 0, -1) for group in combinations(range(accelerators), count))
    chances = (
        ({a: a for a in group}, share ** len(group) * (1 - share) ** (accelerators - len(group))) for group in groups
    )
    return [(hit, chance) for hit, chance in chances if chance > _NEGLIGIBLE * share]


def _struck_windows(outputs: _Outputs, hit: Mapping[int, int]) -> Iterator[tuple[int, int, int, Ints]]:
    """(frame, trial, the window's first frame, window), wherever the faults changed anything."""
    for frame in range(outputs.frames):
        for trial in range(outputs.trials):
            struck = outputs.clean[frame].copy()
            for accelerator, shift in hit.items():
                struck[accelerator] = outputs.output(accelerator, frame, 1 + (trial + shift) % outputs.trials)
            if not np.array_equal(struck, outputs.clean[frame]):
                for start in range(max(frame - 2, 0), min(frame + 1, outputs.frames - 2)):
                    window = outputs.clean[start : start + 3].copy()
                    window[frame - start] = struck
                    yield frame, trial, start, window


def _bin(score: float, confidence: float) -> int:
    return min(int((score - confidence) / (1 - confidence) * BINS), BINS - 1)
