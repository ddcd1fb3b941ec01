"""A measured profile of a GPU, and the latency model fitted to it."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from dse.analysis.pwcet import analyse_trace
from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.core.nesting import parse_json
from dse.core.schema import Schema, parse
from dse.core.tables import read_text
from dse.core.unproven import Unproven
from dse.evaluators.gpu.device import Device
from dse.evaluators.gpu.latency import model_latency
from dse.evaluators.gpu.profiler import MOST_KEPT, TICKS_IN_A_MS
from dse.evaluators.gpu.workload import Layer, Workload
from dse.evaluators.timing.deadlines import Figure, bound_of

_FITTED = ("launch_us", "fp32_efficiency", "fp16_efficiency", "bandwidth_efficiency")


class Times(Schema):
    runs: PositiveInt
    median_ms: PositiveFloat
    p99_ms: PositiveFloat
    max_ms: PositiveFloat
    trace: str = ""
    """The first times, from `profiler.packed_trace`. Profiles of 0.2.0 have none."""

    @field_validator("trace")
    @classmethod
    def _check_trace(cls, trace: str) -> str:
        if trace:
            _unpacked(trace)
        return trace

    def bound_ms(self, probability: float) -> Figure:
        if not self.trace:
            return Unproven("the profile holds no samples to bound; run dse profile-gpu again", self.max_ms)
        return bound_of(analyse_trace(_unpacked(self.trace), probability), self.max_ms)


def _unpacked(trace: str) -> Floats:
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(base64.b64decode(trace), 4 * MOST_KEPT + 1)
    except (ValueError, zlib.error):
        data = b""
    if not data or not unpacker.eof or len(data) % 4:
        raise ValueError("the times cannot be unpacked")
    return np.frombuffer(data, "<u4") / TICKS_IN_A_MS


class Entry(Schema):
    workload: str
    asked_sms: PositiveInt
    sms: PositiveInt
    alone: Times
    shared: Times | None = None
    """With the other workloads running on the remaining SMs."""

    energy_mj: NonNegativeFloat | None = None
    """Of one inference alone, above the idle power."""


class Profiled(Schema):
    layers: tuple[Layer, ...] = Field(min_length=1)
    batch: PositiveInt
    half: bool
    weight_bytes: PositiveInt
    name: str = ""

    @property
    def workload(self) -> Workload:
        return Workload(self.layers, self.batch, self.half, self.weight_bytes)


class Profile(Schema):
    format: Literal[1]
    provenance: dict[str, Any]
    sms: PositiveInt
    idle_w: NonNegativeFloat | None = None
    workloads: dict[str, Profiled]
    entries: tuple[Entry, ...] = Field(min_length=1)


def read_profile(file: Path, device: Device) -> Profile:
    try:
        profile = parse(Profile, parse_json(read_text(file)))
    except InputError as error:
        raise InputError(f"{file.name} is not a profile from dse profile-gpu: {error}") from None
    if profile.sms != device.sms:
        raise InputError(f"{file.name} is of a GPU with {profile.sms} SMs, but the study's device has {device.sms}")
    if missing := {entry.workload for entry in profile.entries} - profile.workloads.keys():
        raise InputError(f"{file.name} has entries for a workload that it lacks: {missing.pop()}")
    return profile


def fitted(device: Device, profile: Profile, entries: Sequence[Entry] | None = None) -> Device:
    """The device with its launch cost and efficiencies fitted to the medians alone, by least squares on logarithms.
    A weak pull towards the assumed values holds those that the entries say nothing about."""
    from scipy.optimize import least_squares

    workloads = {key: each.workload for key, each in profile.workloads.items()}
    assumed = np.log([max(getattr(device, name), 1e-3) for name in _FITTED])

    def changed(logarithms: Any) -> Device:
        return device.model_copy(update=dict(zip(_FITTED, np.exp(logarithms).tolist(), strict=True)))

    def residuals(logarithms: Any) -> Any:
        ratios = _ratios(changed(logarithms), workloads, entries or profile.entries)
        return np.concatenate([np.log(ratios), 0.02 * (logarithms - assumed)])

    result = changed(least_squares(residuals, assumed, diff_step=1e-3).x)
    return result if profile.idle_w is None else result.model_copy(update={"idle_w": profile.idle_w})


def held_out_errors(device: Device, profile: Profile) -> list[float]:
    """Each entry's relative error under a fit that saw neither its workload nor its number of SMs."""
    workloads = {key: each.workload for key, each in profile.workloads.items()}
    errors = []
    counts = sorted({entry.sms for entry in profile.entries})
    for key in workloads:
        for unseen in (counts[::2], counts[1::2]):
            seen = [entry for entry in profile.entries if entry.workload != key and entry.sms not in unseen]
            tested = [entry for entry in profile.entries if entry.workload == key and entry.sms in unseen]
            if seen and tested:
                errors += np.abs(_ratios(fitted(device, profile, seen), workloads, tested) - 1).tolist()
    return errors


def _ratios(device: Device, workloads: Mapping[str, Workload], entries: Sequence[Entry]) -> Any:
    return np.array([model_latency(workloads[e.workload], device, e.sms, 1).total / e.alone.median_ms for e in entries])
