"""Cells that several tests share, so that each is built once."""

import numpy as np
from support.cells import make_cell

import cellc

GRU = cellc.std.GRU(I=5, H=11)
DEEP = cellc.stack(cellc.std.LSTM(I=5, H=9), layers=3, bidirectional=True)

# Several inputs and outputs, a table, givens with and without a default, a learned start, delays.
MIXED = make_cell(
    "input x[2, 3], token: int",
    "given gain[1], shift[4] = 0.5",
    "param start[4] = normal(0, 1), w[4, 6]",
    "state h[4] = start + gain, count: int",
    "use table = Embedding(5, 4)",
    "h' = tanh(w @ reshape(delay(x, 2), [6]) + gain * h + table(token)) + shift",
    "count' = count + token",
    "output y = h'",
    "output echo = delay(x, 10) + x",
    "output total = count'",
)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)
