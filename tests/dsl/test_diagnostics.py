"""Each mistake by its message, its place and its help."""

import pickle

import pytest
from support.cells import cell_text

import cellc

HEAD = ("input x[3]", "state h[4]", "param w[4, 3]")
TAIL = ("h' = tanh(w @ x)", "output y = h'")


def error_of(text):
    with pytest.raises(cellc.CellError) as caught:
        cellc.loads(text).Test()
    return caught.value


def marked(*lines):
    """The error of a cell whose text has a $ where the error must point."""
    text = cell_text(*lines)
    before = text[: text.index("$")]
    error = error_of(text.replace("$", ""))
    assert (error.line, error.column) == (before.count("\n") + 1, len(before) - before.rfind("\n"))
    return error


def test_the_whole_report():
    text = cell_text(
        "input x[I]",
        "state h[H]",
        "param w_hh[3*H, H]",
        "r, z, n = split(w_hh @ x, 3)",
        "h' = r * z * n",
        "output y = h'",
        arguments="I = 16, H = 32",
    )
    assert str(error_of(text)) == (
        "cannot multiply a [96, 32] matrix by a vector of 16\n"
        "  --> <text>:5:21\n"
        "   |\n"
        " 5 |     r, z, n = split(w_hh @ x, 3)\n"
        "   |                     ^^^^^^^^\n"
        "help: w_hh is declared [3*H, H] and x is [I]; h has the size that fits"
    )


@pytest.mark.parametrize(
    ("line", "message", "hint"),
    [
        ("v = x + $* 2", "unexpected `*`", "expected a value"),
        ("v = x +$", "unexpected end of line", "expected a value"),
        ("v = 2 $x", "unexpected `x`", "expected an operator"),
        ("v = tanh$(x", "this `(` is never closed", "add the missing )"),
        ("v = x$[0", "this `[` is never closed", "add the missing ]"),
        ("v = tanh(x$]", "unexpected `]`", "`)`"),
        ("v = x$)", "unexpected `)`", "the end of the line"),
        ("v = x$;", "unexpected character `;`", "ends with its line"),
        ("if true$: v = x", "unexpected `:`", "braces"),
        ("if true { v = x } $elif true { v = x }", "unexpected `elif`", "`else if`"),
        ("$// a comment", "unexpected `//`", "starts with #"),
        ("parm $b[3]", "unexpected `b`", "did you mean `param`?"),
        ("output $= x", "unexpected `=`", "`output` is a keyword"),
        ("v = h$′", "unexpected character `′` (prime)", "write a plain ' instead"),
        ("v = h$’", "right single quotation mark", "write a plain ' instead"),
        ("v = h$ʹ", "modifier letter prime", "write a plain ' instead"),
        ("v = 1 $− x", "minus sign", "write a plain - instead"),
        ("v = x $⊙ x", "circled dot", "write a plain * instead"),
        ("v = x$²", "superscript two", "** 2"),
        ("v = x$^2", "`^`", "write a plain ** instead"),
        ("v = x$\u200b", "zero width space", ""),
        ("v = $sigmod(x)", "unknown name `sigmod`", "did you mean `sigmoid`?"),
        ("v = $np.tanh(x)", "unknown name `np`", "no prefix"),
        ("v = $pow(x, 2)", "unknown name `pow`", "**"),
        ("v = $x @ w", "cannot multiply", "did you mean w @ x?"),
        ("v = x *$", "unexpected end of line", "next line inside brackets"),
        ("output $h = h", "`h` is already a state", "`output h'`"),
        ("v = $W @ x", "unknown name `W`", "did you mean `w`?"),
        ("use a = $LTSM(3, 4)", "unknown name `LTSM`", "did you mean `LSTM`?"),
        ("use a = $GRU(3, 4, use_bais = false)", "no argument `use_bais`", "`use_bias`?"),
        ("use a = $GRU(3)", "`GRU` needs a value for `H`", "it takes (I, H"),
        ("use a = $GRU", "takes a cell with its sizes", "write GRU(...)"),
        ("use a = $GRU(3, 0)", "a size must be at least 1, not 0", ""),
        ("use a = $GRU(3, 4)", "`a` has state but is never called", ""),
        ("v = $GRU(3, 4)(x)", "until it is used", "use inner = GRU(...)"),
        ("v = 2 * x + $w @ h + 1", "a [4, 3] matrix by a vector of 4", "x has the size that fits"),
        ("v = 1 + ($x * h)", "the shapes [3] and [4] do not broadcast", ""),
        ("v = $relu(x, 2)", "too many arguments for `relu`", "it takes (v)"),
        ("v = $layer_norm(x, h)", "do not broadcast", ""),
        ("v = $tanh(x, x)", "`tanh` takes one argument, not 2", ""),
        ("v = $max(0, x)", "a reduction takes an array and an axis", "maximum(a, b)"),
        ("v = $split(x, 2)", "cannot split 3 values into 2 equal parts", ""),
        ("$a, b = split(x, 3)", "cannot unpack 3 values into 2", ""),
        ("v = $concat(w, x)", "cannot concatenate [4, 3] and [3]", ""),
        ("v = $reshape(w, [5, -1])", "cannot reshape [4, 3]", ""),
        ("v = $x[3]", "index 3 is outside an axis of 3", ""),
        ("v = $w[x[0]]", "a subscript must be an integer", "int(v)"),
        ("v = $sum(x, axis = 1)", "there is no axis 1 in [3]", ""),
        ("v = $2(x)", "2 cannot be called", "to multiply, write *"),
        ("v = $delay(x, -1)", "a delay cannot be negative", ""),
        ("v = $normal(0, 1)", "belongs in the initialiser of a param", "bernoulli"),
        ("if $x[0] > 0 { v = x }", "known only at run time", "where(condition, a, b)"),
        ("param $b[4 / 2]", "must be a compile-time integer, not 2.0", "//"),
        ("param b[4] = $[1, 2]", "`b` is [4], but this value is [2]", ""),
        ("param $w[2]", "`w` is declared twice", ""),
        ("state s[3] = $x", "cannot start from a value that varies by step", ""),
        ("state $c[4]", "the state `c` is never updated", "c' = ..."),
        ("$h = w @ x", "cannot assign to the state `h`", "write `h' = ...`"),
        ("$hh' = h", "`hh` is not a state", "did you mean `h`?"),
        ("$x[0] = 1", "only a name can be assigned", "concat"),
        ("v = 2 * $h'", "`h'` is used before it is assigned", "move line 6 above"),
        ("v = x + $v", "a cycle: v needs v", "state v"),
        ("assert $x.shape[0] == 2", "`x.shape[0] == 2` does not hold", ""),
        ("$+ x", "this value is not used", "put both lines in brackets"),
        ("$tanh(x)", "this value is not used", "assign it"),
        ("$return x", "a cell does not return", "output y"),
    ],
)
def test_a_mistake_on_one_line(line, message, hint):
    error = marked(*HEAD, line, *TAIL)
    assert message in error.message
    assert hint in (error.help or "")
    assert not error.others


@pytest.mark.parametrize(
    ("lines", "message", "hint"),
    [
        ([*TAIL, "$h' = h"], "the state `h` is updated twice", "already updated on line 5"),
        (["$h' = x", TAIL[1]], "the state `h` is [4], but this value is [3]", ""),
        (["a = $b + x", "b = tanh(a)", *TAIL], "a cycle: a needs b needs a", "depend on itself"),
        (["h' = tanh($h')", TAIL[1]], "a cycle: h' needs h'", "write `h` for the previous"),
        (["v = $b", "param b[2]", *TAIL], "`b` is used before it is declared", "move line 6"),
        ([*TAIL, "output $y = h"], "the output `y` is given twice", ""),
        (["use a = GRU(3, 3)", "v = $a(a(x))", *TAIL], "can be called only once", "second"),
        (["use a = GRU(4, 4)", "v = $a(x)", "u = a.h'", *TAIL], "is [4], but this is [3]", ""),
        (["use a = GRU(3, 4)", "v = $a.h'", *TAIL], "known only after the call", "old value"),
        (["use a = GRU(3, 4)", "v = a(x)", "$a.c' = v", *TAIL], "`a` has no state `c`", ""),
        (["$h' = last(h) + w @ x", TAIL[1]], "depends on its own future", "cannot feed back"),
    ],
)
def test_a_mistake_among_lines(lines, message, hint):
    error = marked(*HEAD, *lines)
    assert message in error.message
    assert hint in (error.help or "")
    assert not error.others


@pytest.mark.parametrize(
    ("text", "message", "line", "column"),
    [
        (cell_text(*HEAD, TAIL[0]), "`Test` has no output", 1, 6),
        (cell_text(*HEAD, *TAIL) * 2, "`Test` is defined twice", 8, 6),
        (cell_text(*HEAD, *TAIL)[:-2], "this `{` is never closed", 1, 13),
        (cell_text(*HEAD, *TAIL)[:-2] + cell_text(name="B"), "this `{` is never closed", 1, 13),
        ("input x[3]\n", "unexpected `input`", 1, 1),
        ("import “other.cell”\n", "left double quotation mark", 1, 8),
        ('import "no such.cell"\n', "cannot import no such.cell", 1, 8),
    ],
)
def test_a_mistake_in_a_file(text, message, line, column):
    error = error_of(text)
    assert message in error.message
    assert (error.line, error.column) == (line, column)


def test_independent_mistakes_come_together_without_their_consequences():
    lines = ["a = sigmod(x)", "b = a + h", "c = x + h", "d = sigmod(h)", "h' = b * c", "q = 1 / 0"]
    error = error_of(cell_text(*HEAD, *lines, "output y = h'"))
    assert [each.line for each in (error, *error.others)] == [5, 7, 10]
    assert str(error).count("-->") == 3


def test_every_pasted_character_is_reported_except_in_comments():
    error = error_of(cell_text(*HEAD, "h′ = w @ x  # it’s fine", "output y = 1 − h′"))
    assert [(each.line, each.column) for each in (error, *error.others)] == [
        (5, 6),
        (6, 18),
        (6, 21),
    ]


def test_a_mistake_in_a_function_names_the_call():
    error = error_of("fn add(a, b) = a + b\n" + cell_text(*HEAD, "v = add(x, h)", *TAIL))
    assert (error.line, error.column) == (1, 16)
    assert "note: reached from <text>:6:9" in str(error)


def test_marks_line_up_after_tabs_and_wide_characters():
    shown, marks = str(error_of(cell_text(*HEAD, "状態\t= x + nothing", *TAIL))).split("\n")[3:5]
    assert marks.index("^") == shown.index("nothing") + len("状態")
    assert marks.count("^") == len("nothing")


def test_an_error_crosses_between_processes():
    error = error_of(cell_text(*HEAD, "v = sigmod(x)", "u = x + h", *TAIL))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
