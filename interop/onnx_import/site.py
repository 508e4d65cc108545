"""Where a node is being translated: the cell so far, and what every handler needs of it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from ...dsl.ir import Array, DType
from ...dsl.layout import Shape
from ..operators import substituted
from ..script import Script, literal
from .signal import AXIS_WORDS, BATCH, TIME, Refusal, Signal, Tensor, dtype_of, roles_of

Handler = TypeVar("Handler", bound=Callable[..., Any])
# A handler takes the site, the node's inputs, and each attribute that it implements as a keyword.
HANDLERS: dict[str, Callable[..., Any]] = {}

_MACHINE_MADE = re.compile(r"onnx::|val_\d|\d|/|const|_v_|.*__\d+$|$", re.IGNORECASE)
_LONGEST_LITERAL = 16


def handles(*operators: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(operators, handler))
        return handler

    return register


@dataclass(frozen=True)
class Port:
    """An input, given or output of the cell, and the tensor that it stands for."""

    name: str
    tensor: str | Array
    signal: Signal


@dataclass
class Draft:
    """One translation of a whole graph."""

    sizes: Mapping[str, int]  # of time and batch, where tensors have those axes
    free: frozenset[str]  # those of the two whose size is only a probe
    opset: int
    is_exact: bool  # the caller converts arrays at the boundary, so any tensor can cross it
    unrolling: int
    is_one_step: bool
    state_names: Mapping[str, str]  # graph inputs that stand for one layer's state, by that state
    script: Script = field(default_factory=Script)
    inputs: list[Port] = field(default_factory=list)
    givens: list[Port] = field(default_factory=list)
    starts: dict[str, frozenset[str]] = field(default_factory=dict)  # what each state starts from
    lengths: set[str] = field(default_factory=set)  # graph inputs that `lengths=` stands for
    clock: str = ""
    recurs: bool = False
    has_backward: bool = False
    params: dict[tuple[Shape, bytes], str] = field(default_factory=dict)

    def receive(self, hint: str, tensor: str | Array, like: Signal, is_step: bool) -> Signal:
        """Declare an input or a given."""
        name, held = self.script.name(hint), self.boundary_shape(like)
        kind, ports = ("input", self.inputs) if is_step else ("given", self.givens)
        self.script.declare(kind, name, held, "" if like.dtype == DType.REAL else ": int")
        ports.append(Port(name, tensor, replace(like, code=name, held=held)))
        return ports[-1].signal

    def boundary_shape(self, signal: Signal) -> Shape:
        """Where time or batch has no role, an early axis of one element is taken for it."""
        spare, shape = 2 - len(self.sizes), []
        for axis, (size, role) in enumerate(zip(signal.shape, signal.roles, strict=True)):
            if not role and size == 1 and spare and axis < signal.ndim - 1:
                spare -= 1
            elif not role:
                shape.append(size)
        return tuple(shape)


@dataclass
class Site:
    draft: Draft
    operator: str
    outputs: Sequence[str]
    constants: Mapping[str, Array]  # the node's constant inputs, to name weights after
    run: Callable[[Any, Sequence[Tensor]], list[Tensor]]  # translates a Scan's body
    is_nested: bool = False

    @property
    def script(self) -> Script:
        return self.draft.script

    @property
    def hint(self) -> str:
        return plain_name(self.outputs[0] if self.outputs else "", "v")

    def weight_name(self, value: Array, fallback: str) -> str:
        names = [name for name, known in self.constants.items() if known.size == value.size]
        # TensorFlow's names end in the operators that read the weight.
        name = re.sub(r"/[A-Z].*|:\d+$", "", names[0] if names else "")
        return fallback if _MACHINE_MADE.match(name) or len(name) > 60 else name

    def use(self, cell: str, weights: dict[str, Array], fallback: str) -> str:
        name = self.weight_name(next(iter(weights.values())), fallback)
        name = re.sub(r"[._/](weight\w*|kernel.*|W)$", "", name)
        return self.script.use(fallback if name == "W" else name, cell, weights)

    def let(self, code: str, like: Signal, held: Shape, **changes: Any) -> Signal:
        """A newly computed value, with the axes of `like` unless they are changed."""
        changes.setdefault("carries", frozenset())
        return replace(like, code=self.script.let(code, self.hint), held=held, **changes)

    def constant(self, value: Array) -> str:
        """Code for an array: a weight, unless it is plainer written out."""
        if value.ndim == 0 or (dtype_of(value) != DType.REAL and value.size <= _LONGEST_LITERAL):
            return literal(value)
        if not value.any():
            return f"zeros({list(value.shape)})"
        key = value.shape, value.tobytes()
        if key not in self.draft.params:
            name = self.weight_name(value, "weight" if value.ndim > 1 else "vector")
            self.draft.params[key] = self.script.param(name, value)
        return self.draft.params[key]

    def spread(self, value: Tensor, roles: Sequence[str]) -> Signal:
        """Any tensor as a signal with these roles."""
        if isinstance(value, Signal):
            for size, own, role in zip(value.shape, value.roles, roles, strict=True):
                if own != role and (own or size != 1):
                    raise Refusal("it mixes the time or batch axis with another")
            return value.with_axes(value.shape, roles)
        like = Signal("", (), value.shape, tuple(roles), dtype_of(value))
        first = value[tuple(slice(1) if role else slice(None) for role in roles)]
        if not np.array_equal(np.broadcast_to(first, value.shape), value, equal_nan=True):
            if not self.draft.is_exact:
                words = " or ".join(AXIS_WORDS[role] for role in "".join(roles))
                raise Refusal(f"it has a constant that varies along the {words} axis")
            return self.draft.receive("constant", value, like, like.has_time)
        held = tuple(size for size in like.features if size != 1)
        return replace(like, code=self.constant(first.reshape(held)), held=held)

    def guess_roles(self, shape: Shape, known: Sequence[str], free: Sequence[bool]) -> list[str]:
        """Gives time and batch to axes of their sizes, among those that only repeat a value."""
        roles = list(known)
        for role in (BATCH, TIME):
            fits = [a for a, size in enumerate(shape) if size == self.draft.sizes.get(role)]
            fits = [axis for axis in fits if free[axis] and not roles[axis]]
            if fits and role not in "".join(roles):
                roles[fits[0]] = role
        return roles

    def align(self, tensors: Sequence[Tensor]) -> list[Signal]:
        """Signals of one rank that agree on their roles."""
        rank = max(tensor.ndim for tensor in tensors)
        tensors = [widened(tensor, rank) for tensor in tensors]
        tensors = [self._with_clock(tensor, tensors) for tensor in tensors]
        roles = [max(column) for column in zip(*map(roles_of, tensors), strict=True)]
        if any("".join(roles).count(role) > 1 for role in AXIS_WORDS):
            raise Refusal("it pairs different steps or sequences with each other")
        timed = [t for t in tensors if isinstance(t, Signal) and t.has_time]
        if len({(signal.is_flipped, signal.margin) for signal in timed}) > 1:
            raise Refusal("it pairs a sequence with a reversed or shifted one")
        signals = [self.spread(tensor, roles) for tensor in tensors]
        is_flipped = any(signal.is_flipped for signal in timed)
        return [replace(signal, is_flipped=is_flipped) for signal in signals]

    def _with_clock(self, tensor: Tensor, others: Sequence[Tensor]) -> Tensor:
        """The constant 0, 1, ... T - 1 counts steps, unless it meets features or sequences."""
        steps = self.draft.sizes.get(TIME, 0)
        if (
            isinstance(tensor, Signal)
            or self.is_nested
            or not steps == tensor.size == max(tensor.shape, default=1)
        ):
            return tensor
        axis = tensor.shape.index(steps)
        met = [v for v in others if isinstance(v, Signal) and v.shape[axis] != 1]
        is_time = all(signal.roles[axis] == TIME and not signal.is_flipped for signal in met)
        if not (is_time and np.array_equal(tensor.ravel(), np.arange(steps))):
            return tensor
        roles = tuple(TIME * (k == axis) for k in range(tensor.ndim))
        return Signal(self.clock(), (), tensor.shape, roles, dtype_of(tensor))

    def clock(self) -> str:
        """Code for the number of steps before this one."""
        if not self.draft.clock:
            self.draft.clock = name = self.script.state("step", (), ": int")
            self.script.update(name, f"{name} + 1")
        return self.draft.clock

    def apply(self, formula: str, *tensors: Tensor, dtype: DType | None = None) -> Signal:
        """An element-wise formula over `a`, `b` and `c`, with broadcasting."""
        signals = self.align(tensors)
        shape = np.broadcast_shapes(*(signal.shape for signal in signals))
        like = signals[0].with_axes(shape, signals[0].roles)
        axes = like.wide_axes()
        shapes = [tuple(signal.shape[axis] for axis in axes) for signal in signals]
        if len({signal.held for signal in signals if math.prod(signal.held) > 1}) <= 1 and all(
            math.prod(s) in (1, math.prod(like.features)) for s in shapes
        ):
            shapes = [signal.held for signal in signals]  # they fit as they are
        else:
            shapes = [_without_leading_ones(shape) for shape in shapes]
        codes = [signal.shaped(shape) for signal, shape in zip(signals, shapes, strict=True)]
        code = substituted(formula, **dict(zip("abc", codes, strict=False)))
        dtype = max(signal.dtype for signal in signals) if dtype is None else dtype
        return self.let(code, like, np.broadcast_shapes(*shapes), dtype=dtype)

    def last(self, code: str, reverse: bool) -> str:
        """A value at the sequence's last step, or at its first."""
        is_ambiguous = reverse or self.draft.has_backward
        return f"last({code}, reverse={literal(reverse)})" if is_ambiguous else f"last({code})"

    def backward(self, cell: str) -> str:
        self.draft.has_backward = True
        return f"backward({cell})"


def plain_name(name: str, fallback: str) -> str:
    """A tensor's name if a person seems to have chosen it."""
    is_plain = name.isidentifier() and len(name) < 20 and not _MACHINE_MADE.match(name)
    return name if is_plain else fallback


def widened(tensor: Tensor, rank: int) -> Tensor:
    """With leading axes of one element, up to `rank`."""
    added = rank - tensor.ndim
    if isinstance(tensor, Signal):
        return tensor.with_axes((1,) * added + tensor.shape, ("",) * added + tensor.roles)
    return tensor.reshape((1,) * added + tensor.shape)


def _without_leading_ones(shape: Shape) -> Shape:
    return _without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape
