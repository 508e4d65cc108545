"""A stack as its separate cells, and its weights in the forms that they and others take."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dsl.ir import Array
from ..dsl.stack import Stack
from ..dsl.values import Context
from .arrays import to_array
from .cell import Cell
from .weights import WeightSource, checked_weights, read_weights


class Layer(NamedTuple):
    """One direction of one level. `names` has the stack's name for each weight of `cell`."""

    cell: Cell
    level: int
    reverse: bool
    names: Mapping[str, str]


class Layers(tuple[Layer, ...]):
    """The layers of a stack, in the order of its state's first axis: by level, forward first."""

    def __new__(cls, stack: Cell) -> Layers:
        sized = getattr(stack, "sized", None)
        if not isinstance(sized, Stack):
            raise TypeError(f"Layers takes a cell made by cellc.stack, not {stack!r}")
        layers = []
        for layer in sized.layers(Context()):
            names = {name: layer.rename(name) for name in layer.graph.params}
            layers.append(Layer(Cell(layer.cell), layer.level, layer.reverse, names))
        return super().__new__(cls, layers)

    def __init__(self, stack: Cell) -> None:
        self.stack = stack

    def __reduce__(self) -> tuple[Any, ...]:
        return Layers, (self.stack,)

    def split(self, weights: WeightSource) -> list[dict[str, Array]]:
        """The stack's weights, as those of each layer's cell."""
        arrays = _checked(self.stack, read_weights(weights))
        return [{inner: arrays[outer] for inner, outer in layer.names.items()} for layer in self]

    def join(self, parts: Sequence[WeightSource]) -> dict[str, Array]:
        """The weights of each layer's cell, as the stack's."""
        if len(parts) != len(self):
            raise ValueError(f"got the weights of {len(parts)} layers, but there are {len(self)}")
        return {
            layer.names[name]: array
            for layer, part in zip(self, parts, strict=True)
            for name, array in _checked(layer.cell, read_weights(part)).items()
        }

    def flatten(self, weights: WeightSource) -> Array:
        """One vector, as MXNet's FusedRNNCell has it: all matrices by layer, then all vectors."""
        arrays = _checked(self.stack, read_weights(weights))
        parts = [arrays[name].ravel() for name in self._flat_order()]
        return np.concatenate(parts) if parts else np.zeros(0, np.float32)

    def unflatten(self, vector: Any) -> dict[str, Array]:
        """The stack's weights, from the vector that `flatten` makes."""
        values, params = np.array(to_array(vector, "the vector")), self.stack.graph.params
        order = self._flat_order()
        stops = list(itertools.accumulate((params[name].leaf.size for name in order), initial=0))
        if values.shape != (stops[-1],):
            raise ValueError(f"the vector has shape {values.shape}; expected ({stops[-1]},)")
        parts = dict(zip(order, np.split(values, stops[1:]), strict=False))
        return {name: parts[name].reshape(param.leaf.shape) for name, param in params.items()}

    def _flat_order(self) -> list[str]:
        shapes = self.stack.weight_shapes
        return sorted(shapes, key=lambda name: len(shapes[name]) < 2)


def _checked(cell: Cell, weights: Mapping[str, Any]) -> dict[str, Array]:
    """Writable copies, in a type that holds every value."""
    arrays = {name: to_array(value, f"the weight {name}") for name, value in weights.items()}
    is_single = all(array.dtype.kind == "f" and array.itemsize <= 4 for array in arrays.values())
    real = np.dtype(np.float32 if is_single else np.float64)
    return {k: v.copy() for k, v in checked_weights(arrays, cell.weight_shapes, real).items()}
