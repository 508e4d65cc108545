"""A tensor that is known only at run time, as one step of one sequence sees it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...dsl.ir import Array, DType
from ...dsl.layout import Shape

TIME, BATCH = "T", "N"
AXIS_WORDS = {TIME: "time", BATCH: "batch"}


class Refusal(Exception):
    """Why a node cannot be imported."""


@dataclass(frozen=True)
class Margin:
    """Steps that a tensor has beyond the sequence's ends, until a later node takes them off."""

    before: int = 0
    after: int = 0
    is_zero: bool = False

    def __bool__(self) -> bool:
        return bool(self.before or self.after)


@dataclass(frozen=True)
class Signal:
    """`code` names a value of shape `held`: the tensor's other axes than time and batch, in order.

    Each axis of `shape` has a role: "" for those, "T", "N", or both when a reshape merged them.
    A time or batch axis of one element needs no role. `carries` is not empty while the tensor is
    only a rearrangement of graph inputs or of final states, which it then names.
    """

    code: str
    held: Shape
    shape: Shape
    roles: tuple[str, ...]
    dtype: DType = DType.REAL
    is_flipped: bool = False  # its time axis runs from the last step to the first
    margin: Margin = Margin()
    carries: frozenset[str] = frozenset()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def has_time(self) -> bool:
        return TIME in "".join(self.roles)

    @property
    def features(self) -> Shape:
        return tuple(size for size, role in zip(self.shape, self.roles, strict=True) if not role)

    def wide_axes(self, *also: int) -> list[int]:
        """The axes that the cell's value needs: those of several features, and `also`."""
        pairs = enumerate(zip(self.shape, self.roles, strict=True))
        return [axis for axis, (size, role) in pairs if not role and (size != 1 or axis in also)]

    def along(self, axes: Sequence[int]) -> str:
        """Code for the value with just these axes."""
        return self.shaped(tuple(self.shape[axis] for axis in axes))

    def shaped(self, shape: Shape) -> str:
        """Code for the same elements in `shape`."""
        if shape == self.held:
            return self.code
        if math.prod(shape) != math.prod(self.held):
            raise Refusal(f"a value of shape {list(self.held)} is needed as {list(shape)}")
        for wide, narrow, mark in ((shape, self.held, "None"), (self.held, shape, "0")):
            if narrow == tuple(size for size in wide if size != 1):
                subscripts = ", ".join(mark if size == 1 else ":" for size in wide)
                return f"{self.code}[{subscripts.rstrip(', :')}]"
        return f"reshape({self.code}, {list(shape)})"

    def with_axes(self, shape: Sequence[int], roles: Sequence[str]) -> Signal:
        return replace(self, shape=tuple(shape), roles=tuple(roles))


Tensor = Signal | Array


def roles_of(tensor: Tensor) -> tuple[str, ...]:
    return tensor.roles if isinstance(tensor, Signal) else ("",) * tensor.ndim


def dtype_of(tensor: Tensor) -> DType:
    if isinstance(tensor, Signal):
        return tensor.dtype
    return {"b": DType.BOOL, "i": DType.INT, "u": DType.INT}.get(tensor.dtype.kind, DType.REAL)


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Refusal(f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def feature_axis(signal: Signal, axis: int, action: str) -> int:
    axis = normal_axis(axis, signal.ndim)
    if signal.roles[axis]:
        raise Refusal(f"it {action} the {AXIS_WORDS[signal.roles[axis][0]]} axis")
    return axis


def replaced(items: Sequence[int], axis: int, *values: int) -> Shape:
    return (*items[:axis], *values, *items[axis + 1 :])
