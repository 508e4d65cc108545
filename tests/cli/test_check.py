"""`check` finds the mistakes that hold for all sizes, and claims no others."""

from pathlib import Path

import pytest
from support.cells import cell_text


@pytest.fixture
def check(command):
    def run(arguments, *lines, options=(), definitions=""):
        Path("a.cell").write_text(cell_text(*lines, arguments=arguments) + definitions)
        return command("check", "a.cell", *options)

    return run


def test_the_standard_library_has_no_mistake(command):
    status, out, err = command("check", "std")
    assert status == 0 and "error" not in err
    assert "ok: LSTM(I=24, H=36" in out and "(assuming I = 24, H = 36)" in out


def test_one_size_in_place_of_another_shows(check):
    lines = ("input x[I]", "state h[H]", "param w[H, H]", "h' = w @ x", "output y = h'")
    status, out, err = check("I, H", *lines)
    assert (status, out) == (1, "")
    assert "error: cannot multiply a [36, 36] matrix by a vector of 24\n  --> a.cell:5:10" in err
    assert "note: assuming I = 24, H = 36" in err
    assert check("I, H", *lines, options=["-D", "I=8", "-D", "H=I"]).status == 0
    assert check("I, H", "assert I == H", *lines).status == 0


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ("I", ["output y = split(x, 7)[0]"]),
        ("I", ["output y = x[300]"]),
        ("I", ["param w[I // 100]", "output y = w"]),
        ("I, heads", ["assert I % heads == 0", "output y = reshape(x, [heads, -1])"]),
        ("I, H, k", ["param a[H // k, k], b[H]", "output y = reshape(a, [-1]) + b"]),
        ("I, K", ["output y = windows(x, K)"]),
        ("I, n", ["use a = stack(GRU(I, I), layers = n)", "output y = a(x)"]),
        ("I, flag, p", ["output y = dropout(x, p) if flag else x"]),
        ("", ["output y = x"]),
    ],
)
def test_suitable_samples_are_found(check, arguments, lines):
    status, out, err = check(arguments, "input x[I]", *lines)
    assert (status, err) == (0, "")
    assert "assuming I = " in out


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ("I", ["output y = split(x, 13)[0]"]),
        ("I", ['assert I == 5, "five"', "output y = x"]),
        ("I, R, C", ["output y = reshape(x, [R, C + 7])"]),
        ("I, act", ["output y = act(x)"]),
        ("I, act", ["use a = RNN(I, I, act)", "output y = a(x)"]),
        ("I, inner", ["use a = inner", "output y = a(x)"]),
        ("I, p", ["use a = stack(GRU(I, I), 2, dropout = p)", "output y = a(x)"]),
        ("I, sizes", ["for n in sizes { x = x * n }", "output y = x"]),
        ("I, table", ["output y = table @ x"]),
        ("I, kind", ['if kind == "a" { output y = x }']),
    ],
)
def test_what_cannot_be_checked_is_no_error(check, arguments, lines):
    status, out, err = check(arguments, "input x[I]", *lines)
    assert (status, out) == (0, "")
    assert err.startswith("warning: `Test` could not be checked in full") and "-D I=" in err


def test_every_mistake_of_a_file_is_reported_once(check):
    others = "fn unused(v) = v * gian\n" + cell_text(
        "input x[2]", "use a = Test(2)", "output y = a(x)", name="Outer"
    )
    lines = ("input x[I]", "if false { x = sigmod(x) }", "output y = tan(x)")
    status, _, err = check("I", *lines, definitions=others)
    assert status == 1
    assert [line for line in err.split("\n") if line.startswith("error")] == [
        f"error: unknown name `{name}`" for name in ("sigmod", "tan", "gian")
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["state h[I]", "output y = h"], "never updated"),
        (["use a = Test(I)", "output y = a(x)"], "calls deep"),
        (["for k in range(10 ** 9) { }", "output y = x"], "steps to unroll"),
        (["if training { x = x + zeros(7) }", "output y = x"], "do not broadcast"),
        (["a, b = split(x, 3)", "output y = a"], "cannot unpack 3 values into 2"),
    ],
)
def test_mistakes_that_no_size_cures(check, lines, message):
    status, _, err = check("I", "input x[I]", *lines)
    assert status == 1 and message in err


def test_given_sizes_are_held_to_assertions(check):
    status, _, err = check("I", "assert I > 4", "input x[I]", "output y = x", options=["-DI=3"])
    assert status == 1 and "here I = 3" in err
