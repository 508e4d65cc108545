import importlib
import sys

import pytest
from support.cells import cell_text

import cellc

TEXT = cell_text("input x[I]", "param w[I]", "output y = w * x", arguments="I")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.syspath_prepend(tmp_path)
    cellc.install_import_hook()
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("my_cells")]:
        del sys.modules[name]


def test_import_and_reload(folder):
    (folder / "my_cells.cell").write_text(TEXT)
    module = importlib.import_module("my_cells")
    assert module.Test(I=3).weight_shapes == {"w": (3,)}
    assert module.__file__ == str(folder / "my_cells.cell")
    (folder / "my_cells.cell").write_text(TEXT.replace("w[I]", "w[2, I]"))
    assert importlib.reload(module).Test(I=3).weight_shapes == {"w": (2, 3)}


def test_inside_a_package(folder):
    (folder / "my_cells").mkdir()
    (folder / "my_cells/__init__.py").write_text("from .gates import *")
    (folder / "my_cells/gates.cell").write_text(TEXT)
    assert importlib.import_module("my_cells").Test(2).name == "Test"


def test_other_imports_are_as_before(folder):
    (folder / "my_cells.cell").write_text(TEXT)
    (folder / "my_cells.py").write_text("is_python = True")
    finders = list(sys.meta_path)
    cellc.install_import_hook()
    assert sys.meta_path == finders
    assert importlib.import_module("my_cells").is_python
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("my_cells_that_are_absent")


def test_a_mistake_is_a_cell_error(folder):
    (folder / "my_cells.cell").write_text("cell {")
    with pytest.raises(cellc.CellError, match=r"my_cells\.cell:1:6"):
        importlib.import_module("my_cells")
    assert "my_cells" not in sys.modules
