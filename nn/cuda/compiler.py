"""Compiles CUDA source with NVRTC, and keeps the results in cellc's cache."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...codegen.cuda.limits import NVCC_FLAGS
from ...runtime.cache import cached_file
from ...runtime.toolchain import BuildError
from .driver import ffi


class Compiled(NamedTuple):
    cubin: bytes
    log: str


def cached_cubin(source: str, architecture: int) -> bytes:
    major, minor = ffi.new("int *"), ffi.new("int *")
    _call("nvrtcVersion", major, minor)
    identity = repr((major[0], minor[0], NVCC_FLAGS, architecture, source))

    def build(path: Path) -> None:
        path.write_bytes(compile_source(source, architecture).cubin)

    return cached_file(identity, ".cubin", build).read_bytes()


def compile_source(source: str, architecture: int, *flags: str) -> Compiled:
    """Machine code rather than PTX, which a driver older than NVRTC could not load."""
    program = ffi.new("void **")
    _call("nvrtcCreateProgram", program, source.encode(), b"cell.cu", 0, ffi.NULL, ffi.NULL)

    def fetched(what: str) -> bytes:
        size = ffi.new("size_t *")
        _call(f"nvrtcGet{what}Size", program[0], size)
        data = ffi.new("char[]", size[0])
        _call(f"nvrtcGet{what}", program[0], data)
        return bytes(ffi.buffer(data))

    try:
        texts = (*NVCC_FLAGS, f"--gpu-architecture=sm_{architecture}", *flags)
        options = [ffi.new("char[]", text.encode()) for text in texts]
        failure = _library().nvrtcCompileProgram(program[0], len(options), options)
        log = fetched("ProgramLog").rstrip(b"\0").decode(errors="replace")
        _check("nvrtcCompileProgram", failure, log[-4000:])
        return Compiled(fetched("CUBIN"), log)
    finally:
        _call("nvrtcDestroyProgram", program)


def _call(name: str, *arguments: Any) -> None:
    _check(name, getattr(_library(), name)(*arguments))


def _check(name: str, result: int, log: str = "") -> None:
    if result:
        reason = str(ffi.string(_library().nvrtcGetErrorString(result)), "utf-8")  # type: ignore[arg-type]
        raise BuildError(f"{name} failed: {reason}\n{log}".rstrip())


def _library() -> Any:
    return _libraries()[-1]


@functools.cache
def _libraries() -> list[Any]:
    """The NVRTC of PyTorch's CUDA version, from NVIDIA's wheels or else from the system.

    NVRTC opens its builtins by name, so those of a wheel are loaded first.
    """
    name = f"libnvrtc.so.{(torch.version.cuda or '13').split('.')[0]}"
    wheels = importlib.util.find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or []
    found = [path for folder in folders for path in Path(folder).glob(f"*/lib/{name}")]
    paths = [*found[0].parent.glob("libnvrtc-builtins.so.*"), found[0]] if found else [Path(name)]
    try:
        return [ffi.dlopen(str(path)) for path in paths]
    except OSError:
        raise BuildError(
            f"cannot load {name}, the CUDA compiler: install a CUDA build of PyTorch, which brings"
            " it, or put the CUDA toolkit's libraries on the loader's path"
        ) from None
