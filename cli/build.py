"""Export a cell or a pad as standalone C. Without weights, they are loaded at run time."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..codegen.targets import PORTABLE, TARGET_NAMES
from ..dsl.interpreter import draw_weights
from . import cuda, options
from .pads import chosen_pad


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cell_arguments(parser)
    options.add_weight_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--name", help="of the files, and the prefix of symbols (default: after the cell)")
    add(
        "--target",
        choices=[PORTABLE.name, "native", *TARGET_NAMES, "cuda"],
        help=f"instructions (default: {PORTABLE.name}, and native for the library of --shared)",
    )
    add("--dtype", default="float32", help="float32 (default) or float64; for a pad, any number")
    options.add_precision_argument(parser)
    add("--no-embed", action="store_true", help="write the weights to a file of their own")
    add("--batch", type=int, metavar="N", help="most sequences at once: fewer need less RAM")
    add("--block", type=int, metavar="T", help="most steps at once: fewer need less RAM")
    add("--self-test", action="store_true", help="add a program that checks recorded results")
    add("--shared", action="store_true", help="add a built module, for cellc.load_built")
    cuda.add_arguments(parser)


def run(arguments: Namespace) -> int:
    from ..runtime.export import export_cell  # slow to import

    if arguments.target == "cuda":
        return cuda.build(arguments)
    cuda.refuse_options(arguments, "--target cuda")
    if pad := chosen_pad(arguments):
        options.refuse(arguments, options.OF_EXPORTS, "is for cells, not for a pad")
        paths = pad.export(arguments.output, arguments.name, arguments.dtype)
        print(f"wrote {', '.join(map(str, paths))}")
        return 0
    cell, weights, layout = options.cell_and_weights(arguments)
    if arguments.seed is not None:
        weights = draw_weights(cell.graph, arguments.seed)
    exported = export_cell(
        cell,
        weights,
        arguments.output,
        arguments.name,
        layout=layout,
        dtype=arguments.dtype,
        precision=arguments.precision,
        target=arguments.target,
        embed=not arguments.no_embed,
        batch=arguments.batch,
        block=arguments.block,
        self_test=arguments.self_test,
        shared=arguments.shared,
    )
    print(exported)
    return 0
