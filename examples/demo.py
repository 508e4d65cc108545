"""From equations to running C: write a cell, compile it, check it and time it."""

import time

import numpy as np

import cellc

EQUATIONS = """
cell MinimalGatedUnit(I, H) {
    input x[I]
    state h[H]
    param w_f[H, I + H], b_f[H], w_h[H, I + H], b_h[H]

    f = sigmoid(w_f @ concat(x, h) + b_f)
    h' = (1 - f) * h + f * tanh(w_h @ concat(x, f * h) + b_h)
    output y = h'
}
"""
STEPS = 10_000


def timed(function, *args, **keywords):
    start = time.perf_counter()
    return function(*args, **keywords), time.perf_counter() - start


def main():
    print(EQUATIONS)
    cell = cellc.loads(EQUATIONS).MinimalGatedUnit(I=8, H=32)
    rnn, seconds = timed(cell.compile, seed=0)
    print(f"{rnn}\nready in {seconds:.2f} s")

    x = np.random.default_rng(0).normal(size=(STEPS, 8)).astype(np.float32)
    rnn(x)  # the first call of a shape also checks it
    (y, _), seconds = timed(rnn, x)
    print(f"{STEPS:,} steps in {seconds * 1e3:.2f} ms: {seconds / STEPS * 1e9:.0f} ns a step")

    expected, _ = rnn.reference(x)
    print(f"largest difference from the float64 interpreter: {np.abs(y - expected).max():.1e}")
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5)


if __name__ == "__main__":
    main()
