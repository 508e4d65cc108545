"""Compares the results of several implementations, then times them in interleaved rounds."""

import gc
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .cases import PEERS, Result

TOLERANCE = 1e-3  # of an array's largest value; float32 rounding grows along a sequence
ROUND_SECONDS = 0.01
SPIN_SECONDS = 0.01  # for which an entrant's idle threads may keep the CPUs busy
HOPELESS = 3  # a peer this many times slower than the best one sits out the later rounds
CACHING_PEERS = ("torch.compile", "jax")


@dataclass(frozen=True)
class Runner:
    """`call` is what is timed; `arrays` turns its result into what is compared, by name."""

    call: Callable[[], Any]
    arrays: Callable[[Any], dict[str, Any]] = lambda result: {"y": result[0]}

    def answer(self):
        return {name: np.asarray(v).copy() for name, v in self.arrays(self.call()).items()}


class Disagreement(Exception):
    """A peer's result is not ours, so their times mean nothing."""


def contest(ours, peers, options, flops=None, outliers=0.0, tolerance=TOLERANCE, rounds=11):
    """Times `ours` against `peers`.

    `peers` maps a name to a function that returns runners, one for each sensible way to call that
    peer; its time is the best of them. `outliers` is the share of values that may differ.
    """
    if options.rehearsal:  # what the other peers build is not kept
        peers = {name: build for name, build in peers.items() if name in CACHING_PEERS}
    entrants = [
        (name, runner)
        for name, build in peers.items()
        if name in options.peers or name not in PEERS
        for runner in build()
    ]
    expected = ours.answer()
    for name, runner in entrants:
        compare(name, expected, runner.answer(), outliers, tolerance)
    if options.rehearsal:
        return None
    calls = [ours.call, *(runner.call for _, runner in entrants)]
    pause = SPIN_SECONDS if options.threads > 1 else 0
    our_seconds, *seconds = fastest_rounds(
        calls, min(rounds, 5) if options.quick else rounds, pause
    )
    times = {}
    for (name, _), taken in zip(entrants, seconds, strict=True):
        times[name] = min(taken, times.get(name, math.inf))
    return Result(our_seconds, times, flops)


def compare(peer, expected, actual, outliers, tolerance=TOLERANCE):
    for name, ours in expected.items():
        theirs = actual[name]
        if theirs.shape != ours.shape:
            raise Disagreement(f"{name} is {theirs.shape} from {peer}, {ours.shape} from cellc")
        error = np.abs(ours - theirs)
        if np.mean(~(error <= tolerance * np.abs(theirs).max())) > outliers:
            raise Disagreement(f"{name} from {peer} differs by {error.max():.2g}")


def _seconds_per_call(call, count):
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def fastest_rounds(calls, rounds, pause=0):
    """Each call's time in its best round: other work on the machine only ever adds time."""
    best = [_seconds_per_call(call, 1) for call in calls]
    gc.disable()
    try:
        for number in range(rounds):
            best_peer = min(best[1:], default=math.inf)
            for index, call in enumerate(calls):
                if index and number >= 2 and best[index] > HOPELESS * best_peer:
                    continue
                if pause:
                    time.sleep(pause)
                count = math.ceil(ROUND_SECONDS / best[index])
                if count > 1:
                    call()  # the entrant before this one has emptied the caches
                best[index] = min(best[index], _seconds_per_call(call, count))
    finally:
        gc.enable()
    return best
