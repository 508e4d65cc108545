"""Oracles and random cases for pads."""

import numpy as np

NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
    "symmetric": "symmetric",
}
MODES = tuple(NUMPY_MODES)

PADS = """
fn skip(i, n) = 3 * i % n
fn shuffle(i, n) = (i * i + abs(i) // 2 - sign(i)) % n
fn nearest_even(i, n) = where(i <= 0, 0, (n - 1) // 2 * 2) if n != 3 else int(i == -1) - -i % -1
fn inner(i, n, start, stop) = where(i % 3 == 0, start, stop - 1 - (i // -2) % (stop - start))
fn beyond(i, n) = i - n

pad Globe(w) {
    axis -2: both w by replicate
    axis -1: both w by circular
}
pad ToMultiple(m) { axis -1: after -n % m by reflect }
pad Framed(K) { axis 0: before K - 1 by constant(0), after 2 by symmetric }
pad Sides(border, a, b) { axis -1: before a by border, after b by border }
pad Corners {
    axis 1: before 1 by constant(1), after 2 by constant(2)
    axis 0: before 2 by constant(3), after 1 by reflect
}
"""


def numpy_pad(x, widths, mode, value=0):
    """`np.pad` with negative widths: circular crops first, and the others last."""
    for axis, (before, after) in enumerate(widths):
        grow = [(0, 0)] * x.ndim
        grow[axis] = (max(before, 0), max(after, 0))
        if mode == "circular":
            x = _crop(x, axis, before, after)
        x = np.pad(
            x, grow, NUMPY_MODES[mode], **{"constant_values": value} if mode == MODES[0] else {}
        )
        if mode != "circular":
            x = _crop(x, axis, before, after)
    return x


def _crop(x, axis, before, after):
    return x.take(range(max(-before, 0), x.shape[axis] + min(after, 0)), axis)


def random_case(generator, rank, longest=6):
    """A shape and widths that every mode can pad."""
    shape = tuple(int(n) for n in generator.integers(1, longest + 1, rank))
    widths = []
    for n in shape:
        pair = [int(w) for w in generator.integers(-((n - 1) // 2), longest + 2, 2)]
        widths.append(tuple(pair) if generator.random() < 0.7 else (0, 0))
    return shape, tuple(widths)


def random_array(generator, shape, dtype):
    """Random bits, so that every byte of an element matters."""
    dtype = np.dtype(dtype)
    top = 2 if dtype.kind == "b" else 256
    return generator.integers(0, top, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def summed_back(pad, dy, shape):
    """The adjoint from the forward pad alone: each position's gradient goes to what it read."""
    size = int(np.prod(shape))
    read = pad(np.arange(10, 10 + size).reshape(shape)).ravel()  # constants are below 10
    return np.bincount(read, dy.ravel(), 10 + size)[10:].reshape(shape)
