"""Ctrl-C stops a long call."""

import signal
import threading
import time

import numpy as np
import pytest

import cellc


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background jobs start with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_call_of_minutes_stops_at_once_and_the_module_still_works(threads):
    cell = cellc.loads("""
        cell Summary() {
            input x[1]
            use rnn = LSTM(1, 64)
            output y = last(rnn(x))
        }
    """).Summary()
    rnn = cell.compile(seed=0, threads=threads)
    endless = np.broadcast_to(np.float32(1), (10**8, 4, 1))
    expected = rnn(endless[:9])[0]
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        rnn(endless)
    assert time.monotonic() - start < 20
    np.testing.assert_array_equal(rnn(endless[:9])[0], expected)


@pytest.mark.parametrize(("mode", "threads"), [("constant", 1), ("edge", 2), ("wrap", 1)])
def test_a_pad_of_minutes_stops_at_once(mode, threads):
    x = np.ones((2, 1000), np.uint8)
    out = np.lib.stride_tricks.as_strided(np.empty(1000, np.uint8), (10**11 + 2, 1000), (0, 1))
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        cellc.pad(x, (0, 10**11), mode, axis=0, out=out, threads=threads)
    assert time.monotonic() - start < 20
