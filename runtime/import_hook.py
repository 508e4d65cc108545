"""Lets `import my_cells` load `my_cells.cell`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from .library import load


class _CellImporter:
    """Both the finder and the loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for folder in sys.path if path is None else path:
            file = Path(folder, f"{name.rpartition('.')[2]}.cell").absolute()
            if os.path.isfile(file):
                spec = ModuleSpec(name, self, origin=str(file))  # type: ignore[arg-type]
                spec.has_location = True
                return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__file__
        library = load(module.__file__)
        vars(module).update({name: library[name] for name in library}, __all__=list(library))


_IMPORTER = _CellImporter()


def install_import_hook() -> None:
    """Make the `.cell` files on `sys.path` importable. A Python module of the same name wins."""
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.append(_IMPORTER)
