"""The network of a study, in floats and in integers, and what is known of its inputs."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.core.parameters import Design
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.codegen.quantiser import quantise
from dse.evaluators.networks.chain import Chain, as_chain
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.operators.base import Constant
from dse.evaluators.networks.packing import pack, unpack
from dse.evaluators.networks.reading import Reading, named_in_errors, read_network
from dse.evaluators.networks.refusals import Refused
from dse.evaluators.perception.architecture import MAX_PARAMETERS, SIZES, Training
from dse.evaluators.timing.designs import Outline
from dse.evaluators.timing.real_inputs import RealInputs, read_test_set, within
from dse.evaluators.timing.sources import dense_chain, quantised, without_scaling
from dse.evaluators.timing.stages import RANDOM_NETWORK
from dse.search_spaces.cpu_tiling.settings import Settings

INTEGER = "integer"
_QUANTISE = Stage("dse.evaluators.timing.sources:quantised")
_TRAIN = Stage("dse.evaluators.perception.training:train")
_SCANS = Stage("dse.evaluators.timing.real_inputs:estimators_scans")


@dataclass(frozen=True)
class Form:
    """The network in one kind of numbers."""

    network: Call
    outline: Outline


@dataclass(frozen=True)
class Subject:
    form: Form
    real: RealInputs | Call
    graph: Graph
    """Without weights, unless it is a user's own."""

    reading: Reading | None = None
    passes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def inputs_are_known(self) -> bool:
        return isinstance(self.real, Call) or bool(self.real)

    @property
    def has_labels(self) -> bool:
        return not isinstance(self.real, Call) and "labels" in self.real

    @property
    def can_be_quantised(self) -> bool:
        in_floats = all(self.graph.nodes[index].result.is_float for index in self.graph.layers)
        in_full = all(node.result.is_float for node in self.graph.nodes if not node.operands)
        has_cases = isinstance(self.real, Call) or "cases" in self.real
        return bool(in_floats and in_full and has_cases and self.form.outline.layers)

    def form_of(self, design: Design) -> Form:
        return self._quantised if design.get("arithmetic") == INTEGER else self.form

    @cached_property
    def _quantised(self) -> Form:
        if self.graph.has_weights and not isinstance(self.real, Call):
            network = quantised(pack(self.graph), self.real)
            return Form(_given(network), Outline.of(unpack(network)))
        return Form(_QUANTISE(self.form.network, self.real), _integer_outline(self.graph))

    @property
    def identity(self) -> dict[str, Any]:
        real = None if isinstance(self.real, Call) else self.real
        return {"the network": self.form.network.args, "the test set": real}


def _integer_outline(graph: Graph) -> Outline:
    """It depends on no weight, so any will do for a network that is not yet trained."""
    constants = {index: node for index, node in enumerate(graph.nodes) if isinstance(node.operator, Constant)}
    weights = {index: np.full(node.shape, 0.01, np.float32) for index, node in constants.items()}
    inputs = [np.ones((1, *graph.nodes[index].shape), np.float32) for index in graph.inputs]
    return Outline.of(quantise(replace(graph, weights={**weights, **graph.weights}), inputs))


def open_subject(settings: Settings, folder: Path) -> Subject:
    if settings.network:
        return _own(settings, folder)
    if settings.perception:
        lidar = Lidar()
        architecture = SIZES[settings.perception.size]
        graph = architecture.chain(lidar.beams).graph
        network = _TRAIN(settings.perception.component, architecture, lidar, Training(), 0, [None])["network"]
        default: RealInputs | Call = _SCANS(lidar)
    else:
        assert settings.layers
        graph = dense_chain(settings.layers).graph
        network = RANDOM_NETWORK(settings.layers)
        default = within(graph, -1, 1)  # its weights are drawn for such inputs
    return Subject(Form(network, _outline(graph)), _stated(settings, folder, graph) or default, graph)


def _own(settings: Settings, folder: Path) -> Subject:
    assert settings.network
    weights = folder / settings.weights if settings.weights else None
    reading = read_network(folder / settings.network, settings.input_shape, weights)
    graph = reading.graph
    low, high = -np.inf, np.inf
    with named_in_errors(reading.name):
        if not graph.has_weights:
            raise InputError("a C kernel needs its weights; name their file as settings.weights")
        if chain := _chain(graph, required=not settings.normalise):
            scaling = chain.scaling
            bounds = np.array([scaling.low, scaling.high])
            if not settings.normalise:
                graph = without_scaling(chain).graph
                bounds = np.sort((bounds - scaling.mean) / scaling.range, axis=0)
            low, high = bounds
        outline = _outline(graph)
    real = _stated(settings, folder, graph) or within(graph, low, high)
    return Subject(Form(_given(pack(graph)), outline), real, graph, reading, reading.passes)


def _chain(graph: Graph, required: bool) -> Chain | None:
    """Only a chain's bounds and scaling can be told from its layers."""
    try:
        return as_chain(graph, "normalise = false")
    except Refused:
        if required:
            raise
        return None


def _stated(settings: Settings, folder: Path, graph: Graph) -> RealInputs:
    if settings.test_set:
        return read_test_set(folder / settings.test_set, graph)
    return within(graph, *settings.input_range) if settings.input_range else RealInputs()


def _outline(graph: Graph) -> Outline:
    if graph.parameters > MAX_PARAMETERS:
        raise InputError(f"the network has {graph.parameters:,} parameters; the limit is {MAX_PARAMETERS:,}")
    return Outline.of(graph)


@partial(Stage, reuse="never", in_driver=True, label="network")
def _given(network: bytes) -> bytes:
    return network
