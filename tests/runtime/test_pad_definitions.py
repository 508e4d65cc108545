"""Pads that are written in the language: called on arrays, differentiated, and inside cells."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from support.interpreted import interpreted
from support.pads import MODES, PADS, assert_same, numpy_pad, random_case, summed_back

import cellc

pads = cellc.loads(PADS)
X = np.arange(1.0, 25).reshape(2, 3, 4)


def test_each_axis_and_side_has_its_own_border():
    rows = np.pad(X, ((0, 0), (2, 2), (0, 0)), "edge")
    assert_same(pads.Globe(w=2)(X), np.pad(rows, ((0, 0), (0, 0), (2, 2)), "wrap"))
    assert pads.Framed(3)([1, 2, 3]).tolist() == [0, 0, 1, 2, 3, 3, 2]


def test_a_later_line_pads_the_borders_of_an_earlier_one():
    assert pads.Corners()([[8], [9]]).tolist() == [
        [3, 3, 3, 3],
        [3, 3, 3, 3],
        [1, 8, 2, 2],
        [1, 9, 2, 2],
        [1, 8, 2, 2],
    ]


def test_widths_follow_the_length():
    pad = pads.ToMultiple(4)
    for n in [*range(10), 5]:
        assert_same(pad(np.arange(n)), np.pad(np.arange(n), (0, -n % 4), "reflect"))
    assert pad.output_shape((3, 5)) == (3, 8)


def test_users_borders_serve_every_length():
    for before, after in ((3, 40), (-1, 2), (5, -1)):
        pad = pads.Sides("shuffle", before, after)
        for n in (2, 7, 30, 7):
            i = np.arange(-before, n + after)
            read = np.where((i >= 0) & (i < n), i, (i * i + abs(i) // 2 - np.sign(i)) % n)
            assert_same(pad(np.arange(2 * n).reshape(2, n)), np.stack([read, read + n]))


def test_a_border_may_branch_index_lists_and_use_reals():
    text = """
    fn odd(i, n) {
        if i < 0 { return [2, 0][i % 2] }
        return floor(n / 2)
    }
    pad P { axis 0: both 2 by odd }
    """
    assert cellc.loads(text).P()([5, 6, 7]).tolist() == [7, 5, 5, 6, 7, 6, 6]


def test_a_file_may_replace_a_standard_border():
    own = cellc.loads("fn reflect(i, n) = 0\npad P { axis 0: after 2 by reflect }")
    assert own.P()([5, 6, 7]).tolist() == [5, 6, 7, 5, 5]


def test_a_border_that_reads_outside_names_the_position_and_writes_nothing():
    out = np.zeros(9)
    with pytest.raises(cellc.CellError, match="index 4 at position 8") as caught:
        pads.Sides("beyond", 0, 5)(np.ones(4), out=out)
    assert isinstance(caught.value, ValueError)
    assert "fn beyond" in str(caught.value)
    assert not out.any()


def test_a_users_border_is_not_evaluated_for_an_impossible_or_empty_result():
    with pytest.raises(MemoryError):
        pads.Sides("skip", 2**50, 0)(np.ones(4))
    assert pads.Sides("skip", 2**50, 0)(np.ones((0, 4))).shape == (0, 2**50 + 4)


def test_a_constant_in_a_file_is_exact():
    big = cellc.loads("pad P { axis 0: before 1 by constant(9007199254740993) }")
    assert big.P()([0])[0] == 2**53 + 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("axis 3: both 1 by reflect", "no axis 3"),
        ("axis 0: both 1 by reflect\naxis -3: both 1 by reflect", "axis 0 is padded twice"),
        ("axis 0: both 1 by reflect, after 1 by reflect", "side is padded twice"),
        ("axis 0: left 1 by reflect", "`before`, `after` or `both`"),
        ("axis 0: both n / 2 by reflect", "a width must be"),
        ("axis 0: both 1 by relu", "is no border"),
        ("axis 0: both 1 by constant", "is no border"),
        ("axis 0: both -n by reflect", "negative length"),
    ],
)
def test_mistakes_point_at_their_line(line, message):
    with pytest.raises(cellc.CellError, match=message) as caught:
        cellc.loads(f"pad P {{\n{line}\n}}").P()(X)
    assert caught.value.line == 2 + line.count("\n")


def test_pads_survive_copying():
    for pad in (pads.Globe(1), pads.Sides("skip", 1, 2), cellc.Pad.of(1, "reflect")):
        expected = pad(X)
        for twin in (copy.deepcopy(pad), pickle.loads(pickle.dumps(pad))):
            assert_same(twin(X), expected)


def test_the_gradient_of_a_cropped_reflection():
    y, pull = cellc.Pad.of((-1, 1), "reflect").vjp([1.0, 2, 3])
    assert (y.tolist(), pull(np.ones(3)).tolist()) == ([2, 3, 2], [0, 2, 1])


@pytest.mark.parametrize("mode", MODES)
def test_the_adjoint_sums_what_each_element_gave(mode):
    generator = np.random.default_rng(0)
    for rank, dtype in itertools.product([1, 2, 3, 4, 5] * 3, ["f2", "f4", "f8", ">f8", "c8"]):
        shape, widths = random_case(generator, rank, longest=[0, 90, 20, 6, 4, 3][rank])
        pad = cellc.Pad.of(widths, mode)
        dy = generator.integers(-3, 4, pad.output_shape(shape)[::-1]).T
        unit = 1 + 2j if dtype == "c8" else 1
        dx = pad.adjoint((dy * unit).astype(dtype), shape)
        assert dx.dtype == np.dtype(dtype).newbyteorder("=")
        np.testing.assert_array_equal(dx, summed_back(pad, dy, shape) * unit)


@pytest.mark.parametrize("mode", MODES[:4])
def test_the_adjoint_agrees_with_torch(mode):
    x = torch.tensor(X[None], requires_grad=True)
    y = torch.nn.functional.pad(x, (3, 1, 0, 2), mode)
    dy = torch.randn(y.shape, dtype=y.dtype, generator=torch.Generator().manual_seed(0))
    _, pull = cellc.Pad.of(((0, 2), (3, 1)), mode, axis=(2, 3)).vjp(x)
    np.testing.assert_allclose(pull(dy), torch.autograd.grad(y, x, dy)[0], atol=1e-12)


def test_the_adjoint_of_defined_pads_and_of_nothing():
    generator = np.random.default_rng(1)
    nothing_kept = [cellc.Pad.of(w, axis=-1) for w in ((4, -4), (-7, 5), (-2, -2))]
    for pad in (pads.Corners(), pads.Sides("inner", -1, 9), pads.ToMultiple(7), *nothing_kept):
        dy = generator.integers(-3, 4, pad.output_shape(X.shape))
        np.testing.assert_array_equal(pad.vjp(X)[1](dy), summed_back(pad, dy, X.shape))
    assert cellc.Pad.of(1).adjoint([1.0, 2.0], (0,)).shape == (0,)


def test_the_adjoint_has_the_same_bits_on_any_number_of_threads():
    for widths in (((0, 0), (9, 9), (9, 9)), ((9, 9), (0, 0), (9, 9)), ((9, 9), (9, 9), (0, 0)), 9):
        pad = cellc.Pad.of(widths, "replicate")
        dy = np.random.default_rng(2).standard_normal(pad.output_shape((77, 150, 121)), "f4")
        one, *others = (pad.adjoint(dy, (77, 150, 121), threads=count) for count in (1, 2, 5))
        for other in others:
            assert_same(other, one)


def test_a_gradient_of_another_shape_is_refused():
    y, pull = pads.Globe(1).vjp(X)
    pull(y)
    with pytest.raises(ValueError, match=r"\(2, 5, 6\)"):
        pull(X)


CELL = """
cell Padded(inner, R, C) {
    input x[R, C]
    output y = inner(x)
}
"""


@pytest.mark.parametrize("mode", MODES)
def test_pads_inside_a_cell(mode):
    border = "constant(5)" if mode == "constant" else mode
    line = f"before {{}} by {border}, after {{}} by {border}"
    for widths in (((1, 7), (9, 2)), ((-1, 2), (3, -2))):
        lines = "\n".join(f"axis {k}: {line.format(*pair)}" for k, pair in enumerate(widths))
        own = cellc.loads(f"pad P {{\n{lines}\n}}{CELL}")
        y, _ = interpreted(own.Padded(own.P(), 3, 4), X[:, None], weights={})
        assert_same(y[:, 0], numpy_pad(X, ((0, 0), *widths), mode, 5))


def test_pads_inside_a_compiled_cell_agree_with_the_same_pads_on_arrays():
    calls = ["Globe(5)", "Corners()", "ToMultiple(3)", "Framed(4)", "Sides(shuffle, -1, 21)"]
    outputs = "\n".join(f"output y{k} = {call}(2 * x)" for k, call in enumerate(calls))
    own = cellc.loads(f"{PADS}cell All {{\ninput x[3, 4]\n{outputs}\n}}")
    results, _ = own.All().compile()(X)
    whole = [own.Globe(5), own.Corners(), own.ToMultiple(3), own.Framed(4)]
    for y, pad in zip(results, [*whole, own.Sides("shuffle", -1, 21)], strict=True):
        np.testing.assert_array_equal(y, [pad(2 * x) for x in X])
