"""A second form of a cheap step, which knows that it has one row. Latency is its limit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from . import tiles
from .loops import accesses_of, all_values, rewritten
from .lowered import round_up
from .plan import Access, Apply, Multiply, Scope, Stage, Store, Value, Work
from .targets import Options


def for_one_row(work: Sequence[Work], options: Options) -> tuple[Work, ...]:
    inlined = [_inlined(item, options) if isinstance(item, Multiply) else item for item in work]
    match inlined:
        case [Multiply(loops=(), strips=[_, *_]) as product, Stage() as stage]:
            return _with_early_sums(product, stage, options) or tuple(inlined)
    return tuple(inlined)


def _inlined(product: Multiply, options: Options) -> Multiply:
    is_large = tiles.weight_bytes([product], options) > options.target.level1_bytes
    if product.repeats > 1 or product.dotted_columns or is_large:
        return product
    return replace(product, strips=tiles.even_strips(product.vectors, 1, options))


def _with_early_sums(product: Multiply, stage: Stage, options: Options) -> tuple[Work, ...] | None:
    """What the stage adds to the product's results becomes their first term, so nothing waits."""
    out, width = product.out.buffer, round_up(stage.shape[-1], options.lanes)
    gates = [Access(out, offset, (1,)) for offset in range(0, out.size, width)]
    reads = {access for access in accesses_of(stage.stores) if access.buffer is out}
    if options.precision or out.scope is not Scope.SLOT or reads != set(gates):
        return None
    additions = _additions(stage, reads)
    if not additions:
        return None
    terms = dict(additions.values())
    early = tuple(Store(terms.get(gate, 0.0), gate, may_overrun=True) for gate in gates)
    late = rewritten(stage.stores, {value: gate for value, (gate, _) in additions.items()}.get)
    return (
        replace(stage, stores=early),
        replace(product, continues=True),
        replace(stage, stores=tuple(late)),
    )


def _additions(stage: Stage, results: Set[Access]) -> dict[Value, tuple[Access, Value]]:
    """Each addition that is the only use of a result, with that and a term that needs no result."""
    values = all_values(stage.stores)
    uses = Counter(arg for value in values if isinstance(value, Apply) for arg in value.args)
    uses.update(store.value for store in stage.stores)
    late: set[Value] = {*results}
    found: dict[Value, tuple[Access, Value]] = {}
    for value in values:
        if isinstance(value, Apply) and late.intersection(value.args):
            late.add(value)
            match value.operation, sorted(value.args, key=late.__contains__):
                case "add", [term, Access() as result] if uses[result] == 1 and term not in late:
                    found[value] = result, term
    return found
