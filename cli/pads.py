"""What the commands do when the chosen definition is a pad."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..dsl.cells import CellDefinition
from ..dsl.diagnostics import CellError
from ..dsl.pads import PadDefinition, SizedPad
from ..dsl.printing import show_graph
from ..dsl.values import Context, Value
from ..runtime.files import replacing
from . import options
from .files import read_arrays, write_archive

if TYPE_CHECKING:
    from ..runtime.pads import Pad


def pad_definition(definitions: Mapping[str, Value], name: str | None) -> PadDefinition | None:
    """The pad that --cell names, or without it the last pad of a file that has no cell."""
    if not name and any(isinstance(value, CellDefinition) for value in definitions.values()):
        return None
    candidates = [definitions.get(name)] if name else list(definitions.values())
    return next((pad for pad in reversed(candidates) if isinstance(pad, PadDefinition)), None)


def chosen_pad(arguments: Namespace) -> Pad | None:
    if arguments.file.suffix.lower() != ".cell":
        return None
    definition = pad_definition(options.read_definitions(arguments.file), arguments.cell)
    if definition is None:
        return None
    from ..runtime.pads import Pad  # the commands on cells do without it

    values = options.defined_values(arguments, definition.file)
    if set(values) <= set(definition.defaults):
        options.require_values(definition, missing_arguments(definition, values))
    return Pad.defined(definition.call(Context(), [], values))


def missing_arguments(definition: PadDefinition, values: Mapping[str, Value]) -> list[str]:
    return [name for name, text in definition.defaults.items() if not text and name not in values]


def mistakes(pad: SizedPad) -> list[CellError]:
    """Those that show on an axis of ordinary length."""
    found = []
    for line in pad.lines:
        try:
            pad.axis(Context(), line)
            pad.rule(Context(), line, 60)
        except CellError as error:
            error.place(line.span)
            found.append(error)
    return found


def show(pad: Pad, arguments: Namespace) -> str:
    from ..dsl.drawing import draw_graph
    from ..dsl.pad_graph import pad_graph, show_pad_plan

    assert pad.sized
    match arguments.stage:
        case "ir":
            return show_graph(pad_graph(pad.sized))
        case "graph":
            return draw_graph(pad_graph(pad.sized))
        case "plan":
            return show_pad_plan(pad.sized)
        case "c":
            return next(iter(pad.exported_files(dtype=arguments.dtype).values()))
    raise ValueError(f"a pad has no stage `{arguments.stage}`")


def run(pad: Pad, arguments: Namespace, source: str, target: str) -> None:
    """Pads an array, each array of an archive, or each channel of a sound."""
    of_cells = (*options.OF_WEIGHTS, "select", "given", "frames", "layout")
    options.refuse(arguments, of_cells, "is for cells; a pad takes -D and --threads")
    apply = functools.partial(pad, threads=arguments.threads)
    with replacing(arguments.output) as file:
        if source == ".wav":
            from .audio import open_sound, write_sound  # soundfile is an extra

            with open_sound(arguments.input, arguments.dtype) as sound:
                samples = sound.read(sound.length)
            padded = {"y": np.stack([apply(channel) for channel in samples.T], -1)}
            if target == ".wav":
                write_sound(file, [padded["y"]], len(padded["y"]), sound.rate)
                return
        else:
            found = read_arrays(arguments.input)
            arrays = found if isinstance(found, dict) else {"y": found}
            padded = {name: apply(array) for name, array in arrays.items()}
        if target == ".npz":
            write_archive(file, padded)
        elif len(padded) == 1:
            np.save(file, next(iter(padded.values())))
        else:
            raise ValueError(f"{arguments.input} has {len(padded)} arrays: write to an .npz file")
