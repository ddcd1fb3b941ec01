"""A user's torch module, which is trained here."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.core.failures import failure_from
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.readers.torch_module import export_with_free_batch
from dse.evaluators.networks.reading import read_network
from dse.evaluators.perception.architecture import CLIP_M, MAX_PARAMETERS, Training
from dse.evaluators.perception.recipe import BETA1, BETA2, EPSILON, SCALE, SHIFT, learning_rates, weight_decay
from dse.evaluators.perception.runtimes import RunnableFile
from dse.evaluators.perception.torch_trainer import by_beam
from dse.study.own_function import OwnFunction

_PROBES = 3  # scans in a trial call


@dataclass(frozen=True)
class _Built:
    module: nn.Module
    shape: tuple[int, ...]  # in which it takes one scan


def _build(function: OwnFunction, beams: int, outputs: int, seed: int) -> _Built:
    """Raises `InputError` unless the module maps scans to that many outputs."""
    offered = {"beams": beams, "outputs": outputs}
    torch.manual_seed(seed)
    try:
        module = function.load()(**{name: offered[name] for name in function.arguments})
    except (Exception, SystemExit) as error:
        raise InputError(f"{function.name} failed: {failure_from(error)}") from None
    if not isinstance(module, nn.Module):
        raise InputError(f"{function.name} should return a torch module, but returned {type(module).__name__}")
    failures = []
    for shape in ((beams,), (1, beams)):
        try:
            given = module.eval()(torch.zeros(_PROBES, *shape)).numel()
        except Exception as error:  # the user's forward() runs within
            failures.append(f"as {['batch', *shape]}, {failure_from(error).message}")
            continue
        if given != _PROBES * outputs:
            raise InputError(
                f"{function.name}'s module should give {outputs} number(s) for each scan, but gives "
                f"{given / _PROBES:g}; the function may take `outputs` as an argument"
            )
        return _Built(module, shape)
    raise InputError(f"{function.name}'s module cannot take scans: {'; '.join(failures)}")


def module_memory_kb(function: OwnFunction, beams: int, outputs: int) -> float:
    with torch.random.fork_rng([]):
        module = _build(function, beams, outputs, 0).module
    numbers = sum(each.numel() for each in (*module.parameters(), *module.buffers()) if each.is_floating_point())
    if not any(each.requires_grad for each in module.parameters()):
        raise InputError(f"{function.name}'s module has no parameter to train")
    if numbers > MAX_PARAMETERS:
        raise InputError(f"has {numbers:,} parameters; the limit is {MAX_PARAMETERS:,}")
    return numbers * 4 / 1000


class ModuleTrainer:
    """By the recipe of the built-in sizes. It draws from torch's own generator, which it seeds."""

    def __init__(self, function: OwnFunction, beams: int, outputs: int, training: Training, seed: int) -> None:
        self._built = _build(function, beams, outputs, seed)
        self._beams = beams
        self._outputs = outputs
        self._training = training
        learned = [each for each in self._built.module.parameters() if each.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in learned if each.ndim > 1], "weight_decay": weight_decay(training)},
            {"params": [each for each in learned if each.ndim <= 1]},
        ]
        self._adam = torch.optim.Adam(groups, betas=(BETA1, BETA2), eps=EPSILON, fused=True)

    def fit(self, first_step: int, inputs: Floats, labels: Floats) -> None:
        """One step for each of `inputs[step, group, beam, lane]` and `labels[step, output, scan]`."""
        module = self._built.module.train()
        scans = by_beam(inputs, self._training.batch).transpose(1, 2).contiguous()
        rates = learning_rates(self._training, first_step, len(labels)).tolist()
        for x, y, rate in zip(scans, torch.from_numpy(labels), rates, strict=True):
            for group in self._adam.param_groups:
                group["lr"] = rate
            self._adam.zero_grad()
            errors = module(x.view(len(x), *self._built.shape)).reshape(len(x), -1) - y.T
            errors.square().mean(dim=0).sum().backward()
            self._adam.step()

    @property
    def is_finite(self) -> bool:
        return all(each.isfinite().all() for each in self._built.module.parameters())

    def export(self, centres: Floats, spreads: Floats) -> tuple[RunnableFile, bytes | None]:
        """From metres to the labels' own units: as ONNX, and as a packed graph if that can be read."""
        whole = _InUnits(self._built, centres, spreads).eval()
        content = export_with_free_batch(whole, torch.zeros(_PROBES, self._beams))
        file = RunnableFile(suffix=".onnx", content=content, outputs=self._outputs, wiring={})
        with tempfile.TemporaryDirectory(prefix="dse") as folder:
            path = Path(folder, "module.onnx")
            path.write_bytes(content)
            try:
                graph = read_network(path, (1, self._beams)).graph
            except InputError:  # its runtime can still run it
                return file, None
        return file, None if graph.opaque else pack(graph)


class _InUnits(nn.Module):
    def __init__(self, built: _Built, centres: Floats, spreads: Floats) -> None:
        super().__init__()
        self.module = built.module
        self.shape = built.shape
        self.centres = nn.Buffer(torch.tensor(centres, dtype=torch.float32))
        self.spreads = nn.Buffer(torch.tensor(spreads, dtype=torch.float32))

    def forward(self, scan: Tensor) -> Any:
        x = scan.clamp(max=CLIP_M) * SCALE + SHIFT
        return self.module(x.reshape(-1, *self.shape)).reshape(-1, len(self.centres)) * self.spreads + self.centres
