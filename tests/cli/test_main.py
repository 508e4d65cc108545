"""`show`, `cache`, and what all commands share."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.cells import cell_text

GRU = ("std", "--cell", "GRU", "-D", "I=2", "-D", "H=3")


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("ir", "param weight_hh: [9, 3]"),
        ("plan", "for neon"),
        ("c", "arm_neon.h"),
        ("graph", 'label="loop"'),
    ],
)
def test_show_needs_no_weights_and_no_compiler(command, monkeypatch, stage, expected):
    monkeypatch.setenv("CC", "absent-compiler")
    status, out, _ = command("show", *GRU, "--stage", stage, "--target", "neon")
    assert status == 0 and expected in out


def test_the_last_cell_is_meant_and_defines_are_expressions(command):
    wrapper = cell_text("input x[I]", "use a = inner", "output y = a(x)", arguments="I, inner")
    Path("a.cell").write_text(cell_text(name="First") + wrapper + "fn square(v) = v * v")
    defines = ("-D", "I = 2 * 3", "-D", "inner=RNN(I, 5, act=square)")
    assert "param a.weight_ih: [5, 6]" in command("show", "a.cell", *defines, "--stage", "ir").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.cell"], "absent.cell: No such file"),
        (["check", "."], "Is a directory"),
        (["check", "empty.cell"], "defines nothing"),
        (["show", "empty.cell"], "defines no cell"),
        (["show", "std"], "--cell"),
        (["show", "std", "--cell", "Gru"], "did you mean `GRU`?"),
        (["show", "std", "--cell", "GRU"], "add -D I=... -D H=..."),
        (["show", *GRU, "-D", "h=4"], "did you mean `H`?"),
        (["check", *GRU, "-D", "h=4"], "did you mean `H`?"),
        (["show", *GRU, "-D", "H"], "-D takes NAME=VALUE"),
        (["show", *GRU, "-D", "H=3 +"], "expected a value"),
        (["show", *GRU, "-D", "H=10**12"], "more than 2,147,483,647 elements"),
    ],
)
def test_bad_input_gets_a_message(command, arguments, message):
    Path("empty.cell").touch()
    status, out, err = command(*arguments)
    assert (status, out) == (1, "")
    assert err.startswith("error: ") and message in err and "\033" not in err


def test_a_terminal_gets_colour_unless_it_declines(command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "")
    assert command("check", "absent.cell").err.startswith("\033[1;31merror:\033[0m")
    monkeypatch.setenv("NO_COLOR", "1")
    assert command("check", "absent.cell").err.startswith("error:")


def test_cache_counts_and_clears_only_its_own_files(command, monkeypatch, tmp_path):
    monkeypatch.setenv("CELLC_CACHE_DIR", str(tmp_path))
    for name in ("notes.so", f"{'a' * 40}.so", f"{'a' * 40}.sum", f"{'b' * 40}.syntax"):
        Path(name).write_bytes(bytes(100_000))
    assert command("cache", "info").out == f"{tmp_path}\n1 compiled cell, 0.3 MB\n"
    assert command("cache", "clear").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["notes.so"]


def test_a_reader_may_stop_early():
    process = subprocess.Popen(
        [sys.executable, "-m", "cellc", "show", *GRU],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)
