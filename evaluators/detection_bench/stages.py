"""The stages that judge a system on the bench, and how they connect."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.imported import Imported
from dse.core.stages import Call, Stage
from dse.evaluators.detection.detector import body_of
from dse.evaluators.detection.detector_files import ReadDetector, read_darknet, read_onnx_detector
from dse.evaluators.detection.downloads import locate
from dse.evaluators.detection.faults import struck_share
from dse.evaluators.detection.formats import Precision
from dse.evaluators.detection.small_yolo import small_yolo
from dse.evaluators.detection_bench.settings import BenchSettings, Detector
from dse.evaluators.detection_bench.stretches import Stretch, split_footage
from dse.evaluators.energy.accelerator import system_energy, weight_bytes
from dse.evaluators.energy.technology import find_technology
from dse.evaluators.networks.reading import NetworkFiles
from dse.evaluators.networks.summary import describe
from dse.evaluators.redundancy.summary import summarise
from dse.evaluators.redundancy.system import System
from dse.study.definition import Study

_TRAIN = Stage("dse.evaluators.detection.training:train_detector")
_CALIBRATE = Stage("dse.evaluators.redundancy.campaign:calibrate")
_CAMPAIGN = Stage("dse.evaluators.redundancy.campaign:run_campaign")
_REFERENCE = Stage("dse.evaluators.redundancy.scoring:reference_objects")
_LABELLED = Stage("dse.evaluators.redundancy.scoring:labelled_objects")
_SCORE = Stage("dse.evaluators.redundancy.scoring:score_run")
_RESCUE = Stage("dse.evaluators.redundancy.scoring:find_rescue")
_SUMMARISE = Stage(summarise, reuse="never", in_driver=True)


class Bench:
    def __init__(self, settings: BenchSettings, study: Study) -> None:
        self.settings = settings
        self._search_seeds = study.search.seeds
        self.technology = find_technology(settings.technology, study.folder)
        self.imported: dict[str, Imported] = {}
        self._source: NetworkFiles | Call
        if own := _read_detector(settings.detector, study.folder):
            whole, self.decoding, self._source = own.reading.graph, own.decoding, own.files
            self.imported = {own.reading.name: describe(own.reading)}
        else:
            whole, self.decoding = small_yolo()
            self._source = _TRAIN(settings.detector.training_steps)
        self.graph = body_of(whole, self.decoding.heads)
        self.rate = settings.faults.rate(self.graph)
        self._search, self._held_out = split_footage(
            settings, self.decoding.classes, self.graph.multiply_adds, study.folder
        )
        self.caution = "" if settings.footage else "The detector and its footage are SYNTHETIC."
        self.costs = cache(self._costs)

    @property
    def identity(self) -> dict[str, Any]:
        files = None if isinstance(self._source, Call) else self._source  # one trained here follows from the settings
        footage = [self._search, self._held_out]
        return {"the detector": [self.decoding, files], "the footage": footage, "the technology": self.technology}

    @property
    def assumptions(self) -> dict[str, str]:
        faults = self.settings.faults
        labelled = all(stretch.labels is not None for stretch in self._search)
        source = "Real" if self.settings.footage else "Synthetic, with a detector trained on the like"
        reference = "its labels" if labelled else "the fault-free FP32 detector wherever there are no labels"
        return {
            "Footage": f"{source}; judged against {reference}.",
            "Faults": f"Bit flips in the convolutions' arithmetic only: a mean of {self.rate:.3g} in one frame of "
            f"every {faults.period} on each accelerator, in mode {faults.mode}.",
        }

    def part(self, seed: int) -> list[Stretch]:
        """The search's seeds see one part of the footage, and all others the held-out part."""
        return self._search if seed in self._search_seeds else self._held_out

    def judge(self, system: System, seed: int, mode: str | None = None) -> Call:
        faults = self.settings.faults
        confidence = self.settings.confidence
        share = struck_share(self.rate)
        rule = system.scheme, system.threshold, confidence, mode or faults.mode, share
        runs = [
            _SCORE(self.decoding, self._campaigns(system, seed, index), self._truth(stretch), *rule)
            for index, stretch in enumerate(self.part(seed))
        ]
        return _SUMMARISE(runs, faults.period, share)

    def rescues(self, system: System, seed: int) -> list[Call]:
        rule = system.threshold, self.settings.confidence
        return [_RESCUE(self.decoding, self._campaigns(system, seed, i), *rule) for i in range(len(self.part(seed)))]

    def _costs(self, system: System) -> dict[str, float]:
        energy = system_energy(self.graph, system, self.settings.array, self.technology)
        parts = {"energy_mj": energy.total, **{f"{name}_mj": pj for name, pj in vars(energy).items()}}
        stored = weight_bytes(self.graph, max(p.operand.bits for p in system.accelerators), system.clusters)
        return {**{name: pj / 1e9 for name, pj in parts.items()}, "weights_kb": sum(stored) / 1000}

    def _campaigns(self, system: System, seed: int, index: int) -> list[Call]:
        own_seed = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        faults = self.rate, self.settings.faults.mantissa, self.settings.faults.trials, own_seed
        run = self.part(seed)[index].run
        detector = (self._source, self.decoding)
        ranges = _CALIBRATE(*detector, [stretch.run for stretch in self._search])
        return [
            _CAMPAIGN(*detector, system.clusters, precision, ranges if precision.integer else (), run, faults)
            for precision in system.accelerators
        ]

    def _truth(self, stretch: Stretch) -> Call:
        if stretch.labels is not None:
            return _LABELLED(stretch.labels, stretch.frames)
        clean = _CAMPAIGN(self._source, self.decoding, 0, Precision(), (), stretch.run)
        return _REFERENCE(self.decoding, clean, self.settings.confidence)


def _read_detector(detector: Detector, folder: Path) -> ReadDetector | None:
    if detector.cfg and detector.weights:
        return read_darknet(locate(detector.cfg, folder), locate(detector.weights, folder))
    if detector.onnx:
        decoding = detector.anchors, detector.scale_xy, detector.squared
        return read_onnx_detector(locate(detector.onnx, folder), *decoding, detector.input_shape)
    return None
