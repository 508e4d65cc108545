"""The `onnx.backend.base` interface: `prepare(model).run(inputs)`, with ONNX's own axes."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ..dsl.ir import Array
from ..runtime.module import Module
from .onnx_import.axes import Input
from .onnx_import.graph import Problem, Translation, translate
from .onnx_import.model import opset_of, read_model, real_type, run_time_inputs
from .onnx_import.nodes import MEASURES, constant_positions
from .onnx_import.protos import all_nodes
from .onnx_import.signal import BATCH, TIME, Signal, dtype_of
from .onnx_import.site import Port

_REMEMBERED = 16


class Prepared(base.BackendRep):
    """Translates the graph for each new set of shapes, and of inputs that must be constant."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model, self._name = read_model(model)
        self._opset, self._options = opset_of(self._model, self._name), options
        self._constant = _constant_tensors(self._model.graph)
        self._translations: dict[Any, tuple[Translation, Module | None]] = {}

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        graph, feeds = self._model.graph, self._feeds(inputs)
        key = tuple(
            (k, v.shape, v.dtype, k in self._constant and hashlib.sha256(v.tobytes()).digest())
            for k, v in feeds.items()
        )
        if (entry := self._translations.get(key)) is None:
            if len(self._translations) >= _REMEMBERED:
                self._translations.clear()
            entry = self._translations[key] = self._translate(feeds)
        arrays = _evaluate(*entry, feeds)
        results = [
            array.astype(onnx.helper.tensor_dtype_to_np_dtype(declared))
            if (declared := output.type.tensor_type.elem_type)
            else array
            for output, array in zip(graph.output, arrays, strict=True)
        ]
        return base.namedtupledict("Outputs", [output.name for output in graph.output])(*results)

    def _feeds(self, inputs: Any) -> dict[str, Array]:
        graph = self._model.graph
        needed = run_time_inputs(graph)
        if not isinstance(inputs, Mapping):
            arrays = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            names = [value.name for value in graph.input] if len(arrays) > len(needed) else needed
            if len(arrays) != len(names):
                raise ValueError(f"got {len(arrays)} inputs, but the model takes {list(needed)}")
            inputs = dict(zip(names, arrays, strict=True))
        if not needed.keys() <= inputs.keys() <= {value.name for value in graph.input}:
            raise ValueError(f"got the inputs {list(inputs)}, but the model takes {list(needed)}")
        return {v.name: np.asarray(inputs[v.name]) for v in graph.input if v.name in inputs}

    def _translate(self, feeds: Mapping[str, Array]) -> tuple[Translation, Module | None]:
        graph = self._model.graph
        bound = {name: array.copy() for name, array in feeds.items() if name in self._constant}
        inputs = [
            Input(k, tuple(size or f"{k}.{a}" for a, size in enumerate(v.shape)), dtype_of(v))
            for k, v in feeds.items()
            if k not in bound
        ]
        problem = Problem(self._name, graph, self._opset, inputs, bound, {}, real_type(graph), True)
        translation = translate(problem)
        has_cell = any(isinstance(output, Port) for output in translation.outputs)
        return translation, translation.conversion.compile(**self._options) if has_cell else None


def _constant_tensors(graph: onnx.GraphProto) -> set[str]:
    """Those that settings, weights and conditions are computed from."""
    if all(node.op_type in ("Pad", "Constant") for node in graph.node):
        return {value.name for value in graph.input}  # pads alone need no cell, and take any type
    names: set[str] = set()
    for node in reversed(list(all_nodes(graph))):
        names.update(node.input[position] for position in constant_positions(node))
        is_source = names.intersection(filter(None, node.output)) and node.op_type not in MEASURES
        if is_source or node.op_type in ("If", "ConstantOfShape", "Range"):
            names.update(node.input)
    return names


def _evaluate(
    translation: Translation, module: Module | None, feeds: Mapping[str, Array]
) -> list[Array]:
    draft = translation.draft
    ports = [output for output in translation.outputs if isinstance(output, Port)]
    sizes = {TIME: 1, BATCH: 1, **draft.sizes}
    arrays = {}
    for port in (*draft.inputs, *draft.givens):
        array = feeds[port.tensor] if isinstance(port.tensor, str) else port.tensor
        sizes |= {r: n for r, n in zip(port.signal.roles, array.shape, strict=True) if r in sizes}
        arrays[port.name] = _inward(array, port.signal)
    steps, batch = sizes[TIME], sizes[BATCH]
    inputs = [np.broadcast_to(arrays[p.name], (steps, batch, *p.signal.held)) for p in draft.inputs]
    given = {
        p.name: np.broadcast_to(arrays[p.name][0], (batch, *p.signal.held)) for p in draft.givens
    }
    results: Any = module(*inputs, given=given, steps=steps)[0] if module else ()
    remaining = iter([results] if len(ports) == 1 else results)
    return [
        _outward(next(remaining), output.signal, sizes) if isinstance(output, Port) else output
        for output in translation.outputs
    ]


def _inward(array: Array, signal: Signal) -> Array:
    """As (steps or 1, batch or 1, ...)."""
    roles = list(signal.roles)
    for role in (TIME, BATCH):
        if role not in roles:
            array, roles = array[None], [role, *roles]
    array = np.moveaxis(array, [roles.index(TIME), roles.index(BATCH)], [0, 1])
    return array[:: -1 if signal.is_flipped else 1].reshape(*array.shape[:2], *signal.held)


def _outward(array: Array, signal: Signal, sizes: Mapping[str, int]) -> Array:
    if array.ndim == 1 + len(signal.held):  # one value for each sequence
        array = np.broadcast_to(array, (sizes[TIME] if signal.has_time else 1, *array.shape))
    letters = [letter for role in signal.roles for letter in role or " "]
    array = array[:: -1 if signal.is_flipped else 1]
    array = array[tuple(slice(None) if role in letters else 0 for role in (TIME, BATCH))]
    places = [letters.index(role) for role in (TIME, BATCH) if role in letters]
    array = array.reshape((*array.shape[: len(places)], *signal.features))
    pairs = zip(signal.shape, signal.roles, strict=True)
    shape = [math.prod(sizes[letter] for letter in role) if role else n for n, role in pairs]
    return np.moveaxis(array, range(len(places)), places).reshape(shape)


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        """`threads` and `target` are passed on to `compile`."""
        if not cls.supports_device(device):
            raise ValueError(f"the device must be CPU, not {device}")
        return Prepared(model, **{k: options[k] for k in ("threads", "target") if k in options})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        make = onnx.helper
        values = [
            make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for name, v in zip(filter(None, node.input), map(np.asarray, inputs), strict=True)
        ]
        outputs = [make.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = make.make_opsetid("", options.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = make.make_graph([node], node.op_type, values, outputs)
        return cls.prepare(make.make_model(graph, opset_imports=[opset]), device).run(inputs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible, supports_device = Backend.is_compatible, Backend.supports_device
prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
