"""A network: nodes with one result each, in an order in which they can run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from dse.evaluators.networks.operators.base import Constant, Input, Opaque, Operator
from dse.evaluators.networks.operators.casting import Dequantise
from dse.evaluators.networks.operators.elementwise import Activation
from dse.evaluators.networks.operators.moving import Reshape
from dse.evaluators.networks.tensors import Array, Shape, Tensor


@dataclass(frozen=True)
class Label:
    """The file's name for a node's result."""

    name: str
    axes: Shape = ()
    """If a layout was chosen: the file's tensor is the result transposed so."""


@dataclass(frozen=True)
class Node:
    operator: Operator
    operands: tuple[int, ...]
    """Earlier nodes, by their index."""

    result: Tensor
    activation: Activation | None = None
    """Applied to what the operator gives."""

    name: str = ""
    label: Label | None = None
    inner_label: Label | None = None
    """That of what the operator gives, before the activation."""

    merged: tuple[str, ...] = ()
    """The names of the file's other nodes whose work it does."""

    @property
    def shape(self) -> Shape:
        return self.result.shape

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.merged

    @property
    def kind(self) -> str:
        return f"{self.operator.kind} + {self.activation.kind}" if self.activation else self.operator.kind


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]
    outputs: Mapping[str, int]
    """By name, in the file's order."""

    weights: Mapping[int, Array] = field(default_factory=dict)
    """The values of the constants. Shapes and costs need none."""

    @cached_property
    def inputs(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if isinstance(node.operator, Input)]

    @cached_property
    def flowing(self) -> frozenset[int]:
        """The inputs and the nodes that depend on one."""
        flowing = set(self.inputs)
        for index, node in enumerate(self.nodes):
            if not flowing.isdisjoint(node.operands):
                flowing.add(index)
        return frozenset(flowing)

    @cached_property
    def layers(self) -> list[int]:
        """The nodes that run in each pass."""
        return sorted(self.flowing.difference(self.inputs))

    @cached_property
    def opaque(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if isinstance(node.operator, Opaque)]

    @cached_property
    def uses(self) -> Counter[int]:
        """How often each node is an operand or an output."""
        return Counter([*(operand for node in self.nodes for operand in node.operands), *self.outputs.values()])

    @cached_property
    def last_uses(self) -> dict[int, int]:
        """The last node that reads each. An output is kept to the end."""
        last = {operand: index for index, node in enumerate(self.nodes) for operand in node.operands}
        return last | dict.fromkeys(self.outputs.values(), len(self.nodes))

    @property
    def has_weights(self) -> bool:
        return all(i in self.weights for i, node in enumerate(self.nodes) if isinstance(node.operator, Constant))

    def operands_of(self, node: Node) -> list[Node]:
        return [self.nodes[operand] for operand in node.operands]

    def multiply_adds_of(self, node: Node) -> int:
        return node.operator.multiply_adds(node.shape, *(operand.shape for operand in self.operands_of(node)))

    def parameters_of(self, node: Node) -> set[int]:
        """The constants that hold its weights, biases or statistics."""
        if not node.operator.learned:
            return set()
        fixed = [operand for operand in node.operands if operand not in self.flowing]
        return {self.nodes[i].operands[0] if isinstance(self.nodes[i].operator, Dequantise) else i for i in fixed}

    @cached_property
    def multiply_adds(self) -> int:
        return sum(map(self.multiply_adds_of, self.nodes))

    @cached_property
    def parameters(self) -> int:
        return sum(self.nodes[index].result.size for index in set().union(*map(self.parameters_of, self.nodes)))

    @property
    def weight_bytes(self) -> int:
        return sum(node.result.bytes for node in self.nodes if isinstance(node.operator, Constant))

    @property
    def activation_values(self) -> int:
        return sum(self.nodes[index].result.size for index in self.flowing)

    @property
    def peak_activation_bytes(self) -> int:
        """The most that is held at once when the nodes run in order. Only a reshape shares its operand's memory."""
        owners: dict[int, int] = {}
        ends: dict[int, int] = {}
        for index in sorted(self.flowing):
            node = self.nodes[index]
            owner = owners[index] = owners[node.operands[0]] if isinstance(node.operator, Reshape) else index
            ends[owner] = max(ends.get(owner, index), self.last_uses.get(index, index))
        changes: Counter[int] = Counter()
        for owner, end in ends.items():
            changes[owner] += self.nodes[owner].result.bytes
            changes[end + 1] -= self.nodes[owner].result.bytes
        held = peak = 0
        for index in sorted(changes):
            held += changes[index]
            peak = max(peak, held)
        return peak
