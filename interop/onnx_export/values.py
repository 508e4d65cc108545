"""Each kind of IR node, as ONNX nodes over whole sequences or over one step of a batch."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...dsl import build
from ...dsl.interpreter import Call, interpret
from ...dsl.ir import (
    Array,
    Assemble,
    Contract,
    Gather,
    Graph,
    Map,
    Node,
    Rate,
    Reduce,
    Role,
    View,
)
from ...dsl.layout import Layout, Shape
from ...dsl.traverse import postorder, rewrite_nodes
from ..operators import REDUCTIONS
from .writer import Writer


@dataclass(frozen=True)
class Value:
    """A tensor with `lead` axes before a node's own: none, (N) or (T, N).

    `shape` is the node's, with 1 on the axes along which the value only repeats.
    """

    name: str
    lead: int
    shape: Shape


def evaluated(
    roots: Sequence[Node], weights: Mapping[str, Array], bound: Mapping[Node, Array]
) -> list[Array]:
    """The roots for a batch of values of the `bound` nodes, by the interpreter."""
    leaves = {n: build.leaf(Role.INPUT, str(k), n.shape, n.dtype) for k, n in enumerate(bound)}
    rewritten = rewrite_nodes(roots, lambda node, _: leaves.get(node))
    outputs = {str(k): rewritten[root] for k, root in enumerate(roots)}
    values = {(Role.PARAM, name): value for name, value in weights.items()}
    values |= {(Role.INPUT, leaves[node].name): value[None] for node, value in bound.items()}
    call = Call(1, max(map(len, bound.values()), default=1), values)
    return [
        array[0] for array in interpret(Graph("", {}, {}, {}, {}, {}, outputs), call)[0].values()
    ]


@dataclass
class Values:
    """`known` starts with the leaves. `extent` gives the sizes of a number of leading axes."""

    writer: Writer
    weights: Mapping[str, Array]
    extent: Callable[[int], str]
    known: dict[Node, Value] = field(default_factory=dict)

    def __getitem__(self, root: Node) -> Value:
        def needs(node: Node) -> list[Node]:
            is_done = node in self.known or node.rate <= Rate.WEIGHTS
            return [] if is_done else [arg for arg in node.args if arg.rate > Rate.WEIGHTS]

        for node in postorder([root], needs):
            if node not in self.known:
                self.known[node] = self._compute(node)
        return self.known[root]

    def full(self, node: Node, lead: int | None = None) -> str:
        """With every axis at its size, and with `lead` leading ones."""
        value, writer = self[node], self.writer
        if lead is not None and lead > value.lead:
            sizes = writer.call("Concat", self.extent(lead), writer.integers(node.shape), axis=0)
            return writer.call("Expand", value.name, sizes)
        if value.shape != node.shape:
            return writer.call("Expand", value.name, writer.integers(node.shape))
        return value.name

    def reshaped(self, value: Value, shape: Shape) -> Value:
        if shape == value.shape:
            return value
        sizes = self.writer.integers([0] * value.lead + list(shape))
        return Value(self.writer.call("Reshape", value.name, sizes), value.lead, shape)

    def flat(self, node: Node, lead: int) -> str:
        return self.reshaped(Value(self.full(node, lead), lead, node.shape), (node.size,)).name

    def _fixed(self, node: Node) -> Array:
        source, layout = build.source_and_layout(node)
        (array,) = evaluated([source], self.weights, {})
        return np.asarray(array.ravel()[_thin(layout).positions()])

    def _compute(self, node: Node) -> Value:
        writer = self.writer
        if node.rate <= Rate.WEIGHTS:
            array = self._fixed(node)
            array = array[(slice(1),) * array.ndim] if np.all(array == array.flat[0]) else array
            return Value(writer.constant(array), 0, array.shape)
        lead = max(self[arg].lead for arg in node.args if arg.rate > Rate.WEIGHTS)
        match node:
            case Map(operation):
                args = [self[arg] for arg in node.args]
                name = writer.operation(operation, *(arg.name for arg in args))
                return Value(name, lead, np.broadcast_shapes(*(arg.shape for arg in args)))
            case Reduce(operation, axes):
                inputs = self.full(node.args[0]), writer.integers([lead + a for a in axes])
                return Value(
                    writer.call(REDUCTIONS[operation].onnx, *inputs, keepdims=0), lead, node.shape
                )
            case Contract():
                return self._contract(node, lead)
            case View(layout):
                source = self[node.args[0]]
                stored = np.arange(math.prod(source.shape)).reshape(source.shape)
                places = np.broadcast_to(stored, node.args[0].shape).ravel()
                return self._picked(source, places[_thin(layout).positions()])
            case Assemble():
                return self._assemble(node, lead)
            case Gather():
                table, index = node.args
                if self[table].lead == 0:
                    rows = writer.cast(self.full(index), np.int64)
                    return Value(writer.call("Gather", self.full(table), rows), lead, node.shape)
                rows = writer.cast(self.full(index, lead), np.int64)
                rows = writer.call("Unsqueeze", rows, writer.integers([-1]))
                name = writer.call("GatherND", self.full(table, lead), rows, batch_dims=lead)
                return Value(name, lead, node.shape)
        raise AssertionError(f"a forward graph has no {type(node).__name__}")

    def _picked(self, source: Value, positions: Array) -> Value:
        writer, size, first = self.writer, math.prod(source.shape), int(positions.flat[0])
        if not np.array_equal(positions.ravel(), first + np.arange(positions.size)):
            flat = self.reshaped(source, (size,)).name
            name = writer.call("Gather", flat, writer.integers(positions), axis=source.lead)
            return Value(name, source.lead, positions.shape)
        if positions.size < size:
            bounds = (writer.integers([k]) for k in (first, first + positions.size, source.lead))
            name = writer.call("Slice", self.reshaped(source, (size,)).name, *bounds)
            source = Value(name, source.lead, (positions.size,))
        return self.reshaped(source, positions.shape)

    def _assemble(self, node: Assemble, lead: int) -> Value:
        """A forward graph puts each part in a place of its own, so this only picks."""
        places = np.concatenate([place.positions().ravel() for place in node.places])
        parts = [self.flat(part, lead) for part in node.args]
        if len(places) < node.size:
            parts.append(self.flat(build.fill(0, (1,)), lead))
        sources = np.full(node.size, len(places))
        sources[places] = np.arange(len(places))
        joined = Value(self.writer.call("Concat", *parts, axis=-1), lead, (int(sources.max()) + 1,))
        return self._picked(joined, sources.reshape(node.shape))

    def _contract(self, node: Contract, lead: int) -> Value:
        writer, sizes = self.writer, node.args[0].shape
        slow, fast = sorted(node.args, key=lambda arg: arg.rate)
        summed = tuple(size if axis in node.axes else 1 for axis, size in enumerate(sizes))
        if slow.rate <= Rate.WEIGHTS and self[fast].shape == summed:
            matrix = np.moveaxis(
                np.broadcast_to(self._fixed(slow), sizes), node.axes, range(len(node.axes))
            )
            vector = self.reshaped(self[fast], (math.prod(summed),))
            name = writer.call(
                "MatMul", vector.name, writer.constant(matrix.reshape(-1, node.size))
            )
            return self.reshaped(Value(name, lead, (node.size,)), node.shape)
        operands = [self[slow], self[fast]]
        if np.broadcast_shapes(*(value.shape for value in operands)) != sizes:
            operands[1] = Value(self.full(fast), operands[1].lead, sizes)

        def letters(count: int, shape: Shape) -> str:
            own = (string.ascii_lowercase[axis] for axis, size in enumerate(shape) if size != 1)
            return "tn"[2 - count :] + "".join(own)

        kept = tuple(size // count for size, count in zip(sizes, summed, strict=True))
        equation = f"{','.join(letters(v.lead, v.shape) for v in operands)}->{letters(lead, kept)}"
        names = [self.reshaped(value, _wide(value.shape)).name for value in operands]
        product = Value(writer.call("Einsum", *names, equation=equation), lead, _wide(kept))
        return self.reshaped(product, node.shape)


def _thin(layout: Layout) -> Layout:
    for axis in layout.repeated_axes:
        layout = layout.narrow(axis, 0, 1)
    return layout


def _wide(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
