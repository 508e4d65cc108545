"""A checked and sized cell, which has no weights yet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..dsl import stack as stacks
from ..dsl.build import constant_value
from ..dsl.instances import SizedCell, exposed_states, is_layered
from ..dsl.ir import Array, Contract, Graph, Rate
from ..dsl.layout import Shape
from ..dsl.traverse import walk
from ..dsl.values import Context
from .arrays import element_type
from .module import Module, Settings
from .weights import WeightSource, read_weights


@dataclass(frozen=True)
class StateInfo:
    """`shape` has an entry for each axis of the state's array, with 0 for the batch."""

    shape: Shape
    layout: str

    @property
    def batch_axis(self) -> int:
        return self.layout.index("N")


class Cell:
    """Made by calling a cell of a library with its sizes, or by `stack`."""

    def __init__(self, sized: SizedCell) -> None:
        self.sized = sized
        self.graph = sized.graph(Context())

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell, (self.sized,)

    def __deepcopy__(self, _: object) -> Cell:
        return self  # it never changes

    def __str__(self) -> str:
        return str(self.sized)

    def __repr__(self) -> str:
        return f"<cellc.Cell {self.summary}>"

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            f"{self} has no weights yet: call what cell.compile(...) or "
            "cellc.nn.Recurrent(cell) returns"
        )

    @property
    def summary(self) -> str:
        weights = sum(param.leaf.size for param in self.graph.params.values())
        return f"{self}: {weights:,} weights, {self.multiply_adds:,} multiply-adds a step"

    @property
    def multiply_adds(self) -> int:
        """Those of the matrix and dot products, in one step of one sequence."""
        products = [node for node in walk(self.graph.roots()) if isinstance(node, Contract)]
        return sum(node.args[0].size for node in products if node.rate == Rate.STEP)

    @property
    def name(self) -> str:
        return self.sized.name

    @property
    def training_graph(self) -> Graph:
        return self.sized.graph(Context(training=True))

    @property
    def weight_shapes(self) -> dict[str, Shape]:
        return {name: param.leaf.shape for name, param in self.graph.params.items()}

    @property
    def given_defaults(self) -> dict[str, Array]:
        """The givens that have a constant default, with its value."""
        return {
            name: constant_value(v).astype(
                element_type(self.graph.givens[name].dtype, np.dtype(float))
            )
            for name, v in self.graph.defaults.items()
            if v.rate == Rate.CONSTANT
        }

    @property
    def state_info(self) -> dict[str, StateInfo]:
        return {
            name: StateInfo((len(layers), 0, *layers[0].leaf.shape), "LNC")
            if is_layered(layers)
            else StateInfo((0, *layers[0].leaf.shape), "NC")
            for name, layers in exposed_states(self.graph.states).items()
        }

    def compile(
        self,
        weights: WeightSource | None = None,
        *,
        seed: int | None = None,
        layout: str = "TNC",
        dtype: Any = "float32",
        threads: int | None = None,
        target: str | None = None,
        precision: str | None = None,
    ) -> Module:
        """A callable module, with `weights` or with weights drawn from `seed`."""
        settings = Settings(layout, dtype, threads, target, precision)
        if weights is not None and seed is not None:
            raise ValueError("pass weights or a seed, not both")
        if weights is None and seed is None and self.graph.params:
            raise ValueError(f"{self} needs weights: pass weights=, or seed= for random ones")
        if weights is not None:
            return Module(self, read_weights(weights), settings)
        from ..dsl.interpreter import draw_weights

        return Module(self, draw_weights(self.graph, seed or 0), settings)


def stack(cell: Cell, layers: int = 1, bidirectional: bool = False, dropout: float = 0.0) -> Cell:
    """Layers of a cell, with PyTorch's weight names. `dropout` acts between them, in training."""
    if not isinstance(cell, Cell):
        raise TypeError(
            f"stack takes a cell with its sizes, such as std.LSTM(I=4, H=8), not {cell!r}"
        )
    options = (
        option.item() if hasattr(option, "item") else option
        for option in (layers, bidirectional, dropout)
    )
    return Cell(stacks.stack(Context(), cell.sized, *options))
