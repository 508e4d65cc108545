"""The IR: a graph of streams. A node is one value at one step of one sequence.

Nodes are immutable and compare by identity; `rewrite` merges equal ones. Make them with the
functions of `build`, which check shapes and simplify.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .diagnostics import Span
from .layout import Layout, Shape

Array = NDArray[Any]


class Rate(enum.IntEnum):
    """How often a value changes. A node has the highest rate among its arguments."""

    CONSTANT = 0
    WEIGHTS = 1
    SEQUENCE = 2
    STEP = 3
    TOTAL = 4  # known once every step of every sequence is done


class DType(enum.IntEnum):
    BOOL = 0
    INT = 1
    REAL = 2


class Role(enum.Enum):
    PARAM = "param"
    INPUT = "input"
    GIVEN = "given"
    NOISE = "noise"  # uniform in [0, 1), supplied by the caller like an input or a given
    STATE = "state"  # the value that the previous step left
    FINAL = "final"  # the value that a sequence's last step left


@dataclass(frozen=True)
class Origin:
    """The statement that a node comes from, and the name that it assigns."""

    name: str
    span: Span


_current_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


@contextmanager
def originating(origin: Origin | None) -> Iterator[None]:
    """Give `origin` to the nodes made inside."""
    token = _current_origin.set(origin)
    try:
        yield
    finally:
        _current_origin.reset(token)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    shape: Shape
    dtype: DType
    rate: Rate
    args: tuple[Node, ...] = ()
    origin: Origin | None = field(default_factory=_current_origin.get)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def attributes(self) -> dict[str, object]:
        """The fields particular to this kind of node."""
        return {k: v for k, v in vars(self).items() if k not in Node.__dataclass_fields__}


@dataclass(frozen=True, eq=False, repr=False)
class Fill(Node):
    """The same constant everywhere."""

    value: float


@dataclass(frozen=True, eq=False, repr=False)
class Table(Node):
    """A constant array, as the bytes of float64 values."""

    data: bytes

    @property
    def values(self) -> Array:
        return np.frombuffer(self.data).reshape(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Leaf(Node):
    role: Role
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Draw(Node):
    """Random initial weights; found in initialisers alone."""

    distribution: str
    parameters: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Map(Node):
    """An entry of `operations.OPERATIONS`, over arguments that all have the node's shape."""

    operation: str


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    """Combines the argument along `axes` by `add`, `maximum` or `minimum`, and drops them."""

    operation: str
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Contract(Node):
    """The sum along `axes` of the product of two arguments of one shape.

    The arguments are usually broadcast views, so this is any two-operand einsum.
    """

    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class View(Node):
    """Slices, transposes, reshapes, broadcasts and windows."""

    layout: Layout


@dataclass(frozen=True, eq=False, repr=False)
class Assemble(Node):
    """Zeros, with each argument added at its place: a concat, and the adjoint of views."""

    places: tuple[Layout, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Gather(Node):
    """`table[index]` along axis 0, for the arguments (table, index)."""


@dataclass(frozen=True, eq=False, repr=False)
class Scatter(Node):
    """Zeros, with rows added at an index, for the arguments (rows, index): a gather's adjoint."""


@dataclass(frozen=True, eq=False, repr=False)
class Total(Node):
    """The sum of the argument over all sequences, and over all steps if `over` is STEP."""

    over: Rate


@dataclass(frozen=True)
class Param:
    leaf: Leaf
    initialiser: Node


@dataclass(frozen=True)
class Exposure:
    """Where callers see a state: under `name`, and for a stack at `index` of `count` layers."""

    name: str
    index: int | None = None
    count: int = 1


@dataclass(frozen=True)
class State:
    leaf: Leaf
    initial: Node
    next: Node
    reverse: bool = False
    exposure: Exposure | None = None


@dataclass(frozen=True, eq=False)
class Graph:
    """A whole model. Each mapping is by name, in the order declared."""

    name: str
    inputs: Mapping[str, Leaf]
    givens: Mapping[str, Leaf]
    noise: Mapping[str, Leaf]
    params: Mapping[str, Param]
    states: Mapping[str, State]
    outputs: Mapping[str, Node]
    defaults: Mapping[str, Node] = field(default_factory=dict)  # of givens; constants

    def roots(self) -> list[Node]:
        carried = [node for s in self.states.values() for node in (s.leaf, s.initial, s.next)]
        return [*carried, *self.outputs.values()]


def describe(shape: Shape) -> str:
    return f"[{', '.join(map(str, shape))}]" if shape else "a scalar"
