"""ONNX does not say which axes are time and batch. These are the readings to try, likeliest first.

A reading under which every node translates is right, as each handler checks what it relies on.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...dsl.ir import DType
from .signal import BATCH, TIME, Signal

FREE = -1
# Free sizes are folded like any other, with each of these in turn; the results must agree.
PROBES = ({TIME: 211, BATCH: 11}, {TIME: 223, BATCH: 13})
_BATCH_NAME = re.compile(r"[nb]$|.*batch", re.IGNORECASE)
_MOST_PER_SIZES = 256


@dataclass(frozen=True)
class Input:
    """A free size is given by its name."""

    name: str
    sizes: tuple[int | str, ...]
    dtype: DType


@dataclass(frozen=True)
class Reading:
    sizes: Mapping[str, int]  # by role, where some input has it; may be FREE
    roles: Mapping[str, tuple[str, ...]]  # by input
    unrolling: int = 1  # the most positions of another axis that a layer may run along

    def probed(self, probe: Mapping[str, int]) -> dict[str, int]:
        return {role: probe[role] if size == FREE else size for role, size in self.sizes.items()}

    def signal(self, value: Input, probe: Mapping[str, int]) -> Signal:
        roles = self.roles[value.name]
        pairs = zip(value.sizes, roles, strict=True)
        shape = tuple(probe[role] if isinstance(size, str) else size for size, role in pairs)
        return Signal("", (), shape, roles, value.dtype, carries=frozenset([value.name]))


def readings(inputs: Sequence[Input], is_recurrent: bool) -> Iterator[Reading]:
    def sizes_at(axes: slice) -> list[int]:
        found = (size for value in inputs for size in value.sizes[axes])
        return [size for size in found if isinstance(size, int) and size > 1]

    times: list[int | None] = [FREE, *sizes_at(slice(None))]
    times.insert(len(times) if is_recurrent else 0, None)
    usual, unusual = (slice(-1), slice(None)) if is_recurrent else (slice(-1), slice(0))
    firsts = {value.sizes[0] for value in inputs if value.sizes[1:]}
    batches = [size for size in sizes_at(usual) if is_recurrent or size in firsts]
    pairs = itertools.product(
        dict.fromkeys(times), dict.fromkeys([FREE, *batches, None, *sizes_at(unusual)])
    )
    # The likeliest placing for each pair of sizes comes before any second one.
    rounds = itertools.zip_longest(*(_with_sizes(inputs, *pair) for pair in pairs))
    return filter(None, itertools.chain.from_iterable(rounds))


def _with_sizes(inputs: Sequence[Input], time: int | None, batch: int | None) -> Iterator[Reading]:
    sizes = {role: size for role, size in ((TIME, time), (BATCH, batch)) if size}
    choices = itertools.product(*(_placings(value, sizes) for value in inputs))
    for choice in itertools.islice(choices, _MOST_PER_SIZES):
        if _is_consistent(inputs, choice, sizes):
            yield Reading(sizes, {v.name: r for v, r in zip(inputs, choice, strict=True)})


def _placings(value: Input, sizes: Mapping[str, int]) -> list[tuple[str, ...]]:
    own = [FREE if isinstance(size, str) else size for size in value.sizes]
    options = [[*(a for a, n in enumerate(own) if n == size), None] for size in sizes.values()]
    placings = []
    for axes in itertools.product(*options):
        placed = dict(zip(axes, sizes, strict=True))
        if all(axis in placed for axis, size in enumerate(own) if size == FREE):
            placings.append(tuple(placed.get(axis, "") for axis in range(len(own))))

    def doubt(roles: tuple[str, ...]) -> tuple[int, int]:
        pairs = zip(value.sizes, roles, strict=True)
        return roles.count(""), sum(r == TIME and bool(_BATCH_NAME.match(str(s))) for s, r in pairs)

    return sorted(dict.fromkeys(placings), key=doubt)


def _is_consistent(
    inputs: Sequence[Input], choice: Sequence[tuple[str, ...]], sizes: Mapping[str, int]
) -> bool:
    """Every role is used, and no named size has two."""
    pairs = [
        p for v, roles in zip(inputs, choice, strict=True) for p in zip(v.sizes, roles, strict=True)
    ]
    named = {(size, role) for size, role in pairs if isinstance(size, str)}
    return {role for _, role in pairs} >= set(sizes) and len(named) == len(dict(named))
