"""A Loop that counts through a sequence, as TensorFlow writes its layers, rewritten as a Scan."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from .protos import needed_nodes
from .scan import scan
from .signal import Refusal, Signal, Tensor
from .site import Site, handles


@handles("Loop")
def _loop(
    site: Site, trips: Tensor | None, start: Tensor | None, *initials: Tensor, body: onnx.GraphProto
) -> list[Tensor]:
    makers = {name: node for node in body.node for name in node.output}

    def source(name: str, *through: str) -> str:
        is_copy = name in makers and makers[name].op_type in ("Identity", *through)
        return source(makers[name].input[0], *through) if is_copy else name

    def evaluate(name: str, bound: Mapping[str, Tensor]) -> Tensor:
        return site.run(_graph(body, body.node, bound, [name]), list(bound.values()))[0]

    iteration, condition, *olds = (value.name for value in body.input)
    again, *results = (value.name for value in body.output)
    starts, news = dict(zip(olds, initials, strict=True)), dict(zip(olds, results, strict=False))
    fixed = {old: starts[old] for old in olds if source(news[old]) == old}
    fixed[condition] = np.array(True)
    counters = [iteration]
    for old in olds:
        maker = makers.get(source(news[old]))
        is_sum = maker and maker.op_type == "Add" and source(maker.input[0]) == old
        if maker and is_sum and _is_integer(starts[old], 0):
            step = source(maker.input[1])
            is_stored = step not in olds and not (step in makers and makers[step].input)
            counters += [old] * (is_stored and _is_integer(evaluate(step, {}), 1))
    states = [old for old in olds if old not in fixed and old not in counters]
    reads = [
        node
        for node in body.node
        if node.op_type == "Gather"
        and source(node.input[1], "Cast") in counters
        and source(node.input[0]) not in (*makers, *states)
    ]
    if not reads:
        raise Refusal("only a loop that reads a sequence at its counter is supported")
    sequences = [evaluate(source(node.input[0]), fixed) for node in reads]
    axes = [node.attribute[0].i if node.attribute else 0 for node in reads]
    count = sequences[0].shape[axes[0]]
    turns = {k: np.arange(count, dtype=getattr(starts.get(k), "dtype", int)) for k in counters}
    _check_count(trips, start, evaluate(again, fixed | turns), count)

    slices = [node.output[0] for node in reads]
    nodes = [node for node in body.node if node not in reads]
    outputs = [*(news[old] for old in states), *results[len(olds) :]]
    graph = _graph(body, nodes, [*states, *slices, *fixed], outputs)
    needed = {*outputs, *(name for node in needed_nodes(graph) for name in node.input)}
    if needed.intersection(counters):
        raise Refusal("it computes with its counter")

    def run(graph: onnx.GraphProto, values: Sequence[Tensor]) -> list[Tensor]:
        return site.run(graph, [*values, *fixed.values()])

    tensors = [*(starts[old] for old in states), *sequences]
    found = scan(
        replace(site, run=run),
        *tensors,
        body=graph,
        num_scan_inputs=len(reads),
        scan_input_axes=axes,
    )
    finals = (
        fixed
        | {k: np.array(count, turns[k].dtype) for k in counters}
        | dict(zip(states, found, strict=False))
    )
    return [*(finals[old] for old in olds), *found[len(states) :]]


def _is_integer(value: Tensor, number: int) -> bool:
    return not isinstance(value, Signal) and value.dtype.kind == "i" and value.tolist() == number


def _check_count(trips: Tensor | None, start: Tensor | None, again: Tensor, count: int) -> None:
    """`again` is the body's condition at each turn."""
    if any(isinstance(value, Signal) for value in (trips, start, again)):
        raise Refusal("its number of turns is known only at run time")
    stops = np.flatnonzero(~np.broadcast_to(np.ravel(np.asarray(again)), count)) + 1
    limits = [] if start is None else [*stops[:1], *[0] * (not np.all(np.asarray(start)))]
    limits += [] if trips is None else [np.asarray(trips).item()]
    if min(limits, default=None) != count:
        raise Refusal("it does not take one turn for each step of its sequence")


def _graph(
    body: onnx.GraphProto,
    nodes: Iterable[onnx.NodeProto],
    inputs: Iterable[str],
    outputs: Iterable[str],
) -> onnx.GraphProto:
    ends = (
        [helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, outputs)
    )
    return helper.make_graph(list(nodes), body.name, next(ends), next(ends), body.initializer)
