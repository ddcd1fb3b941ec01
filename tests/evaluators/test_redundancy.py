import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse.evaluators.detection.detector import Decoding, Head
from dse.evaluators.redundancy.schemes import LOCKSTEP, SCORE, TRIPLE, TRUST, UNPROTECTED, detect, errors
from dse.evaluators.redundancy.scoring import labelled_objects, score_run
from dse.evaluators.redundancy.summary import summarise

BOX = [0.5, 0.5, np.log(0.2), np.log(0.2)]
PAIR = st.tuples(*[st.sampled_from([0, 0.25, 0.5, 0.625, 0.875, 1])] * 2)
FRAMES = st.lists(PAIR, min_size=3, max_size=3)


def confidence(scheme, *accelerators, threshold=0.1):
    """Of one object, from each accelerator's (objectness, class probability) in three frames."""
    rows = np.array([[0] * 6, *([*BOX, *pair] for frames in accelerators for pair in frames)], np.float32)
    window = np.arange(1, len(rows), dtype=np.int32).reshape(-1, 3).T[..., None].copy()
    return detect(rows, window, scheme, threshold, 0.0, False)[:, SCORE].sum()


def test_the_slides_example():
    lost = [(0, 0), (0.985, 0.985), (0.99, 0.99)]
    assert confidence(UNPROTECTED, lost) == pytest.approx(0.44, abs=0.01)
    assert confidence(TRUST, lost, [(0.97, 0.97)] * 3) == pytest.approx(0.96, abs=0.01)


@given(FRAMES, FRAMES, st.sampled_from([0.05, 0.1, 0.3]))
def test_trust_is_the_slides_listing(primary, replica, threshold):
    first, second = np.prod(primary, axis=1), np.prod(replica, axis=1)
    gaps = np.abs(first - second)
    apart = [all(abs(gaps[i] - gaps[j]) > threshold for j in range(3) if j != i) for i in range(3)]
    kept = [replica[i] if apart[i] and sum(apart) == 1 and second[i] > first[i] else primary[i] for i in range(3)]
    assert confidence(TRUST, primary, replica, threshold=threshold) == pytest.approx(np.mean(kept, axis=0).prod())


def test_lockstep_leaves_a_mismatch_out_and_three_outvote_one():
    good, bad = [(0.5, 1), (1, 1), (0.75, 1)], [(0, 0), (1, 1), (0.75, 1)]
    assert confidence(LOCKSTEP, bad, good) == 0.875
    assert confidence(LOCKSTEP, bad, bad) == confidence(UNPROTECTED, bad) < 0.5
    assert {confidence(TRIPLE, *three) for three in ([bad, good, good], [good, bad, good], [good, good, bad])} == {0.75}


def test_errors_match_by_class_and_overlap():
    truth = np.array([[0, 0.5, 0.5, 0.2, 0.2, 0.9], [0, 0.1, 0.1, 0.1, 0.1, 0.55], [1, 0.8, 0.8, 0.1, 0.1, 0.7]])
    found = np.array([[0, 0.56, 0.5, 0.2, 0.2, 0.9], [0, 0.8, 0.8, 0.1, 0.1, 0.7], [0, 0.1, 0.1, 0.1, 0.1, 0.45]])
    assert errors(found, truth, 0.5).tolist() == [[0, 0, 1], [1, 1, 1], [1, 0, 2]]
    found[0, 1] = 0.57  # an overlap of 0.48
    assert len(errors(found, truth, 0.5)) == 5


def judged(scheme, mode, lost, accelerators=2, share=1.0, seen=True, frames=80):
    """One object in every frame, which `lost` of each frame's 4 trials hide."""
    decoding = Decoding((Head(0, ((1, 1),)),), classes=1, boxes=1)
    present = np.tile([seen, *(seen and trial >= lost for trial in range(4))], frames)
    campaign = {
        "rows": np.array([[0] * 6, [*BOX, 0.9, 0.9]], np.float32),
        "cells": np.zeros(present.sum(), np.int32),
        "row_of": np.ones(present.sum(), np.int32),
        "ends": np.cumsum(present).reshape(frames, 5),
    }
    truth = labelled_objects(np.array([[frame, 0, 0.5, 0.5, 0.2, 0.2] for frame in range(frames)]), frames)
    return summarise([score_run(decoding, [campaign] * accelerators, truth, scheme, 0.1, 0.5, mode, share)], 9, share)


def test_errors_a_frame_follow_from_the_rates():
    alone = judged("unprotected", "independent", 1, accelerators=1, share=0.5)
    assert alone["errors_per_frame"] == pytest.approx(0.5 * (1 / 4) * 3 / 9) and alone["fixed_share"] == 0
    assert judged("trust", "independent", 1)["fixed_share"] == 1
    assert judged("trust", "same_operation", 1)["fixed_share"] == 0
    assert judged("trust", "mixed", 2)["fixed_share"] == pytest.approx((1 + 0.5 + 0) / 3)
    assert judged("trust", "same_frame", 2)["fixed_share"] == 0.5  # both lose it in one pair of trials in four
    assert judged("trust", "same_frame", 2, share=0.5)["fixed_share"] == pytest.approx(0.75)


def test_detecting_nothing_does_not_look_safe_and_few_errors_give_no_share():
    blind = judged("trust", "independent", 1, seen=False)
    assert blind["errors_per_frame"] == 1 and "fixed_share" not in blind
    assert "fixed_share" not in judged("trust", "independent", 1, frames=60)
