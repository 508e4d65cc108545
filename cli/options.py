"""The arguments that several commands share, and the cell or module that they choose."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..codegen.targets import PRECISIONS, TARGET_NAMES, Options
from ..dsl.cells import CellDefinition
from ..dsl.diagnostics import CellError, did_you_mean
from ..dsl.library import STANDARD, formula, read_file
from ..dsl.pads import PadDefinition
from ..dsl.statements import Definition
from ..dsl.values import Context, Value
from ..runtime.cell import Cell
from ..runtime.machine import find_options
from ..runtime.module import Module
from ..runtime.weights import read_weights

if TYPE_CHECKING:
    from ..interop.script import Conversion

STANDARD_LIBRARY = Path("std")
# Groups of options, for `refuse`.
OF_WEIGHTS = ("weights", "seed", "prefix", "rename", "precision")
OF_EXPORTS = (*OF_WEIGHTS, "no_embed", "batch", "block", "self_test", "shared")


def add_cell_arguments(parser: ArgumentParser, default_cell: str = "the last") -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a .cell file, a model file, or std (the library)")
    add("--cell", metavar="NAME", help=f"which of its cells or pads (default: {default_cell})")
    add_defines(parser, "an argument of the cell, such as H=32, or a free size of an ONNX file")
    add_state_arguments(parser)


def add_defines(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help=meaning
    )


def add_state_arguments(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    meaning = "an input of an ONNX file that is state, and the output that renews it"
    add("--state", action="append", default=[], metavar="INPUT=OUTPUT", help=meaning)
    add("--stateless", action="store_true", help="no input of the ONNX file is state")


def add_code_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dtype", choices=["float32", "float64"], default="float32")
    add_target_argument(parser)
    add_precision_argument(parser)


def add_target_argument(parser: ArgumentParser) -> None:
    meaning = "instructions (default: this machine's)"
    parser.add_argument("--target", choices=["native", *TARGET_NAMES], help=meaning)


def add_precision_argument(parser: ArgumentParser) -> None:
    meaning = "of the products with weights: narrower is smaller and can be faster, but less exact"
    parser.add_argument("--precision", choices=["float32", *PRECISIONS], help=meaning)


def add_weight_arguments(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--weights", type=Path, metavar="W", help="a .safetensors, .npz, .pt or .json file")
    add("--seed", type=int, metavar="S", help="draw random weights from this seed")
    add = parser.add_argument
    add("--prefix", default="", help="take only the weights whose names start so, without it")
    add("--rename", action="append", default=[], metavar="OLD=NEW", help="a weight or a layer")


def refuse(arguments: Namespace, names: Iterable[str], reason: str) -> None:
    """Fails if one of these options was given, rather than ignore it."""
    for name in names:
        value = getattr(arguments, name)
        if value is not None and value is not False and value not in ("", []):
            raise ValueError(f"--{name.replace('_', '-')} {reason}")


def code_options(arguments: Namespace) -> Options:
    return find_options(arguments.target, arguments.dtype == "float64", arguments.precision)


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


def is_model(arguments: Namespace) -> bool:
    if (suffix := arguments.file.suffix.lower()) not in ("", ".cell"):
        from ..interop.models import MODEL_SUFFIXES  # slow to import

        if suffix in MODEL_SUFFIXES:
            return True
    if arguments.state or arguments.stateless:
        raise ValueError("--state and --stateless are for ONNX files")
    return False


def converted_model(arguments: Namespace) -> Conversion:
    from ..interop.models import convert
    from .conversions import kept_conversion

    if getattr(arguments, "cell", None):
        raise ValueError(f"--cell is for .cell files; {arguments.file} is one model")
    states = {} if arguments.stateless else assignments(arguments.state, "--state") or None
    # A name is either a size's or an input's, and the importer knows which.
    values = defined_values(arguments, STANDARD)
    return kept_conversion(
        arguments.file,
        (states, arguments.defines),
        lambda: convert(arguments.file, states=states, sizes=values, constants=values),
    )


def chosen_cell(arguments: Namespace) -> Cell:
    if is_model(arguments):
        return converted_model(arguments).cell()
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
    cell, weights, layout = cell_and_weights(arguments)
    settings["layout"] = settings.get("layout") or layout
    settings |= {"seed": arguments.seed, "dtype": arguments.dtype, "target": arguments.target}
    settings["precision"] = arguments.precision
    if weights is None and arguments.seed is None and cell.weight_shapes:
        raise ValueError(f"{cell} needs weights: pass --weights FILE, or --seed 0 for random ones")
    return cell.compile(weights, **settings)


def cell_and_weights(arguments: Namespace) -> tuple[Cell, Mapping[str, Value] | None, str]:
    """The weights of --weights or of a model file, if any, and the layout that suits the cell."""
    weights, renaming = None, assignments(arguments.rename, "--rename")
    if arguments.weights:
        weights = read_weights(arguments.weights, arguments.prefix, renaming)
    elif arguments.prefix or renaming:
        raise ValueError("--prefix and --rename need --weights")
    if not is_model(arguments):
        return chosen_cell(arguments), weights, "TNC"
    model = converted_model(arguments)
    is_replaced = weights is not None or arguments.seed is not None
    return model.cell(), weights if is_replaced else model.weights, model.layout
