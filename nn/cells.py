"""Modules that run one step, as `torch.nn`'s RNNCell, LSTMCell and GRUCell do."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ..runtime.cell import Cell
from ..runtime.module import Module
from ..runtime.signature import Extent
from .layers import check_dtype, rnn_mode, standard_cell, starting_states
from .operator import Operators, find_weight
from .recurrent import add_weight, freeze, initialise
from .tensors import TensorError

_STANDARD_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class RNNCellBase(torch.nn.RNNCellBase):
    """Owns `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`, of `num_chunks` gates each.

    A subclass either passes its equations as `cell`, or defines `forward` itself. The cell takes
    one input, and may declare further params. `forward` then takes and returns its states: a tensor
    if it has one, else a tuple in the order declared.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: Any = None,
        *,
        cell: Cell | None = None,
    ) -> None:
        self._operators: Operators | None = None
        super().__init__(input_size, hidden_size, bias, num_chunks, device, dtype)
        if cell is not None:
            self._adopt(cell)
        self.derive_cell()

    def derive_cell(self) -> None:
        """Makes the cell that this module's attributes describe, if it is one of the library's."""

    def reset_parameters(self) -> None:
        """As PyTorch's, but a cell's further params are drawn from their own initialisers."""
        super().reset_parameters()
        if self._operators and (further := _further(self._operators.cell)):
            initialise(self, self._operators.cell, further)

    def freeze(self, **options: Any) -> Module:
        """A `cellc.Module` with a copy of the present weights. `options` are those of `compile`."""
        return freeze(self, self._required().cell, **options)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        operators = self._required()
        operator = operators.training if self.training else operators.evaluating
        values = [input, *starting_states(hx, operator.states)]
        states = operator.repeat(self, values, "TNC")
        if states is None:
            rank = input.dim()
            if rank not in (1, 2):
                raise TensorError(f"the input has {rank} axes; expected 2, or 1 for one sequence")
            check_dtype(input, find_weight(self, "weight_ih"))
            extent = Extent(None, input.shape[0] if rank == 2 else None)
            states = operator(self, values, "TNC", extent)
        return states[0] if len(states) == 1 else tuple(states)

    def _required(self) -> Operators:
        if self._operators is None:
            raise NotImplementedError(f"{type(self).__name__} passes no cell= to RNNCellBase")
        return self._operators

    def _adopt(self, cell: Cell) -> None:
        if len(cell.graph.inputs) != 1 or cell.graph.givens or not cell.state_info:
            raise ValueError(f"{cell} must have one input, a state and no given; use Recurrent")
        if any(state.exposure is None for state in cell.graph.states.values()):
            raise ValueError(f"{cell} uses `delay` or `last`, which single steps cannot carry")
        for name in _STANDARD_WEIGHTS:
            owned = getattr(self, name)
            shape, declared = (
                owned if owned is None else (*owned.shape,),
                cell.weight_shapes.get(name),
            )
            if shape != declared:
                raise ValueError(f"the shape of {name} is {shape} here, but {declared} in {cell}")
        for name in _further(cell):
            add_weight(self, name, self.weight_ih.new_empty(cell.weight_shapes[name]))
        self._operators = Operators(cell, with_outputs=False)
        initialise(self, cell, _further(cell))


def _further(cell: Cell) -> list[str]:
    return [name for name in cell.weight_shapes if name not in _STANDARD_WEIGHTS]


@functools.lru_cache(64)
def _standard(mode: str, inputs: int, hidden: int, bias: bool) -> Operators:
    return Operators(standard_cell(mode, inputs, hidden, bias), with_outputs=False)


class RNNCell(RNNCellBase):
    """As `torch.nn.RNNCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)

    def derive_cell(self) -> None:
        mode = rnn_mode(self.nonlinearity)
        self._operators = _standard(mode, self.input_size, self.hidden_size, self.bias)


class GRUCell(RNNCellBase):
    """As `torch.nn.GRUCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def derive_cell(self) -> None:
        self._operators = _standard("GRU", self.input_size, self.hidden_size, self.bias)


class LSTMCell(RNNCellBase):
    """As `torch.nn.LSTMCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def derive_cell(self) -> None:
        self._operators = _standard("LSTM", self.input_size, self.hidden_size, self.bias)
