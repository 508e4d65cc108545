"""A cell with its weights, as an ONNX model over whole sequences with free T and N."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ...dsl import build
from ...dsl.instances import exposed_states, is_layered
from ...dsl.ir import Array, DType, Graph, Leaf, Node, Rate, Role, State
from ...dsl.traverse import components, consumers, dependencies, is_summary, leaves
from .native import Native, recognise
from .values import Value, Values
from .writer import Writer, described

_TYPES = {DType.REAL: np.float32, DType.INT: np.int64, DType.BOOL: np.bool_}


def export_cell(
    graph: Graph,
    weights: Mapping[str, Array],
    layout: str = "TNC",
    path: str | os.PathLike[str] | None = None,
    takes_state: bool = False,
) -> onnx.ModelProto:
    export = _Export(graph, weights, layout)
    return export.writer.model(export.run(takes_state), path)


class _Export:
    def __init__(self, graph: Graph, weights: Mapping[str, Array], layout: str) -> None:
        self.graph, self.weights, self.layout, self.writer = graph, weights, layout, Writer()
        self.values = Values(self.writer, weights, lambda lead: self.extents[lead])
        self.inputs: list[onnx.ValueInfoProto] = []
        self.defaults: list[onnx.TensorProto] = []
        self.extents: dict[int, str] = {}
        self.starts: dict[Leaf, str] = {}
        self.finals: dict[Leaf, str] = {}

    def run(self, takes_state: bool) -> onnx.GraphProto:
        graph = self.graph
        self._receive_all()
        if takes_state:
            self._receive_states()
        groups = components(graph.roots(), lambda node: dependencies(graph, node))
        looped = {node for group in groups if len(group) > 1 for node in group}
        for group in groups:
            if states := [state for state in graph.states.values() if state.leaf in group]:
                self._loop(states, dict.fromkeys(group), looped)
        outputs = [self._send(name, node) for name, node in graph.outputs.items()]
        outputs += [self._send_state(*pair) for pair in exposed_states(graph.states).items()]
        result = self.writer.graph(graph.name, self.inputs, outputs)
        result.initializer.extend(self.defaults)
        return result

    def _arranged(self, node: Node) -> tuple[list[Any], list[int]]:
        """The caller's sizes of a value at every step, and their order in (T, N, ...)."""
        axes = {"T": [0], "N": [1], "C": list(range(2, 2 + len(node.shape)))}
        order = [axis for letter in self.layout for axis in axes[letter]]
        return [["T", "N", *node.shape][axis] for axis in order], order

    def _transposed(self, name: str, order: Sequence[int]) -> str:
        return (
            name
            if list(order) == sorted(order)
            else self.writer.call("Transpose", name, perm=order)
        )

    def _receive(self, name: str, sizes: Sequence[Any], dtype: DType) -> str:
        self.inputs.append(described(name, sizes, _TYPES[dtype]))
        return name if dtype == DType.REAL else self.writer.cast(name, np.float32)

    def _receive_all(self) -> None:
        graph, writer, known = self.graph, self.writer, self.values.known
        for name, leaf in graph.inputs.items():
            sizes, order = self._arranged(leaf)
            value = self._transposed(
                self._receive(name, sizes, leaf.dtype), np.argsort(order).tolist()
            )
            known[leaf] = Value(value, 2, leaf.shape)
        if graph.inputs:
            first = known[next(iter(graph.inputs.values()))].name
            self.extents[2] = writer.call("Shape", first, end=2)
        else:
            self.inputs.append(described(name := self._unused("steps_and_batch"), [2], np.int64))
            self.extents[2] = name
        self.extents[1] = writer.call("Gather", self.extents[2], writer.integers([1]))
        for name, leaf in graph.givens.items():
            value = self._receive(name, ["N", *leaf.shape], leaf.dtype)
            if name in graph.defaults:  # an input with an initializer may be left out
                default: Array = build.constant_value(graph.defaults[name])[None].astype(
                    _TYPES[leaf.dtype]
                )
                self.defaults.append(numpy_helper.from_array(default, name))
                self.inputs[-1] = described(name, [None, *leaf.shape], default.dtype)
                value = writer.call("Add", value, self.values.full(build.fill(0, leaf.shape), 1))
            known[leaf] = Value(value, 1, leaf.shape)
        for leaf in graph.noise.values():
            lead = 2 if leaf.rate == Rate.STEP else 1
            like = self.values.full(build.fill(0, leaf.shape), lead)
            known[leaf] = Value(writer.call("RandomUniformLike", like), lead, leaf.shape)

    def _unused(self, name: str) -> str:
        graph = self.graph
        return (
            self._unused(f"{name}_")
            if name in {*graph.inputs, *graph.givens, *graph.outputs}
            else name
        )

    def _receive_states(self) -> None:
        for name, layers in exposed_states(self.graph.states).items():
            leaf = layers[0].leaf
            value = self._receive(self._unused(f"{name}_in"), _state_sizes(layers), leaf.dtype)
            for k, state in enumerate(layers):
                picked = self.writer.call("Gather", value, self.writer.integers(k))
                self.starts[state.leaf] = picked if is_layered(layers) else value

    def _typed(self, name: str, value: str, sizes: Sequence[Any], dtype: DType) -> Any:
        value = value if dtype == DType.REAL else self.writer.cast(value, _TYPES[dtype])
        return self.writer.output(name, value, sizes, _TYPES[dtype])

    def _send(self, name: str, node: Node) -> Any:
        if name in (*self.graph.inputs, *self.graph.givens):
            name = self._unused(f"{name}_out")
        if is_summary(node):
            return self._typed(name, self.values.full(node, 1), ["N", *node.shape], node.dtype)
        sizes, order = self._arranged(node)
        return self._typed(
            name, self._transposed(self.values.full(node, 2), order), sizes, node.dtype
        )

    def _send_state(self, name: str, layers: Sequence[State]) -> Any:
        writer, value = self.writer, self.finals[layers[0].leaf]
        if is_layered(layers):
            parts = [
                writer.call("Unsqueeze", self.finals[s.leaf], writer.integers([0])) for s in layers
            ]
            value = writer.call("Concat", *parts, axis=0)
        name = self._unused(f"{name}_out")
        return self._typed(name, value, _state_sizes(layers), layers[0].leaf.dtype)

    def _loop(self, states: list[State], loop: Mapping[Node, None], looped: set[Node]) -> None:
        graph = self.graph
        users = consumers(graph.roots())
        others = [s.next for s in graph.states.values() if s not in states]
        roots = {*graph.outputs.values(), *others}
        wanted = [n for n in loop if n in roots or any(user not in loop for user in users[n])]
        for state in states:
            if state.leaf not in self.starts:
                self.starts[state.leaf] = self.values.full(state.initial, 1)
        native = recognise(states, loop, looped, self.weights)
        if native and set(wanted) <= {native.states[0].next}:
            self._native(native)
        else:
            self._scan(states, loop, wanted)
        for leaf in leaves(graph.roots(), Role.FINAL):
            if graph.states[leaf.name] in states:
                self.values.known[leaf] = Value(
                    self.finals[graph.states[leaf.name].leaf], 1, leaf.shape
                )

    def _native(self, native: Native) -> None:
        writer, h = self.writer, native.states[0]
        parts = [self.values.flat(node, 2) for node in native.inputs]
        first = writer.integers([0])
        inputs = [
            writer.call("Concat", *parts, axis=2) if parts[1:] else parts[0],
            *map(writer.constant, native.weights),
            "",
            *(writer.call("Unsqueeze", self.starts[s.leaf], first) for s in native.states),
            *([] if native.peepholes is None else [writer.constant(native.peepholes)]),
        ]
        y, *finals = writer.call_many(
            native.operator,
            inputs,
            1 + len(native.states),
            hidden_size=h.leaf.size,
            direction="reverse" if h.reverse else "forward",
            **native.attributes,
        )
        y = writer.call("Squeeze", y, writer.integers([1]))
        self.values.known[h.next] = Value(y, 2, h.leaf.shape)
        for state, final in zip(native.states, finals, strict=True):
            self.finals[state.leaf] = writer.call("Squeeze", final, first)

    def _scan(self, states: list[State], loop: Mapping[Node, None], wanted: list[Node]) -> None:
        writer, body = self.writer, self.writer.inner()
        inside = Values(body, self.weights, self.values.extent)
        needed = [*(arg for node in loop for arg in node.args), *(state.next for state in states)]
        outside = {n: self.values[n] for n in needed if n not in loop and n.rate > Rate.WEIGHTS}
        scanned = {node: value for node, value in outside.items() if value.lead == 2}
        if not scanned:  # a Scan counts its steps by an input
            clock = build.fill(0, (1,))
            scanned[clock] = Value(self.values.full(clock, 2), 2, (1,))
        received = {s.leaf: Value(body.fresh(s.leaf.name), 1, s.leaf.shape) for s in states} | {
            node: replace(value, name=body.fresh("step"), lead=1) for node, value in scanned.items()
        }
        inside.known |= outside | received
        results = [Value(inside.full(s.next, 1), 1, s.leaf.shape) for s in states]
        results += [inside[node] for node in wanted]
        graph = body.graph(
            body.fresh("body"),
            [described(value.name, ["N", *value.shape], np.float32) for value in received.values()],
            [
                body.output(body.fresh("result"), v.name, ["N", *v.shape], np.float32)
                for v in results
            ],
        )
        directions = {"scan_input_directions": scanned, "scan_output_directions": wanted}
        names = writer.call_many(
            "Scan",
            [*(self.starts[s.leaf] for s in states), *(value.name for value in scanned.values())],
            len(results),
            body=graph,
            num_scan_inputs=len(scanned),
            **{key: [1] * len(v) for key, v in directions.items() if v and states[0].reverse},
        )
        self.finals.update(zip((state.leaf for state in states), names, strict=False))
        for node, name in zip(wanted, names[len(states) :], strict=True):
            self.values.known[node] = Value(name, 2, inside[node].shape)


def _state_sizes(layers: Sequence[State]) -> list[Any]:
    return [*[len(layers)] * is_layered(layers), "N", *layers[0].leaf.shape]
