"""Calls that carry state: one step, by `Module.step` or by a stream, and a stream's block."""

from functools import partial

import torch

from .cases import Case, Shape, Target, arranged, as_tnc, draw_weights, fresh_shapes, normal
from .contest import Runner, contest
from .inference import BUILT_IN, OUTLIERS, sequence_peers
from .onnx_peers import STATES
from .peers import loaded

STEP = [
    Shape("LSTM", 16, 16, 1, 1, quick=True),
    Shape("LSTM", 20, 40, 1, 1),
    Shape("LSTM", 64, 64, 1, 1, quick=True),
    Shape("LSTM", 128, 128, 1, 1, quick=True),
    Shape("GRU", 8, 20, 1, 1, quick=True),
    Shape("GRU", 40, 100, 1, 1),
    Shape("GRU", 128, 128, 1, 1),
]


def _torch_runners(shape, weights, x, state):
    theirs = loaded(getattr(torch.nn, f"{shape.name}Cell")(shape.I, shape.H), weights)
    x, parts = torch.tensor(x), tuple(torch.tensor(state[name]) for name in STATES[shape.name])
    if shape.name == "LSTM":
        return [Runner(lambda: theirs(x, parts), lambda new: {"y": new[0][None]})]
    (h,) = parts
    return [Runner(lambda: theirs(x, h), lambda new: {"y": new[None]})]


@torch.inference_mode()
def measure(shape, way, options, layout="TNC"):
    """`way` is step, stream or block; only a block has several steps, and a layout."""
    cell, x = shape.cell(), shape.input()
    weights = draw_weights(cell)
    module = cell.compile(weights=weights, threads=options.threads, layout=layout)
    # A few steps first: from a zero state the comparison would not see the recurrent weights.
    live = module.stream(batch=shape.N)
    live(arranged(normal(5, shape.N, shape.I), layout))
    state, x_t, block = live.state, x[0], arranged(x, layout)
    ours = {
        "step": Runner(lambda: module.step(x_t, state=state), lambda new: {"y": new[0][None]}),
        "stream": Runner(lambda: live.step(x_t), lambda y: {"y": y[None]}),
        "block": Runner(lambda: live(block), lambda y: {"y": as_tnc(y, layout)}),
    }[way]
    peers = sequence_peers(shape, weights, x, state, options, takes_state=True)
    if shape.name in BUILT_IN and shape.T == 1:
        peers["torch"] = partial(_torch_runners, shape, weights, x_t, state)
    return contest(ours, peers, options, shape.flops(weights), OUTLIERS.get(shape.name, 0))


def cases(options):
    fresh = fresh_shapes(options, BUILT_IN, range(1, 129), range(16, 129), [1], [1])
    return [
        Case(f"{shape} {way}", partial(measure, shape, way, options), target, shape.quick)
        for way, target in (("step", Target("step", 3)), ("stream", Target("stream step", 3)))
        for shape in STEP + fresh
    ]
