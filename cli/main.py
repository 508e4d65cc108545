"""Compiles a recurrent cell, written as equations, to fast C."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..dsl.diagnostics import CellError
from ..runtime.extras import MissingExtra
from ..runtime.toolchain import BuildError
from .terminal import report

# Modules, with a docstring of one line, `add_arguments(parser)` and `run(arguments)` for a status.
COMMANDS = ("check", "show", "run", "bench", "build", "convert", "cache")
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports these signals


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_process()
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parser(argv).parse_args(argv)
    with contextlib.suppress(AttributeError):  # only a real stream can be reconfigured
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        return _BROKEN_PIPE
    except Exception as error:
        if os.environ.get("CELLC_TRACEBACK"):
            raise
        report("error", _explain(error))
        return 1
    return status


def _prepare_process() -> None:
    """Comes before the first import of NumPy."""
    gc.set_threshold(100_000)  # more objects than the imports make, which leave little garbage
    atexit.register(gc.freeze)  # the last collection would be a fifteenth of a short run
    # Or the idle threads of NumPy's BLAS spin on every other core for much of a short run.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def _explain(error: Exception) -> str:
    match error:
        case OSError(filename=str(name)):
            return f"{name}: {error.strerror}"
        case CellError() | BuildError() | MissingExtra() | ValueError() | TypeError() | OSError():
            return str(error)
        case MemoryError():
            return f"out of memory: {error}".removesuffix(": ")
    import traceback

    cause = traceback.format_exception_only(error)[-1].strip()
    return f"a fault in cellc itself: {cause}\nhelp: set CELLC_TRACEBACK=1 to see where"


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """If `argv` starts with a command, the others are not loaded."""
    parser = argparse.ArgumentParser(prog="cellc", description=__doc__)
    parser.add_argument("--version", action="version", version=f"cellc {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        module = importlib.import_module(f".{name}", __package__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
