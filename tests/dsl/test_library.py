"""Files of definitions: imports, shadowing, and text as editors really save it."""

import numpy as np
import pytest
from support.cells import cell_text
from support.interpreted import interpreted

import cellc
from cellc.dsl.diagnostics import Source
from cellc.dsl.printing import show_graph
from cellc.dsl.syntax_cache import SyntaxCache

CLEAN = "# Réseau à portes\n" + cell_text(
    "input x[2]", "state h[2]", "h' = tanh(h +\n x)  # café", "output y = h'"
)
SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(" ", "\t"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": CLEAN.replace("\n", " \n\t\n"),
    "brace on its own line": CLEAN.replace(" {", "\n{"),
    "brace after a blank line": CLEAN.replace(" {", "  # a comment\n\n{"),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(tmp_path, way):
    write(tmp_path, {"mes réseaux/été.cell": SAVED_AS[way]})
    expected = show_graph(cellc.loads(CLEAN).Test().graph)
    for library in (cellc.load(tmp_path / "mes réseaux/été.cell"), cellc.loads(SAVED_AS[way])):
        assert show_graph(library.Test().graph) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    (tmp_path / "a.cell").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(cellc.CellError, match="is not UTF-8"):
        cellc.load(tmp_path / "a.cell")


def test_imports_are_relative_and_each_file_keeps_its_own_names(tmp_path):
    cell = cell_text("input x[2]", "output y = relu(x) + step(x) + shared(x) + silu(0 * x)")
    files = {
        "main.cell": f'import "lib/a.cell"\nimport "lib/b.cell"\nfn relu(v) = 100\n{cell}',
        "lib/a.cell": 'import "b.cell"\nfn step(v) = relu(shared(v))',
        "lib/b.cell": "fn shared(v) = 2 * v",
    }
    write(tmp_path, files)
    y, _ = interpreted(cellc.load(tmp_path / "main.cell").Test(), [[1, -1]])
    np.testing.assert_array_equal(y, [[104, 98]])


def test_an_import_cycle(tmp_path):
    write(tmp_path, {"a.cell": 'import "b.cell"', "b.cell": '\nimport "./a.cell"'})
    with pytest.raises(cellc.CellError, match=r"a\.cell imports b\.cell imports a\.cell") as caught:
        cellc.load(tmp_path / "a.cell")
    assert (caught.value.line, caught.value.column) == (2, 8)


def test_a_mistake_in_an_imported_file_is_shown_there(tmp_path):
    write(tmp_path, {"a.cell": 'import "b.cell"', "b.cell": "fn f(v) = v +"})
    with pytest.raises(cellc.CellError, match=r"b\.cell:1:14"):
        cellc.load(tmp_path / "a.cell")


def outline(syntax):
    return syntax.kind, syntax.text, [outline(child) for child in syntax.children]


@pytest.mark.parametrize("damage", [lambda data: data, lambda data: data[:99], lambda data: b"7"])
def test_a_cached_syntax_tree_is_the_parsed_one(tmp_path, damage):
    cache, source = SyntaxCache(), Source("a.cell", CLEAN)
    cache.folder = lambda: tmp_path
    parsed = cache.parse(source)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert outline(cache.parse(source)) == outline(parsed)
