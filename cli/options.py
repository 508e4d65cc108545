"""The arguments that several commands share, and the cell or module that they choose."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..codegen.targets import TARGETS, Options
from ..dsl.cells import CellDefinition
from ..dsl.diagnostics import CellError, did_you_mean
from ..dsl.library import STANDARD, formula, read_file
from ..dsl.pads import PadDefinition
from ..dsl.statements import Definition
from ..dsl.values import Context, Value
from ..runtime.cell import Cell
from ..runtime.machine import find_target
from ..runtime.module import Module

STANDARD_LIBRARY = Path("std")


def add_cell_arguments(parser: ArgumentParser, default_cell: str = "the last") -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a .cell file, or std for the standard library")
    add("--cell", metavar="NAME", help=f"which of its cells or pads (default: {default_cell})")
    add(
        "-D",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of the cell, such as H=32 or act=relu",
    )


def add_code_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dtype", choices=["float32", "float64"], default="float32")
    add("--target", choices=["native", *TARGETS], help="instructions (default: this machine's)")


def add_weight_arguments(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--weights", type=Path, metavar="W", help="a .safetensors or .npz file")
    add("--seed", type=int, metavar="S", help="draw random weights from this seed")


def code_options(arguments: Namespace) -> Options:
    return Options(find_target(arguments.target), is_double=arguments.dtype == "float64")


def read_definitions(path: Path) -> Mapping[str, Value]:
    return STANDARD if path == STANDARD_LIBRARY and not path.is_file() else read_file(path)


def chosen_definition(definitions: Mapping[str, Value], arguments: Namespace) -> CellDefinition:
    if isinstance(chosen := definitions.get(arguments.cell or ""), CellDefinition):
        return chosen
    cells = [name for name in definitions if isinstance(definitions[name], CellDefinition)]
    listed = f"its cells are {', '.join(cells)}" if cells else None
    if arguments.cell:
        pads = [name for name in definitions if isinstance(definitions[name], PadDefinition)]
        hint = did_you_mean(arguments.cell, cells + pads) or listed
        raise CellError(f"{arguments.file} has no cell `{arguments.cell}`", help=hint)
    if definitions is STANDARD:
        raise CellError("choose a cell of the standard library with --cell", help=listed)
    if not cells:
        raise CellError(f"{arguments.file} defines no cell")
    last: CellDefinition = definitions[cells[-1]]
    return last


def assignments(texts: Sequence[str], option: str) -> dict[str, str]:
    """Each NAME=VALUE, by name."""
    parts = [text.partition("=") for text in texts]
    for name, sign, value in parts:
        if not (name.strip() and value.strip()):
            raise ValueError(f"{option} takes NAME=VALUE, not {name + sign + value!r}")
    return {name.strip(): value.strip() for name, _, value in parts}


def defined_values(arguments: Namespace, file: Mapping[str, Value]) -> dict[str, Value]:
    """The value of each -D. It may use the file's names, and those defined before it."""
    values: dict[str, Value] = {}
    for name, text in assignments(arguments.defines, "-D").items():
        values[name] = formula(text, values, file)
    return values


def chosen_cell(arguments: Namespace) -> Cell:
    definition = chosen_definition(read_definitions(arguments.file), arguments)
    values = defined_values(arguments, definition.file)
    missing = [name for name in definition.open_arguments if name not in values]
    if set(values) <= {*definition.defaults, *definition.free_sizes}:
        require_values(definition, missing)
    return Cell(definition.call(Context(), [], values))


def require_values(definition: Definition, missing: Sequence[str]) -> None:
    if missing:
        raise CellError(
            f"`{definition.name}` needs a value for {', '.join(f'`{name}`' for name in missing)}",
            definition.syntax.children[0].span,
            f"add {' '.join(f'-D {name}=...' for name in missing)}",
        )


def compiled_module(arguments: Namespace, **settings: Value) -> Module:
    """Needs the cell, code and weight arguments. `settings` are further options of `compile`."""
    cell = chosen_cell(arguments)
    if arguments.weights is None and arguments.seed is None and cell.weight_shapes:
        raise ValueError(f"{cell} needs weights: pass --weights FILE, or --seed 0 for random ones")
    settings |= {"seed": arguments.seed, "dtype": arguments.dtype, "target": arguments.target}
    return cell.compile(arguments.weights, **settings)
