"""`cellc.pad` against NumPy and PyTorch, on every kind of array, and on bad input."""

import itertools
import os
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy._core.multiarray import get_handler_name
from support.pads import MODES, NUMPY_MODES, assert_same, numpy_pad, random_array, random_case

import cellc

GRID = list(itertools.product(range(6), range(-7, 12), range(-7, 12)))
DTYPES = ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", ">f4", "S3", "M8[s]"]


@pytest.mark.parametrize("mode", MODES)
def test_small_cases_agree_with_numpy_or_are_impossible(mode):
    for n, before, after in GRID:
        x, length = np.arange(1.0, n + 1), before + n + after
        readable = n + min(before, 0) + min(after, 0) if mode == "circular" else n
        if length < 0 or (length and readable <= 0 and mode != "constant"):
            with pytest.raises(ValueError, match=r"negative length|nothing to read"):
                cellc.pad(x, (before, after), mode)
        else:
            expected = numpy_pad(x, [(before, after)], mode) if length else x[:0]
            assert_same(cellc.pad(x, (before, after), mode), expected)


@pytest.mark.parametrize("mode", MODES[:4])
def test_small_cases_agree_with_torch(mode):
    compared = 0
    for n, before, after in GRID:
        x = torch.arange(1.0, 2 * n + 1).reshape(1, 2, n)
        kept = n + min(before, 0) + min(after, 0)
        # To wrap more than is kept, PyTorch reads memory that it has not written.
        if mode == "circular" and max(before, after) > kept:
            continue
        try:
            expected = torch.nn.functional.pad(x, (before, after), mode)
        except RuntimeError:
            continue
        assert_same(cellc.pad(x, (before, after), mode, axis=-1), expected.numpy())
        compared += 1
    assert compared > 100


@pytest.mark.parametrize("mode", MODES)
def test_random_ranks_dtypes_and_strides(mode):
    generator = np.random.default_rng(1)
    for rank, dtype in itertools.product(range(1, 7), DTYPES):
        shape, widths = random_case(generator, rank, longest=[0, 300, 90, 20, 7, 4, 3][rank])
        order, steps = generator.permutation(rank), generator.choice([1, 1, -1, 2, -3], rank)
        block = random_array(generator, tuple(np.multiply(shape, abs(steps))[order]), dtype)
        strided = block.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
        expected = numpy_pad(strided, widths, mode, 1)
        value = 1 if mode == "constant" else 0
        for x in (strided, strided.copy()):
            assert_same(cellc.pad(x, widths, mode, value), expected)


@pytest.mark.parametrize("mode", MODES[:4])
def test_random_cases_agree_with_torch(mode):
    generator = np.random.default_rng(2)
    for count in [1, 2, 3] * 10 + [4, 5, 6] * (5 if mode == "constant" else 0):
        x = torch.tensor(generator.random(generator.integers(4, 7, min(count + 2, 6))))
        widths = generator.integers(-1, 4, (count, 2))
        expected = torch.nn.functional.pad(x, widths[::-1].ravel().tolist(), mode)
        assert_same(cellc.pad(x, widths, mode, axis=range(-count, 0)), expected.numpy())


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8", "c16"])
def test_rows_of_every_size_leave_their_neighbours_alone(dtype):
    generator = np.random.default_rng(3)
    for n in [*range(1, 70), 127, 128, 129, 513, 600, 40_000]:
        x = random_array(generator, (3, n), dtype)
        for mode, w in zip(itertools.cycle(MODES), [1, 2, 3, 4, 8, 9, 33, 70, 32, 1]):
            expected = np.pad(x, ((1, 0), (w, w)), NUMPY_MODES[mode])
            block = np.full((expected.shape[0], expected.shape[1] + 2), 7, dtype)
            cellc.pad(x, ((1, 0), (w, w)), mode, out=block[:, 1:-1])
            assert_same(block, np.pad(expected, ((0, 0), (1, 1)), constant_values=7))


@pytest.mark.parametrize(
    ("x", "mode", "widths", "expected"),
    [
        ([0, 1, 2, 3], "circular", (5, 2), [3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1]),
        ([1, 2], "reflect", (2, 0), [1, 2, 1, 2]),
        ([1], "reflect", (1, 1), [1, 1, 1]),
        ([1, 2, 3, 4], "reflect", (-2, 3), [3, 4, 3, 2, 1]),
        ([1, 2, 3, 4], "circular", (-1, 2), [2, 3, 4, 2, 3]),
        ([1, 2, 3, 4], "constant", (4, -4), [0, 0, 0, 0]),
        ([1, 2], "edge", 1, [1, 1, 2, 2]),
        ([1, 2], "wrap", 1, [2, 1, 2, 1]),
    ],
)
def test_known_results(x, mode, widths, expected):
    assert cellc.pad(x, widths, mode).tolist() == expected


@pytest.mark.parametrize(
    "widths",
    [2, (2,), (1, 2), ((1, 2),), [[1], [2]], [(1, 2), (3, 0)], np.array([[1, 2], [3, 0]], "i1")],
)
def test_widths_and_values_are_given_as_to_numpy(widths):
    x = np.arange(6).reshape(2, 3)
    for value in (5, (5, 6), ((5, 6), (7, 8))) * 2:
        assert_same(cellc.pad(x, widths, value=value), np.pad(x, widths, constant_values=value))


def test_axes_are_picked_by_argument_or_by_key():
    x = np.arange(24).reshape(2, 3, 4)
    expected = np.pad(x, ((3, 3), (0, 0), (1, 2)), "wrap")
    assert_same(cellc.pad(x, ((1, 2), (3, 3)), "wrap", axis=(-1, 0)), expected)
    assert_same(cellc.pad(x, {0: 3, -1: (1, 2)}, "wrap"), expected)


def test_constants_are_exact():
    assert cellc.pad([0], (1, 0), value=2**53 + 1)[0] == 2**53 + 1
    assert cellc.pad(np.zeros(1, "u8"), 1, value=(2**64 - 1, 1))[0] == 2**64 - 1
    assert cellc.pad([0j], 1, value=1 + 2j)[0] == 1 + 2j
    for value in (0, -0.0, 0.0, np.nan, -np.inf, np.float32(1), np.float32(1).view("i4")):
        assert_same(cellc.pad([1.0], 1, value=value)[0], np.float64(value))


def test_changed_arguments_are_not_taken_for_earlier_ones():
    widths, value = [[1, 1]], np.array(5)
    assert cellc.pad([1], widths, value=value).tolist() == [5, 1, 5]
    widths[0][0], value[...] = 0, 6
    assert cellc.pad([1], widths, value=value).tolist() == [1, 6]


def test_empty_axes_and_scalars():
    assert cellc.pad(np.zeros((0, 2)), 1, value=3).tolist() == [[3] * 4] * 2
    assert cellc.pad(np.zeros((0, 2)), 10**15, "reflect", axis=1).shape == (0, 2 * 10**15 + 2)
    assert_same(cellc.pad(np.float32(2), 1), np.array(2, "f4"))
    assert cellc.pad(np.ones((1,) * 64), 1, "edge", axis=(0, 63)).sum() == 9


def test_unusual_arrays_give_the_result_of_a_clean_copy():
    unaligned = np.frombuffer(bytes(range(49)), "f4", offset=1).reshape(3, 4)
    tiled = np.arange(40_000.0).reshape(200, 200).T
    half = torch.ones(2, 3, dtype=torch.float16)
    for x in (unaligned, np.broadcast_to(np.arange(4), (3, 4)), tiled, half, np.ma.ones((2, 2))):
        assert_same(cellc.pad(x, 2, "reflect"), np.pad(np.asarray(x), 2, "reflect"))


def test_fortran_order_is_kept_as_in_numpy():
    for x in (np.ones((3, 4)), np.ones((3, 4), order="F"), np.ones((3, 4))):
        assert cellc.pad(x, 1).strides == np.pad(x, 1).strides


def test_transposed_arrays_are_tiled():
    x = random_array(np.random.default_rng(5), (3, 41, 70, 50), "f4")
    for order in itertools.permutations(range(4)):
        assert_same(cellc.pad(x.transpose(order), 1, "wrap"), np.pad(x.transpose(order), 1, "wrap"))


def test_out_may_be_strided_or_overlap_the_input():
    x = np.arange(12.0).reshape(3, 4)
    expected = np.pad(x, 2, "reflect")
    for _ in range(2):  # the second time, the call is a known one
        out = np.full((8, 7), np.nan).T[::-1]
        assert cellc.pad(x, 2, "reflect", out=out) is out
        assert_same(out, expected)
        out = np.zeros((7, 8))
        out[:3, :4] = x
        assert_same(cellc.pad(out[:3, :4], 2, "reflect", out=out), expected)


@pytest.mark.parametrize("shape", [(1_400_001,), (1, 3, 200_000), (17, 80, 30, 31)])
def test_threads_give_the_same_result(shape):
    x = random_array(np.random.default_rng(4), shape, "f4")
    for mode, threads in zip(MODES, (2, 3, 4, 5, 2), strict=True):
        expected = np.pad(x, (1, 2), NUMPY_MODES[mode])
        assert_same(cellc.pad(x, (1, 2), mode, threads=threads), expected)


def test_python_threads_share_requests():
    def agrees(n):
        x = np.arange(n % 700 + 2)
        return np.array_equal(cellc.pad(x, n % 3, "wrap"), np.pad(x, n % 3, "wrap"))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(2000)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_finishes():
    x = np.ones(10**6)
    cellc.pad(x, 1, threads=2)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        os._exit(int(cellc.pad(x, 1, threads=2).sum() != 10**6))
    assert os.waitpid(child, 0)[1] == 0


def test_offsets_past_32_bits():
    block = np.zeros(2**32 + 8, np.uint8)  # untouched pages take no memory
    block[-3:] = 1, 2, 3
    assert cellc.pad(block, (3 - block.size, 2), "reflect").tolist() == [1, 2, 3, 2, 1]


def test_new_shapes_widths_and_dtypes_build_nothing(monkeypatch):
    cellc.pad([1], 1)
    monkeypatch.setenv("CC", "no-such-compiler")
    assert cellc.pad(np.ones((2, 3, 1), "c16"), 7, "symmetric").shape == (16, 17, 15)


X = np.arange(4, dtype=np.uint8)


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((X, (-3, -2)), {}, ValueError, "negative length: -1"),
        ((X, (-4, 2), "circular"), {}, ValueError, "crop all of axis 0"),
        ((X[:0], 1, "edge"), {}, ValueError, "axis 0 is empty"),
        ((X, 2**70), {}, ValueError, "too large"),
        ((X, (-(2**63), 2**63)), {}, ValueError, "too large"),
        ((X[None], 2**40, "reflect"), {}, ValueError, "too large to exist"),
        ((X, 2**50, "reflect"), {}, MemoryError, "allocate"),
        ((X, 1.5), {}, TypeError, "a width must be an integer"),
        ((X, 1.0), {}, TypeError, "a width must be an integer"),
        ((X, (True, 1)), {}, TypeError, "a width must be an integer"),
        ((X, "1"), {}, TypeError, "a width must be an integer"),
        ((X, (1, 2, 3)), {}, ValueError, "one pair"),
        ((X[None], ((1, 2), (3,))), {}, TypeError, "a width must be an integer"),
        ((X, 1, "reflct"), {}, ValueError, "did you mean `reflect`"),
        ((X, 1, print), {}, ValueError, "unknown mode"),
        ((X, 1, "reflect", 3), {}, ValueError, "takes no value"),
        ((X, 1), {"value": 256}, ValueError, "uint8 cannot hold the constant 256"),
        ((X, 1), {"value": np.int64(-1)}, ValueError, "cannot hold"),
        ((X, 1), {"value": 300.0}, ValueError, "cannot hold"),
        ((X, 1), {"value": np.nan}, ValueError, "cannot hold"),
        ((X, 1), {"value": "1"}, TypeError, "one number"),
        ((X, 1), {"axis": 1}, ValueError, "no axis 1"),
        ((X, 1), {"axis": (0, -1)}, ValueError, "twice"),
        ((X, 1), {"threads": 0}, ValueError, "threads"),
        ((X, 1), {"out": np.zeros(5, np.uint8)}, ValueError, r"expected \(6,\)"),
        ((X, 1), {"out": np.zeros(6, np.int8)}, TypeError, "uint8"),
        ((X, 1), {"out": [0] * 6}, TypeError, "NumPy array"),
        ((X, 1), {"out": np.frombuffer(bytes(6), np.uint8)}, ValueError, "read-only"),
        ((X.astype(object), 1), {}, TypeError, "fixed size"),
    ],
)
def test_bad_requests_are_explained(arguments, keywords, error, message):
    cellc.pad(X, 1)  # no error may hide behind a known call
    with pytest.raises(error, match=message):
        cellc.pad(*arguments, **keywords)


def test_known_widths_are_checked_against_each_new_shape():
    for mode, widths in (("circular", (-3, 2)), ("constant", (-4, 0)), ("circular", (2, -4))):
        cellc.pad(np.ones(9), widths, mode)
        with pytest.raises(ValueError, match=r"nothing to read|negative"):
            cellc.pad(np.ones(3), widths, mode)


@pytest.mark.parametrize("mode", MODES)
def test_borders_of_many_periods(mode):
    generator = np.random.default_rng(6)
    for rank, dtype in itertools.product([1, 2, 3] * 12, ["u1", "f4", "S3"]):
        x = random_array(generator, tuple(generator.integers(1, 5, rank)), dtype)
        widths = generator.choice([0, 1, 9, 17, 26, 40, 1000 if rank == 1 else 33], (rank, 2))
        expected = numpy_pad(x, widths.tolist(), mode)
        assert_same(cellc.pad(x, widths, mode), expected)
        out = np.empty(expected.shape[::-1], dtype).T[::-1]
        assert_same(cellc.pad(x, widths, mode, out=out), expected)


def test_a_wide_border_may_be_cropped_or_meet_a_constant():
    x = np.arange(12.0).reshape(3, 4)
    for widths in ((90, -2), (90, -50), (-50, 90), (-4, 90)):
        expected = numpy_pad(x, [(0, 0), widths], "reflect")
        assert_same(cellc.pad(x, widths, "reflect", axis=1), expected)
    mixed = cellc.loads("""pad Mixed {
        axis 0: before 2 by constant(7), after 50 by circular
        axis 1: before 60 by symmetric, after 3 by constant(9)
    }""").Mixed()
    rows = np.pad(np.pad(x, ((0, 50), (0, 0)), "wrap"), ((2, 0), (0, 0)), constant_values=7)
    columns = np.pad(rows, ((0, 0), (60, 0)), "symmetric")
    assert_same(mixed(x), np.pad(columns, ((0, 0), (0, 3)), constant_values=9))


def test_results_larger_than_the_caches():
    x = np.random.default_rng(9).integers(0, 256, (3, 4001, 3001), np.uint8)
    for mode, threads in zip(MODES, (1, 2, 1, 3, 1), strict=True):
        widths = ((0, 0), (2, 1), (5, 70))
        assert_same(
            cellc.pad(x, widths, mode, threads=threads), np.pad(x, widths, NUMPY_MODES[mode])
        )


def test_the_memory_of_large_results_is_reused_only_once_they_are_gone():
    x = np.arange(5 * 2**20)
    first = cellc.pad(x, 1)
    place, view = first.ctypes.data, first[1:-1]
    del first
    second = cellc.pad(-x, 1)
    assert_same(view, x)
    del view
    third = cellc.pad(x, (2, 0), "edge")
    assert third.ctypes.data == place and third.flags.owndata
    assert_same(third, np.pad(x, (2, 0), "edge"))
    third.resize(x.size * 2, refcheck=False)
    assert_same(third[2 : x.size + 2], x)
    assert_same(second[1:-1], -x)
    assert get_handler_name() == get_handler_name(np.ones(x.size)) == "default_allocator"


def test_no_reference_is_kept_or_lost():
    x, out, widths = np.ones(3), np.empty(5), [[1, 1]]
    cellc.pad(x, widths, value=2.5)
    before = [sys.getrefcount(item) for item in (x, out, widths)]
    for _ in range(3):
        made = weakref.ref(cellc.pad(x, widths, value=2.5))
        assert made() is None and cellc.pad(x, widths, "edge", out=out) is out
        with pytest.raises(ValueError, match="expected"):
            cellc.pad(x, 2, out=out)
    assert [sys.getrefcount(item) for item in (x, out, widths)] == before


@pytest.mark.parametrize("mode", MODES)
def test_many_small_arrays_leave_their_neighbours_alone(mode):
    generator = np.random.default_rng(7)
    for rank, dtype in itertools.product([1, 2, 3] * 8, ["u1", "u2", "S3", "f4", "f8", "c16"]):
        slab = generator.integers(2, [12, 9, 5][rank - 1], rank)
        widths = [(0, 0), *generator.integers([-1, 0], 4, (rank, 2)).tolist()]
        x = random_array(
            generator, (generator.integers(300, 303) + 9000 // slab.prod(), *slab), dtype
        )
        value = 77 if mode == "constant" else 0
        expected = numpy_pad(x, widths, mode, value)
        block = np.ones((len(x) + 2, *expected.shape[1:]), dtype)
        cellc.pad(x, widths, mode, value, out=block[1:-1])
        assert_same(block, np.pad(expected, [(1, 1)] + [(0, 0)] * rank, constant_values=1))


def test_many_small_arrays_with_their_own_borders_on_threads():
    framed = cellc.loads("""
        fn every_other(i, n) = 2 * i % n
        pad Framed {
            axis -1: before 2 by constant(7), after 3 by every_other
            axis -2: both 1 by constant(9)
        }
    """).Framed()
    x = random_array(np.random.default_rng(8), (101, 103, 5, 6), "f4")
    rows = np.pad(x[..., [*range(6), 0, 2, 4]], [(0, 0)] * 3 + [(2, 0)], constant_values=7)
    expected = np.pad(rows, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=9)
    assert_same(framed(x, threads=3), expected)
