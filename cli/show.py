"""Print a stage of the compilation. No weights are needed."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ..codegen.program import forward_program
from ..codegen.targets import Options
from ..dsl.drawing import draw_graph
from ..dsl.ir import Graph
from ..dsl.printing import show_graph
from ..runtime.kernel import generate_source
from . import cuda, options, pads


def _plan(graph: Graph, code: Options) -> str:
    from ..codegen.emit import show_plan  # slow to import, and no other command needs it

    return show_plan(forward_program(graph), code)


STAGES: dict[str, Callable[[Graph, Options], str]] = {
    "ir": lambda graph, _: show_graph(graph),
    "plan": _plan,
    "c": lambda graph, code: generate_source(forward_program(graph), code),
    "graph": lambda graph, _: draw_graph(graph),
}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cell_arguments(parser)
    parser.add_argument("--stage", choices=[*STAGES, "cuda"], default="c", help="(default: c)")
    options.add_code_arguments(parser)
    cuda.add_arguments(parser)


def run(arguments: Namespace) -> int:
    if arguments.stage == "cuda":
        print(cuda.show(arguments).rstrip("\n"))
        return 0
    cuda.refuse_options(arguments, "--stage cuda")
    if pad := pads.chosen_pad(arguments):
        print(pads.show(pad, arguments).rstrip("\n"))
        return 0
    graph = options.chosen_cell(arguments).graph
    print(STAGES[arguments.stage](graph, options.code_options(arguments)).rstrip("\n"))
    return 0
