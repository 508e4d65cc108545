"""What names stand for while a definition is evaluated, and conversions between those values.

A value is a Python number, bool, str, list or None, an IR node, or a `Thing`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from . import build, limits, tensors
from .assembly import Assembly
from .budget import Budget
from .diagnostics import CellError, LimitExceeded, UnsuitableSize, did_you_mean
from .ir import DType, Fill, Node, Rate, describe
from .layout import Shape

Value = Any


@dataclass(frozen=True)
class Context:
    """What holds wherever an expression stands, even inside the functions that it calls."""

    budget: Budget = field(default_factory=Budget)
    training: bool = False
    assembly: Assembly | None = None
    noise_rate: Rate = Rate.STEP
    param_shape: Shape | None = None  # set inside a param's initialiser


@dataclass
class Scope:
    context: Context
    file: Mapping[str, Value]
    names: dict[str, Value] = field(default_factory=dict)
    declared: dict[str, str] = field(default_factory=dict)  # shapes as the user spelt them


class Unavailable(Exception):
    """What a name stands for once its statement has failed. Using it is no new mistake."""


class Thing:
    """A function, cell, instance, pad or border."""

    name: str
    noun: ClassVar[str]

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        raise CellError(f"{what(self)} cannot be called")

    def attribute(self, context: Context, name: str) -> Value:
        raise CellError(f"{what(self)} has no `{name}`")


def what(value: Value) -> str:
    match value:
        case Thing():
            return f"the {value.noun} `{value.name}`"
        case Node(rate=Rate.CONSTANT):
            return f"a constant of shape {describe(value.shape)}"
        case Node():
            return "a value that is known only at run time"
        case list():
            return f"a list of {len(value)}"
        case bool():
            return str(value).lower()
        case str():
            return f'the text "{value}"'
    return repr(value)


def as_node(value: Value) -> Node:
    if isinstance(value, list):
        if not value:
            return build.fill(0, (0,))
        return tensors.stack([as_node(item) for item in value])
    if not isinstance(value, Node | int | float):
        raise CellError(f"expected a number or an array, not {what(value)}")
    return build.as_node(value)


def plain(value: Value) -> Value:
    """A constant scalar as a Python number, so that it can be a size or a flag."""
    if not isinstance(value, Fill) or value.shape:
        return value
    if value.dtype == DType.REAL or not value.value.is_integer():
        return value.value
    return bool(value.value) if value.dtype == DType.BOOL else int(value.value)


def as_integer(value: Value, role: str) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        hint = "divide with // to keep an integer" if isinstance(value, float) else None
        raise CellError(f"{role} must be a compile-time integer, not {what(value)}", help=hint)
    return value


def as_integers(value: Value, role: str) -> list[int]:
    if isinstance(value, Node) and value.rate == Rate.CONSTANT:
        value = as_items(value, Budget())
    return [as_integer(item, role) for item in (value if isinstance(value, list) else [value])]


def as_real(value: Value, role: str) -> float:
    if not isinstance(value, int | float):
        raise CellError(f"{role} must be a compile-time number, not {what(value)}")
    return float(value)


def as_flag(value: Value, role: str) -> bool:
    if isinstance(value, Node):
        raise CellError(
            f"{role} must be one compile-time value, not {what(value)}",
            help="to choose at run time, write where(condition, a, b)",
        )
    return bool(value)


def as_shape(value: Value) -> Shape:
    shape = tuple(as_integers(value, "a size"))
    if min(shape, default=1) < 1:
        raise UnsuitableSize(f"a size must be at least 1, not {min(shape)}")
    check_shape(shape)
    return shape


def check_shape(shape: Shape) -> None:
    check_rank(len(shape))
    if math.prod(size for size in shape if size) > limits.ELEMENTS:
        raise LimitExceeded(f"{describe(shape)} has more than {limits.ELEMENTS:,} elements")


def check_rank(rank: int) -> None:
    if rank > limits.RANK:
        raise CellError(f"a value has at most {limits.RANK} axes, not {rank}")


def as_items(value: Value, budget: Budget) -> list[Value]:
    """What a loop or an unpacking sees: a list's items, or an array's slices along axis 0."""
    if isinstance(value, list):
        return value
    if not isinstance(value, Node) or not value.shape:
        raise CellError(f"expected a list or an array, not {what(value)}")
    budget.spend(value.shape[0])
    return [plain(tensors.index(value, [k])) for k in range(value.shape[0])]


def match_arguments(
    callee: str, names: Sequence[str], args: Sequence[Value], keywords: Mapping[str, Value]
) -> dict[str, Value]:
    """The arguments that a call gives, by name."""
    takes = f"it takes ({', '.join(names)})"
    if len(args) > len(names):
        raise CellError(f"too many arguments for `{callee}`", help=takes)
    bound = dict(zip(names, args, strict=False))
    for name, value in keywords.items():
        if name not in names:
            hint = did_you_mean(name, names) or takes
            raise CellError(f"`{callee}` has no argument `{name}`", help=hint)
        if name in bound:
            raise CellError(f"`{callee}` is given `{name}` twice")
        bound[name] = value
    return bound
