"""How long tenants wait and what they draw, on a GPU that is split between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from dse.core.unproven import Unproven
from dse.evaluators.energy.technology import FP32, Technology, Width
from dse.evaluators.gpu.device import Device, Share
from dse.evaluators.gpu.latency import model_latency
from dse.evaluators.gpu.profile import Profile, Times, fitted
from dse.evaluators.gpu.workload import Workload
from dse.evaluators.timing.deadlines import Figure, deadline_time, least, resting_on

_BUSY_SHARE = 0.5  # of the power above idle, what busy SMs draw whatever they compute


@dataclass(frozen=True)
class Tenant:
    name: str
    workload: Workload
    period_ms: float
    deadline_ms: float


@dataclass(frozen=True)
class Partition:
    share: Share
    tenants: tuple[Tenant, ...]


@dataclass(frozen=True)
class Response:
    """The worst case, in milliseconds."""

    service_ms: float
    queue_ms: float
    slices_ms: float  # waiting for other guests' turns
    load: float  # the share of the time for which its core or partition is busy
    bound: str
    measured: bool
    power_w: float
    unproven: Unproven | None = None
    """Set if a tenant of its core or partition has no bound. The times are then the least that they could be."""

    @property
    def total_ms(self) -> float:
        return self.service_ms + self.queue_ms + self.slices_ms


class _Run(NamedTuple):
    service_ms: Figure
    bound: str
    measured: bool
    energy_mj: float


def refusal_among(services_ms: Sequence[Figure]) -> Unproven | None:
    """Tenants that queue for one another have no worst case while one of them has none."""
    whole = resting_on(sum(map(least, services_ms)), services_ms)
    return whole if isinstance(whole, Unproven) else None


def queued(services_ms: Sequence[float], periods_ms: Sequence[float]) -> tuple[list[float], float]:
    """Each tenant's longest wait and the load, where whole inferences run in the order of arrival. While the load is
    at most 1, none finds more than one of each other tenant ahead."""
    load = sum(service / period for service, period in zip(services_ms, periods_ms, strict=True))
    return [max(sum(services_ms) - service, 0) for service in services_ms], load


class Gpu:
    def __init__(
        self,
        device: Device,
        technology: Technology,
        profile: Profile | None = None,
        probability: float = 1e-9,
        margin: float | None = None,
    ) -> None:
        """`probability` and `margin` are for the profile's times."""
        self.device = fitted(device, profile) if profile else device
        self._technology = technology
        self._entries = {(entry.workload, entry.sms): entry for entry in profile.entries} if profile else {}
        self._probability = probability
        self._margin = margin
        self._measured_ms = cache(self._time_for_deadlines)
        self._work_mj = cache(self._count_work_mj)

    def holds(self, partitions: Sequence[Partition]) -> bool:
        """Whether the memory fits. SM partitions are one process, and share the device's."""
        needs = [sum(tenant.workload.memory_mib for tenant in partition.tenants) for partition in partitions]
        if partitions and partitions[0].share.kind == "sm":
            needs = [sum(needs)] * len(needs)
        return all(
            need + self.device.context_mib <= p.share.memory_mib for need, p in zip(needs, partitions, strict=True)
        )

    def respond(self, partitions: Sequence[Partition]) -> dict[str, Response]:
        """SM partitions share the bandwidth by their SMs, counting each of the others while it waits for memory."""
        drawn = [p.share.sms * self._memory_duty(p) for p in partitions]
        responses = {}
        for partition, own in zip(partitions, drawn, strict=True):
            share = partition.share
            tenants = partition.tenants
            bandwidth = share.bandwidth or round(share.sms / (share.sms + sum(drawn) - own), 3)
            runs = [self._run(tenant.workload, share, bandwidth, len(partitions) > 1) for tenant in tenants]
            services = [least(run.service_ms) for run in runs]
            unproven = refusal_among([run.service_ms for run in runs])
            waits, load = queued(services, [tenant.period_ms for tenant in tenants])
            slice_ms = self.device.vgpu.slice_ms if self.device.vgpu else 1
            turns = math.ceil(sum(services) / slice_ms)  # each of which may have just been missed
            for tenant, run, service, wait in zip(tenants, runs, services, waits, strict=True):
                times = service, wait, turns * slice_ms * (1 / share.time - 1), load / share.time
                responses[tenant.name] = Response(
                    *times, run.bound, run.measured, run.energy_mj / tenant.period_ms, unproven
                )
        return responses

    def _memory_duty(self, partition: Partition) -> float:
        latencies = ((model_latency(t.workload, self.device, partition.share.sms, 1), t) for t in partition.tenants)
        return min(sum(latency.memory / tenant.period_ms for latency, tenant in latencies), 1)

    def _run(self, workload: Workload, share: Share, bandwidth: float, shared: bool) -> _Run:
        device = self.device
        latency = model_latency(workload, self.device, share.sms, bandwidth)
        busy_w = _BUSY_SHARE * (device.power_w - device.idle_w) * share.sms / device.sms
        energy_mj = self._work_mj(workload) + busy_w * latency.total
        entry = self._entries.get((workload.key, share.sms)) if share.kind != "mig" else None
        if not entry:
            return _Run(latency.total, latency.bound, False, energy_mj)
        times = entry.shared if entry.shared and shared and share.kind == "sm" else entry.alone
        if entry.energy_mj is not None:
            energy_mj = entry.energy_mj
        return _Run(self._measured_ms(times), latency.bound, True, energy_mj)

    def _time_for_deadlines(self, times: Times) -> Figure:
        return deadline_time(lambda: times.bound_ms(self._probability), times.max_ms, self._margin)

    def _count_work_mj(self, workload: Workload) -> float:
        each = self._technology.multiply_add_pj(Width(11, 5) if workload.half else FP32, FP32)
        traffic = self._technology.dram_pj(sum(map(workload.traffic_bytes, workload.layers)))
        return (workload.multiply_adds * each + traffic) / 1e9
