"""Prints a nest's values and stores as CUDA statements. Templates put the loops around them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...dsl.operations import IDENTITIES, OPERATIONS
from ..loops import all_values
from ..plan import Access, Apply, Buffer, Store, Value
from ..printer import offset
from ..render import comment, literal
from .loops import Home
from .work import Nest


@dataclass(frozen=True)
class RunningSum:
    name: str
    operation: str
    identity: str
    store: str


@dataclass(frozen=True)
class PrintedNest:
    kept: Sequence[str]  # these define the indices, from `at` and from `term`
    summed: Sequence[str]
    body: Sequence[str]
    sums: Sequence[RunningSum]


def digits(counter: str, sizes: Sequence[int]) -> list[str]:
    """The index along each axis, for a counter that runs over all of them."""
    texts = []
    for k, size in enumerate(sizes):
        unit = math.prod(sizes[k + 1 :])
        texts.append(counter + (f" / {unit}" if unit > 1 else "") + (f" % {size}" if k else ""))
    return texts


def position(counter: str, sizes: Sequence[int], strides: Sequence[int]) -> str:
    terms = zip(digits(counter, sizes), strides, strict=True)
    return " + ".join(d if s == 1 else f"{d} * {s}" for d, s in terms if s) or "0"


def print_nest(
    nest: Nest, homes: Mapping[Buffer, Home], is_double: bool, is_copied: bool
) -> PrintedNest:
    """If every block of a cluster runs a copy of the nest, only the first writes off the chip."""

    def indices(counter: str, axes: Sequence[int]) -> list[str]:
        texts = digits(counter, [nest.shape[axis] for axis in axes])
        pairs = zip(axes, texts, strict=True)
        return [f"const int i{axis} = {text};" for axis, text in pairs if nest.shape[axis] > 1]

    def element(access: Access) -> str:
        strides = [s * (size > 1) for s, size in zip(access.strides, nest.shape, strict=True)]
        index = offset(access.offset, strides)
        if lookup := access.lookup:
            index += f" + {lookup.stride} * checked_index({element(lookup.index)}, {lookup.bound})"
        return f"{access.buffer.name}[{index.removeprefix(' + ').strip() or 0}]"

    def write(store: Store, value: str) -> str:
        target = element(store.access)
        if store.combine and nest.is_atomic:
            return f"add_atomically(&{target}, {value});"
        if store.combine and not store.is_complete:
            value = OPERATIONS[store.combine].c.format(target, value)
        is_once = is_copied and homes[store.access.buffer].arena != "shared"
        return f"{'if (rank == 0) ' if is_once else ''}{target} = {value};"

    # Every load comes before the stores, which may overwrite a state.
    names: dict[Value, str] = {}
    body: list[str] = []
    origin = None
    for k, value in enumerate(all_values(nest.stores)):
        if isinstance(value, Access):
            names[value] = f"load{k}"
            body.append(f"const real load{k} = {element(value)};")
        elif isinstance(value, Apply):
            if value.origin and value.origin != origin:
                origin = value.origin
                body.append(f"/* {comment(origin.span.text)} */")
            names[value] = f"{value.operation}{k}"
            text = OPERATIONS[value.operation].c.format(*(names[arg] for arg in value.args))
            body.append(f"const real {names[value]} = {text};")
        else:
            names[value] = literal(float(value), is_double)
    sums = []
    for k, store in enumerate(nest.stores):
        if store.combine and nest.summed:
            name, identity = f"sum{k}", literal(IDENTITIES[store.combine], is_double)
            sums.append(RunningSum(name, store.combine, identity, write(store, name)))
            body.append(f"{name} = {OPERATIONS[store.combine].c.format(name, names[store.value])};")
        else:
            body.append(write(store, names[store.value]))
    return PrintedNest(indices("at", nest.kept), indices("term", nest.summed), body, sums)
