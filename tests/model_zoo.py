"""Published architectures, for tests and benchmarks."""

import os
import sys
from functools import cache

import pytest
import torch
from network_files import with_random_statistics
from torch import nn


@cache
def zoo():
    """torchvision's layers are plain Python, but importing it asks for operators that its compiled part defines."""
    if not os.environ.get("MODEL_ZOO_PATH"):
        pytest.skip("set MODEL_ZOO_PATH to a folder from which torchvision and timm import")
    sys.path.extend(os.environ["MODEL_ZOO_PATH"].split(os.pathsep))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.library, "register_fake", lambda *_, **__: lambda function: function)
        import timm
        import torchvision
    return torchvision.models, timm


def lenet():
    features = (
        nn.Conv2d(1, 6, 5, padding=2),
        nn.Tanh(),
        nn.AvgPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.Tanh(),
        nn.MaxPool2d(2),
    )
    dense = nn.Linear(400, 120), nn.ReLU(), nn.Dropout(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)
    return nn.Sequential(*features, nn.Flatten(), *dense, nn.LogSoftmax(1))


class Medley(nn.Module):
    """The blocks of mobile networks and detectors, small enough for every run of the tests."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(4, 8, 3, 1, 1, bias=False), nn.BatchNorm2d(8), nn.Hardswish())
        self.depthwise = nn.Sequential(nn.Conv2d(4, 4, 3, 1, 2, 2, groups=4), nn.ReLU6(), nn.PReLU(4), nn.SiLU())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.pool = nn.Sequential(nn.MaxPool2d(3, 2, ceil_mode=True), nn.Mish(), nn.ReflectionPad2d(1))
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 5), nn.GELU())

    def forward(self, image):
        x = self.stem(torch.cat([image[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1))
        kept, changed = x.chunk(2, 1)
        x = torch.cat([kept, self.depthwise(changed) + changed], 1)
        x = x.view(x.size(0), 2, 4, *x.shape[2:]).transpose(1, 2).flatten(1, 2)
        x = nn.functional.interpolate(self.pool(x * self.gate(x)), size=(10, 12), mode="bilinear")
        return self.head(x.permute(0, 2, 3, 1)).mean((1, 2)).squeeze(0)


def published_model(name):
    """The module and the shape of its input."""
    torch.manual_seed(0)
    if name in ("lenet", "medley"):
        return with_random_statistics(lenet() if name == "lenet" else Medley()), (1, 1, 28, 28)
    models, timm = zoo()
    if "." in name:
        return timm.create_model(name, pretrained=True).eval(), (1, 3, 224, 224)
    module = models.get_model(name)
    for part in module.modules():  # statistics that fit the weights, or no signal would reach the output
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = None
            part.weight.data.uniform_(0.6, 1.4)
            part.bias.data.normal_(0, 0.2)
    with torch.no_grad():
        module.train()(torch.randn(4, 3, 224, 224))
    return module.eval(), (1, 3, 224, 224)
