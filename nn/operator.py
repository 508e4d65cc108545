"""One graph as a differentiable function of tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ..codegen.program import Use, forward_program
from ..dsl.ir import DType, Graph, Rate
from ..dsl.layout import Shape
from ..runtime.cell import Cell
from ..runtime.signature import Extent
from . import library
from .eager import EagerCall
from .tensors import MOST_EXTENTS, TensorError, Tensors
from .transforms import is_transformed, run_transformed
from .variant import Choices

_PLAIN = frozenset([Tensor, torch.nn.Parameter, type(None)])
_META = torch.device("meta")
_dispatch_modes, _is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing


class Operator:
    """torch.compile traces its methods, so they read only plain values."""

    def __init__(self, graph: Graph) -> None:
        program = forward_program(graph)
        self.key = library.register(graph, program)
        self._variants = library.variants(self.key)
        self._calls = functools.lru_cache(MOST_EXTENTS)(self._eager_call)
        self._seen: dict[tuple[Any, ...], EagerCall] = {}
        self.params = tuple(graph.params)
        self._is_nested = any("." in name for name in self.params)
        by_use = {use: [a for a in program.arguments if a.use is use] for use in Use}
        self.inputs, self.givens, self.states, self.outputs = (
            tuple(argument.name for argument in by_use[use])
            for use in (Use.INPUT, Use.GIVEN, Use.START, Use.OUTPUT)
        )
        self.input_rank = len(by_use[Use.INPUT][0].shape) if self.inputs else 0
        self.given_shapes = tuple(argument.shape for argument in by_use[Use.GIVEN])
        self.required = tuple(a.name for a in by_use[Use.GIVEN] if not a.is_optional)
        self._noise = tuple((a.shape, a.rate == Rate.STEP) for a in by_use[Use.NOISE])
        kinds = [a.dtype for use in (Use.INPUT, Use.GIVEN, Use.START) for a in by_use[use]]
        self._exact = tuple(
            (k, torch.int64 if kind == DType.INT else torch.bool)
            for k, kind in enumerate(kinds)
            if kind != DType.REAL
        )

    def repeat(
        self,
        module: torch.nn.Module,
        values: Sequence[Any],
        layout: str,
        lengths: Tensor | None = None,
    ) -> Sequence[Tensor] | None:
        """The results of a call like an earlier one, or None if it needs checks or conversions."""
        if is_dynamo_compiling() or not self._seen:
            return None
        if _dispatch_modes() or _is_tracing() or is_transformed() or forward_ad._current_level >= 0:
            return None
        # A weight that a wrapper computes stays None, as computing it twice could have effects.
        find = functools.partial(_stored, module) if self._is_nested else module._parameters.get
        tensors: list[Any] = [*values, *map(find, self.params)]
        if not _PLAIN.issuperset(map(type, tensors)) or tensors[0] is None:
            return None
        call = self._seen.get((layout, tensors[0].shape, _asked(tensors)))
        return None if call is None else call.attempt(tensors, lengths)

    def __call__(
        self,
        module: torch.nn.Module,
        values: Tensors,
        layout: str,
        extent: Extent,
        lengths: Tensor | None = None,
        resets: Tensor | None = None,
    ) -> Sequence[Tensor]:
        """The outputs and final states, from the inputs, givens and starting states in `values`.

        The weights are attributes of `module`, looked up now: users and wrappers replace them.
        """
        tensors: list[Any] = [*values, *[find_weight(module, name) for name in self.params]]
        model = tensors[-1] if self.params else _model(values)
        stored, device = model.dtype, model.device
        real = torch.float64 if stored is torch.float64 else torch.float32
        tensors = self._converted(tensors, real)
        has_extras = bool(self._noise) or resets is not None
        if has_extras:
            extras = [
                torch.rand(_noise_shape(*noise, layout, extent), dtype=real, device=device)
                for noise in self._noise
            ]
            place = len(self.inputs) + len(self.givens)
            tensors[place:place] = extras if resets is None else [*extras, resets]
        choices = Choices(layout, resets is not None, real, device, _needed(tensors))
        results: Sequence[Tensor]
        if torch.compiler.is_compiling() or is_traced(tensors, device):
            results = library.run(self.key, choices, tensors, lengths, extent)
            results = results[: len(self.outputs) + len(self.states)]
        elif is_transformed():
            results = run_transformed(self._variants(choices), tensors, lengths, extent)
        else:
            call = self._calls(choices, extent)
            results = call.run(tensors, lengths)
            if call.is_direct and self.inputs and stored is real and not has_extras:
                self._remember(call, tensors, choices)
        if stored is not real:
            return [r.to(stored) if r.is_floating_point() else r for r in results]
        return results

    def _remember(self, call: EagerCall, tensors: Sequence[Any], choices: Choices) -> None:
        """The key only has to find a likely call, as C checks all of its tensors."""
        if len(self._seen) >= MOST_EXTENTS:
            self._seen.clear()
        self._seen[choices.layout, tensors[0].shape, choices.needed] = call

    def _eager_call(self, choices: Choices, extent: Extent) -> EagerCall:
        return EagerCall(self._variants(choices), extent)

    def _converted(self, tensors: Tensors, real: torch.dtype) -> list[Tensor | None]:
        converted = [t if t is None or t.dtype is real else t.to(real) for t in tensors]
        for k, dtype in self._exact:
            tensor = tensors[k]
            if tensor is not None and tensor.is_floating_point():
                name = (*self.inputs, *self.givens, *self.states)[k]
                raise TypeError(f"{name} must hold integers, not {tensor.dtype}")
            converted[k] = None if tensor is None else tensor.to(dtype)
        return converted

    def extent(self, first: Tensor, layout: str) -> Extent:
        """That of a call on whole sequences, from its first input."""
        shape, extra = first.shape, first.dim() - self.input_rank
        if extra not in (1, 2):
            raise TensorError(
                f"the input {self.inputs[0]} has shape {tuple(shape)}; expected"
                f" {self.input_rank + 2} axes, or {self.input_rank + 1} for one sequence"
            )
        steps = shape[-1 if layout == "NCT" else extra - 1 if layout == "NTC" else 0]
        return Extent(steps, None if extra == 1 else shape[1 if layout == "TNC" else 0])


class Operators:
    """A cell's operators for `train()` and for `eval()`."""

    def __init__(self, cell: Cell, with_outputs: bool = True) -> None:
        self.cell, self._with_outputs = cell, with_outputs
        self.training, self.evaluating = (
            Operator(graph if with_outputs else replace(graph, outputs={}))
            for graph in (cell.training_graph, cell.graph)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Operators, (self.cell, self._with_outputs)

    def __deepcopy__(self, _: object) -> Operators:
        return self  # it holds no weights


def find_weight(module: Any, name: str) -> Any:
    found = module._parameters.get(name)
    if found is None:  # in a submodule, or computed by a wrapper such as weight_norm
        found = module
        for part in name.split("."):
            found = getattr(found, part)
    return found


def _stored(module: Any, name: str) -> Tensor | None:
    """The parameter that a dotted name leads to, if there is one."""
    *path, last = name.split(".")
    for part in path:
        if (module := module._modules.get(part)) is None:
            return None
    parameter: Tensor | None = module._parameters.get(last)
    return parameter


def _needed(tensors: Tensors) -> tuple[bool, ...]:
    # Neither the tensors of `vmap` nor dual ones tell that they need a derivative.
    if is_transformed() or forward_ad._current_level >= 0:
        return tuple([tensor is not None and tensor.is_floating_point() for tensor in tensors])
    return _asked(tensors)


def _asked(tensors: Tensors) -> tuple[bool, ...]:
    if not torch.is_grad_enabled():
        return ()
    needed = [tensor is not None and tensor.requires_grad for tensor in tensors]
    return tuple(needed) if any(needed) else ()


def _model(values: Tensors) -> Tensor:
    """A tensor with the type and the device of a call that has no weights."""
    present = [value for value in values if value is not None]
    reals = [value for value in present if value.is_floating_point()]
    return reals[0] if reals else torch.empty(0, device=present[0].device if present else None)


def _noise_shape(shape: Shape, is_per_step: bool, layout: str, extent: Extent) -> list[int]:
    steps = extent.steps if is_per_step else None
    sizes: dict[str, Sequence[int | None]] = {"T": [steps], "N": [extent.batch], "C": shape}
    return [size for letter in layout for size in sizes[letter] if size is not None]


def is_traced(tensors: Tensors, device: torch.device) -> bool:
    """Whether something watches the dispatcher, or the tensors may have no memory to point at."""
    is_watched = _dispatch_modes() or _is_tracing()
    return bool(is_watched) or device == _META or not _PLAIN.issuperset(map(type, tensors))
