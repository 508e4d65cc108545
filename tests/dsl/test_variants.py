import numpy as np
import pytest
from support.interpreted import interpreted

import cellc

SUM = "cell Sum() { input x[1]\n state s[1]\n s' = s + x\n output y = s' }\n"
X = np.array([[1.0], [2.0], [4.0]])


def run(body):
    return interpreted(cellc.loads(f"{SUM}cell Outer() {{ input x[1]\n{body} }}").Outer(), X)


def test_backward_runs_from_the_end():
    y, state = run("use total = backward(Sum())\n output y = total(x)")
    assert y.ravel().tolist() == [7, 6, 4]
    assert state["total.s"] == 7


def test_stateless_takes_and_gives_the_state_as_often_as_asked():
    y, state = run("use add = stateless(Sum())\n y, s = add(x, x)\n output z = add(x, s)[1]")
    assert y.ravel().tolist() == [3, 6, 12]
    assert state == {}


def test_a_call_sets_where_an_instance_starts():
    y, _ = run("use total = Sum()\n output y = total(x, initial_s = 10)")
    assert y.ravel().tolist() == [11, 13, 17]


def test_last_takes_a_direction():
    body = "use t = backward(Sum())\n v = t(x)\n output a, b = last(v, reverse = false), last(v)"
    (at_end, at_start), _ = run(body)
    assert (at_end, at_start) == (4, 7)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("use t = Sum()\n output y = t(x, initial_s = x)", "varies by step"),
        ("use t = stateless(backward(Sum()))\n output y = x", "needs whole sequences"),
        ("use t = backward(3)\n output y = x", "takes a cell"),
    ],
)
def test_mistakes(body, message):
    with pytest.raises(cellc.CellError, match=message):
        run(body)
