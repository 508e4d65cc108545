"""The kinds of node that lowering adds to the IR. Each is one kind of work in generated code."""

from __future__ import annotations

from dataclasses import dataclass

from ..dsl.ir import Node, Rate, View
from ..dsl.layout import ceil_div


@dataclass(frozen=True, eq=False, repr=False)
class Copy(Node):
    """Its argument, dense, and at a rate that may be higher."""


@dataclass(frozen=True, eq=False, repr=False)
class Panels(Node):
    """Weights in the order that a product reads them.

    Each argument is [batch..., depth..., columns...]; their columns stand side by side. Borrowed
    panels are never made: the product reads each argument, a matrix, where it lies.
    """

    batch_rank: int
    depth_rank: int
    is_borrowed: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Product(Node):
    """[batch..., rows..., depth...] times `Panels`, giving [batch, rows, padded columns]."""


@dataclass(frozen=True, eq=False, repr=False)
class Assign(Node):
    """Overwrites a state: with its initial value, or at step rate with its next one."""

    state: str


@dataclass(frozen=True, eq=False, repr=False)
class Emit(Node):
    """Writes a part of an output to the caller's array, from element `offset` of each value."""

    port: str
    offset: int


@dataclass(frozen=True, eq=False, repr=False)
class Accumulator(Node):
    """A sum over every sequence, and over every step if `over` is STEP."""

    over: Rate


@dataclass(frozen=True, eq=False, repr=False)
class SumTotal(Accumulator):
    """Of its argument."""


@dataclass(frozen=True, eq=False, repr=False)
class ScatterTotal(Accumulator):
    """Of rows added at an index, for the arguments (rows, index)."""


@dataclass(frozen=True, eq=False, repr=False)
class OuterTotal(Accumulator):
    """Of [batch..., depth..., rows...] times [batch..., depth..., columns...].

    The result is [batch, rows, columns].
    """

    batch_rank: int
    depth_rank: int


def copy(node: Node, rate: Rate | None = None) -> Node:
    return Copy(
        args=(node,), shape=node.shape, dtype=node.dtype, rate=rate or max(node.rate, Rate.WEIGHTS)
    )


def base(node: Node) -> Node:
    """The node whose storage a read of `node` touches."""
    return node.args[0] if isinstance(node, View) else node


def work_rate(node: Node) -> Rate:
    """How often the work of a node is done."""
    return node.over if isinstance(node, Accumulator) else node.rate


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple
