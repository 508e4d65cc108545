"""What the host does for a call: all that it needs to know of the kernels, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# Arenas of the workspace. `slots` has a line for each sequence, `rows` one for each step of each.
Arena = Literal["weights", "totals", "slots", "rows"]
Extent = Literal["once", "sequences", "steps"]


@dataclass(frozen=True)
class Flat:
    """A kernel without barriers. Any grid will do; it has work for `items` threads in each row.

    `arrays` are positions in the list of the program's arguments, its params, and `carried`.
    """

    kernel: str
    threads: int
    items: int
    arrays: tuple[int, ...]


@dataclass(frozen=True)
class Loop:
    """A kernel that loops over time. Each `cluster` blocks serve up to `most_rows` sequences."""

    kernel: str
    threads: int
    cluster: int
    most_rows: int
    shared_bytes: int


@dataclass(frozen=True)
class Operand:
    """A strided view. A size of None is the number of lines in the arena."""

    arena: Arena
    offset: int
    shape: tuple[int | None, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Matmul:
    """[batch..., rows, depth...] times [batch..., depth..., columns], written or added to `out`."""

    left: Operand
    right: Operand
    out: Operand
    adds: bool


@dataclass(frozen=True)
class Sum:
    """Adds every line of `terms` to `out`."""

    terms: Operand
    out: Operand


Launch = Flat | Loop | Matmul | Sum


@dataclass(frozen=True)
class Pass:
    """A pass over steps may take them in chunks, with `row_size` reals for each of their rows."""

    extent: Extent
    launches: tuple[Launch, ...]
    reverse: bool = False
    row_size: int = 0


@dataclass(frozen=True)
class Schedule:
    """Sizes count reals. Totals start at zero, and so do the slots of a call that has totals."""

    weights_size: int
    totals_size: int
    slot_size: int
    carried_size: int  # for each step of each sequence
    passes: tuple[Pass, ...]
