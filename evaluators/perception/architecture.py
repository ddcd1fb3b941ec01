"""The shape of a network and how it is trained, as a study file gives them."""

from functools import lru_cache

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from dse.core.errors import InputError
from dse.core.schema import Schema
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.chain import Chain, LayerShape, as_chain
from dse.evaluators.networks.operators.elementwise import Clip, Elu
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.windows import MaxPool, Window
from dse.evaluators.networks.tensors import Tensor

CLIP_M = 10.0  # longer ranges are cut to this before the first layer
MAX_LAYERS = 100  # of each kind
MAX_PARAMETERS = 20_000_000


class Convolution(Schema):
    """An unpadded 1-D convolution, then max pooling, then ELU."""

    filters: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt = 1
    pool: PositiveInt = 1


class Architecture(Schema):
    """Convolutions, then hidden dense layers with ELU, then a linear layer of outputs."""

    conv: tuple[Convolution, ...] = Field((), max_length=MAX_LAYERS)
    hidden: tuple[PositiveInt, ...] = Field((), max_length=MAX_LAYERS)

    def chain(self, beams: int, outputs: int = 1) -> Chain:
        """Its graph, without weights."""
        return _chain(self, beams, outputs)

    def shapes(self, beams: int, outputs: int = 1) -> list[LayerShape]:
        return [link.shape for link in self.chain(beams, outputs).links]

    def parameters(self, beams: int, outputs: int = 1) -> int:
        count = self.chain(beams, outputs).graph.parameters
        if count > MAX_PARAMETERS:
            raise InputError(f"has {count:,} parameters; the limit is {MAX_PARAMETERS:,}")
        return count

    def memory_kb(self, beams: int, outputs: int = 1) -> float:
        """Weights and biases as float32, in units of 1,000 bytes."""
        return self.parameters(beams, outputs) * 4 / 1000


@lru_cache(maxsize=1024)
def _chain(architecture: Architecture, beams: int, outputs: int) -> Chain:
    builder = Builder()

    def numbers(*shape: int) -> tuple[int, int]:
        return builder.placeholder(Tensor(shape)), builder.placeholder(Tensor(shape[:1]))

    x = builder.add(Clip(high=CLIP_M), builder.input("scan", Tensor((1, 1, beams))))
    for number, conv in enumerate(architecture.conv, 1):
        _, channels, length = builder.shape(x)
        if length < conv.kernel + (conv.pool - 1) * conv.stride:
            raise InputError(f"convolution {number} leaves nothing of its {length} inputs; reduce kernel or pool")
        operator = Conv(Window.even(1, conv.kernel, conv.stride))
        x = builder.add(operator, x, *numbers(conv.filters, channels, conv.kernel))
        if conv.pool > 1:
            x = builder.add(MaxPool(Window.even(1, conv.pool, conv.pool)), x)
        x = builder.add(Elu(), x)
    x = builder.reshape(x, (1, -1))
    for units in architecture.hidden:
        x = builder.add(Dense(), x, *numbers(units, builder.shape(x)[1]), activation=Elu())
    x = builder.add(Dense(), x, *numbers(outputs, builder.shape(x)[1]))
    return as_chain(builder.finish({"estimate": x}))


class Reshaping(Schema):
    """Changes to an architecture, which a study can search as parameters."""

    filters: PositiveInt | None = None
    depth: int | None = Field(None, ge=0, le=12)
    hidden: PositiveInt | None = None

    def apply(self, base: Architecture) -> Architecture:
        """Every convolution gets `filters`, and every hidden layer `hidden` units. `depth` drops the last
        convolutions, or adds ones that halve the length."""
        extra = Convolution(filters=base.conv[-1].filters if base.conv else 8, kernel=2, stride=2)
        conv = base.conv if self.depth is None else (*base.conv, *[extra] * self.depth)[: self.depth]
        return Architecture(
            conv=tuple(layer.model_copy(update={"filters": self.filters or layer.filters}) for layer in conv),
            hidden=(self.hidden,) * max(len(base.hidden), 1) if self.hidden else base.hidden,
        )


class Training(Schema):
    steps: int = Field(10_000, ge=1, le=10_000_000)
    batch: int = Field(32, ge=1, le=4096)
    learning_rate: PositiveFloat = 1e-3
    l2: NonNegativeFloat = 1e-4
    rounds: int = Field(3, ge=0, le=100)
    """How often a policy's own driving is added to what it learns from."""


def _size(convs: list[tuple[int, int, int]], hidden: tuple[int, ...]) -> Architecture:
    return Architecture(
        conv=tuple(Convolution(filters=f, kernel=k, stride=k, pool=pool) for f, k, pool in convs), hidden=hidden
    )


# The parameter counts follow Table I of Zhu et al., who do not give layer shapes.
SIZES = {
    "a": _size([(1, 4, 2)], (24,)),
    "b": _size([(4, 4, 1), (8, 2, 1), (16, 2, 2)], (32,)),
    "c": _size([(8, 6, 1)], (32, 32)),
    "d": _size([(16, 6, 1), (16, 2, 1)], (60, 32)),
    "e": _size([(8, 4, 1), (16, 2, 1)], (64, 64, 64)),
}
