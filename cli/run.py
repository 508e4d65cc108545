"""Run a cell or a pad over the arrays or the sound of a file."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..dsl import build
from ..dsl.diagnostics import did_you_mean
from ..dsl.ir import Array, DType, Graph, Node, describe
from ..dsl.library import formula
from ..dsl.traverse import is_summary
from ..dsl.values import as_node
from ..runtime.files import replacing
from ..runtime.module import Module
from ..runtime.signature import LAYOUTS
from . import options, pads
from .blocks import Source, array_source, joined, run_in_blocks
from .files import read_arrays, write_archive, write_in_parts

_FORMATS = (".npy", ".npz", ".wav")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cell_arguments(parser)
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help=".npy, .wav, or .npz with inputs by name")
    add("-o", "--output", type=Path, required=True, help=".npy, .wav, or .npz for every output")
    options.add_weight_arguments(parser)
    add("--select", metavar="NAME", help="the output to write, where the cell has several")
    add(
        "--given",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a number, a list such as [1, 2], or a .npy file",
    )
    add("--frames", action="store_true", help="cut sound into frames of the input's size")
    add("--layout", choices=LAYOUTS, help="the axes of arrays (default: TNC, or the model's)")
    add("--threads", type=int, metavar="N", help="the most to use (default: all)")
    options.add_code_arguments(parser)


def run(arguments: Namespace) -> int:
    source, target = _format(arguments.input), _format(arguments.output)
    if source != ".wav" and (target == ".wav" or arguments.frames):
        raise ValueError(
            f"{'--frames' if arguments.frames else 'a .wav output'} needs a .wav input"
        )
    if source == ".wav" and arguments.layout not in (None, "TNC"):
        raise ValueError("--layout is for arrays; sound is always run as TNC")
    if pad := pads.chosen_pad(arguments):
        pads.run(pad, arguments, source, target)
        return 0
    given = {k: _given(v) for k, v in options.assignments(arguments.given, "--given").items()}
    layout = "TNC" if source == ".wav" else arguments.layout
    module = options.compiled_module(arguments, layout=layout, threads=arguments.threads)
    graph = module.cell.graph
    names = _selected_outputs(graph, arguments.select, target)
    with replacing(arguments.output) as file:
        if source == ".wav":
            _run_on_sound(module, given, names, arguments, file)
        else:
            arrays = array_source(module, read_inputs(graph, arguments.input), given)
            _write_arrays(module, arrays, given, names, target, file)
    return 0


def _format(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} must end in {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}")
    return path.suffix.lower()


def _given(text: str) -> object:
    if text.lower().endswith(".npy"):
        return read_arrays(Path(text))
    node = as_node(formula(text, {}))
    return build.constant_value(node).astype(float if node.dtype == DType.REAL else int)


def _selected_outputs(graph: Graph, selected: str | None, target: str) -> list[str]:
    listed = ", ".join(graph.outputs)
    if selected and selected not in graph.outputs:
        hint = did_you_mean(selected, graph.outputs) or f"its outputs are {listed}"
        raise ValueError(f"{graph.name} has no output `{selected}`\nhelp: {hint}")
    if not selected and len(graph.outputs) > 1 and target != ".npz":
        raise ValueError(
            f"{graph.name} has several outputs: {listed}\n"
            "help: choose one with --select NAME, or write them all to an .npz file"
        )
    return [selected] if selected else list(graph.outputs)


def read_inputs(graph: Graph, path: Path) -> list[Array]:
    found = read_arrays(path)
    if not isinstance(found, dict):
        _only_input(graph)
        return [found]
    if set(found) != set(graph.inputs):
        takes = f"{graph.name} takes ({', '.join(graph.inputs)})"
        raise ValueError(f"{path} holds ({', '.join(found)}), but {takes}")
    return [found[name] for name in graph.inputs]


def _only_input(graph: Graph) -> Node:
    if not graph.inputs:
        raise ValueError(f"{graph.name} has no input to run over; call it from Python, with steps=")
    if len(graph.inputs) > 1:
        raise ValueError(
            f"{graph.name} has several inputs: {', '.join(graph.inputs)}\n"
            "help: save them under those names in an .npz file"
        )
    return next(iter(graph.inputs.values()))


def _write_arrays(
    module: Module,
    source: Source,
    given: Mapping[str, object],
    names: list[str],
    target: str,
    file: BinaryIO,
) -> None:
    graph, blocks = module.cell.graph, run_in_blocks(module, source, given)
    if target == ".npz":
        write_archive(file, joined(blocks, names, graph, source))
    elif source.time_axis == 0 and not is_summary(graph.outputs[names[0]]):
        write_in_parts(file, source.steps, (block[names[0]] for block in blocks))
    else:
        np.save(file, joined(blocks, names, graph, source)[names[0]])


def _run_on_sound(
    module: Module,
    given: Mapping[str, object],
    names: list[str],
    arguments: Namespace,
    file: BinaryIO,
) -> None:
    from .audio import as_samples, open_sound, write_sound  # soundfile is an extra

    graph, target = module.cell.graph, _format(arguments.output)
    shape = _only_input(graph).shape
    if target == ".wav" and is_summary(output := graph.outputs[names[0]]):
        raise ValueError(f"one value of {describe(output.shape)} for a whole file is not sound")
    with open_sound(arguments.input, arguments.dtype) as sound:
        source = sound.as_source(shape, arguments.frames)
        if target == ".wav":
            frame = math.prod(shape) if arguments.frames else 1
            blocks = run_in_blocks(module, source, given)
            parts = (as_samples(block[names[0]], frame) for block in blocks)
            write_sound(file, parts, sound.length, sound.rate)
        else:
            _write_arrays(module, source, given, names, target, file)
