"""The plan: everything that generated code does, as frozen data. Templates only spell it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..dsl.ir import Origin
from .program import Argument, Port
from .targets import Options


class Scope(enum.Enum):
    """Where a buffer lives, and what it has a row for."""

    PARAM = "param"  # the caller's, while packing
    TABLE = "table"  # a constant of the source text
    STAGING = "staging"  # needed only while packing
    WEIGHTS = "weights"
    SLOT = "slot"  # a row for each sequence of the group
    ROW = "row"  # a row for each step of each sequence of the chunk
    TAPE = "tape"  # a row for each step of each sequence, in the caller's array of saved values
    TOTAL = "total"  # one for each worker


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    scope: Scope
    size: int
    stride: int  # the size with its padding
    # A param's position, a table's values, or the caller's array that holds a tape or a total.
    source: int | tuple[float, ...] | Port | None = None
    holds_words: bool = False  # narrow weights, in words of 32 bits

    @property
    def is_padded(self) -> bool:
        return self.scope not in (Scope.PARAM, Scope.TABLE, Scope.TAPE)


@dataclass(frozen=True)
class Lookup:
    """Moves an access by `stride` times a value that is read at run time and below `bound`."""

    index: Access
    stride: int
    bound: int


@dataclass(frozen=True)
class Blocking:
    """[gates, size] kept as [block][gate][unit]. The last block has fewer `units` if it must."""

    size: int
    gates: int
    units: int

    def place(self, element: int) -> int:
        gate, unit = divmod(element, self.size)
        first = unit - unit % self.units
        return first * self.gates + gate * min(self.units, self.size - first) + unit - first


@dataclass(frozen=True)
class Access:
    """`strides` has one entry for each loop of the work that makes this access."""

    buffer: Buffer
    offset: int = 0
    strides: tuple[int, ...] = ()
    lookup: Lookup | None = None
    blocking: Blocking | None = None


@dataclass(frozen=True, eq=False)
class Apply:
    operation: str
    args: tuple[Value, ...]
    origin: Origin | None


Value = Access | float | Apply


@dataclass(frozen=True)
class Store:
    value: Value
    access: Access
    combine: str | None = None
    is_complete: bool = False  # it combines in registers alone, and then overwrites
    may_overrun: bool = False  # only padding follows its last vector
    origin: Origin | None = None


@dataclass(frozen=True)
class Stage:
    """Element-wise work and reductions. The last axis of `shape` goes along vectors.

    `inner` is an axis that is looped over inside the vector loop, so that sums along it stay in
    registers. `unroll` vectors are computed side by side.
    """

    shape: tuple[int, ...]
    inner: int | None
    unroll: int
    stores: tuple[Store, ...]


@dataclass(frozen=True)
class Clear:
    buffer: Buffer
    value: float


@dataclass(frozen=True)
class Multiply:
    """out += a @ w for each index of `loops`; it overwrites instead where `summed` loops are at 0.

    The strides of each access are those of `loops`, then of repeats, rows and depth. Repeats are
    more rows, spaced otherwise. Rows or depth of None are the rows of the section.
    """

    a: Access
    w: Access
    out: Access
    loops: tuple[int, ...]
    summed: tuple[int, ...] | None  # None: never overwrites
    repeats: int
    rows: int | None
    depth: int | None
    vectors: int
    panel_stride: int
    origin: Origin | None
    strips: tuple[int, ...] = ()  # the widths of its tiles, where it is inlined for one row
    continues: bool = False  # its sums start from what `out` holds
    is_large: bool = False  # so that threads should divide its columns rather than a few sequences
    dotted_columns: int = 0  # if w lies column by column, its last stride apart: how many
    in_slabs: bool = False  # w lies row by row, and is too large to be walked down its columns
    source: Port | None = None  # the caller's array, if `a` is read there and has no buffer


@dataclass(frozen=True)
class Pack:
    """Copies a matrix into panels. The strides of `source` are of `loops`, depth and columns."""

    source: Access
    panels: Access
    loops: tuple[int, ...]
    first_column: int
    column_strides: tuple[int, ...]  # how each loop moves the first column
    depth: int
    columns: int
    panel_width: int
    panel_stride: int


@dataclass(frozen=True)
class Quantise:
    """For each index of `loops`, rounds `depth` adjacent values to levels, with one scale."""

    source: Access
    levels: Access
    loops: tuple[int, ...]
    depth: int
    origin: Origin | None


@dataclass(frozen=True)
class Mark:
    """Tells a profiler which work comes next."""

    place: int


Work = Stage | Clear | Multiply | Pack | Quantise | Mark


@dataclass(frozen=True)
class Carried:
    """A value that one sweep leaves for a later one, at every step."""

    offset: int
    size: int


@dataclass(frozen=True)
class Transfer:
    """Copies `size` elements of each row between a buffer and an array, from `offset` in it."""

    access: Access
    size: int
    other: Port | Carried
    offset: int = 0


@dataclass(frozen=True)
class Wave:
    """How a loop of a product and a stage takes one sequence through its blocks of units."""

    blocking: Blocking
    strips: tuple[int, ...]  # the widths of a block's tiles
    last_strips: tuple[int, ...]  # those of a short last block, if there is one
    old: Buffer  # the product's signal as the step found it
    ahead: Buffer  # the next step's sums so far


@dataclass(frozen=True)
class Section:
    """Work that is done for some rows at once: one step's, if it is a loop."""

    work: tuple[Work, ...]
    is_loop: bool = False
    single_row: tuple[Work, ...] = ()  # the same work for one sequence, if it has a form for that
    wave: Wave | None = None


@dataclass(frozen=True)
class Sweep:
    """A pass over time, chunk by chunk; or, without `has_time`, over the sequences alone."""

    gathers: tuple[Transfer, ...]
    sections: tuple[Section, ...]
    scatters: tuple[Transfer, ...]
    has_time: bool = False
    reverse: bool = False


def sections_of(phases: Iterable[Iterable[Sweep]]) -> list[Section]:
    return [section for phase in phases for sweep in phase for section in sweep.sections]


@dataclass(frozen=True, order=True)
class Tile:
    """`rows` by `vectors` accumulators, `splits` times over, each taking every so many terms."""

    rows: int
    vectors: int
    splits: int
    unroll: int


@dataclass(frozen=True)
class Tiling:
    panel_vectors: int
    widths: tuple[int, ...]  # of a tile of 1, 2, ... rows, in vectors
    tiles: tuple[Tile, ...]  # those chosen among at run time
    inlined: tuple[Tile, ...]
    prefetches: bool  # tall tiles read too few streams of weights to keep main memory busy


@dataclass(frozen=True)
class Plan:
    """A group of sequences goes through `phases`; the sweeps of one phase are independent."""

    name: str
    options: Options
    arguments: tuple[Argument, ...]
    params: tuple[str, ...]
    buffers: tuple[Buffer, ...]
    pack: Section
    phases: tuple[tuple[Sweep, ...], ...]
    totals: tuple[Buffer, ...]  # summed over workers before `finish`
    finish: Sweep
    tiling: Tiling
    group_rows: int
    time_last_group_rows: int  # where time is an array's last axis
    chunk_rows: int
    carried_size: int  # elements for each step of each sequence
    step_cost: int  # about the cycles that one step of one sequence takes
    lone_team: int  # the threads that the products over one sequence's chunk can keep busy

    @property
    def sections(self) -> list[Section]:
        return sections_of(self.phases)

    @property
    def reads_in_place(self) -> bool:
        return any(isinstance(w, Multiply) and w.source for s in self.sections for w in s.work)

    def with_sections(self, change: Callable[[Section], Section]) -> Plan:
        phases = tuple(
            tuple(replace(sweep, sections=tuple(map(change, sweep.sections))) for sweep in phase)
            for phase in self.phases
        )
        return replace(self, phases=phases)
