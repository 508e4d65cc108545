"""A second build of a kernel, which says as it runs which piece of its work it is in."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from ..dsl.ir import Origin
from .loops import all_values, operation_cost
from .plan import Apply, Mark, Multiply, Plan, Quantise, Section, Stage, Work


@dataclass(frozen=True)
class Part:
    """A statement's share of a piece of work. Copies have no origin."""

    origin: Origin | None
    is_product: bool
    share: float


def marked(plan: Plan) -> tuple[Plan, list[list[Part]]]:
    """The plan with a mark before each piece of work, and the parts that each number stands for."""
    places = [_parts(None)]

    def with_marks(items: tuple[Work, ...]) -> tuple[Work, ...]:
        work: list[Work] = []
        for item in items:
            work += [Mark(len(places)), item]
            places.append(_parts(item))
        return (*work, Mark(0)) if work else ()

    def mark(section: Section) -> Section:
        return replace(
            section, work=with_marks(section.work), single_row=with_marks(section.single_row)
        )

    return plan.with_sections(mark), places


def _parts(work: Work | None) -> list[Part]:
    if isinstance(work, Multiply | Quantise):
        return [Part(work.origin, True, 1)]
    stores = work.stores if isinstance(work, Stage) else ()
    costs = Counter(store.origin for store in stores if store.combine)
    for value in all_values(stores):
        if isinstance(value, Apply):
            costs[value.origin] += operation_cost(value)
    parts = [Part(origin, False, cost / costs.total()) for origin, cost in costs.items()]
    return parts or [Part(None, False, 1)]
