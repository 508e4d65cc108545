"""Prints a stage's values and stores as C statements. Templates put the loops around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..dsl.ir import Origin
from ..dsl.layout import ceil_div
from ..dsl.operations import CHECKED_INTEGER, IDENTITIES, OPERATIONS
from .loops import accesses_of, all_values, summed_axes
from .plan import Access, Apply, Scope, Stage, Store, Value, Wave
from .render import comment, literal
from .targets import Options

_LONGEST_EXPRESSION = 160
_ACROSS_LANES = {"add": "v_sum_lanes", "maximum": "v_max_lanes", "minimum": "v_min_lanes"}


@dataclass(frozen=True)
class Vector:
    """One of the vectors of a block: `count` elements from `start`, after `u` if it is looped."""

    slot: int
    start: int
    count: int
    is_looped: bool


@dataclass(frozen=True)
class Block:
    """Vectors that are computed side by side. A looped block covers 0 to `stop` by `step`."""

    stop: int | None
    step: int
    before: Sequence[str]  # before the inner loop
    body: Sequence[str]
    after: Sequence[str]


@dataclass(frozen=True)
class PrintedStage:
    before: Sequence[str]
    blocks: Sequence[Block]
    after: Sequence[str]


def offset(start: int, strides: Sequence[int]) -> str:
    """The terms of an address, to follow its pointer. Loop k counts in `ik`."""
    terms = [f"i{k}" if s == 1 else f"{s} * i{k}" for k, s in enumerate(strides) if s]
    terms += [str(start)] if start else []
    return "".join(f" + {term}" for term in terms).replace("+ -", "- ")


def prefetched(stage: Stage) -> list[Access]:
    """A tape is past the nearer caches, in runs too short for the processor to fetch ahead."""
    accesses = dict.fromkeys(accesses_of(stage.stores))
    return [a for a in accesses if a.buffer.scope is Scope.TAPE and a.strides[-1] == 1]


def print_stage(stage: Stage, options: Options, wave: Wave | None = None) -> PrintedStage:
    """For a wave, the blocks are the wave's."""
    if wave:
        stage = replace(stage, unroll=wave.blocking.units // options.lanes)
    return _Printer(stage, options).print()


class _Printer:
    def __init__(self, stage: Stage, options: Options) -> None:
        self.stage, self.options, self.lanes = stage, options, options.lanes
        self.values = _critical_first(stage.stores)
        self.uses = Counter(arg for v in self.values if isinstance(v, Apply) for arg in v.args)
        self.uses.update(store.value for store in stage.stores)
        # All loads come before the plain stores, which may overwrite a state that they read.
        self.named = {store.value for store in stage.stores if not store.combine}
        self.prefetched = prefetched(stage)
        summed = [summed_axes(store, stage.shape) for store in stage.stores]
        self.across = [k for k, axes in enumerate(summed) if len(stage.shape) - 1 in axes]
        self.along = [k for k, axes in enumerate(summed) if stage.inner in axes]

    def print(self) -> PrintedStage:
        size, step = self.stage.shape[-1], self.stage.unroll * self.lanes
        # A short axis is all one block, so that its vectors overlap in time.
        looped = size // step * step if size > step + self.lanes else 0
        blocks = [self._block(0, step, looped)] if looped else []
        if looped < size:
            blocks.append(self._block(looped, size, None))
        slots = min(self.stage.unroll, ceil_div(size, self.lanes))
        before, after = [], []
        for k in self.across:
            store = self.stage.stores[k]
            before += [self._accumulator(k, slot) for slot in range(slots)]
            sums = [_name("sum", k, slot) for slot in range(slots)]
            while len(sums) > 1:
                sums = [*sums[2:], _call(store.combine, sums[0], sums[1])]
            total = f"v_splat({_ACROSS_LANES[store.combine or '']}({sums[0]}))"
            after.append(self._store(store, total, Vector(0, 0, 1, False)))
        return PrintedStage(before, blocks, after)

    def _accumulator(self, k: int, slot: int) -> str:
        identity = IDENTITIES[self.stage.stores[k].combine or ""]
        return f"vec {_name('sum', k, slot)} = {self._splat(identity)};"

    def _splat(self, value: float) -> str:
        return f"v_splat({literal(value, self.options.is_double)})"

    def _block(self, start: int, stop: int, looped: int | None) -> Block:
        vectors = [
            Vector(slot, first, min(self.lanes, stop - first), looped is not None)
            for slot, first in enumerate(range(start, stop, self.lanes))
        ]
        body = [
            f"prefetch({self._address(access, vector)}, to_next_row);"
            for access in self.prefetched
            for vector in vectors[:: self.options.line_vectors]
        ]
        texts = self._values(vectors, body)
        before, after = [], []
        for k, store in sorted(enumerate(self.stage.stores), key=lambda item: not item[1].combine):
            for vector in vectors:
                value = texts[store.value][vector.slot]
                if k in self.across or k in self.along:
                    is_across = k in self.across
                    slot = vector.slot % self.stage.unroll if is_across else vector.slot
                    name = _name("sum", k, slot)
                    total = self._accumulate(store, name, value, vector, is_across)
                    body.append(f"{name} = {total};")
                    if k in self.along:
                        before.append(self._accumulator(k, vector.slot))
                        after.append(self._store(store, name, vector))
                else:
                    body.append(self._store(store, value, vector))
        return Block(looped, stop - start, before, body, after)

    def _accumulate(
        self, store: Store, name: str, value: str, vector: Vector, is_across: bool
    ) -> str:
        if is_across and vector.count < self.lanes:  # spare lanes may hold anything
            identity = literal(IDENTITIES[store.combine or ""], self.options.is_double)
            value = f"v_keep_first({value}, {vector.count}, {identity})"
        return _call(store.combine, name, value)

    def _values(self, vectors: Sequence[Vector], lines: list[str]) -> dict[Value, list[str]]:
        """The expression of each value for each vector, after appending the lines that it needs."""
        texts: dict[Value, list[str]] = {}
        origin: Origin | None = None
        for k, value in enumerate(self.values):
            if isinstance(value, float):
                texts[value] = [self._splat(value)] * len(vectors)
                continue
            if isinstance(value, Access):
                label, texts[value] = "load", [self._load(value, vector) for vector in vectors]
            else:
                label = value.operation
                texts[value] = [_applied(value, texts, vector) for vector in vectors]
            is_slow = isinstance(value, Apply) and not OPERATIONS[label].is_cheap
            # A product is left for a sum to fuse with, unless it is part of a long chain.
            is_long = len(texts[value][0]) > _LONGEST_EXPRESSION * (3 if label == "mul" else 1)
            if self.uses[value] > 1 or value in self.named or is_slow or is_long:
                if isinstance(value, Apply) and value.origin and value.origin != origin:
                    origin = value.origin
                    lines.append(f"/* {comment(origin.span.text)} */")
                names = [_name(label, k, vector.slot) for vector in vectors]
                lines += [f"const vec {n} = {t};" for n, t in zip(names, texts[value], strict=True)]
                texts[value] = names
        return texts

    def _address(self, access: Access, vector: Vector) -> str:
        *outer, stride = access.strides
        start = access.offset + vector.start * stride
        if access.blocking:
            start, stride = access.blocking.place(start), access.blocking.gates
        address = access.buffer.name + offset(start, outer)
        if vector.is_looped and stride:
            address += " + u" if stride == 1 else f" + {stride} * u"
        if lookup := access.lookup:
            index = self._address(lookup.index, vector)
            address += f" + {lookup.stride} * checked_index({index}, {lookup.bound}, status)"
        return address

    def _load(self, access: Access, vector: Vector) -> str:
        address, stride = self._address(access, vector), access.strides[-1]
        if stride == 0:
            return f"v_broadcast({address})"
        if stride != 1:
            return f"v_load_strided({address}, {stride}, {vector.count})"
        if vector.count < self.lanes and not access.buffer.is_padded:
            return f"v_load_first({address}, {vector.count})"
        return f"v_load({address})"

    def _store(self, store: Store, value: str, vector: Vector) -> str:
        address, stride = self._address(store.access, vector), store.access.strides[-1]
        if store.combine and not store.is_complete:
            value = _call(store.combine, self._load(store.access, vector), value)
        if stride not in (0, 1):
            return f"v_store_strided({address}, {stride}, {value}, {vector.count});"
        if vector.count < self.lanes and not store.may_overrun:
            return f"v_store_first({address}, {value}, {vector.count});"
        return f"v_store({address}, {value});"


def _critical_first(stores: Sequence[Store]) -> list[Value]:
    """Orders values by how much waits for them: a processor looks only so far ahead."""
    values = all_values(stores)
    waiting = dict.fromkeys(values, 0)
    for value in reversed(values):
        if isinstance(value, Apply):
            waiting[value] += not OPERATIONS[value.operation].is_cheap
            for arg in value.args:
                waiting[arg] = max(waiting[arg], waiting[value])
    return sorted(values, key=lambda value: -waiting[value])


def _name(label: str, number: int, slot: int) -> str:
    """Ends in a letter, and so is never a buffer's name."""
    return f"{label}{number}{chr(ord('a') + slot)}"


def _applied(value: Apply, texts: Mapping[Value, Sequence[str]], vector: Vector) -> str:
    args = [texts[arg][vector.slot] for arg in value.args]
    if value.operation == CHECKED_INTEGER:
        return f"v_checked_integer({args[0]}, {vector.count}, status)"
    return _call(value.operation, *args)


def _call(operation: str | None, *args: str) -> str:
    """A multiplication that is only added or subtracted is fused with that."""
    assert operation
    multiplied = [
        arg.removeprefix("v_mul(")[:-1] if arg.startswith("v_mul(") else None for arg in args
    ]
    if operation in ("add", "sub") and multiplied[1]:
        return f"{'v_fma' if operation == 'add' else 'v_fnma'}({multiplied[1]}, {args[0]})"
    if operation == "add" and multiplied[0]:
        return f"v_fma({multiplied[0]}, {args[1]})"
    return OPERATIONS[operation].c.format(*args)
