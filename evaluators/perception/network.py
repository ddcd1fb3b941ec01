"""A trained network as plain data, which is how it is cached and sent between workers."""

from typing import TypedDict

from dse.arrays import Floats


class Layer(TypedDict):
    """A convolution, max pooling and optionally an activation. A dense layer's kernel spans its whole input."""

    weight: Floats  # [filter, kernel position, input channel]
    bias: Floats
    stride: int
    pool: int
    activation: str  # "elu", "relu" or empty


class Network(TypedDict):
    """Maps a scan in metres to one estimate in metres or radians."""

    beams: int
    clip_m: float  # longer ranges are cut to this before the first layer
    layers: list[Layer]
