"""The stages that train a design's networks and drive with them, and how they connect."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import cycle
from typing import Any

from dse.core.imported import Imported
from dse.core.metric import Metric
from dse.core.parameters import Design
from dse.core.schema import parse
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.scenario import Timing
from dse.evaluators.driving.candidates import Candidate, Candidates, outputs_by_network
from dse.evaluators.driving.controls import Controls, estimates_read, with_function
from dse.evaluators.driving.grounds import Ground, fitted, open_ground, varied
from dse.evaluators.driving.metrics import LAP_METRICS, METRICS, WORST_SCENARIO
from dse.evaluators.driving.settings import Drive, DrivingSettings
from dse.evaluators.driving.variations import variations
from dse.evaluators.perception.own_networks import OwnNetwork
from dse.study.definition import Study
from dse.study.own_function import OwnFunction
from dse.study.user_code import recording_users_code

_TRAIN = Stage("dse.evaluators.perception.training:train_together", label="train")
_IMITATE = Stage("dse.evaluators.driving.imitation:imitate", label="train")
_ADOPT = Stage("dse.evaluators.perception.inference:adopt")
_AS_ONNX = Stage("dse.evaluators.perception.inference:as_onnx", reuse="never", in_driver=True)
_DRIVE = Stage("dse.evaluators.driving.with_networks:drive")
_DRIVE_IDEAL = Stage("dse.evaluators.closed_loop.ideal:drive_ideal")
_DRIVE_BIASED = Stage("dse.evaluators.closed_loop.ideal:drive_biased")
_IDEAL_PATHS = Stage("dse.evaluators.closed_loop.ideal:ideal_paths")
_TRY_IDEAL = Stage("dse.evaluators.closed_loop.ideal:try_ideal")
_DRIVE_ELSEWHERE = Stage("dse.evaluators.driving.with_networks:drive_where_possible")
_COMBINE_ELSEWHERE = Stage("dse.evaluators.closed_loop.summary:over_possible_scenarios", reuse="never", in_driver=True)
_COMBINE = Stage("dse.evaluators.closed_loop.summary:over_scenarios", reuse="never", in_driver=True)
_AS_SET: Design = {}  # changes none of the controller's settings

DRIVING_ASSUMPTIONS = {
    "Closed loop": "A bicycle model in steps of 10 ms. The LiDAR sees only walls, with Gaussian noise and any dropped "
    "rays. The car's speed and its place on a speed profile are known exactly. Runs from given starts are no proof of "
    "safety.",
    "Estimators": "Trained on simulated scans of the study's training tracks, or else of the same kind of track as it "
    "drives on, unless they are the user's own files.",
}


class DrivingStages:
    def __init__(self, study: Study) -> None:
        self.settings = settings = parse(DrivingSettings, study.settings, "settings")
        self.controls = Controls(settings.controller, study.parameters)
        drives = [self._prepared(drive, study) for drive in settings.drives()]
        read = [name for drive in drives for name in estimates_read(drive.controller)]
        outputs = outputs_by_network(settings, study.parameters, read)
        self.candidates = Candidates(settings, study.parameters, study.folder, outputs, self.controls.offered)
        self.sizes = self.candidates.sizes
        self.names = [drive.name if len(drives) > 1 else "" for drive in drives]
        has_own_controller = any(isinstance(drive.controller.function, OwnFunction) for drive in drives)
        self._calls_users_code = has_own_controller or bool(self.modules)
        grounds = [open_ground(drive, study.folder) for drive in drives]
        with recording_users_code(study.folder) if has_own_controller else nullcontext():
            self._grounds, self._tracks_read = fitted(grounds)
        self.scenarios = [ground.scenario for ground in self._grounds]
        self.tracks = [ground.track for ground in self._grounds]
        self.ideals = list(map(self._stage(_DRIVE_IDEAL), self.scenarios, self.tracks, self.names))

        others = variations([ground.drive for ground in self._grounds])
        self._variations = [varied(ground, drive, study.folder) for drive, ground in zip(others, cycle(self._grounds))]
        self._schools = self._open_schools(study)
        # For a corridor, estimators learn random corridors instead.
        self._training_tracks = [None if each.drive.on_corridor else each.bare_track for each in self._schools]

    def _prepared(self, drive: Drive, study: Study) -> Drive:
        """A study that judges by laps drives one, unless it says how many."""
        judged = {*study.objectives, *study.limits, *study.pick.limits}
        if not drive.laps and any(metric.name in judged for metric in LAP_METRICS):
            drive = drive.model_copy(update={"laps": 1})
        return self.controls.applied(with_function(drive, study.folder), self.controls.gentlest)

    def _open_schools(self, study: Study) -> list[Ground]:
        """Where the networks learn: by default on each distinct track of the scenarios. The ideal car that teaches a
        policy on a training track is the first scenario's."""
        schools = []
        first = self._grounds[0].drive
        for drive in self.settings.training_drives():
            track = {key: getattr(drive, key) for key in ("corridor", "circuit", "map", "centre_line", "race_line")}
            schools.append(open_ground(first.model_copy(update={**track, "laps": None}), study.folder))
        by_place: dict[Any, Ground] = {}
        for ground in schools or self._grounds:
            by_place.setdefault(ground.place, ground)
        return list(by_place.values())

    @property
    def files(self) -> list[tuple[str, OwnNetwork]]:
        """The users' trained networks, each with the name of the network that it is a size of."""
        return [(name, each) for name, each in self._every_candidate() if isinstance(each, OwnNetwork)]

    @property
    def modules(self) -> list[OwnFunction]:
        return [each for _, each in self._every_candidate() if isinstance(each, OwnFunction)]

    def _every_candidate(self) -> list[tuple[str, Candidate]]:
        return [(name, self.candidates.sized(name, size)) for name, sizes in self.sizes.items() for size in sizes]

    @property
    def metrics(self) -> list[Metric]:
        metrics = list(METRICS)
        if len(self.scenarios) > 1:
            metrics.append(WORST_SCENARIO)
        if any(scenario.laps for scenario in self.scenarios):
            metrics += LAP_METRICS
        return metrics

    @property
    def preflight(self) -> list[Call]:
        return [*self.ideals, *(self.obtain(name, file, 0) for name, file in self.files)]

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "a track": [ground.identity for ground in (*self._grounds, *self._schools)],
            "a network's file": [network.file for _, network in self.files],
            "a module or the controller": [self.modules, [each.controller.function for each in self.scenarios]],
        }

    @property
    def imported(self) -> dict[str, Imported]:
        return self._tracks_read | {network.path: network.imported for _, network in self.files}

    def obtain(self, name: str, candidate: Candidate, seed: int, design: Design = _AS_SET) -> Call:
        """Gives `network` and, for an estimator, each output's held-out `mse`. A policy imitates the design's
        ideal car."""
        settings = self.settings
        outputs = self.candidates.outputs[name]
        if isinstance(candidate, OwnNetwork):
            file = candidate.file, candidate.packed, candidate.name
            return _ADOPT(*file, outputs, settings.lidar, self._training_tracks)
        course = candidate, settings.lidar, settings.training, seed
        if self.candidates.is_policy:
            teachers = [self.controls.applied(school.scenario, design) for school in self._schools]
            unscaled = [teacher.with_controller(speed_scale=1.0) for teacher in teachers]
            return self._stage(_IMITATE)(outputs, *course, unscaled, [school.track for school in self._schools])
        return self._stage(_TRAIN)(self._trained_with(name, candidate), *course, self._training_tracks)[name]

    def _trained_with(self, name: str, candidate: Candidate) -> dict[str, tuple[str, ...]]:
        """The networks that list one architecture among their sizes share a stage, and so its draw of scans. A module
        trains alone, since it may draw random numbers as it runs."""
        listing = [other for other, each in self._every_candidate() if each == candidate]
        together = listing if name in listing and not isinstance(candidate, OwnFunction) else [name]
        return {each: self.candidates.outputs[each] for each in together}

    def train(self, name: str, size: str, seed: int) -> Call:
        return self.obtain(name, self.candidates.sized(name, size), seed)

    def _obtained(self, design: Design, seed: int) -> dict[str, Call]:
        return {name: self.obtain(name, self.candidates.network(name, design), seed, design) for name in self.sizes}

    def networks(self, design: Design, seed: int) -> list[Call]:
        return [each["network"] for each in self._obtained(design, seed).values()]

    def timings(self, design: Design) -> list[Timing]:
        return [self.candidates.timing(name, design) for name in self.sizes]

    def drive(self, design: Design, seed: int) -> Call:
        return self.drive_with(self.networks(design, seed), self.timings(design), seed, design)

    def drive_with(self, networks: Sequence[Call], timings: Any, seed: int, design: Design = _AS_SET) -> Call:
        """`design` may change the controller's settings."""
        runs = []
        for usual, track, vouched in zip(self.scenarios, self.tracks, self.ideals, strict=True):
            scenario = self.controls.applied(usual, design)
            ideal = vouched["run"] if scenario == usual else self._stage(_TRY_IDEAL)(scenario, track)
            runs.append(self._stage(_DRIVE)(scenario, track, ideal, networks, timings, seed, self._outputs))
        return _COMBINE(runs)

    def drive_elsewhere(self, networks: Sequence[Call], timings: Any, seed: int, design: Design = _AS_SET) -> Call:
        """In variations of the study's scenarios, for choosing among the seeds' networks."""
        places = [(self.controls.applied(each.scenario, design), each.track) for each in self._variations]
        runs = [
            self._stage(_DRIVE_ELSEWHERE)(*each, self._stage(_TRY_IDEAL)(*each), networks, timings, seed, self._outputs)
            for each in places
        ]
        return _COMBINE_ELSEWHERE(runs)

    def drive_biased(self, bias: Sequence[float]) -> Call:
        each = zip(self.scenarios, self.tracks, self.ideals, strict=True)
        return _COMBINE(
            [self._stage(_DRIVE_BIASED)(scenario, track, ideal["run"], list(bias)) for scenario, track, ideal in each]
        )

    def network_files(self, design: Design, seed: int) -> dict[str, Call | bytes]:
        """A user's own trained network is written as it was given."""
        files: dict[str, Call | bytes] = {}
        for name, obtained in self._obtained(design, seed).items():
            candidate = self.candidates.network(name, design)
            if isinstance(candidate, OwnNetwork):
                files |= {name + suffix: content for suffix, content in candidate.emitted.items()}
            elif isinstance(candidate, OwnFunction):
                files[f"{name}.onnx"] = obtained["onnx"]
            else:
                files[f"{name}.onnx"] = _AS_ONNX(obtained["network"])
        return files

    def as_onnx(self, networks: Sequence[Call]) -> dict[str, Call]:
        return {f"{name}.onnx": _AS_ONNX(network) for name, network in zip(self.sizes, networks, strict=True)}

    def ideal_paths(self, index: int, design: Design) -> Call:
        """Of the design's own ideal car, in that scenario."""
        scenario = self.controls.applied(self.scenarios[index], design)
        if scenario == self.scenarios[index]:
            return self.ideals[index]["paths"]
        return self._stage(_IDEAL_PATHS)(scenario, self.tracks[index])

    def _stage(self, stage: Stage) -> Stage:
        """For one that may run the user's controller or module."""
        return _recorded(stage) if self._calls_users_code else stage

    @property
    def _outputs(self) -> list[tuple[str, ...]]:
        return list(self.candidates.outputs.values())


@cache
def _recorded(stage: Stage) -> Stage:
    return replace(stage, calls_users_code=True)
