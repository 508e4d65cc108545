"""Definitions and cells as Python objects."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.cells import cell_text, make_cell
from support.interpreted import interpreted

import cellc
from cellc.dsl.printing import show_graph

TAKING = cell_text("input x[2]", "output y = act(x) * gains", arguments="act, gains = 1")


def test_arguments_from_python():
    cells = cellc.loads(TAKING + "fn double(v) = 2 * v")
    for act, gains, expected in [
        (cells.double, np.float32(0.5), [1, -3]),
        ("double", (1, 2), [2, -12]),
        (cellc.std.relu, np.array([4.0, 5.0]), [4, 0]),
    ]:
        np.testing.assert_array_equal(interpreted(cells.Test(act, gains), [[1, -3]])[0], [expected])
    with pytest.raises(TypeError, match=r"cellc\.std\.relu"):
        cells.Test(np.tanh)
    with pytest.raises(AttributeError, match="did you mean `LSTM`"):
        cellc.std.Lstm(2, 3)


def test_functions_can_be_tried_from_python():
    np.testing.assert_array_equal(cellc.std.clip([-2, 0.5, 3], 0, 1), [0, 0.5, 1])
    np.testing.assert_array_equal(cellc.std.split(np.arange(4), 2), [[0, 1], [2, 3]])


def test_repr_has_sizes_weights_and_cost():
    assert repr(cellc.stack(cellc.std.GRU(3, 5), layers=2)) == (
        "<cellc.Cell stack(GRU(I=3, H=5, reset_after=True, use_bias=True), layers=2, "
        "bidirectional=False): 330 weights, 270 multiply-adds a step>"
    )


def test_cells_pickle_without_their_files(tmp_path):
    (tmp_path / "acts.cell").write_text("fn gain(v) = 3 * v\nfn act(v) = tanh(gain(v))")
    (tmp_path / "main.cell").write_text(f'import "acts.cell"\nfn gain(v) = 0\n{TAKING}')
    library = cellc.load(tmp_path / "main.cell")
    cells = [
        library.Test(library.act, np.array([1.0, 2.0])),
        cellc.stack(cellc.std.Zoneout(cellc.std.RNN(2, 3, library.act)), 2, bidirectional=True),
        cellc.std.RNN(2, 3, cellc.std.sigmoid),
        make_cell("input x[2]", "for k in range(3000) { x = x + 1 }", "output y = x"),
    ]
    data = pickle.dumps((cells, library, cellc.std))
    assert len(data) < 3000
    for file in tmp_path.iterdir():
        file.unlink()
    restored, again, standard = pickle.loads(data)
    for copies in (restored, copy.deepcopy(cells)):
        assert [show_graph(c.graph) for c in copies] == [show_graph(c.graph) for c in cells]
    assert again.act(0.1) == copy.deepcopy(library.act)(0.1) == pytest.approx(np.tanh(0.3))
    assert standard.relu(-1) == 0


def test_a_second_process_loads_neither_the_parser_nor_the_extras(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLC_CACHE_DIR", str(tmp_path))
    script = (
        "import sys, cellc; cellc.std.IndRNN(2, 3)\n"
        "print(*{'lark', 'jinja2', 'torch', 'onnx', 'soundfile'} & set(sys.modules))"
    )
    loaded = [subprocess.check_output([sys.executable, "-c", script]).strip() for _ in range(2)]
    assert loaded == [b"lark", b""]


@pytest.mark.parametrize(
    ("slip", "kind", "message"),
    [
        (lambda: cellc.std.GRU.compile(seed=0), TypeError, "with its sizes first"),
        (lambda: cellc.std.GRU(2, 3)(np.ones((4, 2))), TypeError, "has no weights yet"),
        (lambda: cellc.std.GRU(2, 3).compile(seed=-1), ValueError, "seed cannot be -1"),
        (lambda: cellc.loads(b"fn f(v) = v"), TypeError, "takes a str, not bytes"),
        (lambda: cellc.loads("fn f(v) = v").GRU, AttributeError, "cellc.std.GRU"),
    ],
)
def test_a_missed_step_is_named(slip, kind, message):
    with pytest.raises(kind, match=message):
        slip()
