"""Writes a cell as standalone C. Only a built module needs a compiler."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.export import Export, emit_files, emit_self_test, plan_export
from ..codegen.export_interface import Field
from ..codegen.program import Use
from ..codegen.targets import PORTABLE, TARGET_NAMES, Options
from ..dsl.interpreter import Call, interpret
from ..dsl.ir import Array, DType, Role
from .arrays import element_type
from .built import built_files, remove_older_libraries
from .export_files import cmake_files, symbol_prefix
from .files import write_files
from .kernel import real_type
from .machine import find_options
from .module import Settings
from .weights import checked_weights

if TYPE_CHECKING:
    from .cell import Cell

_RECORDED_STEPS = 8


@dataclass(frozen=True)
class Exported:
    """What an export wrote, and what it asks of a device. Sizes are in bytes."""

    name: str
    files: tuple[Path, ...]
    target: str
    flash: int  # embedded weights; the code comes on top
    state: int  # 0 where the model takes whole sequences only
    loaded_weights: int
    workspace: int  # for one sequence, before its steps
    workspace_a_step: int
    multiply_adds: int

    @property
    def ram(self) -> int:
        """The least that running one sequence takes."""
        return self.loaded_weights + (self.state or self.workspace)

    def __str__(self) -> str:
        parts = []
        if self.loaded_weights:
            parts.append(f"{self.loaded_weights:,} bytes for {self.name}_weights")
        if self.state:
            parts.append(f"{self.state:,} bytes for each {self.name}_state")
        else:
            parts.append(f"{self.workspace:,} bytes of workspace")
            if self.workspace_a_step:
                parts.append(f"{self.workspace_a_step:,} more for each step")
        loading = f"\nweights: not embedded; pass them to {self.name}_load"
        return (
            f"wrote {', '.join(map(str, self.files))}\n"
            f"target: {self.target}\n"
            f"flash: {self.flash:,} bytes of weights, and the code\n"
            f"RAM: {', '.join(parts)}\n"
            f"multiply-adds per step: {self.multiply_adds:,}"
            f"{loading if self.loaded_weights else ''}"
        )


def export_cell(
    cell: Cell,
    weights: Mapping[str, Any] | None,
    folder: str | os.PathLike[str],
    name: str | None = None,
    *,
    layout: str = "TNC",
    dtype: Any = "float32",
    target: str | None = None,
    precision: str | None = None,
    embed: bool = True,
    batch: int | None = None,
    block: int | None = None,
    self_test: bool = False,
    shared: bool = False,
) -> Exported:
    """Without `weights`, the export loads them at run time. See `Module.export` for the rest."""
    folder, name = Path(folder), symbol_prefix(name, cell.name)
    for option, count in (("batch", batch), ("block", block)):
        if count is not None and operator.index(count) < 1:
            raise ValueError(f"{option} must be at least 1, not {count}")
    is_double = np.dtype(Settings(layout, dtype).dtype) == np.float64
    options = _options(target, is_double, precision)
    options = replace(options, most_group_rows=batch, most_chunk_rows=block)
    if weights is not None or not cell.weight_shapes:
        weights = checked_weights(weights or {}, cell.weight_shapes, real_type(options))
    export = plan_export(
        cell.graph, options, name, str(cell), layout, embed and weights is not None
    )
    params = None if weights is None else list(weights.values())
    files: dict[str, str | bytes] = {**emit_files(export, params)}
    files |= cmake_files(folder, name, options.target.flags, self_test)
    if weights is not None:
        flat = None
        if not export.embeds_weights:
            flat = np.concatenate([weight.ravel() for weight in weights.values()])
            files[f"{name}.weights"] = flat.astype(flat.dtype.newbyteorder("<")).tobytes()
        if self_test:
            recorded = _recording(export, weights)
            files[f"{name}_test.c"] = emit_self_test(export, _RECORDED_STEPS, recorded, flat)
        if shared:
            chosen = find_options(
                "scalar" if target == PORTABLE.name else target, is_double, precision
            )
            files |= built_files(cell, weights, name, layout, chosen)
    elif self_test or shared:
        raise ValueError(f"{'a self-test' if self_test else 'a built module'} needs weights")
    paths = write_files(folder, files)
    if shared:
        remove_older_libraries(folder, name, paths)
    workspace = export.workspace_bytes(0)
    return Exported(
        name,
        tuple(paths),
        options.target.name,
        export.constant_bytes,
        export.state_bytes,
        export.loaded_bytes,
        workspace,
        export.workspace_bytes(1) - workspace,
        cell.multiply_adds,
    )


def _options(name: str | None, is_double: bool, precision: str | None) -> Options:
    if name in (None, PORTABLE.name):
        return Options(PORTABLE, is_double).with_precision(precision)
    if name != "native" and name not in TARGET_NAMES:
        known = ", ".join([PORTABLE.name, "native", *TARGET_NAMES])
        raise ValueError(f"unknown target {name!r}; choose from {known}")
    return find_options(name, is_double, precision)


def _recording(export: Export, weights: Mapping[str, Array]) -> dict[Field, Array]:
    """One short sequence of random arguments, and the interpreter's outputs for it."""
    generator, real = np.random.default_rng(0), real_type(export.plan.options)
    interface, recorded = export.interface, {}
    values = {(Role.PARAM, name): weight for name, weight in weights.items()}
    for field in (*interface.inputs, *interface.givens):
        argument = field.argument
        shape = (_RECORDED_STEPS if field.has_time else 1, 1, *argument.shape)
        if argument.dtype == DType.REAL:
            drawn = generator.uniform(0 if argument.use is Use.NOISE else -1, 1, shape)
        else:
            bound = export.fewest_table_rows if argument.dtype == DType.INT else None
            drawn = generator.integers(bound or 2, size=shape).astype(float)
        recorded[field] = drawn.astype(element_type(argument.dtype, real))
        values[Role(argument.use.value), argument.name] = recorded[field]
    outputs, _ = interpret(export.graph, Call(_RECORDED_STEPS, 1, values))
    for field in interface.outputs:
        with np.errstate(over="ignore"):
            result = outputs[field.argument.name].astype(element_type(field.argument.dtype, real))
        recorded[field] = result
    if export.cannot_stream and export.layout == "NCT":
        return {f: np.moveaxis(a, 0, -1) if f.has_time else a for f, a in recorded.items()}
    return recorded
