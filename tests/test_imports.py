"""Imports run one way, as docs/architecture.md says."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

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
