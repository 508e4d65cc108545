"""RNN, LSTM and GRU, with the arguments, weights and results of `torch.nn`'s.

They derive from `RNNBase` rather than from their namesakes, which torch.compile refuses to trace.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from ..runtime.cell import Cell, stack
from ..runtime.library import std
from ..runtime.module import Module
from ..runtime.signature import Extent
from .operator import Operators, find_weight
from .recurrent import freeze
from .tensors import TensorError


def standard_cell(mode: str, inputs: int, hidden: int, bias: bool, projection: int = 0) -> Cell:
    """`mode` is as `torch.nn.RNNBase` spells it."""
    sizes = {"I": int(inputs), "H": int(hidden), "use_bias": bool(bias)}
    name, _, activation = mode.partition("_")
    options: dict[str, Any]
    options = {"LSTM": {"proj": int(projection)}, "GRU": {}, "RNN": {"act": activation.lower()}}
    cell: Cell = std[name](**sizes, **options[name])
    return cell


def rnn_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


def check_dtype(input: Tensor, weight: Tensor) -> None:
    if input.dtype != weight.dtype and not torch.is_autocast_enabled(input.device.type):
        raise TensorError(f"the input has dtype {input.dtype}, but the weights have {weight.dtype}")


@functools.lru_cache(64)
def _stacked(cell: tuple[Any, ...], layers: int, bidirectional: bool, dropout: float) -> Operators:
    return Operators(stack(standard_cell(*cell), layers, bool(bidirectional), dropout))


class StackBase(torch.nn.RNNBase):
    """What the three share."""

    def __init__(self, mode: str, *arguments: Any, **keywords: Any) -> None:
        super().__init__(mode, *arguments, **keywords)
        self.derive_cell()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "dropout" and "_operators" in self.__dict__:
            self.derive_cell()

    def derive_cell(self) -> None:
        """Makes the cell that this module's attributes describe."""
        cell = self.mode, self.input_size, self.hidden_size, self.bias, self.proj_size
        self._operators = _stacked(cell, self.num_layers, self.bidirectional, self.dropout)

    def flatten_parameters(self) -> None:
        """Does nothing: weights are read where they lie."""

    def freeze(self, **options: Any) -> Module:
        """A `cellc.Module` with a copy of the present weights. `options` are those of `compile`."""
        layout = "NTC" if self.batch_first else "TNC"
        return freeze(self, self._operators.cell, **{"layout": layout, **options})

    def _run(self, input: Any, starts: Sequence[Tensor | None]) -> Sequence[Any]:
        operator = self._operators.training if self.training else self._operators.evaluating
        values, layout = [input, *starts], "NTC" if self.batch_first else "TNC"
        if results := operator.repeat(self, values, layout):
            return results
        is_packed = isinstance(input, PackedSequence)
        check_dtype(input.data if is_packed else input, find_weight(self, "weight_ih_l0"))
        if not is_packed:
            return operator(self, values, layout, operator.extent(input, layout))
        data, batch_sizes, order, inverse = input
        steps, batch = len(batch_sizes), int(batch_sizes[0])
        if data.dim() != 2:
            raise TensorError(f"a packed input must have 2 axes, not {data.dim()}")
        for start in starts:
            if start is not None and (start.dim() != 3 or start.shape[1] != batch):
                raise TensorError(f"hx has shape {tuple(start.shape)}, but the batch is {batch}")
        # A packed sequence holds the valid rows of a padded one, in the same order.
        is_valid = torch.arange(batch, device="cpu") < batch_sizes[:, None]
        rows, lengths = (
            indices.to(data.device, non_blocking=True)  # counting on a GPU would wait for it
            for indices in (is_valid.flatten().nonzero()[:, 0], is_valid.sum(0))
        )
        padded = data.new_empty(steps * batch, data.shape[1]).index_copy_(0, rows, data)
        values = [padded.unflatten(0, (steps, batch)), *_permuted(starts, order)]
        y, *finals = operator(self, values, "TNC", Extent(steps, batch), lengths)
        packed = PackedSequence(y.flatten(0, 1).index_select(0, rows), batch_sizes, order, inverse)
        return [packed, *_permuted(finals, inverse)]


def _permuted(states: Sequence[Tensor | None], order: Tensor | None) -> list[Tensor | None]:
    return [s if s is None or order is None else s.index_select(1, order) for s in states]


def _refuse_projection(keywords: dict[str, Any]) -> None:
    if "proj_size" in keywords:
        raise ValueError("only LSTM takes proj_size")


class RNN(StackBase):
    """As `torch.nn.RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        _refuse_projection(keywords)
        sizes = input_size, hidden_size, num_layers
        super().__init__(rnn_mode(nonlinearity), *sizes, *arguments, **keywords)
        self.nonlinearity = nonlinearity

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        y, h = self._run(input, [hx])
        return y, h


class GRU(StackBase):
    """As `torch.nn.GRU`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        _refuse_projection(keywords)
        super().__init__("GRU", *arguments, **keywords)

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        y, h = self._run(input, [hx])
        return y, h


class LSTM(StackBase):
    """As `torch.nn.LSTM`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("LSTM", *arguments, **keywords)

    def forward(
        self, input: Any, hx: Sequence[Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        y, h, c = self._run(input, starting_states(hx, ("h", "c")))
        return y, (h, c)


def starting_states(hx: Any, names: Sequence[str]) -> Sequence[Tensor | None]:
    """From PyTorch's `hx`: None, a tensor for one state, or a tuple for several."""
    if hx is None:
        return [None] * len(names)
    if len(names) == 1:
        return [hx]
    if len(hx) != len(names):
        raise TensorError(f"hx must be the tuple ({', '.join(names)})")
    return [*hx]
