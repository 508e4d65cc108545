"""Built modules: a library, its weights and their description, which load without a compiler.

Every later release must open what an earlier one built. docs/export.md states the format.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..codegen.program import Argument, Use, forward_program
from ..codegen.targets import Options, Target
from ..dsl.assembly import looks_ahead
from ..dsl.ir import Array, DType, Rate
from .kernel import Kernel, generate_source, open_library, real_type
from .machine import missing_features
from .module import Module, Outline, Settings
from .toolchain import find_compiler

if TYPE_CHECKING:
    from .cell import Cell

FORMAT = 1
_SUFFIX = ".built.json"
_DIGITS_IN_A_NAME = 12


def built_files(
    cell: Cell, weights: Mapping[str, Array], name: str, layout: str, options: Options
) -> dict[str, bytes]:
    import safetensors.numpy

    files = {}

    def entry(data: bytes, suffix: str) -> dict[str, str]:
        # A process never loads one path twice, so new content needs a new name.
        digest = hashlib.sha256(data).hexdigest()
        file = f"{name}.{digest[:_DIGITS_IN_A_NAME]}.{suffix}"
        files[file] = data
        return {"file": file, "sha256": digest}

    libraries = {}
    for kind in ("plain", "resets"):
        program = forward_program(cell.graph, with_resets=kind == "resets")
        library = _library(generate_source(program, options), options.target)
        libraries[kind] = {
            **entry(library, "so"),
            "arguments": [*map(_described, program.arguments)],
        }
    description = {
        "format": FORMAT,
        "cell": str(cell),
        "platform": _platform(),
        "target": options.target.name,
        "features": options.target.features,
        "dtype": real_type(options).name,
        "precision": options.precision,
        "layout": layout,
        "looks_ahead": looks_ahead(cell.graph),
        "defaults": {given: value.tolist() for given, value in cell.given_defaults.items()},
        "weights": {
            **entry(safetensors.numpy.save(dict(weights)), "safetensors"),
            "shapes": list(cell.weight_shapes.items()),
        },
        "libraries": libraries,
    }
    return {**files, name + _SUFFIX: f"{json.dumps(description, indent=1)}\n".encode()}


def remove_older_libraries(folder: Path, name: str, kept: Collection[Path]) -> None:
    pattern = re.compile(rf"{name}\.[0-9a-f]{{{_DIGITS_IN_A_NAME}}}\.(so|safetensors)")
    for path in folder.iterdir():
        if pattern.fullmatch(path.name) and path not in kept:
            path.unlink()


def _library(source: str, target: Target) -> bytes:
    """Without OpenMP, whose run-time library comes with a compiler."""
    with tempfile.TemporaryDirectory(prefix="cellc-") as folder:
        text, library = Path(folder, "cell.c"), Path(folder, "cell.so")
        text.write_text(source, encoding="utf-8")
        find_compiler().build_library(text, library, target.flags, with_threads=False)
        return library.read_bytes()


def _platform() -> str:
    return f"{platform.system()} {platform.machine()}"


def _described(argument: Argument) -> dict[str, Any]:
    kinds = {"use": argument.use.value, "dtype": argument.dtype.name, "rate": argument.rate.name}
    return asdict(argument) | kinds


def _argument(found: Mapping[str, Any]) -> Argument:
    kinds = {"use": Use(found["use"]), "dtype": DType[found["dtype"]], "rate": Rate[found["rate"]]}
    return Argument(**{**found, **kinds, "shape": tuple(found["shape"])})


def load_built(path: str | os.PathLike[str], name: str | None = None) -> Module:
    """What `cellc build --shared` made in a folder. `name` chooses among several there.

    This runs the folder's machine code, so load only what you trust.
    """
    path = Path(path)
    if not path.is_file():
        found = sorted(p for p in path.iterdir() if p.name.endswith(_SUFFIX))
        names = [p.name.removesuffix(_SUFFIX) for p in found]
        if not found:
            raise FileNotFoundError(
                f"{path} has no built module: make one with `cellc build --shared`"
            )
        if name not in names and (name or len(found) > 1):
            raise ValueError(f"{path} has {', '.join(names)}: choose one with name=")
        path = found[names.index(name) if name else 0]
    try:
        return BuiltModule(path.absolute())
    except (LookupError, TypeError, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} does not describe a built module: {error!r}") from None


class BuiltModule(Module):
    """It is called, stepped and streamed as any module, but no longer has its equations."""

    def __init__(self, path: Path) -> None:
        import safetensors.numpy

        self._path, self._found = path, json.loads(path.read_bytes())
        found = self._found
        if found["format"] != FORMAT:
            raise ValueError(
                f"{path} has format {found['format']}, and this release of cellc reads format "
                f"{FORMAT}: upgrade cellc, or build the module again"
            )
        if found["platform"] != _platform():
            raise ValueError(f"{path} was built for {found['platform']}, not {_platform()}")
        if missing := missing_features(found["features"]):
            raise ValueError(
                f"{path} was built for {found['target']}, and this CPU lacks the instructions "
                f"{', '.join(missing)}: build it with another --target"
            )
        # Both are opened now, as the folder may be built again while this module lives.
        self._libraries = {
            kind: open_library(str(self._whole(entry)))
            for kind, entry in found["libraries"].items()
        }
        shapes = {name: tuple(shape) for name, shape in found["weights"]["shapes"]}
        super().__init__(
            Outline(found["cell"], shapes, dict(found["defaults"]), found["looks_ahead"]),
            safetensors.numpy.load(self._whole(found["weights"]).read_bytes()),
            Settings(found["layout"], found["dtype"], threads=1, precision=found.get("precision")),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return load_built, (self._path,)

    def __repr__(self) -> str:
        return f"<cellc.Module {self._cell}: built for {self._found['target']}>"

    def _forward_kernel(self, with_resets: bool) -> Kernel:
        kind = "resets" if with_resets else "plain"
        arguments = tuple(map(_argument, self._found["libraries"][kind]["arguments"]))
        return self._packed(self._libraries[kind], arguments)

    def _whole(self, entry: Mapping[str, Any]) -> Path:
        """Loading a truncated library would kill the process."""
        path = self._path.with_name(entry["file"])
        if hashlib.sha256(path.read_bytes()).hexdigest() != entry["sha256"]:
            raise ValueError(f"{path} is damaged: build the module again")
        return path
