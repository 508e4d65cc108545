"""What an export's header promises: the names and sizes of its arrays, and of its structs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..dsl.ir import DType, Rate
from .lowered import round_up
from .plan import Plan, Scope
from .program import Argument, Use
from .render import identifier

# Bounds on the bookkeeping of c/rows.h, in bytes. The exported source asserts the total.
_BYTES_A_SLOT, _BYTES_A_ROW, _FIXED_BYTES = 16, 40, 192


@dataclass(frozen=True)
class Field:
    """An argument as C sees it. Its name starts with its use, so it is never a keyword."""

    argument: Argument
    position: int
    name: str
    type: str

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one step of one sequence."""
        layers = self.argument.layers
        return self.argument.shape if layers is None else (layers, *self.argument.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_time(self) -> bool:
        return self.argument.rate == Rate.STEP

    @property
    def declaration(self) -> str:
        return f"{'' if self.argument.is_written else 'const '}{self.type} *{self.name}"

    def axes(self, layout: str) -> list[str]:
        """Those of its array in a batch, as C expressions."""
        sizes = {"T": ["steps"], "N": ["batch"], "C": [*map(str, self.argument.shape)]}
        sizes["L"] = [] if self.argument.layers is None else [str(self.argument.layers)]
        return [size for letter in self._letters(layout) for size in sizes[letter]]

    def strides(self, layout: str) -> list[str]:
        """Of its layers, steps, sequences and features in a batch, as C expressions."""
        letters = self._letters(layout)
        sizes = {"T": "t", "N": "n", "C": str(math.prod(self.argument.shape))}
        strides = {a: " * ".join(sizes[b] for b in letters[k + 1 :]) for k, a in enumerate(letters)}
        return [strides.get(letter, "0") or "1" for letter in "LTNC"]

    def _letters(self, layout: str) -> str:
        return layout if self.has_time else "LNC"


@dataclass(frozen=True)
class Interface:
    fields: Sequence[Field]

    @staticmethod
    def of(plan: Plan) -> Interface:
        real = "double" if plan.options.is_double else "float"
        types = {DType.REAL: real, DType.INT: "int64_t", DType.BOOL: "unsigned char"}
        names = distinct(f"{a.use.value} {identifier(a.name)}" for a in plan.arguments)
        pairs = enumerate(zip(plan.arguments, names, strict=True))
        return Interface([Field(a, k, name, types[a.dtype]) for k, (a, name) in pairs])

    def _used_as(self, *uses: Use) -> list[Field]:
        return [field for field in self.fields if field.argument.use in uses]

    @property
    def inputs(self) -> list[Field]:
        return [field for field in self._used_as(Use.INPUT, Use.NOISE) if field.has_time]

    @property
    def givens(self) -> list[Field]:
        return [field for field in self._used_as(Use.GIVEN, Use.NOISE) if not field.has_time]

    @property
    def starts(self) -> list[Field]:
        return self._used_as(Use.START)

    @property
    def outputs(self) -> list[Field]:
        return self._used_as(Use.OUTPUT)

    @property
    def finals(self) -> list[Field]:
        return self._used_as(Use.FINAL)


def distinct(texts: Iterable[str]) -> list[str]:
    """A C identifier for each text. They differ in upper case too."""
    names: dict[str, None] = {}
    for text in texts:
        name = stem = identifier(text).lower()
        number = 1
        while name in names:
            number += 1
            name = f"{stem}_{number}"
        names[name] = None
    return list(names)


def alignment(plan: Plan) -> int:
    return max(8, plan.options.target.vector_bytes)


def scope_bytes(plan: Plan, scope: Scope) -> int:
    """Of one row of all the buffers of a scope."""
    return sum(b.stride for b in plan.buffers if b.scope is scope) * plan.options.real_bytes


def struct_bytes(plan: Plan, scope: Scope) -> int:
    """Of the kernel's struct for the weights or for staging."""
    return scope_bytes(plan, scope) + plan.options.lanes * plan.options.real_bytes


def frame_bytes(plan: Plan) -> int:
    """At least those of the kernel's frame."""
    slots = plan.group_rows * (scope_bytes(plan, Scope.SLOT) + _BYTES_A_SLOT)
    rows = plan.chunk_rows * (scope_bytes(plan, Scope.ROW) + _BYTES_A_ROW)
    return slots + rows + scope_bytes(plan, Scope.TOTAL) + alignment(plan) + _FIXED_BYTES


def state_bytes(plan: Plan) -> int:
    """Of the caller's struct: a frame, room to align it, and states while givens change."""
    interface = Interface.of(plan)
    widths = {DType.REAL: plan.options.real_bytes}
    kept = [round_up(f.size * widths.get(f.argument.dtype, 8), 8) + 8 for f in interface.finals]
    return round_up(frame_bytes(plan) + alignment(plan) + sum(kept) * bool(interface.givens), 8)
