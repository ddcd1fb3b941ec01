"""The parts of a report that any study of a GPU has: a design's layout, and the standing of the model."""

import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dse.analysis.findings import Findings
from dse.core.parameters import Design
from dse.core.problem import Compute
from dse.core.section import Grid, Section
from dse.core.trial import Trial
from dse.core.unproven import as_unproven
from dse.evaluators.driving.trajectories import trajectory_evidence
from dse.evaluators.gpu.platform import Platform
from dse.evaluators.gpu.profile import held_out_errors
from dse.evaluators.gpu.response import Response


def layout_evidence(platform: Platform, result: Findings, trial: Trial, compute: Compute) -> list[Section]:
    """An evaluation's own responses, where it kept them, include those on the CPU."""
    kept: dict[str, Any] = next(
        (each["responses"] for each in result.evidence(trial) if each and "responses" in each), {}
    )
    responses = {name: _stored_response(fields) for name, fields in kept.items()} or platform.responses(trial.design)
    layout = Section("Layout", tables=[layout_grid(platform, trial.design, responses)])
    return [layout, *trajectory_evidence(platform.driving, result, trial, compute)]


def _stored_response(fields: dict[str, Any]) -> Response:
    return replace(Response(**fields), unproven=as_unproven(fields.get("unproven")))


def layout_grid(platform: Platform, design: Design, responses: Mapping[str, Response], caption: str = "") -> Grid:
    places = {
        t.name: f"{number}: {p.share}" for number, p in enumerate(platform.partitions(design), 1) for t in p.tenants
    }
    rows = [
        [
            name,
            places.get(name, "CPU"),
            *(
                f"{ms:.3g}"
                for ms in (r.service_ms, r.queue_ms + r.slices_ms, platform.tenant(name, design).deadline_ms)
            ),
            f"{r.load:.0%}",
            r.bound,
            _standing(r),
        ]
        for name, r in responses.items()
    ]
    columns = ["tenant", "partition", "inference (ms)", "longest wait (ms)", "deadline (ms)", "load", "bound by"]
    return Grid([*columns, "inference time is"], rows, caption)


def _standing(response: Response) -> str:
    basis = "measured" if response.measured else "modelled"
    return f"{basis}; the response is unproven" if response.unproven else basis


def model_section(platform: Platform) -> Section:
    device = platform.gpu.device
    profile = platform.profile
    text = [
        f"Device {platform.settings.device}: {device.sms} SMs. A layer takes {device.launch_us:.3g} µs to launch, "
        f"and then the longer of its waves of blocks, at {device.fp16_efficiency:.0%} of the FP16 peak or "
        f"{device.fp32_efficiency:.0%} of the FP32 peak, and its traffic, at {device.bandwidth_efficiency:.0%} of the "
        "bandwidth."
    ]
    if not profile:
        return Section("The GPU model", [*text, "These constants are assumed. dse profile-gpu measures a real GPU."])
    text.append(
        "These constants are fitted to a profile: " + ", ".join(f"{k} {v}" for k, v in profile.provenance.items()) + "."
    )
    if errors := held_out_errors(platform.nominal, profile):
        text.append(
            f"On {len(errors)} measurements whose network and partition the fit had not seen, the model's median error "
            f"is {statistics.median(errors):.1%} and its largest {max(errors):.1%}."
        )
    return Section("The GPU model", text)
