"""Builds an ONNX graph node by node."""

from __future__ import annotations

import ast
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...runtime.files import write_files
from ..onnx_import.protos import all_nodes, needed_nodes
from ..operators import OPERATIONS, PREDICATES

OPSET = 19  # the first whose Pad wraps
_IR_VERSION = 9


@dataclass
class Writer:
    """Its methods return the names of tensors. Those that it makes up hold a `/`."""

    real: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float32))
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    stored: dict[Any, onnx.TensorProto] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=itertools.count)
    _tests: dict[str, str] = field(default_factory=dict)  # booleans, by the reals made of them

    def inner(self) -> Writer:
        """For a subgraph, which shares this one's constants."""
        return replace(self, nodes=[], _tests={})

    def fresh(self, hint: str) -> str:
        return f"{hint}/{next(self.numbers)}"

    def call(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.call_many(operator, inputs, 1, **attributes)[0]

    def call_many(
        self, operator: str, inputs: Sequence[str], count: int, **attributes: Any
    ) -> list[str]:
        outputs = [self.fresh(operator) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, outputs[0], **attributes))
        return outputs

    def constant(self, values: Any, dtype: Any = None) -> str:
        array = np.asarray(values, dtype or self.real)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.stored:
            self.stored[key] = numpy_helper.from_array(array, self.fresh("/constant"))
        return self.stored[key].name

    def integers(self, values: Any) -> str:
        return self.constant(values, np.int64)

    def cast(self, name: str, dtype: Any) -> str:
        return self.call("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def operation(self, operation: str, *inputs: str) -> str:
        """One of our element-wise operations. Booleans are reals, as in generated code."""
        formula = ast.parse(OPERATIONS[operation].onnx, mode="eval").body
        return self._formula(formula, dict(zip("abc", inputs, strict=False)))

    def _formula(self, term: ast.expr, names: dict[str, str]) -> str:
        match term:
            case ast.Name(name):
                return names[name]
            case ast.Call(ast.Name(operator), terms):
                inputs = [self._formula(argument, names) for argument in terms]
                if operator in ("Where", "Not"):
                    inputs[0] = self._tests.get(inputs[0]) or self.cast(inputs[0], bool)
                result = self.call(operator, *inputs)
                if operator not in PREDICATES:
                    return result
                self._tests[real := self.cast(result, self.real)] = result
                return real
        return self.constant(ast.literal_eval(term))

    def output(
        self, name: str, value: str, sizes: Sequence[Any], dtype: Any
    ) -> onnx.ValueInfoProto:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return described(name, sizes, dtype)

    def graph(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> onnx.GraphProto:
        nodes = needed_nodes(helper.make_graph(self.nodes, name, inputs, outputs))
        return helper.make_graph(nodes, name, inputs, outputs)

    def model(self, graph: onnx.GraphProto, path: str | os.PathLike[str] | None) -> onnx.ModelProto:
        """Also writes it to `path`, if there is one."""
        used = {name for node in all_nodes(graph) for name in node.input}
        graph.initializer.extend(t for t in self.stored.values() if t.name in used)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="cellc"
        )
        if path is not None:
            write_files(Path(path).parent, {Path(path).name: model.SerializeToString()})
        return model


def described(name: str, sizes: Sequence[Any], dtype: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes
    )
