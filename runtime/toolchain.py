"""Finds the C compiler and runs it."""

from __future__ import annotations

import functools
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_FLAGS = (
    *("-std=c99", "-O2", "-fno-math-errno", "-fPIC", "-shared"),
    # Products are fused where the generator says so and nowhere else, so results are reproducible.
    "-ffp-contract=off",
    # gcc can take a loop that it has itself rewritten for a read of NULL, and drop calls to it.
    "-fno-delete-null-pointer-checks",
)
_HOW_TO_GET_ONE = (
    "install one with `apt install gcc` (Debian, Ubuntu), `dnf install gcc` (Fedora), "
    "`xcode-select --install` (macOS) or `pip install ziglang`, or name one in the CC "
    "environment variable"
)
# Left to itself, zig would use every instruction of this CPU, whatever the target.
_ZIG = (sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline")


class BuildError(Exception):
    """The C compiler is missing, or it failed."""


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str

    def identity(self, flags: Sequence[str]) -> str:
        """All that decides what a source compiles to."""
        return "\n".join([*self.command, self.version, *_FLAGS, *flags])

    def build_library(
        self, source: Path, library: Path, flags: Sequence[str], with_threads: bool = True
    ) -> None:
        """Builds with OpenMP, or without where the compiler lacks it."""
        for threading in (["-fopenmp"], []) if with_threads else ([],):
            arguments = [*_FLAGS, *flags, *threading, str(source), "-o", str(library), "-lm"]
            result = _run([*self.command, *arguments])
            if result.returncode == 0:
                return
        raise BuildError(f"{shlex.join(self.command)} failed:\n{result.stderr[-4000:]}")


def find_compiler() -> Compiler:
    return _find_compiler(os.environ.get("CC", "").strip(), os.environ.get("PATH"))


@functools.cache
def _find_compiler(chosen: str, path: str | None) -> Compiler:
    for candidate in [chosen] if chosen else ["cc", "gcc", "clang"]:
        name, *arguments = shlex.split(candidate)
        if program := shutil.which(name, path=path):
            command = (program, *arguments)
            return Compiler(command, _run([*command, "--version"]).stdout)
    if not chosen and importlib.util.find_spec("ziglang"):
        return Compiler(_ZIG, _run([*_ZIG, "--version"]).stdout)
    missing = f"CC names {chosen!r}, which is not a C compiler here" if chosen else "no C compiler"
    raise BuildError(f"{missing}: {_HOW_TO_GET_ONE}")


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}; {_HOW_TO_GET_ONE}") from None
