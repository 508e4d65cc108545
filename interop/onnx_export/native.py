"""Recognises a loop that is exactly ONNX's RNN, GRU or LSTM, however its equations are spelt.

The gates' matrices are read off by evaluating their arguments on unit vectors. A loop of sums,
products, sigmoids and tanhs is analytic, so if the operator then agrees with it at random points,
it agrees everywhere.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from ...dsl.ir import Array, Assemble, Contract, Fill, Map, Node, Rate, Reduce, State, View
from ...dsl.traverse import postorder
from .values import evaluated

_MOST_INPUTS = 4096
_TRIALS = 4


@dataclass(frozen=True)
class Native:
    """The operator's input is the `inputs` joined; `states` are h, and c if there is one."""

    operator: str
    states: Sequence[State]
    inputs: Sequence[Node]
    weights: Sequence[Array]  # W, R and B
    attributes: Mapping[str, Any]
    peepholes: Array | None = None


def recognise(
    states: Sequence[State],
    loop: Collection[Node],
    opaque: Collection[Node],
    weights: Mapping[str, Array],
) -> Native | None:
    """`opaque` has the nodes of other loops, which are taken as they are."""
    shapes = {state.leaf.shape for state in states}
    if len(states) > 2 or [len(shape) for shape in shapes] != [1]:
        return None
    if not any(isinstance(node, Contract) for node in loop):
        return None

    def sources(node: Node) -> list[Node]:
        is_open = node in loop or (_is_affine(node) and node not in opaque)
        return [arg for arg in node.args if is_open and arg.rate > Rate.WEIGHTS]

    reached = postorder([state.next for state in states], sources)
    inputs = [node for node in reached if node not in loop and not sources(node)]
    if not 0 < sum(node.size for node in inputs) <= _MOST_INPUTS:
        return None
    inside = [node for node in reached if node in loop and node.args]
    probe = _Probe(inputs, inside, weights)
    if len(states) == 1 and (elman := _elman(states[0], probe)):
        return elman
    if not all(
        _is_affine(n) or isinstance(n, Contract) or _is_map(n, "mul", "sigmoid", "tanh")
        for n in inside
    ):
        return None
    candidates = _gru(states[0], probe) if len(states) == 1 else _lstm(states, probe)
    return next((native for native in candidates if probe.agrees(native)), None)


def _is_map(node: Node, *operations: str) -> bool:
    return isinstance(node, Map) and node.operation in operations


def _is_affine(node: Node) -> bool:
    if isinstance(node, Contract) or _is_map(node, "mul"):
        return min(arg.rate for arg in node.args) <= Rate.WEIGHTS
    is_sum = isinstance(node, Reduce) and node.operation == "add"
    return is_sum or isinstance(node, View | Assemble) or _is_map(node, "add", "sub", "neg")


@dataclass(frozen=True)
class _Probe:
    inputs: Sequence[Node]
    inside: Sequence[Node]
    weights: Mapping[str, Array]

    @property
    def width(self) -> int:
        return sum(node.size for node in self.inputs)

    def having(self, operation: str) -> list[Node]:
        return [node for node in self.inside if _is_map(node, operation)]

    def run(self, roots: Sequence[Node], x: Array, others: Mapping[Node, Array]) -> list[Array]:
        parts = np.split(x, np.cumsum([node.size for node in self.inputs])[:-1], axis=1)
        bound = {n: p.reshape(len(x), *n.shape) for n, p in zip(self.inputs, parts, strict=True)}
        return evaluated(roots, self.weights, {**bound, **others})

    def gates(self, roots: Sequence[Node], h: Node, fixed: Mapping[Node, float]) -> list[Array]:
        """For each H values of the roots, the matrix [W | R | b], with some nodes held fixed."""
        basis = np.eye(self.width + h.size + 1)[:, :-1]
        others = {node: np.full((len(basis), *node.shape), v) for node, v in fixed.items()}
        values = self.run(roots, basis[:, : self.width], {**others, h: basis[:, self.width :]})
        matrix = np.concatenate([value.reshape(len(basis), -1) for value in values], axis=1).T
        matrix[:, :-1] -= matrix[:, -1:]
        return np.split(matrix, len(matrix) // h.size)

    def packed(self, gates: Sequence[Array], inner_bias: Array | None = None) -> list[Array]:
        matrix = np.concatenate(gates)
        inner = np.zeros(len(matrix))
        if inner_bias is not None:
            inner[-len(inner_bias) :] = inner_bias
        bias = np.concatenate([matrix[:, -1], inner])
        return [matrix[None, :, : self.width], matrix[None, :, self.width : -1], bias[None]]

    def agrees(self, native: Native) -> bool:
        generator, size = np.random.default_rng(0), native.states[0].leaf.size
        x = generator.normal(size=(_TRIALS, self.width))
        olds = {s.leaf: generator.normal(size=(_TRIALS, size)) for s in native.states}
        ours = self.run([state.next for state in native.states], x, dict(olds.items()))
        arrays = [x[None], *native.weights, None, *(old[None] for old in olds.values())]
        arrays += [native.peepholes] * (native.peepholes is not None)
        names = ["" if array is None else f"input{k}" for k, array in enumerate(arrays)]
        outputs = ["y", "h", "c"][: 1 + len(olds)]
        node = helper.make_node(
            native.operator, names, outputs, hidden_size=size, **native.attributes
        )
        with np.errstate(all="ignore"):
            _, *theirs = ReferenceEvaluator(node).run(None, dict(zip(names, arrays, strict=True)))
        return all(np.allclose(a, b[0], 0, 1e-10) for a, b in zip(ours, theirs, strict=True))


def _elman(state: State, probe: _Probe) -> Native | None:
    own: list[Node]
    match state.next:
        case Map("tanh" | "sigmoid" as operation, args=(total,)):
            activation, own = operation.title(), [state.next]
        case Map("where", args=(Map("less_equal", args=(test, Fill(0.0))), Fill(0.0), total)) if (
            test is total
        ):
            activation, own = "Relu", [state.next, state.next.args[0]]
        case _:
            return None
    if not all(node in own or _is_affine(node) for node in probe.inside):
        return None
    weights = probe.packed(probe.gates([total], state.leaf, {}))
    return Native("RNN", [state], probe.inputs, weights, {"activations": [activation]})


def _gru(state: State, probe: _Probe) -> Iterator[Native]:
    h, sigmoids, tanhs = state.leaf, probe.having("sigmoid"), probe.having("tanh")
    if [sum(node.size for node in nodes) for nodes in (sigmoids, tanhs)] != [2 * h.size, h.size]:
        return
    gates = probe.gates([node.args[0] for node in sigmoids], h, {})
    # With the reset gate shut, only the input's share of the candidate is left.
    (shut,), (new,) = (probe.gates(tanhs[0].args, h, dict.fromkeys(sigmoids, v)) for v in (0, 1))
    inner_bias, new[:, -1] = new[:, -1] - shut[:, -1], shut[:, -1]
    for (z, r), sign, after in itertools.product(itertools.permutations(gates), (1, -1), (1, 0)):
        weights = probe.packed([sign * z, r, new], inner_bias)
        yield Native("GRU", [state], probe.inputs, weights, {"linear_before_reset": after})


def _lstm(states: Sequence[State], probe: _Probe) -> Iterator[Native]:
    for h, c in itertools.permutations(states):
        sigmoids = probe.having("sigmoid")
        tanhs = [node for node in probe.having("tanh") if node.args[0] is not c.next]
        size = h.leaf.size
        if [sum(node.size for node in nodes) for nodes in (sigmoids, tanhs)] != [3 * size, size]:
            continue
        totals = [node.args[0] for node in (*sigmoids, *tanhs)]
        gates, peeping = (probe.gates(totals, h.leaf, {c.leaf: v, c.next: v}) for v in (0, 1))
        for order in itertools.permutations(range(3)):
            peepholes = np.concatenate([peeping[k][:, -1] - gates[k][:, -1] for k in order])[None]
            weights = probe.packed([gates[k] for k in (*order, 3)])
            yield Native(
                "LSTM", [h, c], probe.inputs, weights, {}, peepholes if peepholes.any() else None
            )
