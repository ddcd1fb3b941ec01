"""Run Darknet's files through OpenCV, which reads them independently. Darknet itself has no Python package."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dse.evaluators.networks.readers.darknet.cfg import CfgSection
from dse.evaluators.networks.tensors import Array
from dse.evaluators.networks.verification import NoRuntime, Runtime

EPSILON = 1e-5  # Darknet's, in batch normalisation
_OPENCV_EPSILON = 1e-6
_HEADER = np.array([0, 2, 5, 0, 0], "<i4")
# Darknet's defaults, where OpenCV has others or none.
_DEFAULTS = {
    "net": {"channels": "3"},
    "convolutional": {"filters": "1", "size": "1", "activation": "logistic"},
    "maxpool": {"stride": "1"},
    "upsample": {"stride": "2"},
}


def open_opencv(sections: list[CfgSection], numbers: Array, variances: list[slice], names: list[str]) -> Runtime:
    import cv2

    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        raise NoRuntime(f"OpenCV {cv2.__version__} does not read Darknet; install opencv-python-headless<5")
    stored = np.concatenate([_HEADER.view("<f4"), numbers])
    for part in variances:
        stored[len(_HEADER) :][part] += EPSILON - _OPENCV_EPSILON
    text = "".join(map(_plain_text, sections))
    try:
        net = cv2.dnn.readNetFromDarknet(np.frombuffer(text.encode(), np.uint8), stored.view(np.uint8))
    except cv2.error as error:
        raise NoRuntime(f"OpenCV cannot read it: {error.err}") from None
    net.enableWinograd(False)  # which rounds far more than a plain convolution
    heads = [name for name in net.getLayerNames() if name.startswith("permute_")]  # each feeds a [yolo]
    outputs = [f"yolo {number}" for number, section in enumerate(sections[1:]) if section.name == "yolo"]

    def run(inputs: Sequence[Array]) -> dict[str, Array]:
        net.setInput(inputs[0])
        try:
            if not heads:
                return {"output": net.forward()}
            channels_last = net.forward(heads)
        except cv2.error as error:
            raise NoRuntime(f"OpenCV cannot run it: {error.err}") from None
        return {name: x.transpose(0, 3, 1, 2).copy() for name, x in zip(outputs, channels_last, strict=True)}

    return Runtime(f"OpenCV {cv2.__version__}", partial(map, run))


def _plain_text(section: CfgSection) -> str:
    options = _DEFAULTS.get(section.name, {}) | section.options
    if section.name == "convolutional" and section.whole("batch_normalize", 0):
        options["batch_normalize"] = "1"
    if section.name == "route" and section.whole("groups", 1) > 1 and len(section.wholes("layers")) > 1:
        raise NoRuntime("OpenCV takes a group of the joined layers, where Darknet joins a group of each")
    if section.name == "maxpool":
        options.setdefault("size", options["stride"])
    if section.name == "yolo":
        anchors = len(section.numbers("anchors")) // 2
        options["num"] = str(anchors)
        options.setdefault("mask", ",".join(map(str, range(anchors))))
    return f"[{section.name}]\n" + "".join(f"{key}={value.rstrip(',')}\n" for key, value in options.items())
