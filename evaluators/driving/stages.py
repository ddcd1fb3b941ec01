"""The stages that train the estimators and drive with them, and how they connect."""

from collections.abc import Sequence
from typing import Any

from dse.core.imported import Imported
from dse.core.metric import Metric
from dse.core.parameters import Design
from dse.core.schema import parse
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.map_files import read_map_spec
from dse.evaluators.closed_loop.scenario import COMPONENTS, Corridor, Timing
from dse.evaluators.closed_loop.waypoints import find_centre_line, read_centre_line
from dse.evaluators.driving.candidates import Candidates
from dse.evaluators.driving.metrics import METRICS, WORST_SCENARIO
from dse.evaluators.driving.settings import Drive, DrivingSettings
from dse.evaluators.driving.variations import variations
from dse.evaluators.perception.architecture import Architecture
from dse.evaluators.perception.own_networks import OwnNetwork
from dse.study.definition import Study

_CORRIDOR = Stage("dse.evaluators.closed_loop.track:corridor_track")
_CIRCUIT = Stage("dse.evaluators.closed_loop.circuit:generate_circuit")
_MAP = Stage("dse.evaluators.closed_loop.occupancy:map_track")
_TRAIN = Stage("dse.evaluators.perception.training:train_together", label="train")
_ADOPT = Stage("dse.evaluators.perception.inference:adopt")
_AS_ONNX = Stage("dse.evaluators.perception.inference:as_onnx", reuse="never", in_driver=True)
_DRIVE = Stage("dse.evaluators.driving.with_networks:drive")
_DRIVE_IDEAL = Stage("dse.evaluators.closed_loop.runs:drive_ideal")
_DRIVE_BIASED = Stage("dse.evaluators.closed_loop.runs:drive_biased")
_TRY_IDEAL = Stage("dse.evaluators.closed_loop.runs:try_ideal")
_DRIVE_ELSEWHERE = Stage("dse.evaluators.driving.with_networks:drive_where_possible")
_COMBINE_ELSEWHERE = Stage(
    "dse.evaluators.closed_loop.deviation:over_possible_scenarios", reuse="never", in_driver=True
)
_COMBINE = Stage("dse.evaluators.closed_loop.deviation:over_scenarios", reuse="never", in_driver=True)

DRIVING_ASSUMPTIONS = {
    "Closed loop": "A bicycle model in steps of 10 ms at a set speed, steered by pure pursuit from the three estimates "
    "alone. The LiDAR sees only walls, with Gaussian noise. Deviation from given starts is no proof of safety.",
    "Estimators": "Trained on simulated scans of the same kind of track, unless they are the user's own files.",
}


class DrivingStages:
    def __init__(self, study: Study) -> None:
        self.settings = parse(DrivingSettings, study.settings, "settings")
        self.candidates = Candidates(self.settings, study.parameters, study.folder)
        self.sizes = self.candidates.sizes
        drives = self.settings.drives()
        self.names = [drive.name if len(drives) > 1 else "" for drive in drives]
        self.tracks = [_track(drive, study) for drive in drives]
        self._tracks_read: dict[str, Imported] = {}
        if not all(drive.on_corridor for drive in drives):  # a study of a corridor opens without Numba
            from dse.evaluators.driving.fitted_tracks import fit_drives

            drives, self._tracks_read = fit_drives(drives, self.tracks)
        self.scenarios = [drive.scenario for drive in drives]
        self.ideals = list(map(_DRIVE_IDEAL, self.scenarios, self.tracks, self.names))
        # The networks learn every distinct track. For a corridor they learn random corridors instead.
        places = {
            (d.circuit, d.map, d.centre_line): None if d.on_corridor else t
            for d, t in zip(drives, self.tracks, strict=True)
        }
        self._training_tracks = list(places.values())
        self._variations = [
            (drive.scenario, places[drive.circuit, drive.map, drive.centre_line] or _track(drive, study))
            for drive in variations(drives)
        ]

    @property
    def files(self) -> list[tuple[str, OwnNetwork]]:
        """The users' networks, each with the component that it is a candidate for."""
        candidates = ((c, self.candidates.of_size(size)) for c, sizes in self.sizes.items() for size in sizes)
        return [(component, network) for component, network in candidates if isinstance(network, OwnNetwork)]

    @property
    def metrics(self) -> list[Metric]:
        if len(self.scenarios) > 1:
            return [*METRICS, WORST_SCENARIO]
        return list(METRICS)

    @property
    def preflight(self) -> list[Call]:
        return [*self.ideals, *(self.obtain(component, file, 0) for component, file in self.files)]

    @property
    def identity(self) -> dict[str, Any]:
        return {"a track": [track.args for track in self.tracks], "a network's file": [n.file for _, n in self.files]}

    @property
    def imported(self) -> dict[str, Imported]:
        return self._tracks_read | {network.path: network.imported for _, network in self.files}

    def obtain(self, component: str, network: Architecture | OwnNetwork, seed: int) -> Call:
        """Gives `network` and its held-out `mse`, by training or from the file."""
        settings = self.settings
        if isinstance(network, OwnNetwork):
            return _ADOPT(network.file, network.packed, network.name, component, settings.lidar, self._training_tracks)
        components = self._trained_with(component, network)
        return _TRAIN(components, network, settings.lidar, settings.training, seed, self._training_tracks)[component]

    def _trained_with(self, component: str, network: Architecture) -> list[str]:
        """The components that list one architecture among their sizes share a stage, and so its draw of scans."""
        listing = [c for c in COMPONENTS if network in map(self.candidates.of_size, self.sizes[c])]
        return listing if component in listing else [component]

    def train(self, component: str, size: str, seed: int) -> Call:
        return self.obtain(component, self.candidates.of_size(size), seed)

    def networks(self, design: Design, seed: int) -> list[Call]:
        return [self.obtain(c, self.candidates.network(c, design), seed)["network"] for c in COMPONENTS]

    def timings(self, design: Design) -> list[Timing]:
        return [self.candidates.timing(component, design) for component in COMPONENTS]

    def drive(self, design: Design, seed: int) -> Call:
        return self.drive_with(self.networks(design, seed), self.timings(design), seed)

    def drive_with(self, networks: Sequence[Call], timings: Any, seed: int) -> Call:
        return self._in_every_scenario(_DRIVE, networks, timings, seed)

    def drive_elsewhere(self, networks: Sequence[Call], timings: Any, seed: int) -> Call:
        """In variations of the study's scenarios, for choosing among the seeds' networks."""
        runs = [_DRIVE_ELSEWHERE(*place, _TRY_IDEAL(*place), networks, timings, seed) for place in self._variations]
        return _COMBINE_ELSEWHERE(runs)

    def drive_biased(self, bias: Sequence[float]) -> Call:
        return self._in_every_scenario(_DRIVE_BIASED, list(bias))

    def network_files(self, design: Design, seed: int) -> dict[str, Call | bytes]:
        """A user's own network is written as it was given."""
        files: dict[str, Call | bytes] = {}
        for component, trained in zip(COMPONENTS, self.networks(design, seed), strict=True):
            network = self.candidates.network(component, design)
            if isinstance(network, OwnNetwork):
                files[component + network.file["suffix"]] = network.file["content"]
            else:
                files[f"{component}.onnx"] = _AS_ONNX(trained)
        return files

    def as_onnx(self, networks: Sequence[Call]) -> dict[str, Call]:
        return {f"{c}.onnx": _AS_ONNX(network) for c, network in zip(COMPONENTS, networks, strict=True)}

    def _in_every_scenario(self, stage: Stage, *more: Any) -> Call:
        each = zip(self.scenarios, self.tracks, self.ideals, strict=True)
        return _COMBINE([stage(scenario, track, ideal["positions"], *more) for scenario, track, ideal in each])


def _track(drive: Drive, study: Study) -> Call:
    if drive.map:
        spec, image = read_map_spec(study.folder / drive.map)
        line = study.folder / drive.centre_line if drive.centre_line else find_centre_line(study.folder / drive.map)
        return _MAP(spec, image, *read_centre_line(line))
    return _CIRCUIT(drive.circuit) if drive.circuit else _CORRIDOR(drive.corridor or Corridor())
