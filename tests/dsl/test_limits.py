"""Input past a limit is refused, and long but honest input works."""

import numpy as np
import pytest
from support.cells import cell_text, make_cell
from support.interpreted import interpreted

import cellc

DOUBLING = cell_text(
    "input x[2]",
    "if n { use a = Tree(n - 1)\n use b = Tree(n - 1)\n x = a(x) + b(x) }",
    "output y = x",
    name="Tree",
    arguments="n",
)
ENDLESS = cell_text("input x[2]", "use a = Loop()", "output y = a(x)", name="Loop")
BRACKETED = f"fn deep(v, n) = {'1 + (' * 50}deep(v, n - 1) if n else v{')' * 50}\n"

PAST_A_LIMIT = {
    "a billion rounds": ("for k in range(10 ** 9) { x = x + 1 }", "", "steps to unroll"),
    "nested loops": ("for j in range(9999) { for k in range(9999) { } }", "", "steps to unroll"),
    "a recursive fn": ("x = f(x)", "fn f(v) = f(v)", "calls deep"),
    "a recursive default": ("x = f()", "fn f(v = f()) = v", "calls deep"),
    "a doubling fn": ("x = f(x, 30)", "fn f(v, n) = f(v, n-1) + f(v, n-1) if n else v", "unroll"),
    "a recursive use": ("use a = Loop()", ENDLESS, "calls deep"),
    "a doubling use": ("use a = Tree(30)", DOUBLING, "steps to unroll"),
    "calls inside brackets": ("x = deep(x, 25)", BRACKETED, "nested too deeply"),
    "a huge size": ("use a = LSTM(2, 10 ** 12)", "", "elements"),
    "a huge product": ("v = outer(zeros(10 ** 9), zeros(10 ** 9))", "", "elements"),
    "a huge empty shape": ("v = reshape(x[:0], [0, 10 ** 18, 10 ** 18])", "", "elements"),
    "a huge delay": ("v = delay(x, 10 ** 15)", "", "elements"),
    "a huge constant": ("v = arange(10 ** 10)", "", "a constant may have at most"),
    "many constants": ("for k in range(999) { v = sum(arange(2 ** 22)) }", "", "steps to unroll"),
    "a huge subscript": ("v = x[arange(2 ** 22) % 2]", "", "steps to unroll"),
    "a million layers": ("use a = stack(GRU(2, 2), layers = 10 ** 6)", "", "steps to unroll"),
    "a tower of powers": ("v = 9 ** 9 ** 9", "", "too large"),
    "repeated squares": ("n = 3\n for k in range(99) { n *= n }", "", "64 bits"),
    "a long number": ("v = " + "9" * 9999, "", "64 bits"),
    "doubling lists": ("a = 1\n for k in range(99) { a = [a, a] }", "", "lists are nested"),
    "many axes": ("v = x[" + "None, " * 5000 + "]", "", "at most 4 axes"),
    "deep brackets": ("v = " + "(" * 50_000 + "x" + ")" * 50_000, "", "levels deep"),
    "deep blocks": ("if true { " * 5000 + "}" * 5000, "", "levels deep"),
    "deep calls": ("v = x" + "[:]" * 1000, "", "levels deep"),
    "many signs": ("v = " + "-" * 150_000 + "x", "", "this statement has more than"),
    "a long file": ("", "# a comment\n" * 10**6, "longer than 200,000 characters"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_refused(case):
    line, definitions, message = PAST_A_LIMIT[case]
    with pytest.raises(cellc.CellError, match=message) as caught:
        make_cell("input x[2]", line, "output y = x", definitions=definitions)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize(
    ("lines", "factor"),
    [
        (["v = " + " + ".join(["x"] * 3000)], 3000),
        (["v = x", *["v = v + x"] * 2000], 2001),
        (["v = x", "for k in range(10000) { v = v + x }"], 10001),
        (["v = " + "(" * 50 + "x" + " + x)" * 50], 51),
        ([f"v = x * sum({list(range(2000))})"], 1999000),
        (
            [
                "v = 0",
                "for row in concat(split(x * ones([500, 1]), 500, 0), axis = 0) { v += row }",
            ],
            500,
        ),
        (["k = arange(1024)", "v = x * sum(cos(0 * outer(k, k)), axis = None)"], 1024**2),
    ],
    ids=["sum", "lines", "loop", "brackets", "list", "concat", "table"],
)
def test_long_but_honest(lines, factor):
    cell = make_cell("input x[2]", *lines, "output y = v")
    np.testing.assert_array_equal(
        interpreted(cell, np.array([[1.0, -2.0]]))[0], [[factor, -2 * factor]]
    )


def test_a_deep_and_wide_stack():
    cell = cellc.stack(cellc.std.LSTM(4096, 4096), layers=100, bidirectional=True)
    assert cell.weight_shapes["weight_ih_l99_reverse"] == (4 * 4096, 2 * 4096)
