import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import TINY_CFG, write, write_darknet_weights

import dse
from dse.core.schema import parse
from dse.evaluators.detection.footage import open_clip, run_of
from dse.evaluators.detection.labels import read_labels
from dse.evaluators.detection_bench.settings import BenchSettings
from dse.evaluators.detection_bench.stretches import split_footage

FEW = {"primary": ["fp16"], "replica": ["fp13"], "rounding": ["nearest"], "threshold": [0.1], "clusters": [0]}


def write_video(name, frames):
    """Frame n is a flat grey of 8 n, modulo 200."""
    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=64, height=48, gop_size=12, max_b_frames=2, bit_rate=10**6)
        for index in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 8 * index % 200, np.uint8))))
        container.mux(stream.encode())
    return Path(name)


def own(**settings):
    cfg = write("tiny.cfg", TINY_CFG)
    detector = {"cfg": cfg, "weights": write_darknet_weights(TINY_CFG)}
    return {
        "detector": detector,
        "footage": [write_video("clip.mp4", 8)],
        "confidence": 0.25,
        "faults": {"trials": 3},
    } | settings


def study(settings, **parameters):
    objectives = {"energy_mj": "min", "errors_per_frame": "min"}
    return dse.Study(problem="trust_precision", parameters=FEW | parameters, objectives=objectives, settings=settings)


@pytest.mark.slow
def test_the_synthetic_study():
    settings = {"detector": {"training_steps": 200}, "frames": 40, "faults": {"per_frame": 60, "trials": 10}}
    result = dse.run(study(settings, replica=["fp13", "int8"]), workers=0)
    by_name = {trial.design.get("replica", trial.design["scheme"]): trial.metrics for trial in result.searched}
    alone, trust, triple = (by_name[name] for name in ("unprotected", "fp13", "triple"))
    assert alone["fault_free_errors_per_frame"] < alone["objects_per_frame"] / 2  # it has learnt something
    assert (alone["fixed_share"], triple["fixed_share"]) == (0, 1) and 0.3 < trust["fixed_share"] < 1
    assert triple["errors_per_frame"] == alone["fault_free_errors_per_frame"] < alone["errors_per_frame"]
    assert alone["energy_mj"] < trust["energy_mj"] and trust["dram_mj"] == alone["dram_mj"]
    assert triple["operations_mj"] == pytest.approx(3 * alone["operations_mj"])
    assert all(t.fresh and t.metrics["objects_per_frame"] != alone["objects_per_frame"] for t in result.front)
    sections = result.record.sections
    assert [s.title for s in sections] == ["Faults fixed", "Confidence", "Restored objects", "Energy"]
    assert "Synthetic" in sections[0].text[0] and "SYNTHETIC" in dse.show(result)


def test_without_labels_the_reference_is_unclustered_fp32():
    result = dse.run(study(own(), scheme=["unprotected"], primary=["fp32"], clusters=[0, 2]), workers=0)
    exact, coarse = (trial.metrics for trial in sorted(result.searched, key=lambda trial: trial.design["clusters"]))
    assert exact["objects_per_frame"] == coarse["objects_per_frame"] > 0
    assert exact["fault_free_errors_per_frame"] == 0 < coarse["fault_free_errors_per_frame"]
    assert coarse["dram_mj"] < exact["dram_mj"] and coarse["weights_kb"] < exact["weights_kb"] / 10


def test_a_run_starts_at_its_own_frame_and_a_long_video_is_sampled():
    for clip in (open_clip(write_video(f"long.{kind}", 1500)) for kind in ("mp4", "mkv", "avi", "ts")):
        for first in (0, 22, 23, 24, 25, 117, 1497):
            greys = [image.mean() for image in run_of(clip, range(first, first + 3)).images(8, 8)]
            np.testing.assert_allclose(greys, np.arange(first, first + 3) * 8 % 200, atol=3.5)
    settings = parse(BenchSettings, own(footage="long.mp4", frames=120))
    search, held_out = split_footage(settings, 2, 100_000, Path())
    assert 80 < sum(stretch.frames for stretch in search) <= 120
    assert max(s.first + s.frames for s in search) <= 750 <= min(s.first for s in held_out)


def test_images_are_in_natural_order_and_take_either_kind_of_label():
    Path("shots").mkdir()
    for number in (8, 9, 10):
        Image.fromarray(np.full((100, 200), number * 257, np.uint16)).save(f"shots/Frame {number}.PNG")
    clip = open_clip(Path("shots"))
    assert [image[0, 0, 0] for image in run_of(clip, range(3)).images(4, 4)] == [8, 9, 10]
    assert read_labels(clip, None, 2) is None
    write("shots/Frame 10.txt", "\ufeff1 0.25 0.5 0.1 0.2\r\n\r\n")
    table = write("labels.csv", "Frame;Class;Left;Top;Width;Height\n2;1;40,0;40;20;20\n")
    assert read_labels(clip, None, 2).tolist() == read_labels(clip, table, 2).tolist() == [[2, 1, 0.25, 0.5, 0.1, 0.2]]
    with pytest.raises(dse.InputError, match=r"Frame 10\.txt, line 1: expected a class from 0 to 0"):
        read_labels(clip, None, 1)
    with pytest.raises(dse.InputError, match="line 2, column class"):
        read_labels(clip, table, 1)


def test_bad_footage_and_parameters_are_named():
    Path("cut.mp4").write_bytes(write_video("whole.mp4", 30).read_bytes()[:900])
    write("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nwhole.mp4\n#EXT-X-ENDLIST\n")
    wrong = {"cut.mp4": "not a readable video", "list.m3u8": "not a readable video", "none.mp4": "does not exist"}
    for footage, message in {**wrong, write_video("two.mp4", 2): r"two\.mp4 has 2 frame"}.items():
        with pytest.raises(dse.InputError, match=message):
            dse.check(study(own(footage=[footage])))
    with pytest.raises(dse.InputError, match="the reference has no object"):
        dse.run(study(own(confidence=0.99)), workers=0)
    with pytest.raises(dse.InputError, match=r"parameters\.replica: 'fp7': unknown format"):
        dse.check(study(own(), replica=["fp7"]))


def test_downloads_are_checked_and_kept():
    settings = own()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path.cwd()))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def check(name, content):
        address = {
            "url": f"http://127.0.0.1:{server.server_port}/{name}",
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        return dse.check(study(settings | {"footage": [address]}))

    video = Path("clip.mp4").read_bytes()
    try:
        check("clip.mp4", video)
        with pytest.raises(dse.RunError, match="checksum is not the expected one"):
            check("clip.mp4", b"other")
        with pytest.raises(dse.RunError, match=r"could not download .*404.*give its path"):
            check("gone.mp4", video)
    finally:
        server.shutdown()
        server.server_close()
    assert check("clip.mp4", video)["evaluations"] == 4
    with pytest.raises(dse.RunError, match="ConnectionError"):
        check("other.mp4", video)
