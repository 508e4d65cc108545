"""Check the definitions of a file, and report every mistake found."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ..dsl.cells import CellDefinition
from ..dsl.diagnostics import CellError, ShapeMismatch, did_you_mean
from ..dsl.linting import Trial, try_cell, unknown_names
from ..dsl.pads import PadDefinition
from ..dsl.statements import Definition
from ..dsl.values import Context, Value
from ..runtime.cell import Cell
from . import options, pads
from .terminal import report


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cell_arguments(parser, default_cell="all")


def run(arguments: Namespace) -> int:
    if options.is_model(arguments):
        print(f"ok: {options.chosen_cell(arguments).summary}")
        return 0
    definitions = options.read_definitions(arguments.file)
    if arguments.cell:
        pad = pads.pad_definition(definitions, arguments.cell)
        chosen: list[Definition] = [pad or options.chosen_definition(definitions, arguments)]
    else:
        chosen = [value for value in definitions.values() if isinstance(value, Definition)]
    if not chosen:
        raise CellError(f"{arguments.file} defines nothing")
    values = options.defined_values(arguments, chosen[-1].file)
    known = [name for definition in chosen for name in _argument_names(definition)]
    for name in values:
        if name not in known:
            raise CellError(f"no cell has the argument `{name}`", help=did_you_mean(name, known))
    reported: set[object] = set()
    for definition in chosen:
        errors, note = _check(definition, values)
        for error in errors:
            # A mistake is met again in every cell that uses the one that has it.
            if (key := error.span or error.message) not in reported:
                reported.add(key)
                ending = note if isinstance(error, ShapeMismatch) else ""
                report("error", f"{error.alone()}{ending}\n")
    return 1 if reported else 0


def _argument_names(definition: Definition) -> list[str]:
    if isinstance(definition, CellDefinition):
        return [*definition.defaults, *definition.free_sizes]
    return list(definition.defaults) if isinstance(definition, PadDefinition) else []


def _check(definition: Definition, values: dict[str, Value]) -> tuple[list[CellError], str]:
    """The mistakes, and a note on the sizes that showed them. Says so itself if there are none."""
    errors = unknown_names(definition)
    own = {name: values[name] for name in _argument_names(definition) if name in values}
    if isinstance(definition, PadDefinition) and not pads.missing_arguments(definition, own):
        errors = errors or pads.mistakes(definition.call(Context(), [], own))
    if not isinstance(definition, CellDefinition):
        if not errors and not definition.syntax.span.source.is_standard:
            print(f"ok: {definition.noun} {definition.name} (its names; shapes where it is used)")
        return errors, ""
    trial = try_cell(definition, own)
    assumed = ", ".join(f"{name} = {size}" for name, size in trial.assumed.items())
    errors = sorted([*trial.errors, *errors], key=lambda error: error.line or 0)
    if not errors:
        _report_no_mistake(definition, trial, assumed)
    note = f"\nnote: assuming {assumed}; choose sizes with -D, or relate them with `assert`"
    return errors, note if assumed else ""


def _report_no_mistake(definition: CellDefinition, trial: Trial, assumed: str) -> None:
    if trial.sized:
        print(f"ok: {Cell(trial.sized).summary}{f' (assuming {assumed})' if assumed else ''}")
        return
    defines = " ".join(f"-D {name}=..." for name in definition.open_arguments)
    cause = f"with {assumed}: {trial.obstacle}" if assumed else trial.obstacle
    report(
        "warning",
        f"`{definition.name}` could not be checked in full without its arguments\n"
        f"note: {cause}\nhelp: add --cell {definition.name} {defines}\n",
    )
