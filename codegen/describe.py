"""A plan as text, for people who want to know what the generated code does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .loops import all_values
from .plan import (
    Apply,
    Carried,
    Clear,
    Mark,
    Multiply,
    Pack,
    Plan,
    Quantise,
    Section,
    Stage,
    Sweep,
    Transfer,
    Work,
)


def describe_plan(plan: Plan) -> str:
    options = plan.options
    lines = [
        f"plan of {plan.name} for {options.target.name}, {options.lanes} lanes"
        + (f", {options.precision} products" if options.precision else ""),
        f"groups of {plan.group_rows} sequences, chunks of {plan.chunk_rows} rows, "
        f"about {plan.step_cost:,} cycles a step",
        "tiles (rows x vectors): "
        + " ".join(f"{t.rows}x{t.vectors}" for t in plan.tiling.tiles + plan.tiling.inlined),
        "buffers",
        *(f"  {buffer.name}: {buffer.size} per {buffer.scope.value}" for buffer in plan.buffers),
        "when packing",
        *_section(plan.pack, "  "),
    ]
    for sweep in (sweep for phase in plan.phases for sweep in phase):
        direction = "backwards" if sweep.reverse else "forwards"
        lines.append(f"for each chunk, {direction}" if sweep.has_time else "for each sequence")
        lines += _sweep(sweep)
    if plan.finish.scatters:
        lines += ["from the totals", *_sweep(plan.finish)]
    return "\n".join(lines) + "\n"


def _sweep(sweep: Sweep) -> Iterator[str]:
    yield from _transfers("gather", "from", sweep.gathers)
    for section in sweep.sections:
        if section.is_loop:
            yield "  for each step" + _single_row_form(section)
        yield from _section(section, "    " if section.is_loop else "  ")
    yield from _transfers("scatter", "to", sweep.scatters)


def _single_row_form(section: Section) -> str:
    if section.wave:
        return f", for one row in waves of {section.wave.blocking.units} units"
    return ", specialised for one row" if section.single_row else ""


def _transfers(verb: str, preposition: str, transfers: Sequence[Transfer]) -> Iterator[str]:
    for transfer in transfers:
        other = transfer.other
        where = (
            "another sweep"
            if isinstance(other, Carried)
            else f"{other.argument.use.value} {other.argument.name}"
        )
        yield f"  {verb} {transfer.access.buffer.name} {preposition} {where}"


def _section(section: Section, indent: str) -> Iterator[str]:
    return (indent + _work(work) for work in section.work)


def _work(work: Work) -> str:
    match work:
        case Stage():
            operations = [v.operation for v in all_values(work.stores) if isinstance(v, Apply)]
            targets = [
                store.access.buffer.name + (f" by {store.combine}" if store.combine else "")
                for store in work.stores
            ]
            steps = " ".join(operations) or "copy"
            return f"stage {list(work.shape)}: {steps} -> {', '.join(targets)}"
        case Multiply():
            loops = [*work.loops, work.repeats]
            size = f"[{work.rows or 'rows'}, {work.depth or 'rows'}] by {work.vectors} vectors"
            times = "".join(f"{count} x " for count in loops if count > 1)
            a, w, out = (access.buffer.name for access in (work.a, work.w, work.out))
            a = f"input {work.source.argument.name}, in place" if work.source else a
            return f"product {times}{size}: {a} @ {w} -> {out}"
        case Pack():
            source, panels = work.source.buffer.name, work.panels.buffer.name
            return f"pack [{work.depth}, {work.columns}] of {source} -> {panels}"
        case Quantise():
            source, levels = work.source.buffer.name, work.levels.buffer.name
            return f"quantise {[*work.loops, work.depth]} of {source} -> {levels}"
        case Mark():
            return f"mark {work.place}"
        case Clear():
            return f"fill {work.buffer.name} with {work.value}"
