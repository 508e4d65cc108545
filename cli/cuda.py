"""What `show` and `build` do for CUDA."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ..codegen.cuda.limits import ARCHITECTURES
from ..codegen.program import forward_program
from ..runtime.export_files import symbol_prefix
from ..runtime.files import write_files
from . import options, pads


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--gpu", choices=ARCHITECTURES, help="the architecture that CUDA is for (default: sm_90)")
    add("--gradient", action="store_true", help="add the CUDA of the backward pass")


def refuse_options(arguments: Namespace, needed: str) -> None:
    if arguments.gpu or arguments.gradient:
        raise ValueError(f"--gpu and --gradient need {needed}")


def show(arguments: Namespace) -> str:
    options.refuse(arguments, ["precision"], "is for C, not for --stage cuda")
    if pad := pads.chosen_pad(arguments):
        from ..codegen.cuda.pads import emit_pad  # Jinja is slow to import

        assert pad.sized
        return emit_pad(len(pad.sized.lines) + 1, 8 if arguments.dtype == "float64" else 4)
    return "\n".join(text for name, text in _files(arguments, None).items() if name.endswith(".cu"))


def build(arguments: Namespace) -> int:
    options.refuse(arguments, options.OF_EXPORTS, "is for C, not for --target cuda")
    if pads.chosen_pad(arguments):
        raise ValueError("--target cuda is for cells; `show --stage cuda` prints a pad's kernels")
    if arguments.dtype not in ("float32", "float64"):
        raise ValueError(f"--dtype must be float32 or float64, not {arguments.dtype}")
    paths = write_files(arguments.output, _files(arguments, arguments.name))
    print(f"wrote {', '.join(map(str, paths))}")
    return 0


def _files(arguments: Namespace, name: str | None) -> dict[str, str]:
    from ..codegen.cuda.export import cuda_files  # Jinja is slow to import

    cell = options.chosen_cell(arguments)
    graph = cell.training_graph if arguments.gradient else cell.graph
    limits, is_double = ARCHITECTURES[arguments.gpu or "sm_90"], arguments.dtype == "float64"
    name = symbol_prefix(name, graph.name)
    return cuda_files(forward_program(graph), name, limits, is_double, arguments.gradient)
