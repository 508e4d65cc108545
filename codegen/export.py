"""A cell as standalone C: the kernel that Python runs, under other entry points."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..dsl.assembly import looks_ahead
from ..dsl.ir import Array, Graph
from . import export_interface as sizes
from .emit import render_plan
from .export_interface import Field, Interface, distinct
from .export_tidy import local_symbols, moved_aside, resolve_conditions, without_unused
from .export_weights import packed_weights
from .loops import all_values
from .plan import Access, Plan, Scope, Section, Stage
from .planner import make_plan, with_single_step
from .program import forward_program
from .render import header, render
from .targets import PORTABLE, Options
from .tiles import TALLEST_TILE

# A stream's scratch lies in the caller's struct, which may be on a stack. This many rows repay
# fetching the weights, however large they are; more are taken only while they fit.
_USEFUL_ROWS, _SCRATCH_BYTES = 24, 4 * 1024
_WORKSPACE_ALIGNMENT = 64
_NUMBERS_A_LINE = 8
# Stand-ins that no comment can hold: the prefix, in lower and upper case, and the weights.
_NAME, _MACRO, _WEIGHTS = "\1", "\2", "\3"


@dataclass(frozen=True)
class Export:
    """`step` is the form of the work for one step alone, where that is worth having."""

    name: str
    title: str
    graph: Graph
    plan: Plan
    step: tuple[Section, ...]
    layout: str
    embeds_weights: bool
    cannot_stream: str | None

    @property
    def interface(self) -> Interface:
        return Interface.of(self.plan)

    @property
    def constant_bytes(self) -> int:
        """Of embedded weights."""
        return sizes.struct_bytes(self.plan, Scope.WEIGHTS) * self.embeds_weights

    @property
    def loaded_bytes(self) -> int:
        """Of the caller's struct for weights that are loaded."""
        packed = sum(sizes.struct_bytes(self.plan, s) for s in (Scope.WEIGHTS, Scope.STAGING))
        return 0 if self.embeds_weights else packed + sizes.alignment(self.plan)

    @property
    def state_bytes(self) -> int:
        return 0 if self.cannot_stream else sizes.state_bytes(self.plan)

    def workspace_bytes(self, steps: int) -> int:
        """Enough for one sequence of this length."""
        carried = steps * self.plan.carried_size * self.plan.options.real_bytes
        return sizes.frame_bytes(self.plan) + carried + 3 * _WORKSPACE_ALIGNMENT

    @property
    def fewest_table_rows(self) -> int | None:
        """Of the tables that are read at an index."""
        stages = [w for section in self.plan.sections for w in section.work if isinstance(w, Stage)]
        accesses = [
            v for stage in stages for v in all_values(stage.stores) if isinstance(v, Access)
        ]
        return min((access.lookup.bound for access in accesses if access.lookup), default=None)


def plan_export(
    graph: Graph, options: Options, name: str, title: str, layout: str, embeds_weights: bool
) -> Export:
    program, cannot_stream = forward_program(graph), looks_ahead(graph)
    plan = make_plan(program, options)
    plan = make_plan(program, _with_fewer_rows(plan, is_streamed=not cannot_stream))
    timed = [sweep for phase in plan.phases for sweep in phase if sweep.has_time]
    step: tuple[Section, ...] = ()
    if not cannot_stream and all(field.has_time for field in Interface.of(plan).outputs):
        (sweep,) = timed
        plan, step = with_single_step(plan, sweep)
    embeds_weights = embeds_weights or not graph.params
    return Export(name, title, graph, plan, step, layout, embeds_weights, cannot_stream)


def _with_fewer_rows(plan: Plan, is_streamed: bool) -> Options:
    """Fills in the limits on rows that the user left open."""
    options = plan.options
    group, steps = options.most_group_rows, options.most_chunk_rows
    if options.lanes == 1:
        group, steps = group or 1, steps or 1
    elif is_streamed:
        slots, rows = (
            _SCRATCH_BYTES // max(1, sizes.scope_bytes(plan, s)) for s in (Scope.SLOT, Scope.ROW)
        )
        # A batch gains most from its first few rows, but matrix states are too large to spare.
        steps = steps or max(_USEFUL_ROWS, rows, group or 0)
        fits = sizes.scope_bytes(plan, Scope.SLOT) <= 2 * sizes.scope_bytes(plan, Scope.ROW)
        group = group or (TALLEST_TILE if fits or slots >= TALLEST_TILE else 1)
    return replace(options, most_group_rows=group, most_chunk_rows=steps and max(steps, group or 1))


def emit_files(export: Export, params: Sequence[Array] | None) -> dict[str, str]:
    """The source and its header. `params` are needed only if they are embedded."""
    plan, values = export.plan, _values(export)
    public = render("export/cell.h.j2", plan=plan, **values)
    source = render_plan("export/cell.c.j2", plan, _vector_header, **values)
    known = {
        "REAL_IS_DOUBLE": plan.options.is_double,
        "WEIGHTS_ARE_HALVES": plan.options.precision == "float16",
        "LIMITS_PAIRS": plan.options.target.dot.limits_pairs,
    }
    source = resolve_conditions(source, known)
    source = without_unused(source)
    public_names = re.findall(r"\w+", _named(" ".join(re.findall(r"[\1\2]\w+", public)), export))
    source = moved_aside(source, public_names)
    prologue = render("export/prologue.c.j2", symbols=local_symbols(source), **values)
    source = _named(prologue + source, export)
    if export.embeds_weights:
        source = source.replace(_WEIGHTS, _initialisers(plan, params or []))
    return {f"{export.name}.c": source, f"{export.name}.h": _named(public, export)}


def emit_self_test(
    export: Export, steps: int, recorded: Mapping[Field, Array], flat: Array | None
) -> str:
    """`recorded` has one sequence's inputs, givens and outputs; `flat` the weights to load."""
    arrays = {field: numbers(array) for field, array in recorded.items()}
    loaded = None if flat is None else numbers(flat)
    values = {"steps": steps, "recorded": arrays, "flat": loaded, "plan": export.plan}
    return _named(render("export/test.c.j2", **values, **_values(export)), export)


def _values(export: Export) -> dict[str, Any]:
    shapes = {name: param.leaf.shape for name, param in export.graph.params.items()}
    counts = [math.prod(shape) for shape in shapes.values()]
    return {
        "export": export,
        "api": export.interface,
        "name": _NAME,
        "macro": _MACRO,
        "initialisers": _WEIGHTS,
        "real": "double" if export.plan.options.is_double else "float",
        "alignment": sizes.alignment(export.plan),
        "params": [
            {
                "name": name,
                "shape": list(shapes[name]),
                "macro": text.upper(),
                "at": sum(counts[:k]),
            }
            for k, (name, text) in enumerate(zip(shapes, distinct(shapes), strict=True))
        ],
        "weight_count": sum(counts),
    }


def _named(text: str, export: Export) -> str:
    return text.replace(_NAME, export.name).replace(_MACRO, export.name.upper())


def _vector_header(name: str) -> str:
    if not name.endswith(f"/{PORTABLE.name}.h"):
        return header(name)
    return render(f"{name}.j2", header=header, as_parts=_as_parts)


def _as_parts(text: str) -> str:
    """An instruction set's header, under the names of the parts of a wider vector."""
    names = {"v_": "part_", "mask_": "part_mask_", "lane_mask": "part_mask", "vec": "part"}
    pattern = r"\b(v_|mask_|lane_mask\b|vec\b|LANES\b)"
    return re.sub(pattern, lambda found: names.get(found[0], "PART_LANES"), text)


def _initialisers(plan: Plan, params: Sequence[Array]) -> str:
    packed = packed_weights(plan, params)
    return "".join(f"    .{b.name} = {{\n{numbers(data)}\n    }},\n" for b, data in packed.items())


def numbers(array: Array) -> str:
    """Lines of C literals, each the shortest that reads back as the same number."""
    flat = array.ravel().astype(np.uint8) if array.dtype == bool else array.ravel()
    suffix = {"float32": "f", "uint32": "u"}.get(flat.dtype.name, "")
    words = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
    with np.printoptions(legacy=False):
        texts = [words.get(text) or text + suffix for text in flat.astype(str).tolist()]
    starts = range(0, len(texts), _NUMBERS_A_LINE)
    return "\n".join(f"        {', '.join(texts[k : k + _NUMBERS_A_LINE])}," for k in starts)
