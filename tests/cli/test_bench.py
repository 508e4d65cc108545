import re
from pathlib import Path

import numpy as np
import pytest

import cellc

LOPSIDED = """cell Lopsided() {
    input x[256], token: int
    given gain
    param w[1024, 256], table[5, 8]
    wide = w @ x
    output y = gain * wide[:8] + table[token] + sum(wide)
}
"""


def rows(out):
    """The numbers of each precision: time, share of peak, largest and RMS error."""
    found = re.findall(r"^(\w+) +(\S+) µs +(\d+)% +(\S+) +(\S+)$", out, re.MULTILINE)
    return {name: [float(v.replace(",", "")) for v in values] for name, *values in found}


def test_the_costly_line_comes_first(command):
    Path("a.cell").write_text(LOPSIDED)
    status, out, _ = command("bench", "a.cell", "--batch", 3, "--steps", 20, "--precision", "int8")
    assert status == 0 and "20 steps of a batch of 3" in out and list(rows(out)) == ["int8"]
    profile = out.partition("the rest\n")[2]
    assert re.match(r" *[5-9]\d\.\d% +a\.cell:5  wide = w @ x\n", profile)
    assert sum(map(float, re.findall(r"(\d+\.\d)%", profile))) == pytest.approx(100, abs=0.5)


def test_errors_are_those_on_the_given_input(command):
    x = np.random.default_rng(0).standard_normal((40, 2, 20), np.float32)
    np.save("x.npy", x)
    sizes = ("--cell", "LSTM", "-D", "I=20", "-D", "H=23")
    found = rows(command("bench", "std", *sizes, "--input", "x.npy").out)
    assert list(found) == ["float32", "float16", "int8"]
    for precision, (time, _, largest, typical) in found.items():
        module = cellc.std.LSTM(I=20, H=23).compile(seed=0, precision=precision)
        errors = abs(module(x)[0] - module.reference(x)[0])
        expected = [errors.max(), np.sqrt(np.mean(errors**2))]
        assert time > 0 and [largest, typical] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (LOPSIDED, ("--steps", 0), "--steps must be at least 1"),
        (LOPSIDED, ("--batch", 2, "--input", "x.npy"), "cannot go with --input"),
        ("pad Edge() { axis -1: both 1 by constant(0) }", (), "not for a pad"),
    ],
)
def test_mistakes(command, text, flags, message):
    Path("a.cell").write_text(text)
    status, out, err = command("bench", "a.cell", *flags)
    assert (status, out) == (1, "") and message in err


def test_other_commands_take_a_precision(command):
    x = np.ones((3, 20), np.float32)
    np.save("x.npy", x)
    cell = ("std", "--cell", "LSTM", "-D", "I=20", "-D", "H=23", "--precision", "int8")
    assert command("run", *cell, "x.npy", "-o", "y.npy", "--seed", 0).status == 0
    expected, _ = cellc.std.LSTM(I=20, H=23).compile(seed=0, precision="int8")(x)
    np.testing.assert_array_equal(np.load("y.npy"), expected)
    assert "quantise" in command("show", *cell, "--stage", "plan").out
    assert command("build", *cell, "-o", "out", "--target", "neon+dotprod").status == 0
    assert "+dotprod" in Path("out/lstm.h").read_text()
    assert "is for C" in command("show", *cell, "--stage", "cuda").err
