"""Any cell as a trainable module."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..dsl.diagnostics import did_you_mean
from ..dsl.interpreter import draw_weights
from ..dsl.layout import Shape
from ..runtime.cell import Cell
from ..runtime.module import Module, Settings
from ..runtime.signature import Extent
from .operator import Operator, Operators, find_weight
from .tensors import TensorError

Named = Mapping[str, Any] | None


class Recurrent(torch.nn.Module):
    """Called as a `cellc.Module` is, on tensors. Each param is an `nn.Parameter`."""

    def __init__(
        self,
        cell: Cell,
        *,
        layout: str = "TNC",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(cell, Cell):
            raise TypeError(
                f"Recurrent takes a cell with its sizes, such as std.LSTM(I=4, H=8), not {cell!r}"
            )
        self._operators = Operators(cell)
        self._layout = Settings(layout).layout
        self._state_forms = {k: (len(i.shape), i.batch_axis) for k, i in cell.state_info.items()}
        self._outputs = _Outputs(self._operators.training.outputs)
        for name, shape in cell.weight_shapes.items():
            add_weight(self, name, torch.empty(shape, device=device, dtype=dtype))
        self.reset_parameters()

    def extra_repr(self) -> str:
        return f"{self._operators.cell}, layout={self._layout!r}"

    def reset_parameters(self) -> None:
        """Draws the weights from the cell's initialisers, seeded by PyTorch's generator."""
        initialise(self, self._operators.cell, self._operators.cell.weight_shapes)

    def freeze(self, **options: Any) -> Module:
        """A `cellc.Module` with a copy of the present weights. `options` are those of `compile`."""
        return freeze(self, self._operators.cell, **{"layout": self._layout, **options})

    def forward(
        self,
        *inputs: Any,
        state: Named = None,
        lengths: Any = None,
        resets: Any = None,
        given: Named = None,
        steps: int | None = None,
    ) -> tuple[Any, dict[str, Tensor]]:
        """Runs whole sequences. Returns the outputs and the final state."""
        operator = self._operators.training if self.training else self._operators.evaluating
        if len(inputs) != len(operator.inputs):
            expected = f"{len(operator.inputs)} ({', '.join(operator.inputs)})"
            raise TypeError(f"got {len(inputs)} inputs, but the cell takes {expected}")
        starts = self._ordered(state, operator.states, "state")
        givens = self._ordered(given, operator.givens, "given")
        if lengths is not None:
            lengths = self._exact(lengths, torch.int64, "lengths")
        results = None
        if resets is None and steps is None:
            results = operator.repeat(self, [*inputs, *givens, *starts], self._layout, lengths)
        if results is None:
            results = self._checked_call(operator, inputs, givens, starts, lengths, resets, steps)
        count = len(operator.outputs)
        outputs = results[0] if count == 1 else self._outputs.named(*results[:count])
        return outputs, dict(zip(operator.states, results[count:]))  # noqa: B905 (it is slower)

    def _checked_call(
        self,
        operator: Operator,
        inputs: Sequence[Any],
        givens: list[Any],
        starts: list[Any],
        lengths: Tensor | None,
        resets: Any,
        steps: int | None,
    ) -> Sequence[Tensor]:
        values: list[Any] = [self._tensor(value) for value in inputs]
        givens, starts = (
            [None if value is None else self._tensor(value) for value in group]
            for group in (givens, starts)
        )
        if inputs:
            extent = operator.extent(values[0], self._layout)
            if steps is not None and steps != extent.steps:
                raise TensorError(f"steps is {steps}, but the input has {extent.steps}")
        else:
            extent = self._extent_without_inputs(operator, starts, givens, steps)
        for k, name in enumerate(operator.givens):
            if givens[k] is None and name in operator.required:
                raise ValueError(f"the given {name} is missing: pass given={{{name!r}: ...}}")
            givens[k] = _for_each_sequence(givens[k], operator.given_shapes[k], extent.batch)
        if resets is not None:
            resets = self._exact(resets, torch.bool, "resets")
        return operator(self, values + givens + starts, self._layout, extent, lengths, resets)

    def _tensor(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if isinstance(value, torch.nn.utils.rnn.PackedSequence):
            raise TypeError(
                "Recurrent takes padded sequences and lengths=: see pad_packed_sequence"
            )
        # Through NumPy, Python's floats keep their precision, and any array becomes a clean one.
        if not torch.compiler.is_compiling():
            value = np.asarray(value)
            value = value.astype(value.dtype.newbyteorder("="), order="C")
        return torch.as_tensor(value, device=self._device())

    def _device(self) -> torch.device | None:
        names = self._operators.training.params
        return find_weight(self, names[0]).device if names else None

    def _exact(self, value: Any, dtype: torch.dtype, what: str) -> Tensor:
        tensor = self._tensor(value)
        if tensor.is_floating_point() and tensor.numel():
            noun = "booleans" if dtype == torch.bool else "integers"
            raise TypeError(f"{what} must hold {noun}, not {tensor.dtype}")
        return tensor.to(device=self._device(), dtype=dtype)

    def _ordered(self, values: Named, names: Sequence[str], what: str) -> list[Any]:
        if values is None:
            return [None] * len(names)
        if not isinstance(values, (dict, Mapping)):  # the first is the quicker to tell
            expected = f"a dict with the keys {list(names)}"
            raise TypeError(f"{what} must be {expected}, not {type(values).__name__}")
        for name in values:
            if name not in names:
                hint = did_you_mean(str(name), names) or f"it has {list(names)}"
                raise ValueError(f"the cell has no {what} {name!r}; {hint}")
        return [*map(values.get, names)]

    def _extent_without_inputs(
        self, operator: Operator, starts: Sequence[Any], givens: Sequence[Any], steps: int | None
    ) -> Extent:
        if steps is None:
            raise TypeError("this cell has no input, so it needs a number of steps: pass steps=")
        if steps < 0:
            raise ValueError(f"steps cannot be {steps}")
        forms = [self._state_forms[name] for name in operator.states]
        forms += [(len(shape) + 1, 0) for shape in operator.given_shapes]
        for value, (rank, axis) in zip([*starts, *givens], forms, strict=True):
            if value is not None and value.dim() == rank:
                return Extent(steps, value.shape[axis])
        return Extent(steps, None)


class _Outputs:
    """Holds a class of named tuples, which pickle cannot find by its name."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self.named = names, _named_tuple(names)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Outputs, (self._names,)


@functools.cache
def _named_tuple(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", names, rename=True)


def _for_each_sequence(given: Tensor | None, shape: Shape, batch: int | None) -> Tensor | None:
    if given is None or (given.dim() and given.shape != shape):
        return given
    return given.expand(shape if batch is None else (batch, *shape))


def add_weight(module: torch.nn.Module, name: str, value: Tensor) -> None:
    """A dotted name makes submodules, so that a `state_dict` has the cell's own names."""
    *path, last = name.split(".")
    try:
        for part in path:
            if part not in module._modules:
                module.add_module(part, torch.nn.Module())
            module = module.get_submodule(part)
        module.register_parameter(last, torch.nn.Parameter(value))
    except KeyError as error:
        raise ValueError(f"a module cannot have the weight {name}: {error.args[0]}") from None


def initialise(module: torch.nn.Module, cell: Cell, names: Collection[str]) -> None:
    drawn = draw_weights(cell.graph, int(torch.randint(2**62, (), device="cpu")))
    with torch.no_grad():
        for name in names:
            find_weight(module, name).copy_(torch.from_numpy(np.array(drawn[name])))


def freeze(module: torch.nn.Module, cell: Cell, **options: Any) -> Module:
    weights = {name: find_weight(module, name).detach().clone() for name in cell.weight_shapes}
    if any(weight.dtype == torch.float64 for weight in weights.values()):
        options.setdefault("dtype", "float64")
    return cell.compile(weights=weights, **options)
