"""`cellc.pad` against NumPy and PyTorch, and against a plain copy of the result."""

import random
from functools import partial

import numpy as np
import torch

import cellc

from .cases import FRESH_SHAPES, Case, Target, normal
from .contest import Runner, contest

NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
    "symmetric": "symmetric",
}
# The shape, and the widths of its last axes. The first three are the quick ones.
ARRAYS = [
    ((1, 576), ((0, 64),)),
    ((16, 64, 32, 32), ((1, 1), (1, 1))),
    ((4, 3, 1024, 1024), ((8, 8), (8, 8))),
    ((1, 16000), ((200, 200),)),
    ((32, 80, 300), ((2, 2),)),
    ((1, 3, 224, 224), ((3, 3), (3, 3))),
    ((32, 256, 7, 7), ((1, 1), (1, 1))),
    ((8, 56, 56, 20), ((1, 1), (1, 1), (0, 0))),
    ((2, 8, 40, 40, 40), ((2, 2), (2, 2), (2, 2))),
]


def _runner(call):
    return Runner(call, lambda y: {"y": y})


def _torch_runners(x, widths, mode):
    tensor, flat = torch.from_numpy(x), [w for pair in reversed(widths) for w in pair]
    return [_runner(lambda: torch.nn.functional.pad(tensor, flat, mode))]


@torch.inference_mode()
def measure(shape, last_widths, mode, against_copy, options):
    x, threads = normal(*shape), options.threads
    widths = ((0, 0),) * (len(shape) - len(last_widths)) + last_widths
    ours = _runner(lambda: cellc.pad(x, widths, mode, threads=threads))
    numpy_pad = partial(np.pad, x, widths, NUMPY_MODES[mode])
    if against_copy:
        return contest(ours, {"copy": lambda: [_runner(numpy_pad().copy)]}, options)
    peers = {"numpy": lambda: [_runner(numpy_pad)]}
    if mode != "symmetric":  # PyTorch has none
        peers["torch"] = partial(_torch_runners, x, last_widths, mode)
    return contest(ours, peers, options)


def _fresh_arrays(seed):
    draw = random.Random(seed)
    for _ in range(0 if seed is None else FRESH_SHAPES):
        padded = [draw.randint(9, 300) for _ in range(draw.randint(1, 2))]
        shape = (draw.randint(2, 13), draw.randint(3, 10), *padded)
        yield shape, tuple((draw.randint(0, 8), draw.randint(1, 8)) for _ in padded)


def cases(options):
    return [
        Case(
            f"{mode} {'×'.join(map(str, shape))}{suffix}",
            partial(measure, shape, widths, mode, bool(suffix), options),
            target,
            quick=number < 3,
        )
        for suffix, target in (("", Target("pad", 2)), (" copy", Target("pad to a copy", 1 / 1.25)))
        for number, (shape, widths) in enumerate([*ARRAYS, *_fresh_arrays(options.seed)])
        for mode in NUMPY_MODES
        # Under 1 MB, the time of a copy says more about the cost of a call than about bandwidth.
        if not suffix or np.prod(shape) * 4 >= 1e6
    ]
