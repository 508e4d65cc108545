"""Imports run one way, as docs/architecture.md says, and load only what is used."""

import ast
import importlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest

import cellc

ROOT = Path(__file__).parent.parent
BELOW = {
    "dsl": set(),
    "codegen": {"dsl"},
    "runtime": {"dsl", "codegen"},
    "nn": {"dsl", "codegen", "runtime"},
    "interop": {"dsl", "codegen", "runtime"},
    "cli": {"dsl", "codegen", "runtime", "interop", "__version__"},
}


def imported_names(node, package):
    match node:
        case ast.FunctionDef(name="to_onnx"):
            return
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            source = resolve_name("." * level + (module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in names)
    for child in ast.iter_child_nodes(node):
        yield from imported_names(child, package)


@pytest.mark.parametrize("folder", BELOW)
def test_a_folder_imports_only_those_below_it(folder):
    ours = [
        (path.name, name.partition(".")[2])
        for path in (ROOT / folder).rglob("*.py")
        for package in [".".join(["cellc", *path.parent.relative_to(ROOT).parts])]
        for name in imported_names(ast.parse(path.read_bytes()), package)
        if name.partition(".")[0] == "cellc"
    ]
    allowed = {folder, *BELOW[folder]}
    assert ours
    assert [item for item in ours if item[1].partition(".")[0] not in allowed] == []


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_the_package_loads_nothing_until_a_name_is_used():
    code = "import cellc, sys; print(*dir(cellc), *sys.modules)"
    found = python(code)
    assert set(cellc.__all__) <= set(found)
    assert [name for name in found if name.startswith(("cellc.", "numpy"))] == []


def test_the_command_can_set_up_numpy_before_it_is_loaded():
    assert "numpy" not in python("import cellc.cli.main, sys; print(*sys.modules)")


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse((ROOT / "__init__.py").read_bytes())
    declared = {
        alias.name: getattr(importlib.import_module(node.module), alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("cellc.")
        for alias in node.names
    }
    imported = {}
    exec("from cellc import *", {}, imported)
    assert imported == declared


@pytest.mark.parametrize("name", [names[0] for names in cellc._NAMES_BY_MODULE.values()])
def test_any_name_may_be_the_first(name):
    assert python(f"import cellc; print(cellc.{name}.__name__)") == [name]


def test_a_warm_run_loads_no_parser_generator_or_other_command(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 1, 2), np.float32))
    code = "import sys; from cellc.cli.main import main; assert main() == 0; print(*sys.modules)"
    files = ["std", tmp_path / "x.npy", "-o", tmp_path / "y.npy"]
    arguments = ["run", *files, "--cell=GRU", "-DI=2", "-DH=3", "--seed=0"]
    python(code, *arguments)
    loaded = set(python(code, *arguments))
    assert "cellc.cli.run" in loaded
    assert not loaded & {"lark", "jinja2", "pycparser", "filelock", "tqdm"}
    assert not loaded & {"cellc.cli.build", "cellc.interop", "cellc.runtime.pads"}
