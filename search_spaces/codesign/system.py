"""The whole computer: estimators on a CPU core or the GPU, and a protected detector on the GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic import Field, PositiveFloat

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.parameters import Design
from dse.core.schema import Schema, parse
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.codegen.choices import STORAGE_BYTES
from dse.evaluators.detection_bench.settings import BenchSettings
from dse.evaluators.detection_bench.stages import Bench
from dse.evaluators.energy.accelerator import replica_energy
from dse.evaluators.gpu.platform import Platform, tenant_of
from dse.evaluators.gpu.response import Response, Tenant, queued, refusal_among
from dse.evaluators.gpu.settings import GpuSettings, Periodic
from dse.evaluators.gpu.splits import CPU
from dse.evaluators.gpu.workload import workload_of
from dse.evaluators.perception.architecture import Architecture
from dse.evaluators.redundancy.system import System, system_of
from dse.evaluators.timing.deadlines import Figure, deadline_time, least, resting_on
from dse.evaluators.timing.designs import Outline
from dse.evaluators.timing.measurement import LONGER_SEED, Sampling
from dse.evaluators.timing.stages import KernelStages
from dse.evaluators.timing.target import Target, Toolchain
from dse.study.definition import Study

DETECTOR = "detector"
TILING = ("lanes", "neurons", "level")
_SIZES = dict.fromkeys(COMPONENTS, ("a", "b", "c", "e"))
_QUANTISE = Stage("dse.evaluators.timing.sources:as_stored")


class Cpu(Schema):
    target: Target = Target()
    sampling: Sampling = Sampling(runs=200, max_s=0.2)
    slowdown: PositiveFloat = 1.0  # how much longer the vehicle's core takes than the one that is timed
    busy_w: PositiveFloat = 1.5


class Settings(GpuSettings):
    detector: Periodic = Periodic()
    detection: dict[str, Any] = Field(default_factory=dict)
    cpu: Cpu = Cpu()


class Computer(Platform):
    def __init__(self, settings: Settings, study: Study) -> None:
        if any(tenant.name == DETECTOR for tenant in settings.tenants):
            raise InputError(f"settings.tenants: the name {DETECTOR} is taken")
        super().__init__(settings, study, _SIZES, first=[DETECTOR], on_cpu=COMPONENTS)
        if self.driving.files:
            raise InputError("settings.driving.sizes: codesign takes architectures to train, not trained networks")
        detection = {"technology": settings.technology, **settings.detection}
        self.bench = Bench(parse(BenchSettings, detection, "settings.detection"), study)
        self.cpu = settings.cpu
        self.toolchain = Toolchain(settings.cpu.target, study.folder)
        self._detector = tenant_of(DETECTOR, workload_of(self.bench.graph), settings.detector)
        self._first_seed = study.search.seeds[0]
        self._longer_s = study.search.longer_sampling_s
        self._as_run = cache(self._tenant_as_run)
        beams = self.driving.settings.lidar.beams
        self._outline = cache(lambda architecture: Outline.of(architecture.chain(beams).graph))
        self._replica_w = cache(self._count_replica_w)

    @property
    def identity(self) -> dict[str, Any]:
        return {**super().identity, **self.bench.identity, **self.toolchain.identity}

    @property
    def imported(self) -> dict[str, Imported]:
        return super().imported | self.bench.imported

    @property
    def has_measured_times(self) -> bool:
        return True

    def parameters(self) -> dict[str, dict[str, Any]]:
        specs = super().parameters()
        for component in COMPONENTS:
            tilings = [self.toolchain.host.lanes, (1, 2, 4, 8), ("O0", "O1", "O2")]
            specs[f"{component}_precision"] = {"ordered": sorted(STORAGE_BYTES, key=STORAGE_BYTES.__getitem__)}
            for name, values in zip(TILING, tilings, strict=True):
                specs[f"{component}_{name}"] = {"ordered": list(values), "when": {f"{component}_place": [CPU]}}
        specs["scheme"] = {"choices": ["trust", "unprotected", "lockstep", "triple"]}
        specs["replica"] = {"ordered": ["fp8", "int8", "fp11", "fp13", "bf16"], "when": {"scheme": ["trust"]}}
        return specs

    def tenant(self, name: str, design: Design) -> Tenant:
        if name == DETECTOR:
            return self._as_run(name, design["scheme"], "")
        if name in self.others:
            return self.others[name]
        return self._as_run(name, design[name], design[f"{name}_precision"])

    def _tenant_as_run(self, name: str, choice: Any, precision: Any) -> Tenant:
        """The GPU runs the primary and its identical copies. TRUST's replica is an accelerator of its own."""
        if name == DETECTOR:
            system = self.redundancy({"scheme": choice})
            workload = self._detector.workload
            copies = 1 if system.replica else len(system.accelerators)
            return replace(self._detector, workload=replace(workload, batch=workload.batch * copies))
        tenant = self.estimator(name, choice)
        return replace(tenant, workload=replace(tenant.workload, weight_bytes=STORAGE_BYTES[precision]))

    def every_tenant(self) -> list[Tenant]:
        schemes = [self.tenant(DETECTOR, {"scheme": scheme}) for scheme in ("triple", "lockstep", "trust")]
        return [*schemes, *super().every_tenant()]

    def redundancy(self, design: Mapping[str, Any]) -> System:
        return system_of({**design, "primary": "fp16" if self._detector.workload.half else "fp32"})

    def power_w(self, design: Design) -> float:
        """Without the CPU."""
        return super().power_w(design) + self._replica_w(self.redundancy(design))

    def _count_replica_w(self, system: System) -> float:
        frame_pj = replica_energy(self.bench.graph, system, self.bench.settings.array, self.bench.technology)
        return frame_pj * self._detector.workload.batch / 1e9 / self._detector.period_ms

    def kernels(self, design: Design, seed: int | None = None) -> dict[str, KernelStages]:
        """Of the estimators on the CPU. Time does not depend on the weights, so one seed's serve for all."""
        if seed is None:
            seed = self._first_seed
        driving = self.driving
        kernels = {}
        for component in COMPONENTS:
            if design[f"{component}_place"] != CPU:
                continue
            architecture = driving.candidates.of_size(design[component])
            assert isinstance(architecture, Architecture)
            network = driving.train(component, str(design[component]), seed)["network"]
            choices = {name: design[f"{component}_{name}"] for name in TILING}
            choices |= {
                "layout": "panels",
                "unroll": 2,
                "fused": self.toolchain.host.fma,
                "storage": design[f"{component}_precision"],
            }
            outline = self._outline(architecture)
            kernels[component] = KernelStages(self.toolchain, network, outline, choices)
        return kernels

    def schedule(self, design: Design, seed: int, samples: int | None = None) -> Call:
        """Gives `responses` of the CPU's tenants, their `memory_kb`, and the estimators' `timings`. With `samples`,
        from a longer measurement."""
        sampling = self.cpu.sampling
        if samples:
            sampling = sampling.longer(samples, self._longer_s)
            seed = LONGER_SEED
        measured = {
            name: (kernel.verified()["memory_kb"], kernel.timed(sampling, seed))
            for name, kernel in self.kernels(design).items()
        }
        function = partial(self._schedule, design)
        return Stage(function, "never", in_driver=True, label="schedule", identity=f"schedule {design}")(measured)

    def _on_cpu(self, design: Design, timed: Mapping[str, Mapping[str, Any]]) -> dict[str, Response]:
        """The time that counts for deadlines sets the delay, and the warm time the energy."""
        slowdown = self.cpu.slowdown
        worst = list(map(self._time_for_deadlines, timed.values()))
        services = [least(each) * slowdown for each in worst]
        periods = [self.tenant(name, design).period_ms for name in timed]
        waits, load = queued(services, periods)
        responses = {}
        for name, service, wait, period in zip(timed, services, waits, periods, strict=True):
            power_w = self.cpu.busy_w * timed[name]["time_us"] * slowdown / 1000 / period
            responses[name] = Response(service, wait, 0, load, "the core", slowdown == 1, power_w, refusal_among(worst))
        return responses

    def _time_for_deadlines(self, times: Mapping[str, Any]) -> Figure:
        return deadline_time(
            lambda: times["wcet_ms"], times["observed_max_us"] / 1000, self.settings.observed_max_margin
        )

    def _schedule(self, design: Design, measured: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        on_cpu = self._on_cpu(design, {name: times for name, (_, times) in measured.items()})
        responses = {**self.responses(design), **on_cpu}
        stored = sum(self.tenant(name, design).workload.stored_bytes for name in self.responses(design))
        metrics = {
            "deadline_use": self.deadline_use(design, responses),
            "power_w": round(self.power_w(design) + sum(response.power_w for response in on_cpu.values()), 4),
            "memory_kb": round(stored / 1000 + sum(memory for memory, _ in measured.values()), 3),
            **{f"{name}_response_ms": resting_on(r.total_ms, [r.unproven]) for name, r in responses.items()},
            "evidence": {"responses": {name: vars(response) for name, response in responses.items()}},
        }
        return {"metrics": metrics, "timings": self.timings({name: r.total_ms for name, r in responses.items()})}

    def networks(self, design: Design, seed: int) -> list[Call]:
        trained = zip(COMPONENTS, self.driving.networks(design, seed), strict=True)
        return [_QUANTISE(network, design[f"{component}_precision"]) for component, network in trained]

    def stages(self, design: Design, seed: int, samples: int | None = None) -> list[Call]:
        """After a longer measurement the car drives again, since a bound makes its estimates later."""
        schedule = self.schedule(design, seed, samples)
        drive = self.driving.drive_with(self.networks(design, seed), schedule["timings"], seed)
        return [schedule["metrics"], drive, _detection_errors(self.bench.judge(self.redundancy(design), seed))]

    def drive_elsewhere(self, design: Design, seed: int) -> Call:
        return self.driving.drive_elsewhere(self.networks(design, seed), self.schedule(design, seed)["timings"], seed)

    def files(self, design: Design, seed: int) -> dict[str, Any]:
        files: dict[str, Any] = {**self.deployment(design), **self.driving.as_onnx(self.networks(design, seed))}
        for component, kernel in self.kernels(design, seed).items():
            files |= kernel.files(component)
        return files


@partial(Stage, reuse="never", in_driver=True, label="detection errors")
def _detection_errors(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {"errors_per_frame": metrics["errors_per_frame"]}
