"""Plans one stage: its values as loads and arithmetic, and the order of its loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..dsl.ir import Fill, Gather, Map, Node, Reduce
from ..dsl.layout import Layout, Shape, coalesce
from ..dsl.operations import OPERATIONS
from ..dsl.traverse import postorder
from .lowered import Copy, round_up
from .plan import Access, Apply, Lookup, Stage, Store, Value
from .stages import Write
from .storage import Storage
from .timeline import Position

# Enough independent work to hide latency, in about this many instructions a round.
_INSTRUCTIONS_A_ROUND = 400
_COST_OF_A_FUNCTION = 16
_MOST_UNROLLED = 4


def plan_stage(
    terms: Sequence[Node], writes: Sequence[Write], storage: Storage, here: Position, lanes: int
) -> Stage:
    """`terms` are computed in registers, in this order; all else that they need is loaded."""
    shape = writes[0].place.shape
    values: dict[Node, Value] = {}

    def value_of(node: Node) -> Value:
        if isinstance(node, Fill):
            return node.value
        return values[node] if node in values else storage.read(node, here)

    def lookup(index: Node, stride: int, bound: int) -> Lookup:
        access = storage.read(index, here)
        strides = access.strides + (0,) * (len(shape) - len(index.shape))
        return Lookup(replace(access, strides=strides), stride, bound)

    for term in terms:
        match term:
            case Map(operation):
                values[term] = Apply(operation, tuple(map(value_of, term.args)), term.origin)
            case Copy():
                values[term] = value_of(term.args[0])
            case Gather(args=(table, index)):
                rows = storage.read(table, here)
                strides = (0,) * len(index.shape) + rows.strides[1:]
                by_index = lookup(index, rows.strides[0], table.shape[0])
                values[term] = replace(rows, strides=strides, lookup=by_index)
    stores = []
    for write in writes:
        target, row = write.target, None
        if write.index:
            row = lookup(write.index, math.prod(target.shape[1:]), target.shape[0])
        access = Access(storage.of(target, here), write.place.offset, write.place.strides, row)
        value, is_complete = value_of(write.value), isinstance(target, Reduce)
        stores.append(Store(value, access, write.combine, is_complete, origin=target.origin))
    return _nest(shape, stores, lanes)


def all_values(stores: Sequence[Store]) -> list[Value]:
    """Each after its arguments."""
    roots = [store.value for store in stores]
    return postorder(roots, lambda value: value.args if isinstance(value, Apply) else ())


def accesses_of(stores: Sequence[Store]) -> list[Access]:
    loads = [value for value in all_values(stores) if isinstance(value, Access)]
    direct = loads + [store.access for store in stores]
    return direct + [access.lookup.index for access in direct if access.lookup]


def instruction_count(stores: Sequence[Store]) -> int:
    return len(stores) + sum(map(operation_cost, all_values(stores)))


def operation_cost(value: Value) -> int:
    is_dear = isinstance(value, Apply) and not OPERATIONS[value.operation].is_cheap
    return _COST_OF_A_FUNCTION if is_dear else 1


def _nest(shape: Shape, stores: list[Store], lanes: int) -> Stage:
    accesses = accesses_of(stores)
    indices = [access.lookup.index for access in accesses if access.lookup]
    layouts = coalesce([Layout(shape, access.strides) for access in accesses])
    axes = [
        _Axis(size, {a: layout.strides[k] for a, layout in zip(accesses, layouts, strict=True)})
        for k, size in enumerate(layouts[0].shape)
    ]
    # A lane cannot have an index of its own.
    options = [axis for axis in reversed(axes) if not any(axis.strides[i] for i in indices)]
    options = options or [_Axis(1, dict.fromkeys(accesses, 0))]
    vector = min(options, key=lambda axis: axis.cost(lanes))
    axes = [*(axis for axis in axes if axis is not vector), vector]
    stores = _restrided(stores, axes)
    shape = tuple(axis.size for axis in axes)
    inner = _inner_axis(shape, stores)
    unroll = max(1, min(_MOST_UNROLLED, _INSTRUCTIONS_A_ROUND // instruction_count(stores)))
    return Stage(shape, inner, unroll, tuple(_finished(s, shape, inner, lanes) for s in stores))


@dataclass(frozen=True, eq=False)
class _Axis:
    size: int
    strides: dict[Access, int]

    def cost(self, lanes: int) -> float:
        """Of each element, if vectors go along this axis."""
        per_vector = sum(
            1 if stride in (0, 1) else min(lanes, self.size) for stride in self.strides.values()
        )
        return (per_vector + len(self.strides)) * round_up(self.size, lanes) / self.size


def _restrided(stores: list[Store], axes: Sequence[_Axis]) -> list[Store]:
    def move(access: Access) -> Access:
        lookup = access.lookup and replace(access.lookup, index=move(access.lookup.index))
        return replace(access, strides=tuple(axis.strides[access] for axis in axes), lookup=lookup)

    return with_accesses(stores, move)


def with_accesses(stores: Sequence[Store], move: Callable[[Access], Access]) -> list[Store]:
    loaded = rewritten(stores, lambda value: move(value) if isinstance(value, Access) else None)
    return [replace(store, access=move(store.access)) for store in loaded]


def rewritten(stores: Sequence[Store], stand_in: Callable[[Value], Access | None]) -> list[Store]:
    """The stores, with a load in the place of each value that has a stand-in."""
    new: dict[Value, Value] = {}
    for value in all_values(stores):
        if load := stand_in(value):
            new[value] = load
        elif isinstance(value, Apply):
            new[value] = replace(value, args=tuple(new[arg] for arg in value.args))
        else:
            new[value] = value
    return [replace(store, value=new[store.value]) for store in stores]


def summed_axes(store: Store, shape: Shape) -> list[int]:
    """The axes along which a store returns to the same element."""
    index = store.access.lookup.index.strides if store.access.lookup else (0,) * len(shape)
    strides = zip(shape, store.access.strides, index, strict=True)
    return [axis for axis, (size, *moves) in enumerate(strides) if size > 1 and not any(moves)]


def _inner_axis(shape: Shape, stores: Sequence[Store]) -> int | None:
    summed = [axis for store in stores for axis in summed_axes(store, shape)]
    return None if not summed or len(shape) - 1 in summed else max(summed, key=lambda a: shape[a])


def _finished(store: Store, shape: Shape, inner: int | None, lanes: int) -> Store:
    access = store.access
    is_last = (
        len(shape) == 1 and not access.lookup and access.offset + shape[0] == access.buffer.size
    )
    return replace(
        store,
        is_complete=store.is_complete and set(summed_axes(store, shape)) <= {inner, len(shape) - 1},
        may_overrun=is_last and access.offset + round_up(shape[0], lanes) <= access.buffer.stride,
    )
