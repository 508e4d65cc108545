"""Bounds the work of checking one cell, through every call and instance."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from . import limits
from .diagnostics import LimitExceeded

_active: ContextVar[Budget | None] = ContextVar("budget", default=None)


@dataclass
class Budget:
    """A step is about the work of evaluating one name."""

    steps: int = 0
    depth: int = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > limits.EVALUATION_STEPS:
            raise LimitExceeded(
                f"this takes more than {limits.EVALUATION_STEPS:,} steps to unroll",
                help="loops and calls are expanded at compile time; work on whole vectors instead",
            )

    @contextmanager
    def entering(self, name: str) -> Iterator[None]:
        """One more level of calls. The nodes built inside are charged to this budget."""
        if self.depth >= limits.CALL_DEPTH:
            raise LimitExceeded(
                f"`{name}` is nested more than {limits.CALL_DEPTH} calls deep",
                help="a definition that uses itself needs an `if` that ends it",
            )
        self.depth += 1
        token = _active.set(self)
        try:
            yield
        except RecursionError:
            raise LimitExceeded(f"calls and brackets are nested too deeply in `{name}`") from None
        finally:
            _active.reset(token)
            self.depth -= 1


def charge(steps: int, elements: int = 0) -> None:
    """Count work on `elements` constants too. Passes over a checked graph are not limited."""
    if budget := _active.get():
        budget.spend(steps + elements // 256)
