"""The built-in functions and constants: what is in scope without being written in the language."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from . import build, limits, tensors
from .assembly import Assembly
from .diagnostics import CellError, UnsuitableSize
from .ir import Draw, DType, Node, Rate
from .operations import OPERATIONS, Operation
from .pads import Constant
from .stack import stack
from .traverse import walk
from .values import (
    Context,
    Thing,
    Value,
    as_flag,
    as_integer,
    as_integers,
    as_items,
    as_node,
    as_real,
    as_shape,
    check_rank,
    check_shape,
)
from .variants import backward, stateless

VOCABULARY: dict[str, Value] = {
    **dict.fromkeys(["true", "True"], True),
    **dict.fromkeys(["false", "False"], False),
    "None": None,
    "inf": math.inf,
    "nan": math.nan,
    "pi": math.pi,
}
_LAST_AXIS = object()  # the default of a reduction, which a scalar accepts too


@dataclass(eq=False)
class Builtin(Thing):
    """`function` takes the context, then the arguments as the language spells them."""

    name: str
    function: Callable[..., Value]
    noun: ClassVar[str] = "function"

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        signature = inspect.signature(self.function)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def __reduce__(self) -> tuple[object, ...]:
        return _builtin_named, (self.name,)

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        try:
            self.signature.bind(*args, **keywords)
        except TypeError as error:
            takes = f"it takes ({', '.join(self.signature.parameters)})"
            raise CellError(f"`{self.name}`: {error}", help=takes) from None
        return self.function(context, *args, **keywords)


def _builtin_named(name: str) -> Value:
    return VOCABULARY[name]


def _builtin(function: Callable[..., Value], name: str | None = None) -> Callable[..., Value]:
    name = name or function.__name__.lstrip("_")
    VOCABULARY[name] = Builtin(name, function)
    return function


def _element_wise(operation: Operation) -> Callable[..., Node]:
    def apply(_: Context, *args: Value) -> Node:
        if len(args) != operation.arity:
            count = ("one argument", "two arguments", "three arguments")[operation.arity - 1]
            raise CellError(f"`{operation.name}` takes {count}, not {len(args)}")
        return build.apply(operation.name, *map(as_node, args))

    return apply


def _reduction(operation: str) -> Callable[..., Value]:
    def apply(_: Context, v: Value, axis: Value = _LAST_AXIS, keepdims: Value = False) -> Value:
        node = as_node(v)
        if axis is None or axis is _LAST_AXIS:
            every = list(range(len(node.shape)))
            axis = every if axis is None else every[-1:]
        elif isinstance(axis, Node | float) or not node.shape:
            # Two numbers have no axis, so these can only be Python's `max` and `min`.
            are_numbers = all(isinstance(value, int | float) for value in (v, axis))
            if operation in ("maximum", "minimum") and are_numbers and keepdims is False:
                return (max if operation == "maximum" else min)(v, axis)
            hint = "to compare two values, write maximum(a, b) or minimum(a, b)"
            raise CellError("a reduction takes an array and an axis", help=hint)
        axes = as_integers(axis, "`axis`")
        return tensors.reduce(operation, node, axes, as_flag(keepdims, "`keepdims`"))

    return apply


for _operation in OPERATIONS.values():
    if _operation.is_public:
        _builtin(_element_wise(_operation), _operation.name)
for _name, _combine in {"sum": "add", "mean": "mean", "max": "maximum", "min": "minimum"}.items():
    _builtin(_reduction(_combine), _name)
for _maker in (stack, backward, stateless):
    _builtin(_maker)


@_builtin
def _argmax(_: Context, v: Value, axis: Value = -1, keepdims: Value = False) -> Node:
    return tensors.argmax(as_node(v), as_integer(axis, "`axis`"), as_flag(keepdims, "`keepdims`"))


@_builtin
def _cumsum(_: Context, v: Value, axis: Value = -1) -> Node:
    return tensors.cumsum(as_node(v), as_integer(axis, "`axis`"))


@_builtin
def _split(context: Context, v: Value, parts_or_sizes: Value, axis: Value = -1) -> list[Node]:
    sizes = as_integers(parts_or_sizes, "a count or size of parts")
    is_listed = not isinstance(parts_or_sizes, int)
    context.budget.spend(len(sizes) if is_listed else max(0, min(sizes[0], as_node(v).size)))
    return tensors.split(as_node(v), sizes if is_listed else sizes[0], as_integer(axis, "`axis`"))


@_builtin
def _concat(_: Context, *values: Value, axis: Value = -1) -> Node:
    parts = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    return tensors.concat([as_node(part) for part in parts], as_integer(axis, "`axis`"))


@_builtin
def _reshape(_: Context, v: Value, sizes: Value) -> Node:
    shape = as_integers(sizes, "a size")
    check_rank(len(shape))
    return tensors.reshape(as_node(v), shape)


@_builtin
def _transpose(_: Context, v: Value, order: Value = None) -> Node:
    return tensors.transpose(as_node(v), None if order is None else as_integers(order, "an axis"))


@_builtin
def _arange(_: Context, n: Value, stop: Value = None, step: Value = 1) -> Node:
    numbers = _as_range(n, stop, step)
    return tensors.arange(numbers.stop, numbers.start, numbers.step)


def _as_range(first: Value, second: Value, step: Value) -> range:
    bounds = (0, first) if second is None else (first, second)
    start, stop = (as_integer(bound, "a bound of a range") for bound in bounds)
    if as_integer(step, "`step`") == 0:
        raise CellError("a range cannot step by 0")
    return range(start, stop, step)


@_builtin
def _zeros(_: Context, shape: Value) -> Node:
    return build.fill(0, as_shape(shape))


@_builtin
def _ones(_: Context, shape: Value) -> Node:
    return build.fill(1, as_shape(shape))


@_builtin
def _outer(_: Context, a: Value, b: Value) -> Node:
    return tensors.outer(as_node(a), as_node(b))


@_builtin
def _matvec(_: Context, m: Value, v: Value) -> Node:
    return tensors.matvec(as_node(m), as_node(v))


@_builtin
def _windows(_: Context, v: Value, size: Value, stride: Value = 1) -> Node:
    return tensors.windows(as_node(v), as_integer(size, "`size`"), as_integer(stride, "`stride`"))


@_builtin
def _len(context: Context, v: Value) -> int:
    return v.shape[0] if isinstance(v, Node) and v.shape else len(as_items(v, context.budget))


@_builtin
def _range(context: Context, a: Value, b: Value = None, step: Value = 1) -> list[int]:
    numbers = list(_as_range(a, b, step)[: limits.EVALUATION_STEPS])
    context.budget.spend(len(numbers))
    return numbers


@_builtin
def _constant(_: Context, value: Value) -> Constant:
    as_node(value)
    return Constant(value)


def _assembly(context: Context, name: str) -> Assembly:
    if context.assembly is None or context.param_shape is not None:
        raise CellError(f"`{name}` belongs in the equations of a cell")
    return context.assembly


@_builtin
def _delay(context: Context, v: Value, k: Value = 1) -> Node:
    if as_integer(k, "`k`") < 0:
        raise UnsuitableSize("a delay cannot be negative: that would look ahead")
    node = as_node(v)
    check_shape((k * node.size,))
    return _assembly(context, "delay").delay(node, k)


@_builtin
def _last(context: Context, v: Value, reverse: Value = None) -> Node:
    node = as_node(v)
    context.budget.spend(len(walk([node])) // 2)
    direction = None if reverse is None else as_flag(reverse, "`reverse`")
    return _assembly(context, "last").last(node, direction)


@_builtin
def _bernoulli(context: Context, p: Value, shape: Value = None) -> Node:
    chance = as_node(p)
    sizes = chance.shape if shape is None else as_shape(shape)
    noise = _assembly(context, "bernoulli").add_noise(sizes, context.noise_rate)
    return build.apply("less", noise, chance)


def _draw(context: Context, distribution: str, parameters: Sequence[Value], shape: Value) -> Draw:
    if context.param_shape is None:
        hint = "for noise at run time, use bernoulli(p, shape)"
        raise CellError(f"`{distribution}` belongs in the initialiser of a param", help=hint)
    reals = tuple(as_real(value, f"an argument of `{distribution}`") for value in parameters)
    if not math.isfinite(reals[-1] - reals[0]):
        raise CellError(f"the arguments of `{distribution}` must be finite")
    sizes = context.param_shape if shape is None else as_shape(shape)
    return Draw(distribution, reals, shape=sizes, dtype=DType.REAL, rate=Rate.WEIGHTS)


@_builtin
def uniform(context: Context, low: Value = 0, high: Value = 1, shape: Value = None) -> Node:
    draw = _draw(context, "uniform", [low, high], shape)
    if high < low:
        raise UnsuitableSize(f"`uniform` needs low <= high, not {low} and {high}")
    return draw


@_builtin
def _normal(context: Context, mean: Value = 0, std: Value = 1, shape: Value = None) -> Node:
    draw = _draw(context, "normal", [mean, std], shape)
    if std < 0:
        raise UnsuitableSize("a standard deviation cannot be negative")
    return draw


@_builtin
def _orthogonal(context: Context, gain: Value = 1, shape: Value = None) -> Node:
    draw = _draw(context, "orthogonal", [gain], shape)
    if len(draw.shape) < 2:
        raise CellError("`orthogonal` initialises a matrix")
    return draw
