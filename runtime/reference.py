"""A module's call, answered by the float64 interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..codegen.program import RESETS, Argument, Use
from ..dsl import build
from ..dsl.instances import exposed_states
from ..dsl.interpreter import Call, interpret
from ..dsl.ir import Array, Graph, Rate, Role
from .forward import Result, draw_noise, output_packer
from .signature import Extent, Request, Signature


def reference(
    graph: Graph, weights: Mapping[str, Array], signature: Signature, request: Request
) -> Result:
    """`signature` is the module's, whose type only an `out` has to have."""
    declared, signature = signature, replace(signature, real=np.dtype(np.float64))
    extent, clean = signature.check(request._replace(out=None), has_time=True)
    out = declared.checked_out(request.out, extent)
    steps, batch = extent.counts
    arranger = _Arranger(signature, extent)
    values = {(Role.PARAM, name): value for name, value in weights.items()}
    values |= {(Role.GIVEN, name): build.constant_value(v) for name, v in graph.defaults.items()}
    supplied = {
        Use.INPUT: dict(zip(graph.inputs, clean.inputs, strict=True)),
        Use.GIVEN: clean.given or {},
        Use.NOISE: dict(zip(graph.noise, draw_noise(signature, extent), strict=True)),
    }
    for use, arrays in supplied.items():
        for name, array in arrays.items():
            values[Role(use.value), name] = arranger.inward(signature.of(use)[name], array)
    groups = exposed_states(graph.states)
    starts: dict[str, Array] = {}
    for name, array in (clean.state or {}).items():
        layers = arranger.inward(signature.of(Use.START)[name], array)
        starts |= {s.leaf.name: value for s, value in zip(groups[name], layers, strict=True)}
    resets = clean.resets if clean.resets is None else arranger.inward(RESETS, clean.resets)
    outputs, finals = interpret(graph, Call(steps, batch, values, starts, clean.lengths, resets))
    results = [arranger.outward(a, outputs[name]) for name, a in signature.of(Use.OUTPUT).items()]
    for target, result in zip(out or (), results, strict=False):
        target[...] = result
    state = {
        name: arranger.outward(argument, np.stack([finals[s.leaf.name] for s in groups[name]]))
        for name, argument in signature.of(Use.FINAL).items()
    }
    return output_packer(signature)(out or results), state


class _Arranger:
    """Between the caller's axes and the interpreter's: (T or layers or 1, N, ...)."""

    def __init__(self, signature: Signature, extent: Extent) -> None:
        self.signature, self.extent = signature, extent

    def _order(self, argument: Argument) -> list[int]:
        axes = self.signature.axes(argument, self.extent)
        return sorted(range(len(axes)), key=lambda k: "TLNC".index(axes[k]))

    def inward(self, argument: Argument, array: Array) -> Array:
        steps, batch = self.extent.counts
        leading = steps if argument.rate == Rate.STEP else argument.layers or 1
        return array.transpose(self._order(argument)).reshape(leading, batch, *argument.shape)

    def outward(self, argument: Argument, value: Array) -> Array:
        result = np.empty(
            self.signature.shape(argument, self.extent), self.signature.dtype(argument)
        )
        target = result.transpose(self._order(argument))
        target[...] = value.reshape(target.shape)
        return result
