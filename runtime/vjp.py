"""Gradients on NumPy arrays: what stands behind `Module.vjp`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..codegen.gradient import differentiable
from ..codegen.program import Program, Use, forward_program
from ..dsl.ir import Array, DType, Graph
from ..dsl.layout import Shape
from .arrays import element_type
from .checkpoints import Checkpointed, Trainer
from .forward import draw_noise, output_packer
from .kernel import Kernel
from .passes import Call, Passes, Runner, Target
from .signature import Request, Signature

_GROUPS = {"weights": Use.PARAM, "inputs": Use.INPUT, "state": Use.START, "given": Use.GIVEN}


class Gradients(NamedTuple):
    """`inputs` is a named tuple, with None for an input that has no gradient."""

    weights: dict[str, Array]
    inputs: tuple[Array | None, ...]
    state: dict[str, Array]
    given: dict[str, Array]


@dataclass(frozen=True, eq=False, repr=False)
class Pull:
    """The backward pass of one call. It may be run many times."""

    _signature: Signature
    _passes: Passes | Checkpointed
    _call: Call
    _tape: Sequence[Array]
    _shared_givens: Mapping[str, Shape]  # as they were passed

    def __call__(self, dy: Any = None, dstate: Mapping[str, Any] | None = None) -> Gradients:
        """Takes the gradients of the outputs and of the final state. None stands for zeros."""
        values = self._passes.backward(self._call, self._tape, self._seeds(dy, dstate))
        found: dict[Use, dict[str, Array]] = collections.defaultdict(dict)
        for (use, name), value in zip(self._passes.targets, values, strict=True):
            found[use][name] = value
        givens = {k: _summed_to(v, self._shared_givens.get(k)) for k, v in found[Use.GIVEN].items()}
        names = tuple(self._signature.of(Use.INPUT))
        inputs = _named_inputs(names)(*map(found[Use.INPUT].get, names))
        return Gradients(found[Use.PARAM], inputs, found[Use.START], givens)

    def _seeds(self, dy: Any, dstate: Any) -> list[Array | None]:
        arguments = [replace(a, is_gradient=True) for a in self._signature.arguments]
        signature, extent = replace(self._signature, arguments=tuple(arguments)), self._call.extent
        outputs = signature.of(Use.OUTPUT)
        if dy is None or len(outputs) == 1:
            dy = [dy] * len(outputs)
        if not isinstance(dy, tuple | list) or len(dy) != len(outputs):
            raise TypeError(f"dy must have an array or None for each output ({', '.join(outputs)})")
        of_outputs = signature.fit_all(Use.OUTPUT, dict(zip(outputs, dy, strict=True)), extent)
        of_states = signature.fit_all(Use.START, dstate, extent)
        return [*map(of_outputs.get, outputs), *map(of_states.get, signature.of(Use.FINAL))]


class Differentiator:
    """Differentiates one module, whose kernels `make_kernel` builds and packs."""

    def __init__(
        self, graph: Graph, signature: Signature, make_kernel: Callable[[Program], Kernel]
    ) -> None:
        self._graph, self._signature, self._make_kernel = graph, signature, make_kernel
        self._trainers: dict[tuple[bool, frozenset[str]], Trainer] = {}
        self._pack = output_packer(signature)

    def vjp(self, request: Request, wrt: Collection[str]) -> tuple[Any, dict[str, Array], Pull]:
        signature = self._signature
        extent, clean = signature.check(request, has_time=True)
        states, givens = signature.of(Use.START), signature.of(Use.GIVEN)
        reads = [
            *clean.inputs,
            *map((clean.given or {}).get, givens),
            *draw_noise(signature, extent),
            *([] if clean.resets is None else [clean.resets]),
            *map((clean.state or {}).get, states),
        ]
        # The caller may well refill its arrays before it pulls.
        lengths, *reads = (None if a is None else a.copy() for a in (clean.lengths, *reads))
        call = Call((), reads, lengths, extent)
        groups = frozenset([wrt] if isinstance(wrt, str) else wrt)
        passes = self._trainer(clean.resets is not None, groups).passes(extent)
        written = passes.forward(call)
        outputs = len(signature.of(Use.OUTPUT))
        finals, tape = written[outputs : outputs + len(states)], written[outputs + len(states) :]
        shapes = {k: np.shape(v) for k, v in (request.given or {}).items() if v is not None}
        pull = Pull(signature, passes, call, tape, shapes)
        return self._pack(written[:outputs]), dict(zip(states, finals, strict=True)), pull

    def _trainer(self, with_resets: bool, groups: frozenset[str]) -> Trainer:
        if (with_resets, groups) not in self._trainers:
            program = forward_program(self._graph, with_resets)
            self._trainers[with_resets, groups] = Trainer(
                program, _wanted(program, groups), self._runner
            )
        return self._trainers[with_resets, groups]

    def _runner(self, program: Program) -> Runner:
        signature = replace(self._signature, arguments=program.arguments)
        return _ArrayRunner(program, signature, self._make_kernel)


class _ArrayRunner(Runner):
    def __init__(
        self, program: Program, signature: Signature, make_kernel: Callable[[Program], Kernel]
    ) -> None:
        super().__init__(program, signature)
        self._make_kernel = make_kernel

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return self._make_kernel(self.program)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return np.empty(shape, element_type(dtype, self.signature.real))

    def run(self, call: Call, others: Sequence[Any]) -> None:
        kernel, arrays = self._kernel, (call.lengths, *call.reads, *others)
        kernel.raise_for(kernel.library.host_call(kernel.form(call.extent), id(arrays)))


def _wanted(program: Program, groups: frozenset[str]) -> list[Target]:
    for name in groups - _GROUPS.keys():
        raise ValueError(f"wrt takes some of {', '.join(_GROUPS)}, not {name!r}")
    uses = {_GROUPS[name] for name in groups}
    wanted = [target for target in differentiable(program) if target[0] in uses]
    if not wanted:
        raise ValueError(f"the cell has nothing to differentiate by among {sorted(groups)}")
    return wanted


def _summed_to(gradient: Array, shape: Shape | None) -> Array:
    """A value that all sequences shared has the sum of their gradients."""
    if shape is None or len(shape) == gradient.ndim:
        return gradient
    return np.asarray(gradient.sum(tuple(range(gradient.ndim - len(shape)))))


@functools.cache
def _named_inputs(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Inputs", names, rename=True)
