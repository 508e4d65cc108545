"""An integer that is too large for its type is exact or an error, and never silently rounded."""

import numpy as np
import pytest
from support.cells import make_cell

import cellc

TOO_LARGE = "an integer outside"
HASH = ("input token: int", "output y = token * 40503 % 65521")


def test_a_hash_fails_in_float32_and_is_exact_in_float64():
    cell, tokens = make_cell(*HASH), np.array([3, 414, 50_001, 2**24])
    single = cell.compile()
    np.testing.assert_array_equal(single(tokens[:2])[0], tokens[:2] * 40503 % 65521)
    with pytest.raises(ValueError, match=TOO_LARGE):
        single(tokens[:3])
    np.testing.assert_array_equal(cell.compile(dtype="float64")(tokens)[0], tokens * 40503 % 65521)


def test_a_counter_fails_where_it_would_stick():
    lines = ("input x", "state t: int", "t' = t + 1", "output y = x * (t' * t')")
    module, start = make_cell(*lines).compile(), {"t": 2**24 - 4}
    y, state = module(np.ones(3), state=start)
    assert state["t"] == 2**24 - 1
    np.testing.assert_allclose(y, 2.0**48, rtol=1e-6)  # used as a real, a product may round
    with pytest.raises(ValueError, match=TOO_LARGE):
        module(np.ones(9), state=start)


@pytest.mark.parametrize(
    "value",
    ["(v * 4097 - v * 4096)[10]", "sum(v * 4097)", "(v ** 2 % 7)[10]", "max(v * 4097 == v * 4099)"],
)
def test_every_element_is_checked_and_no_padded_step(value):
    module = make_cell("input v[11]: int", f"output y = 1.0 * {value}").compile()
    v = np.ones((2, 1, 11), int)
    v[1, 0, 10] = 4097
    np.testing.assert_array_equal(module(v, lengths=[1])[0], module.reference(v, lengths=[1])[0])
    with pytest.raises(ValueError, match=TOO_LARGE):
        module(v)


def test_a_constant_that_would_round_is_refused():
    with pytest.raises(ValueError, match="float32 cannot hold the integer 16777259"):
        make_cell("input token: int", "output y = token % 16777259").compile()


def test_small_integers_cost_no_check():
    def is_checked(cell):
        return "= v_checked_integer(" in cell.compile(seed=0).source

    assert is_checked(make_cell(*HASH))
    assert not is_checked(make_cell("input x[9]", "output y = sum(1 - (x > 0)) + argmax(x) % 2"))
    assert not is_checked(cellc.std.Embedding(V=4, E=3))
