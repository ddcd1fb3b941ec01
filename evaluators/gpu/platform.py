"""The GPU, its tenants and the closed loop, and what a design makes of them."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.metric import Metric
from dse.core.parameters import Design, narrowed
from dse.core.space import DesignKey, design_key
from dse.core.values import value_of
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.driving.stages import DRIVING_ASSUMPTIONS, DrivingStages
from dse.evaluators.energy.technology import find_technology
from dse.evaluators.gpu.deployment import deployment_files
from dse.evaluators.gpu.device import find_device
from dse.evaluators.gpu.profile import read_profile
from dse.evaluators.gpu.response import Gpu, Partition, Response, Tenant
from dse.evaluators.gpu.settings import GpuSettings, Periodic
from dse.evaluators.gpu.splits import Groups, Splits
from dse.evaluators.gpu.workload import Workload, workload_of
from dse.evaluators.networks.reading import Reading, named_in_errors, read_network
from dse.evaluators.networks.summary import describe
from dse.evaluators.perception.own_networks import OwnNetwork
from dse.evaluators.timing.deadlines import Figure, resting_on
from dse.study.definition import Study
from dse.study.own_function import OwnFunction

_WITHOUT_A_BOUND = (
    "A bound needs a quiet machine, and more samples or a larger probability: dse profile-gpu --seconds and "
    "settings.profile_probability for the GPU, settings.cpu.sampling for a CPU. To accept the measured maximum times a "
    "margin of your own instead, state settings.observed_max_margin."
)
DEADLINE_USE = Metric(
    "deadline_use",
    "",
    "modelled",
    "the largest response over its deadline, or load of a core or partition.",
    combine="max",
    if_unproven=_WITHOUT_A_BOUND,
)
_DELAY_GRID_MS = 0.25  # delays are rounded up to this, so that designs which differ by less share one simulation


class Platform:
    def __init__(
        self,
        settings: GpuSettings,
        study: Study,
        sizes: Mapping[str, Any],
        first: Sequence[str] = (),
        on_cpu: Sequence[str] = (),
    ) -> None:
        """`sizes` has the defaults of the estimators' parameters. `first` names tenants that a subclass adds, and
        `on_cpu` those that may run on the CPU instead."""
        own = {name: study.parameters.get(name, sizes[name]) for name in COMPONENTS}
        try:
            self.driving = DrivingStages(study.model_copy(update={"settings": settings.driving, "parameters": own}))
        except InputError as error:
            raise InputError(str(error).replace("settings", "settings.driving", 1)) from None
        if not self.driving.candidates.is_the_papers or self.driving.modules:
            raise InputError("settings.driving: on a GPU, each estimate has a network of its own, and none is a module")
        self.settings = settings
        self.nominal = find_device(settings.device, study.folder)
        self.technology = find_technology(settings.technology, study.folder)
        self.profile = read_profile(study.folder / settings.profile, self.nominal) if settings.profile else None
        self.gpu = Gpu(
            self.nominal, self.technology, self.profile, settings.profile_probability, settings.observed_max_margin
        )
        self._tenants_read: dict[str, Imported] = {}
        self.others: dict[str, Tenant] = {}
        for tenant in settings.tenants:
            reading = read_network(study.folder / tenant.network, tenant.input_shape)
            self._tenants_read[str(tenant.network)] = describe(reading)
            self.others[tenant.name] = tenant_of(tenant.name, _workload(reading), tenant)
        self.splits = Splits(self.nominal, [*first, *self.others, *COMPONENTS], on_cpu)
        self.estimator = cache(self._estimator)
        self._responses = lru_cache(maxsize=4096)(self._respond)

    @property
    def identity(self) -> dict[str, Any]:
        hardware = [self.nominal, self.profile, self.technology]
        return {**self.driving.identity, "the device or its profile": hardware, "a tenant": self.others}

    @property
    def imported(self) -> dict[str, Imported]:
        return self._tenants_read | self.driving.imported

    @property
    def assumptions(self) -> dict[str, str]:
        constants = "fitted to a profile" if self.profile else "assumed, not measured"
        return {
            **DRIVING_ASSUMPTIONS,
            "GPU": f"Launches, waves and bandwidth for each layer, with constants {constants}. Tenants of a partition "
            "run whole inferences in order of arrival, and every estimate has its worst delay all the time.",
            **({"Deadlines": self.deadline_rule} if self.has_measured_times else {}),
            "Power": "Counted operations and bytes times a technology table, plus idle power and that of busy SMs.",
        }

    @property
    def has_measured_times(self) -> bool:
        return self.profile is not None

    @property
    def deadline_rule(self) -> str:
        if margin := self.settings.observed_max_margin:
            return f"A measured time counts as the longest seen times {margin:g}, which is no bound."
        return "A measured time counts as its statistical bound. Without one, its deadline is unproven."

    def parameters(self) -> dict[str, dict[str, Any]]:
        return {**{name: {"ordered": sizes} for name, sizes in self.driving.sizes.items()}, **self.splits.parameters()}

    def parameters_within(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Narrowed by a study's own entries. Those for the estimators' sizes have been taken in already."""
        return narrowed(self.parameters(), {name: spec for name, spec in given.items() if name not in COMPONENTS})

    def tenant(self, name: str, design: Design) -> Tenant:
        return self.others[name] if name in self.others else self.estimator(name, design[name])

    def _estimator(self, component: str, size: Any) -> Tenant:
        network = self.driving.candidates.of_size(size)
        settings = self.driving.settings
        assert not isinstance(network, OwnFunction)
        if not isinstance(network, OwnNetwork):
            workload = workload_of(network.chain(settings.lidar.beams).graph)
        elif network.reading:
            workload = _workload(network.reading)
        else:
            raise InputError(f"the GPU's latency model needs a network's graph, but {network.refusal}")
        return Tenant(
            component,
            workload,
            self.driving.candidates.timing(component, {}).period_ms,
            self.settings.estimator_deadline_ms,
        )

    def every_tenant(self) -> list[Tenant]:
        """All that a design could hold."""
        sizes = self.driving.sizes.items()
        return [*self.others.values(), *(self.estimator(name, size) for name, own in sizes for size in own)]

    def partitions(self, design: Design, groups: Groups | None = None) -> list[Partition]:
        groups = groups or self.splits.groups(design) or []
        return [Partition(share, tuple(self.tenant(name, design) for name in names)) for share, names in groups]

    def valid(self, design: Design) -> bool:
        groups = self.splits.groups(design)
        return groups is not None and self.gpu.holds(self.partitions(design, groups))

    def responses(self, design: Design) -> dict[str, Response]:
        """Of the tenants on the GPU."""
        return self._responses(design_key(design))

    def _respond(self, key: DesignKey) -> dict[str, Response]:
        return self.gpu.respond(self.partitions({name: value_of(value) for name, value in key}))

    def power_w(self, design: Design) -> float:
        return self.gpu.device.idle_w + sum(response.power_w for response in self.responses(design).values())

    def deadline_use(self, design: Design, responses: Mapping[str, Response]) -> Figure:
        """Above 1 if a deadline can be missed, or work arrives faster than it is done."""
        uses = (max(r.total_ms / self.tenant(name, design).deadline_ms, r.load) for name, r in responses.items())
        refusals = dict.fromkeys(response.unproven for response in responses.values())  # one for each queue
        return resting_on(round(max(uses, default=0), 6), refusals)

    def timings(self, delays_ms: Mapping[str, float]) -> list[dict[str, float]]:
        """A delay in the settings, such as the sensor's own, comes on top."""
        given = [self.driving.candidates.timing(component, {}) for component in COMPONENTS]
        grid = [math.ceil(delays_ms[component] / _DELAY_GRID_MS) * _DELAY_GRID_MS for component in COMPONENTS]
        return [
            {"delay_ms": t.delay_ms + delay, "period_ms": t.period_ms} for t, delay in zip(given, grid, strict=True)
        ]

    def deployment(self, design: Design) -> dict[str, bytes]:
        return deployment_files(self.nominal, self.partitions(design))


def response_metric(name: str) -> Metric:
    description = "at worst, from its input to its answer: queueing, other guests' time slices, and the inference."
    return Metric(f"{name}_response_ms", "ms", "modelled", description, combine="max", if_unproven=_WITHOUT_A_BOUND)


def tenant_of(name: str, workload: Workload, periodic: Periodic) -> Tenant:
    run = workload.as_run(periodic.batch, periodic.precision == "fp16")
    return Tenant(name, run, periodic.period_ms, periodic.deadline_ms or periodic.period_ms)


def _workload(reading: Reading) -> Workload:
    with named_in_errors(reading.name):
        return workload_of(reading.graph)
