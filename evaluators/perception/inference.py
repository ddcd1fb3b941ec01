"""Run networks by the fast pass where they allow it, and otherwise by their format's runtime."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from dse.core.arrays import Floats, Mask
from dse.core.errors import InputError
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.networks.packing import unpack
from dse.evaluators.networks.refusals import Refused
from dse.evaluators.perception.fast_pass import FastNetworks
from dse.evaluators.perception.runtimes import FileNetwork, RunnableFile
from dse.evaluators.perception.samples import Sampler, Tracks

AnyNetwork: TypeAlias = bytes | RunnableFile  # bytes are a packed graph that the fast pass can run

_HELD_OUT = 8192
_HELD_OUT_STREAM = 2


class Networks(Protocol):
    reach_m: float
    """The range beyond which none of them can tell one reading from another."""

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        """Fill `out[network, car]` from `scans[car, beam]`, for the wanted networks only."""


class _Mixed:
    def __init__(self, networks: Sequence[AnyNetwork], beams: int) -> None:
        self._parts: list[Networks] = [
            FastNetworks([unpack(n)]) if isinstance(n, bytes) else FileNetwork(n, beams) for n in networks
        ]
        self.reach_m = max(part.reach_m for part in self._parts)

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        for i, part in enumerate(self._parts):
            part.estimate(scans, wanted[i : i + 1], out[i : i + 1])


def open_networks(networks: Sequence[AnyNetwork], beams: int) -> Networks:
    packed = [network for network in networks if isinstance(network, bytes)]
    return FastNetworks(list(map(unpack, packed))) if len(packed) == len(networks) else _Mixed(networks, beams)


def held_out_errors(networks: Mapping[str, AnyNetwork], lidar: Lidar, tracks: Tracks) -> dict[str, float]:
    """Each component's mean squared error, on scans that are the same for every network and that none trained on."""
    opened = {component: open_networks([network], lidar.beams) for component, network in networks.items()}
    scans, labels = _held_out(lidar.within(max(each.reach_m for each in opened.values())), tracks, _HELD_OUT)
    return {
        component: float(np.mean((_estimates(each, scans) - labels[COMPONENTS.index(component)]) ** 2))
        for component, each in opened.items()
    }


def adopt(
    file: RunnableFile, packed: bytes | None, name: str, component: str, lidar: Lidar, tracks: Tracks
) -> dict[str, Any]:
    """A user's network, as `train` gives one. Its graph takes the fast pass if that gives the same answers."""
    scans = _held_out(lidar, tracks, 256)[0]
    expected = _estimates(FileNetwork(file, lidar.beams, name), scans)
    if not np.isfinite(expected).all():
        raise InputError(f"{name} gives NaN or infinity on ordinary scans")
    network = packed if packed and _fast_pass_gives(expected, packed, scans) else file
    return {"network": network, "mse": held_out_errors({component: network}, lidar, tracks)[component]}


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
        parts.append(np.empty((1, len(scans[start : start + 256]))))
        networks.estimate(scans[start : start + 256], np.ones(1, bool), parts[-1])
    return np.concatenate(parts, axis=1)[0]
