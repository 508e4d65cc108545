"""Runs through a graph's nodes: folds those of constants, and hands the others to a handler."""

from __future__ import annotations

import inspect
import math
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ...dsl.ir import Array
from ..operators import SETTINGS, WEIGHTS
from ..script import ModelError
from . import arithmetic, loop, products, recurrent, scan, shapes  # noqa: F401 (they fill HANDLERS)
from .protos import attributes, label, needed_nodes
from .signal import Refusal, Signal, Tensor
from .site import HANDLERS, Draft, Site

# None stands for the result of a node that was refused.
Scope = MutableMapping[str, Tensor | None]
DOMAINS = ("", "ai.onnx")
MEASURES = ("Shape", "Size")
_ARRAY_SETTINGS = ("min", "max", "value")
_NEVER_FOLDED = ("RNN", "GRU", "LSTM", "Scan", "Loop", "Random", "Bernoulli", "Multinomial")
_TAKE_MARGINS = ("Conv", "AveragePool", "Slice", "Identity", "Transpose", "Squeeze", "Unsqueeze")
# What NumPy and Python raise on operands that do not fit their operator.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, AttributeError)


class Constants:
    """Remembers what is folded, as a graph is translated several times."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._known: dict[tuple[int, ...], tuple[Any, list[Array]]] = {}

    def stored(self, tensor: onnx.TensorProto) -> Array:
        if (id(tensor),) not in self._known:
            try:
                self._known[id(tensor),] = tensor, [numpy_helper.to_array(tensor)]
            except _MALFORMED:
                raise ModelError(f"the stored tensor {tensor.name!r} is damaged") from None
        return self._known[id(tensor),][1][0]

    def fold(self, node: onnx.NodeProto, inputs: Sequence[Any]) -> list[Array]:
        key = (id(node), *map(id, inputs))
        if key not in self._known:
            self._known[key] = (node, inputs), [np.asarray(v) for v in self._run(node, inputs)]
        return self._known[key][1]

    def _run(self, node: onnx.NodeProto, inputs: Sequence[Any]) -> Sequence[Any]:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [numpy_helper.to_array(node.attribute[0].t)]
        if node.op_type == "Pad":
            return [shapes.pad_array(inputs[0], **_keywords(node, inputs))]
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(node, opsets={node.domain: self.opset})
        with np.errstate(all="ignore"):
            return list(evaluator.run(None, dict(zip(node.input, inputs, strict=True))))


@dataclass
class Translator:
    draft: Draft
    constants: Constants
    refusals: list[str] = field(default_factory=list)
    trace: list[tuple[str, str]] = field(default_factory=list)  # each node, and its last code

    def run(
        self, graph: onnx.GraphProto, outer: Scope, is_nested: bool = False
    ) -> list[Tensor | None]:
        stored = {t.name: self.constants.stored(t) for t in graph.initializer}
        scope: Scope = ChainMap({}, outer, stored)  # type: ignore[arg-type]
        for node in needed_nodes(graph):
            results: Sequence[Tensor | None] = []
            try:
                results = self._translate(node, scope, is_nested)
            except Refusal as refusal:
                self.refusals.append(f"{label(node)}: {refusal}")
            except _MALFORMED as error:
                reason = f"{type(error).__name__}: {error}".splitlines()[0]
                self.refusals.append(f"{label(node)}: its operands do not fit ({reason})")
            scope.update(dict.fromkeys(node.output))
            scope.update(zip(node.output, results, strict=False))
        missing = [output.name for output in graph.output if output.name not in scope]
        self.refusals += [f"nothing gives the output {name!r}" for name in missing]
        return [scope.get(output.name) for output in graph.output]

    def _translate(
        self, node: onnx.NodeProto, scope: Scope, is_nested: bool
    ) -> Sequence[Tensor | None]:
        operator = node.op_type
        if node.domain not in DOMAINS:
            raise Refusal(f"operators of the domain {node.domain} are not supported")
        for name in (name for name in node.input if name and name not in scope):
            raise Refusal(f"nothing before it gives its input {name}")
        inputs = [scope[name] if name else None for name in node.input]
        is_known = all(scope[name] is not None for name in node.input if name)
        signals = [value for value in inputs if isinstance(value, Signal)]
        if is_known and not signals and not operator.startswith((*_NEVER_FOLDED, "If")):
            return self.constants.fold(node, inputs)
        if operator not in (*HANDLERS, *MEASURES, "If"):
            if operator in ("ConstantOfShape", "Range") and not signals:
                return []
            raise Refusal("this operator is not supported")
        if not is_known:
            return []
        if operator in MEASURES:
            return [_measure(operator, signals[0].shape, **attributes(node))]
        if operator == "If":
            return self._branch(node, inputs[0], scope, is_nested)
        if is_nested and any(signal.has_time for signal in signals):
            raise Refusal("it reads a whole sequence inside a step")
        if operator not in _TAKE_MARGINS and any(signal.margin for signal in signals):
            raise Refusal("its input has more steps than the graph's")
        results = self._handle(node, inputs, scope, is_nested)
        self.trace.append((label(node), self.draft.script.latest()))
        return results

    def _branch(
        self, node: onnx.NodeProto, condition: Any, scope: Scope, is_nested: bool
    ) -> list[Tensor | None]:
        if isinstance(condition, Signal):
            raise Refusal("its condition is known only at run time")
        branch = attributes(node)["then_branch" if condition.item() else "else_branch"]
        return self.run(branch, scope, is_nested)

    def _handle(
        self, node: onnx.NodeProto, inputs: list[Any], scope: Scope, is_nested: bool
    ) -> list[Tensor]:
        def run_body(body: onnx.GraphProto, values: Sequence[Tensor]) -> list[Tensor]:
            bound = dict(zip((value.name for value in body.input), values, strict=True))
            results = self.run(body, ChainMap(bound, scope), is_nested=True)  # type: ignore[arg-type]
            if any(result is None for result in results):
                raise Refusal("its body cannot be imported")
            return [result for result in results if result is not None]

        for position in constant_positions(node):
            if isinstance(inputs[position], Signal):
                raise Refusal(f"its input {node.input[position]} must be constant")
        handler, keywords = HANDLERS[node.op_type], _keywords(node, inputs)
        parameters = inspect.signature(handler).parameters
        for name in sorted(keywords.keys() - parameters.keys()):
            if "attributes" not in parameters:
                raise Refusal(f"its attribute {name} is not supported")
        named = zip(node.input, inputs, strict=True)
        constants = {name: value for name, value in named if isinstance(value, np.ndarray)}
        outputs = list(node.output)
        site = Site(self.draft, node.op_type, outputs, constants, run_body, is_nested)
        result = handler(site, *(inputs[:1] if node.op_type in SETTINGS else inputs), **keywords)
        results = result if isinstance(result, list) else [result]
        if any(outputs[len(results) :]):
            raise Refusal(f"its output {outputs[-1]} is not supported")
        return results


def _keywords(node: onnx.NodeProto, inputs: Sequence[Any]) -> dict[str, Any]:
    settings = zip(SETTINGS.get(node.op_type, ()), inputs[1:], strict=False)
    return attributes(node) | {
        name: value if name in _ARRAY_SETTINGS else value.tolist()
        for name, value in settings
        if value is not None
    }


def constant_positions(node: onnx.NodeProto) -> list[int]:
    settings = range(1, 1 + len(SETTINGS.get(node.op_type, ())))
    return [k for k in (*settings, *WEIGHTS.get(node.op_type, ())) if k < len(node.input)]


def _measure(operator: str, shape: Sequence[int], start: int = 0, end: int | None = None) -> Array:
    return np.array(math.prod(shape) if operator == "Size" else shape[start:end], np.int64)
