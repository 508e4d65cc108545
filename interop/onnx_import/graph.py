"""A whole graph as a cell: tries each reading of its axes, and declares what crosses its edge."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

from ...dsl.diagnostics import CellError
from ...dsl.ir import Array
from ..script import Conversion, ModelError
from . import pairing
from .axes import FREE, PROBES, Input, Reading, readings
from .nodes import Constants, Scope, Translator
from .protos import all_nodes
from .recurrent import KINDS
from .signal import BATCH, TIME, Refusal, Signal, Tensor, roles_of
from .site import Draft, Port, Site

_MOST_READINGS = 200
LONGEST_UNROLLING = 64


@dataclass(frozen=True)
class Problem:
    """`bound` has the inputs that are taken as constants; `states` is None to find them."""

    name: str
    graph: onnx.GraphProto
    opset: int
    inputs: Sequence[Input]
    bound: Mapping[str, Array]
    states: Mapping[str, str] | None
    dtype: str
    is_exact: bool = False

    @property
    def is_recurrent(self) -> bool:
        return any(node.op_type in (*KINDS, "Scan", "Loop") for node in all_nodes(self.graph))


@dataclass(frozen=True)
class Translation:
    conversion: Conversion
    draft: Draft
    outputs: Sequence[Port | Array]  # an array for a constant output of an exact translation


@dataclass(frozen=True)
class _Plan:
    """What a first pass has found out about the graph's edge."""

    pairs: Mapping[str, str] = field(default_factory=dict)
    starts: Mapping[str, frozenset[str]] = field(default_factory=dict)
    finals: Sequence[str] = ()  # outputs that the module's state stands for


class _Failure(Exception):
    def __init__(self, reasons: Sequence[str], progress: int) -> None:
        self.reasons, self.progress = reasons, progress


def translate(problem: Problem) -> Translation:
    is_recurrent = problem.is_recurrent
    constants, failures = Constants(problem.opset), []
    options = list(itertools.islice(readings(problem.inputs, is_recurrent), _MOST_READINGS))
    # Writing a layer out position by position is the last resort.
    options += [replace(reading, unrolling=LONGEST_UNROLLING) for reading in options] * is_recurrent
    for reading in options:
        try:
            return _under(problem, reading, constants)
        except _Failure as failure:
            failures.append(failure)
    nothing = _Failure(["it has free sizes other than time and batch"], 0)
    reasons = max(failures, key=lambda failure: failure.progress, default=nothing).reasons
    lines = [f"cannot import {problem.name}", *(f"  {line}" for line in dict.fromkeys(reasons))]
    raise ModelError("\n".join([*lines, *_hints(problem.inputs)]))


def _hints(inputs: Sequence[Input]) -> list[str]:
    free = dict.fromkeys(s for value in inputs for s in value.sizes if isinstance(s, str))
    scalars = [value.name for value in inputs if set(value.sizes) <= {1}]
    kinds = [("free sizes", free, "sizes"), ("scalar inputs", scalars, "constants")]
    return [
        f"help: its {kind} are {', '.join(names)}; fix one with {option}={{name: n}} or -D NAME=N"
        for kind, names, option in kinds
        if names
    ]


def _under(problem: Problem, reading: Reading, constants: Constants) -> Translation:
    plan = _Plan()
    if not problem.is_exact:
        plan = _Pass(problem, reading, constants, plan, PROBES[0]).survey()
    probes = PROBES if FREE in reading.sizes.values() else PROBES[:1]
    passes = [_Pass(problem, reading, constants, plan, probe) for probe in probes]
    first, *others = (one.finish() for one in passes)
    for other in others:
        if first.conversion.text != other.conversion.text or not all(
            np.array_equal(value, other.conversion.weights[name], equal_nan=True)
            for name, value in first.conversion.weights.items()
        ):
            traces = zip(*(one.translator.trace for one in passes), strict=False)
            culprit = next((a[0] for a, b in traces if a != b), "the graph")
            raise passes[0].failure(f"{culprit}: it computes with a free size")
    try:
        first.conversion.cell()
    except CellError as error:
        raise passes[0].failure(f"the cell that it becomes is refused: {error.message}") from None
    return first


class _Pass:
    def __init__(
        self,
        problem: Problem,
        reading: Reading,
        constants: Constants,
        plan: _Plan,
        probe: Mapping[str, int],
    ) -> None:
        self.problem, self.plan = problem, plan
        self.is_timed = TIME in reading.sizes
        fed = {name: [k for k, v in plan.starts.items() if v == {name}] for name in plan.pairs}
        self.draft = Draft(
            reading.probed(probe),
            frozenset(role for role, size in reading.sizes.items() if size == FREE),
            problem.opset,
            problem.is_exact,
            reading.unrolling,
            is_one_step=not self.is_timed and bool(plan.pairs or problem.is_exact),
            state_names={states[0]: name for name, states in fed.items() if len(states) == 1},
        )
        self.site = Site(self.draft, "", (), {}, lambda *_: [])
        self.translator = Translator(self.draft, constants)
        self.inputs = {
            v.name: self._receive(v.name, reading.signal(v, probe)) for v in problem.inputs
        }
        scope: Scope = {**self.inputs, **problem.bound}
        results = self.translator.run(problem.graph, scope)
        if self.translator.refusals:
            raise self.failure(*self.translator.refusals)
        # Two free sizes leave no choice. Otherwise time is what a layer runs along.
        is_forced = list(reading.sizes.values()) == [FREE, FREE] and reading.unrolling > 1
        if self.is_timed and problem.is_recurrent and not (self.draft.recurs or is_forced):
            raise _Failure(["no layer runs along its time axis"], -1)
        names = (output.name for output in problem.graph.output)
        self.outputs = {k: v for k, v in zip(names, results, strict=True) if v is not None}

    def failure(self, *reasons: str) -> _Failure:
        return _Failure(reasons, len(self.translator.trace))

    def _receive(self, name: str, like: Signal) -> Tensor:
        script = self.draft.script
        if name in self.plan.pairs and self.is_timed:
            return np.zeros(like.shape, np.float32)  # the layers keep this state themselves
        if name in self.plan.pairs:
            held = self.draft.boundary_shape(like)
            kind = "" if like.dtype.name == "REAL" else ": int"
            return replace(like, code=script.state(name, held, kind), held=held)
        is_start = not self.draft.is_one_step and any(name in v for v in self.plan.starts.values())
        is_first = name == self.problem.inputs[0].name
        is_step = like.has_time if self.is_timed else (like.ndim or is_first) and not is_start
        return self.draft.receive(name, name, like, bool(is_step))

    def survey(self) -> _Plan:
        starts, pairs = self.draft.starts, self.problem.states
        layered = pairing.by_layers(self.inputs, self.outputs, starts)
        if pairs is None:
            pairs = layered
            if not self.is_timed:
                pairs = pairing.by_names_and_shapes(self.inputs, self.outputs, layered)
        for name, output in pairs.items():
            old, new = self.inputs[name], self.outputs[output]
            if self.is_timed and layered.get(name) != output:
                raise self.failure(f"{name} and {output} are not the ends of a layer's state")
            if not self.is_timed and old.shape != new.shape:
                raise self.failure(f"the state {name} and its output {output} differ in shape")
        finals = list(pairs.values())
        if self.is_timed or not pairs:
            carried = {k: v.carries for k, v in self.outputs.items() if isinstance(v, Signal)}
            finals += [name for name, own in carried.items() if own and own <= starts.keys()]
        if self.outputs.keys() <= set(finals):  # a cell needs an output
            finals = [name for name in finals if name != next(iter(self.outputs))]
        return _Plan(pairs, starts, list(dict.fromkeys(finals)))

    def finish(self) -> Translation:
        script, plan, problem = self.draft.script, self.plan, self.problem
        try:
            for name, output in plan.pairs.items():
                if isinstance(old := self.inputs[name], Signal):
                    new = self.site.spread(self.outputs[output], old.roles)
                    script.update(old.code, new.shaped(old.held))
            ports = [self._send(k, v) for k, v in self.outputs.items() if k not in plan.finals]
        except Refusal as refusal:
            raise self.failure(f"an output: {refusal}") from None
        if not any(isinstance(port, Port) for port in ports):
            script.output(script.name("nothing"), "0")
        script.notes.append(f"Converted from {problem.name}.")
        if (layout := self._layout()) != "TNC":
            script.notes.append(
                f"To pass arrays as that graph takes them, use the layout {layout}."
            )
        if not self.is_timed:
            script.notes.append("One run of that graph is one step of this cell.")
        if carried := [*plan.pairs, *plan.finals]:
            script.notes.append(f"The cell's state stands for {', '.join(carried)}.")
        for port in self.draft.givens:
            if isinstance(port.tensor, str) and port.tensor in self.draft.lengths:
                script.notes.append(f"The call's `lengths` stands for {port.tensor}.")
                script.drop_if_unused(port.name)
        conversion = script.finish(problem.name.partition(".")[0], layout, problem.dtype)
        return Translation(conversion, self.draft, ports)

    def _send(self, name: str, value: Tensor) -> Port | Array:
        if not isinstance(value, Signal) and self.problem.is_exact:
            return value
        signal = self.site.spread(value, roles_of(value))
        if signal.margin or (signal.is_flipped and not self.problem.is_exact):
            raise Refusal(f"{name} does not have the input's steps, in their order")
        output = self.draft.script.name(name if name.isidentifier() else "y")
        held = self.draft.boundary_shape(signal)
        self.draft.script.output(output, signal.shaped(held))
        return Port(output, name, replace(signal, held=held))

    def _layout(self) -> str:
        roles = self.draft.inputs[0].signal.roles if self.is_timed else (TIME,)
        if roles[0] == TIME or self.problem.is_exact:
            return "TNC"
        if BATCH not in roles and self.draft.inputs[0].signal.shape[0] != 1:
            return "NCT"
        return "NCT" if roles[-1] == TIME and len(roles) > 2 else "NTC"
