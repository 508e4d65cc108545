"""Built modules, and the compiler that the zig extra brings."""

import json
import pickle
import shlex
import shutil

import numpy as np
import pytest
from support.exports import lively_weights

import cellc
from cellc.runtime.built import FORMAT
from cellc.runtime.declarations import ffi
from cellc.runtime.toolchain import find_compiler

CELL = cellc.loads("""
cell Amp() {
    input x[2]
    given gain = 0.5
    use rnn = stack(GRU(2, 5), layers = 2)
    output y = gain * rnn(x)
    output total = sum(x)
}
""").Amp()
X = np.random.default_rng(0).normal(size=(3, 7, 2))


@pytest.fixture(scope="module")
def module():
    return CELL.compile(lively_weights(CELL), layout="NTC")


@pytest.fixture(scope="module")
def built(module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    module.export(folder, shared=True)
    return folder


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    """A copy, on a machine that has no compiler."""
    monkeypatch.setenv("CC", "no-such-compiler")
    return shutil.copytree(built, tmp_path / "copy")


def edit(folder, **changes):
    path = folder / "amp.built.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_it_is_called_as_any_module(module, folder):
    loaded = pickle.loads(pickle.dumps(cellc.load_built(folder)))
    resets = np.random.default_rng(0).random((3, 7)) < 0.3
    for options in ({}, {"lengths": [7, 0, 3], "given": {"gain": 2}}, {"resets": resets}):
        (y, state), (expected, finals) = loaded(X, **options), module.reference(X, **options)
        np.testing.assert_allclose(y.y, expected.y, atol=1e-5)
        np.testing.assert_allclose(state["rnn.h"], finals["rnn.h"], atol=1e-5)
    live = loaded.stream()
    live(X[0, :6])
    np.testing.assert_allclose(live.step(X[0, 6]).y, module(X)[0].y[0, 6], atol=1e-6)
    assert list(loaded.weights) == list(module.weights) and loaded.dtype == np.float32
    with pytest.raises(ValueError, match="has shape"):
        loaded(X[..., :1])
    with pytest.raises(TypeError, match="no equations"):
        loaded.reference(X)


def test_it_needs_no_openmp(folder):
    libraries = list(folder.glob("*.so"))
    assert libraries and not any(b"omp.so" in path.read_bytes() for path in libraries)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": FORMAT + 1}, "upgrade cellc"),
        ({"features": ["AVX2", "ASIMD"]}, "this CPU lacks the instructions (AVX2|ASIMD)"),
        ({"platform": "Plan9 mips"}, "built for Plan9 mips"),
        ({"weights": 3}, "does not describe a built module"),
    ],
)
def test_what_cannot_run_is_refused(folder, changes, message):
    edit(folder, **changes)
    with pytest.raises(ValueError, match=message):
        cellc.load_built(folder)


def test_damage_is_refused(folder):
    for path in folder.glob("*.so"):
        path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="is damaged"):
        cellc.load_built(folder)


def test_choosing_among_several(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match="--shared"):
        cellc.load_built(tmp_path)
    shutil.copy(folder / "amp.built.json", folder / "other.built.json")
    with pytest.raises(ValueError, match="has amp, other"):
        cellc.load_built(folder)
    assert "Amp()" in repr(cellc.load_built(folder, name="other"))


def test_building_again_in_one_process(built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "copy")
    old = cellc.load_built(folder)
    double = cellc.loads("cell Amp() { input x[2]\n output y = 2 * x }").Amp()
    double.compile().export(folder, shared=True)
    assert cellc.load_built(folder).step([1, 2])[0].tolist() == [2, 4]
    assert old(X, resets=np.zeros((3, 7), bool))[0].y.shape == (3, 7, 5)
    assert len(list(folder.glob("*.so"))) == 2


def test_format_1_still_fits_the_declarations():
    """Libraries that are out there read these fields: add after them, or start a new format."""
    form = "weights spare_workspace is_forked known header_bytes tuple_bytes steps batch has_time "
    form += "has_batch layout threads"
    python = "tuple dict true_object tuple_bytes Py_IncRef Py_DecRef PyDict_New PyDict_GetItem "
    python += "PyDict_SetItem PyDict_Size PyTuple_New PyTuple_SetItem PyLong_FromLong "
    python += "PyLong_AsVoidPtr PyEval_SaveThread PyEval_RestoreThread PyArray_NewFromDescr "
    python += "PyErr_CheckSignals PyThread_get_thread_ident"
    for struct, names in (("host_form", form.split()), ("host_python", python.split())):
        assert [name for name, _ in ffi.typeof(struct).fields][: len(names)] == names


def test_a_library_may_lack_the_shortcuts(module, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", shlex.join([*find_compiler().command, "-Dhost_method=absent"]))
    module.export(tmp_path, shared=True)
    loaded, x = cellc.load_built(tmp_path), X[0].astype("f")
    live, expected = loaded.stream(), module.reference(x)[0].y
    np.testing.assert_allclose(live(x[:5]).y, expected[:5], atol=1e-5)
    np.testing.assert_allclose(live.step(x[5]).y, expected[5], atol=1e-5)
    step = pickle.loads(pickle.dumps(loaded.step))
    np.testing.assert_allclose(step(x[6], state=live.state)[0].y, expected[6], atol=1e-5)


def test_zig_stands_in_for_a_missing_compiler(tmp_path, monkeypatch):
    pytest.importorskip("ziglang", reason="the zig extra is not installed")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "ziglang" in find_compiler().command
    module = CELL.compile(lively_weights(CELL))
    np.testing.assert_allclose(module(X)[0].y, module.reference(X)[0].y, atol=1e-5)
