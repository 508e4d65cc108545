"""A plan as C."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from .describe import describe_plan
from .loops import accesses_of
from .narrow import Narrow
from .plan import Buffer, Multiply, Plan, Scope, Stage
from .planner import SHARED_CYCLES, make_plan
from .printer import offset, prefetched, print_stage
from .program import Port, Program
from .render import header, literal, render
from .targets import Options


@dataclass(frozen=True)
class Rows:
    """How a kind of section finds, from its own row `r`, the rows of its buffers."""

    slot: str
    row: str
    are_many: bool = True

    def pointer(self, buffer: Buffer, r: str | None = None) -> str:
        """To row `r` of a buffer, or to the section's first row."""
        match buffer.scope:
            case Scope.PARAM:
                return f"{'w->' if self.are_many else ''}params[{buffer.source}]"
            case Scope.TABLE:
                return f"{buffer.name}_values"
            case Scope.STAGING | Scope.WEIGHTS:
                return f"{'s' if buffer.scope is Scope.STAGING else 'w'}->{buffer.name}"
            case Scope.TOTAL if buffer.source:
                return f"f->{buffer.name}_home"
            case Scope.TAPE:
                assert isinstance(buffer.source, Port)
                row, start = self.row.format(r or 0), offset(buffer.source.offset, ())
                return f"tape_row(&f->group, c, TAPE, {row}){start}"
        index = {Scope.SLOT: self.slot, Scope.ROW: self.row}.get(buffer.scope, "0").format(r or 0)
        return f"f->{buffer.name}" + ("" if index == "0" else f" + {buffer.stride} * {index}")


_ROWS = {
    "ONCE": Rows("0", "0", are_many=False),
    "SEQUENCES": Rows("{0}", "{0}"),
    "FLAT": Rows("(ptrdiff_t)c->slot[{0}]", "{0}"),
    "LOOP": Rows("{0}", "(first + {0})"),
}


def emit_hosted(program: Program, options: Options) -> str:
    """A kernel with the entry points that Python calls."""
    return render_plan("c/hosted.c.j2", make_plan(program, options))


def show_plan(program: Program, options: Options) -> str:
    return describe_plan(make_plan(program, options))


def render_plan(
    template: str, plan: Plan, header: Callable[[str], str] = header, **values: object
) -> str:
    options, narrow = plan.options, Narrow.of(plan.options)
    work = [item for section in plan.sections for item in section.work]
    return render(
        template,
        plan=plan,
        headers=[f"{name}.h" for name in _headers(options.target.name, narrow)],
        narrow=narrow,
        has_large_products=any(isinstance(item, Multiply) and item.is_large for item in work),
        shared_cycles=SHARED_CYCLES,
        has_products=any(isinstance(item, Multiply) for item in work),
        goes_across=any(isinstance(w, Multiply) and (w.summed is None or w.in_slabs) for w in work),
        has_dots=any(isinstance(item, Multiply) and item.dotted_columns for item in work),
        waves=[section.wave for section in plan.sections if section.wave],
        line_vectors=options.line_vectors,
        header=header,
        literal=functools.partial(literal, is_double=options.is_double),
        print_stage=functools.partial(print_stage, options=options),
        prefetched=prefetched,
        offset=offset,
        buffers_of=_buffers_of,
        product_of=lambda section: next(w for w in section.work if isinstance(w, Multiply)),
        kind=lambda item: type(item).__name__,
        product=math.prod,
        **_ROWS,
        **values,
    )


def _headers(target: str, narrow: Narrow | None) -> list[str]:
    shared = [f"vector/{target}", "vector/derived", "vector/math", "c/call", "c/rows"]
    if narrow is None:
        return ["vector/common", *shared, "c/packing"]
    parts = (target, "halves" if narrow.is_half else "levels", "packing")
    return ["vector/common", "narrow/common", *shared, *(f"narrow/{part}" for part in parts)]


def _buffers_of(stage: Stage) -> list[tuple[Buffer, bool]]:
    """Each buffer that a stage touches, and whether it writes there."""
    targets = {store.access.buffer for store in stage.stores}
    buffers = dict.fromkeys(access.buffer for access in accesses_of(stage.stores))
    return [(buffer, buffer in targets) for buffer in buffers]
