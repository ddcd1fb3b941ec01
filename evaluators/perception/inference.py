"""Run networks by the fast pass where they allow it, and otherwise by their format's runtime."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from dse.core.arrays import Floats, Mask
from dse.core.errors import InputError
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.networks.packing import unpack
from dse.evaluators.networks.refusals import Refused
from dse.evaluators.perception.fast_pass import FastNetworks
from dse.evaluators.perception.runtimes import FileNetwork, RunnableFile, Wiring
from dse.evaluators.perception.samples import Sampler, Tracks

AnyNetwork: TypeAlias = bytes | RunnableFile  # bytes are a packed graph that the fast pass can run
Outputs: TypeAlias = Sequence[str]  # what a network gives, in order
Errors: TypeAlias = dict[str, float]  # the mean squared error of each output

_HELD_OUT = 8192
_HELD_OUT_STREAM = 2


class Networks(Protocol):
    reach_m: float
    """The range beyond which none of them can tell one reading from another."""

    outputs: int
    """Of all together."""

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        """Fill `out[output, car]` from `scans[car, beam]`, for the wanted networks only."""


class _Mixed:
    def __init__(self, networks: Sequence[AnyNetwork], beams: int) -> None:
        self._parts: list[Networks] = [
            FastNetworks([unpack(n)]) if isinstance(n, bytes) else FileNetwork(n, beams) for n in networks
        ]
        self.reach_m = max(part.reach_m for part in self._parts)
        self.outputs = sum(part.outputs for part in self._parts)

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        row = 0
        for i, part in enumerate(self._parts):
            part.estimate(scans, wanted[i : i + 1], out[row : row + part.outputs])
            row += part.outputs


def open_networks(networks: Sequence[AnyNetwork], beams: int) -> Networks:
    packed = [network for network in networks if isinstance(network, bytes)]
    return FastNetworks(list(map(unpack, packed))) if len(packed) == len(networks) else _Mixed(networks, beams)


def held_out_errors(networks: Sequence[tuple[AnyNetwork, Outputs]], lidar: Lidar, tracks: Tracks) -> list[Errors]:
    """On scans that are the same for every network, and that none trained on."""
    opened = [open_networks([network], lidar.beams) for network, _ in networks]
    scans, labels = _held_out(lidar.within(max(each.reach_m for each in opened)), tracks, _HELD_OUT)
    errors = []
    for each, (_, outputs) in zip(opened, networks, strict=True):
        truth = labels[list(map(COMPONENTS.index, outputs))]
        errors.append(dict(zip(outputs, np.mean((_estimates(each, scans) - truth) ** 2, axis=1).tolist(), strict=True)))
    return errors


def adopt(
    file: RunnableFile, packed: bytes | None, name: str, outputs: Outputs, lidar: Lidar, tracks: Tracks
) -> dict[str, Any]:
    """A user's network, as `train` gives one. A policy has no held-out error."""
    network = fastest_form(file, packed, name, lidar, tracks)
    if outputs[0] not in COMPONENTS:
        return {"network": network}
    return {"network": network, "mse": held_out_errors([(network, outputs)], lidar, tracks)[0]}


def fastest_form(file: RunnableFile, packed: bytes | None, name: str, lidar: Lidar, tracks: Tracks) -> AnyNetwork:
    """Its graph takes the fast pass if that gives the same answers."""
    scans = _held_out(lidar, tracks, 256)[0]
    expected = _estimates(FileNetwork(file, lidar.beams, name), scans)
    if not np.isfinite(expected).all():
        raise InputError(f"{name} gives NaN or infinity on ordinary scans")
    is_wired = Wiring(**file["wiring"]) != Wiring()
    return packed if packed and not is_wired and _fast_pass_gives(expected, packed, scans) else file


def as_onnx(packed: bytes) -> bytes:
    from dse.evaluators.networks.readers.onnx.writer import to_onnx

    return to_onnx(unpack(packed))


def _fast_pass_gives(expected: Floats, packed: bytes, scans: Floats) -> bool:
    try:
        fast = FastNetworks([unpack(packed)])
    except Refused:
        return False
    return np.allclose(_estimates(fast, scans), expected, rtol=1e-5, atol=1e-4)


def _held_out(lidar: Lidar, tracks: Tracks, count: int) -> tuple[Floats, Floats]:
    return Sampler(lidar, tracks, np.random.default_rng([_HELD_OUT_STREAM])).draw(count)


def _estimates(networks: Networks, scans: Floats) -> Floats:
    parts = []
    for start in range(0, len(scans), 256):
        parts.append(np.empty((networks.outputs, len(scans[start : start + 256]))))
        networks.estimate(scans[start : start + 256], np.ones(1, bool), parts[-1])
    return np.concatenate(parts, axis=1)
