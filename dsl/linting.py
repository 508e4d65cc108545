"""Finds mistakes in a definition without being told all its arguments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from . import limits
from .budget import Budget
from .cells import CellDefinition
from .diagnostics import CellError, LimitExceeded, ShapeMismatch, UnsuitableSize
from .expressions import UnknownName
from .instances import SizedCell
from .pads import PadDefinition
from .statements import Definition, FailedAssertion
from .syntax import Syntax
from .values import Context, Value

_Failure = tuple[dict[str, int], CellError]


@dataclass(frozen=True)
class Trial:
    """One of three: a sized cell, its certain mistakes, or what kept the samples from telling."""

    assumed: Mapping[str, int]
    sized: SizedCell | None = None
    errors: Sequence[CellError] = field(default_factory=list)
    obstacle: str | None = None


def unknown_names(definition: Definition) -> list[CellError]:
    """The names that nothing binds, even in branches that are not taken."""
    bound = {"training", *definition.syntax.bound_names()}
    if isinstance(definition, CellDefinition):
        bound.update(definition.free_sizes)
    if isinstance(definition, PadDefinition):
        bound.add("n")
    unknown: dict[str, CellError] = {}
    for name in definition.syntax.find("name"):
        if name.text not in bound and name.text not in definition.file:
            if len(unknown) == limits.REPORTED_ERRORS:
                break
            error = UnknownName(name.text, name.span, [*definition.file, *sorted(bound)])
            unknown.setdefault(name.text, error)
    return list(unknown.values())


def try_cell(definition: CellDefinition, values: Mapping[str, Value]) -> Trial:
    """Checks a cell with sample sizes for the arguments that `values` leaves open.

    Samples differ from each other, so that `I` in place of `H` shows. An error counts only if
    other samples do not cure it. Sizes that could hide a mistake are kept for `assert`s.
    """
    names = [name for name in definition.open_arguments if name not in values]
    if others := [name for name in names if name in _no_numbers(definition.syntax)]:
        return Trial({}, obstacle=f"`{others[0]}` is no size")
    failures: list[_Failure] = []
    spent = 0
    distinct = list(_distinct_samples(len(names)))
    for sizes in dict.fromkeys([*distinct, *_coinciding_samples(len(names))]):
        if sizes not in distinct and not all(isinstance(e, FailedAssertion) for _, e in failures):
            break
        assumed, budget = dict(zip(names, sizes, strict=True)), Budget()
        try:
            sized = definition.call(Context(), [], {**values, **assumed})
            sized.graph(Context(budget))
            sized.graph(Context(training=True))
        except CellError as error:
            failures.append((assumed, error))
            spent += budget.steps
            if spent > limits.EVALUATION_STEPS and len(failures) > 1:
                break
        else:
            return Trial(assumed, sized)
    return _judge(failures)


def _no_numbers(cell: Syntax) -> set[str]:
    """The names that are used as only a function, a cell, an array or a text can be."""
    names = {syntax.children[0].text for syntax in cell.find("call", "index", "attribute")}
    for chain in cell.find("product", "comparison"):
        texts = [part.text for part in chain.children]
        for left, sign, right in zip(texts[::2], texts[1::2], texts[2::2], strict=False):
            if sign == "@" or '"' in (left[0], right[0]):
                names.update((left, right))
    return names


def _distinct_samples(count: int) -> Iterator[tuple[int, ...]]:
    """Sizes with many divisors; then some that divide the others, as a count of heads does."""
    small, *large = (tuple(unit * (k + 2) for k in range(count)) for unit in (12, 840, 256))
    yield from (small, *large)
    yield from (sizes[::-1] for sizes in (small, *large))
    for sizes, k in itertools.product((small, small[::-1], large[0]), range(count)):
        yield (*sizes[:k], 4, *sizes[k + 1 :])
        yield (*sizes[:k], *(4, 6, 12, 3, 2), *sizes[k + 5 :])[:count]


def _coinciding_samples(count: int) -> Iterator[tuple[int, ...]]:
    doubling = tuple(12 * 2**k for k in range(count))
    yield from ((24,) * count, doubling, doubling[::-1], (1,) * count)


def _judge(failures: Sequence[_Failure]) -> Trial:
    assumed, first = failures[0]
    if not assumed:
        return Trial(assumed, errors=[first, *first.others])
    for sizes, failure in failures:
        if errors := [e for e in (failure, *failure.others) if _is_certain(e, sizes, failures)]:
            return Trial(sizes, errors=errors)
    return Trial(assumed, obstacle=first.message)


def _is_certain(error: CellError, sizes: Mapping[str, int], failures: Sequence[_Failure]) -> bool:
    """Whether it comes again when every size is another.

    Not with all samples: some may stop at an earlier line that they do not suit.
    """
    again = [
        other
        for other, failure in failures
        if any(_identity(each) == _identity(error) for each in (failure, *failure.others))
    ]
    if isinstance(error, LimitExceeded) and len(again) < len(failures):
        return False
    is_independent = any(not sizes.items() & other.items() for other in again)
    return is_independent and not isinstance(error, UnsuitableSize)


def _identity(error: CellError) -> object:
    """A sample that is itself the cause shows in the message."""
    if isinstance(error, LimitExceeded):
        return error.message
    return error.span if isinstance(error, ShapeMismatch) else (error.span, error.message)
