"""The meaning of a graph, in float64 NumPy: slow, plain and independent of the back end.

Every value has two leading axes, time and batch, which are 1 where it does not vary.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from . import build, operations
from .ir import (
    Array,
    Assemble,
    Contract,
    Draw,
    Fill,
    Gather,
    Graph,
    Leaf,
    Map,
    Node,
    Rate,
    Reduce,
    Role,
    Scatter,
    State,
    Table,
    Total,
    View,
)
from .layout import Layout
from .traverse import components, dependencies, is_summary, postorder, walk

_LEADING = 2


@dataclass(frozen=True)
class Call:
    """`values` has the params, and the inputs, givens and noise with T and N in front.

    `states` has the starting values, as (N, ...), that replace the declared ones.
    """

    steps: int
    batch: int
    values: Mapping[tuple[Role, str], Array]
    states: Mapping[str, Array] = field(default_factory=dict)
    lengths: Array | None = None
    resets: Array | None = None


def interpret(graph: Graph, call: Call) -> tuple[dict[str, Array], dict[str, Array]]:
    """The outputs and the final states, by name."""
    return _Run(graph, call).results()


def draw_weights(graph: Graph, seed: int) -> dict[str, Array]:
    if operator.index(seed) < 0:
        raise ValueError(f"seed cannot be {seed}")
    generator = np.random.default_rng(seed)
    weights = {}
    for name, param in graph.params.items():
        values: dict[Node, Array] = {}
        for node in walk([param.initialiser]):
            if isinstance(node, Draw):
                values[node] = _draw(node, generator)[None, None]
            else:
                values[node] = _compute(node, values, np.ones((1, 1), bool))
        weights[name] = values[param.initialiser][0, 0]
    return weights


def _draw(node: Draw, generator: np.random.Generator) -> Array:
    if node.distribution != "orthogonal":
        return np.asarray(getattr(generator, node.distribution)(*node.parameters, size=node.shape))
    *leading, rows, columns = node.shape
    q, r = np.linalg.qr(generator.normal(size=(*leading, max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
    return np.asarray(node.parameters[0] * (q if rows >= columns else np.swapaxes(q, -1, -2)))


class _Run:
    def __init__(self, graph: Graph, call: Call) -> None:
        self.graph, self.call = graph, call
        lengths = np.full(call.batch, call.steps) if call.lengths is None else call.lengths
        self.valid = np.arange(call.steps)[:, None] < lengths
        self.resets = self.valid & (False if call.resets is None else call.resets)
        self.known: dict[Node, Array] = {}
        self.finals: dict[str, Array] = {}

    def results(self) -> tuple[dict[str, Array], dict[str, Array]]:
        graph = self.graph
        for group in components(graph.roots(), lambda node: dependencies(graph, node)):
            if states := [state for state in graph.states.values() if state.leaf in group]:
                self._recur(states)
        outputs = {}
        for name, node in graph.outputs.items():
            value = self._whole(node)
            if node.rate == Rate.TOTAL:
                outputs[name] = value[0, 0]
            elif is_summary(node):
                outputs[name] = np.broadcast_to(value[0], (self.call.batch, *node.shape))
            else:
                outputs[name] = _select(self.valid, value, np.zeros(()))
        return outputs, self.finals

    def _whole(self, root: Node) -> Array:
        """A value at all steps at once; the states that it reads are known by now."""
        for node in postorder([root], lambda node: () if node in self.known else node.args):
            if node in self.known:
                continue
            if not isinstance(node, Leaf):
                self.known[node] = _compute(node, self.known, self.valid)
            elif node.role is Role.FINAL:
                self.known[node] = self.finals[node.name][None]
            else:
                value = np.asarray(self.call.values[node.role, node.name], np.float64)
                self.known[node] = value[(None,) * (_LEADING + len(node.shape) - value.ndim)]
        return self.known[root]

    def _recur(self, states: list[State]) -> None:
        steps, batch, reverse = self.call.steps, self.call.batch, states[0].reverse
        varying: dict[Node, None] = dict.fromkeys(state.leaf for state in states)
        for node in walk(state.next for state in states):
            if any(arg in varying for arg in node.args):
                varying[node] = None
        needed = [*(arg for node in varying for arg in node.args), *(s.next for s in states)]
        fixed = {node: self._whole(node) for node in needed if node not in varying}
        declared = {state.leaf: self._whole(state.initial) for state in states}
        current = {
            leaf: np.broadcast_to(self.call.states.get(leaf.name, value), (1, batch, *leaf.shape))
            for leaf, value in declared.items()
        }
        history = {leaf: np.zeros((steps, batch, *leaf.shape)) for leaf in declared}
        # Backwards, a sequence starts on the step before a reset.
        starts = np.roll(self.resets, -1, axis=0) if reverse else self.resets
        for step in reversed(range(steps)) if reverse else range(steps):
            now = slice(step, step + 1)
            values = {node: v if len(v) == 1 else v[now] for node, v in fixed.items()}
            for leaf in current:
                if not (reverse and step == steps - 1):
                    current[leaf] = _select(starts[now], declared[leaf], current[leaf])
                values[leaf] = history[leaf][now] = current[leaf]
            for node in varying:
                if node not in values:
                    values[node] = _compute(node, values, self.valid[now])
            current = {
                s.leaf: _select(self.valid[now], values[s.next], current[s.leaf]) for s in states
            }
        for leaf in current:
            self.known[leaf], self.finals[leaf.name] = history[leaf], current[leaf][0]


def _select(mask: Array, chosen: Array, other: Array) -> Array:
    rank = max(chosen.ndim, other.ndim)
    return np.where(mask.reshape(mask.shape + (1,) * (rank - _LEADING)), chosen, other)


def _compute(node: Node, values: Mapping[Node, Array], valid: Array) -> Array:
    args = [values[arg] for arg in node.args]
    leading = np.broadcast_shapes((1, 1), *(arg.shape[:_LEADING] for arg in args))
    match node:
        case Fill() | Table():
            return build.constant_value(node)[None, None]
        case Map(operation):
            return operations.evaluate(operation, *args)
        case Reduce(operation, axes):
            return operations.evaluate_reduction(operation, args[0], _shifted(axes))
        case Contract(axes):
            return np.broadcast_to(
                _contract(args[0], args[1], _shifted(axes)), leading + node.shape
            )
        case View(layout):
            return _view(args[0].reshape(*leading, node.args[0].size), layout)
        case Assemble(places):
            flat = np.zeros((*leading, node.size))
            for part, place in zip(args, places, strict=True):
                np.add.at(flat, (..., place.positions()), part)  # type: ignore[arg-type]
            return flat.reshape(leading + node.shape)
        case Gather():
            table = np.broadcast_to(args[0], leading + node.args[0].shape)
            return np.asarray(table[_rows(args[1], leading, table.shape[_LEADING], valid)])
        case Scatter():
            table = np.zeros(leading + node.shape)
            np.add.at(table, _rows(args[1], leading, node.shape[0], valid), args[0])
            return table
        case Total(over):
            counted = valid if over == Rate.STEP else np.ones((1, valid.shape[1]), bool)
            return np.asarray(_select(counted, args[0], np.zeros(())).sum((0, 1), keepdims=True))
    raise AssertionError(f"{type(node).__name__} has no value of its own")


def _shifted(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis + _LEADING for axis in axes)


def _view(flat: Array, layout: Layout) -> Array:
    strides = flat.strides[:_LEADING] + tuple(s * flat.strides[-1] for s in layout.strides)
    shape = flat.shape[:_LEADING] + layout.shape
    return np.lib.stride_tricks.as_strided(flat[..., layout.offset :], shape, strides)


def _contract(first: Array, second: Array, axes: tuple[int, ...]) -> Array:
    """Drops broadcast axes, so that NumPy sees a matrix product."""
    shape = np.broadcast_shapes(first.shape, second.shape)
    operands: list[Array | list[int]] = []
    seen: set[int] = set()
    for array in (first, second):
        varies = [a for a, n in enumerate(array.shape) if n != 1 and (array.strides[a] or not n)]
        varies = sorted({*varies, *(set(axes) - seen if array is second else ())})
        operands += [
            array[tuple(slice(None) if a in varies else 0 for a in range(array.ndim))],
            varies,
        ]
        seen.update(varies)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    with np.errstate(all="ignore"):
        large = first.size * shape[0] * shape[1] > 2**16
        result = np.einsum(*operands, [a for a in kept if a in seen], optimize=large)
    return np.reshape(result, [shape[axis] if axis in seen else 1 for axis in kept])


def _rows(index: Array, leading: tuple[int, ...], count: int, valid: Array) -> tuple[Array, ...]:
    outside = ~((index >= 0) & (index < count))
    if _select(valid, outside, np.zeros((), bool)).any():
        raise ValueError(f"an index is outside its table of {count} rows")
    step, row = np.indices(leading + (1,) * (index.ndim - _LEADING), sparse=True)[:_LEADING]
    return step, row, np.where(outside, 0, index).astype(int)
