"""A program for one layout, type, device and choice of gradients, and the checks on its tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..codegen.gradient import differentiable
from ..codegen.program import Use, forward_program
from ..dsl.ir import Graph
from ..dsl.layout import Shape
from ..runtime.checkpoints import Checkpointed, Trainer
from ..runtime.passes import Call, Passes, Target
from ..runtime.signature import Extent
from .devices import make_runner
from .tensors import MOST_EXTENTS, TensorError, Tensors, element_type


class Choices(NamedTuple):
    """`needed` says of each of a call's tensors whether it needs a gradient; it may be empty."""

    layout: str
    with_resets: bool
    real: torch.dtype
    device: torch.device
    needed: tuple[bool, ...]


class Expected(NamedTuple):
    shape: Shape
    dtype: torch.dtype
    what: str


class Variant:
    """A call's `tensors` are what the program reads, then its params."""

    def __init__(self, graph: Graph, choices: Choices) -> None:
        layout, with_resets, self.real, self.device, needed = choices
        program = forward_program(graph, with_resets)
        runner = functools.partial(make_runner, layout=layout, real=self.real, device=self.device)
        self._signature, self._graph = runner(program).signature, graph
        self._reads = [argument for argument in program.arguments if not argument.is_written]
        self.result_count = len(program.arguments) - len(self._reads)
        targets = [*((a.use, a.name) for a in self._reads), *((Use.PARAM, k) for k in graph.params)]
        asked = {target for target, is_needed in zip(targets, needed, strict=False) if is_needed}
        self.trainer = Trainer(program, _widened(asked, differentiable(program)), runner)
        self._asked = [target if target in asked else None for target in targets]
        self.has_gradients, self.tensor_count = bool(asked), len(targets)
        self.places = functools.cache(self._find_places)
        self._expected = functools.lru_cache(MOST_EXTENTS)(self._expectations)

    def checked(self, tensors: Tensors, lengths: Tensor | None, extent: Extent) -> Call:
        self.check([*tensors, lengths], self._expected(extent))
        count = len(self._reads)
        return Call(tensors[count:], tensors[:count], lengths, extent)

    def forward(self, call: Call, into: list[Tensor] | None = None) -> list[Tensor]:
        """The outputs, the final states and the tape."""
        return self.trainer.passes(call.extent).forward(call, into)

    def backward(self, call: Call, tape: Tensors, seeds: Tensors) -> list[Tensor | None]:
        """A gradient, or None, for each of the call's tensors."""
        passes = self.trainer.passes(call.extent)
        gradients = passes.backward(call, tape, seeds)
        return [None if k is None else gradients[k] for k in self.places(passes)]

    def written(self, extent: Extent) -> list[Expected]:
        """What `forward` returns."""
        forms = self.trainer.passes(extent).forms(extent)
        return [Expected(s, element_type(dtype, self.real), "a result") for s, dtype in forms]

    def check(self, tensors: Tensors, expected: Sequence[Expected]) -> None:
        device = self.device
        for tensor, (shape, dtype, what) in zip(tensors, expected, strict=True):
            if tensor is None:
                continue
            if tensor.shape != shape:
                raise TensorError(f"{what} has shape {tuple(tensor.shape)}; expected {shape}")
            if tensor.dtype is not dtype:
                raise TensorError(f"{what} has dtype {tensor.dtype}; expected {dtype}")
            if tensor.device != device:
                raise TensorError(f"{what} is on {tensor.device}, but the call is on {device}")

    def _find_places(self, passes: Passes | Checkpointed) -> list[int | None]:
        """Where the gradient of each tensor is among those that `passes` returns."""
        return [None if target is None else passes.targets.index(target) for target in self._asked]

    def _expectations(self, extent: Extent) -> list[Expected]:
        reads = [
            Expected(
                self._signature.shape(argument, extent),
                element_type(argument.dtype, self.real),
                f"the {argument.use.value} {argument.name}".strip(),
            )
            for argument in self._reads
        ]
        params = [
            Expected(param.leaf.shape, self.real, f"the weight {name}")
            for name, param in self._graph.params.items()
        ]
        return [*reads, *params, Expected((extent.counts[1],), torch.int64, "lengths")]


def _widened(asked: set[Target], possible: Sequence[Target]) -> list[Target]:
    """Adds the starting states where their gradients come free, which saves building two programs.

    A loop over chunks or steps passes no state at first, and then one that needs a gradient.
    """
    params = {target for target in possible if target[0] is Use.PARAM}
    with_states = bool(params) and params <= asked
    return [t for t in possible if t in asked or (with_states and t[0] is Use.START)]
