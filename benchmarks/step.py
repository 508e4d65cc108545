"""One step from Python, through `Module.step` and through a stream."""

from functools import partial

import torch

from .cases import Case, Shape, Target, draw_weights, fresh_shapes, normal
from .contest import Runner, contest
from .equations import EQUATIONS
from .inference import BUILT_IN
from .onnx_peers import STATES, onnx_peers, recurrent_model
from .peers import jax_runners, loaded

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
def measure(shape, streamed, options):
    cell, x = shape.cell(), shape.input()
    weights = draw_weights(cell)
    module = cell.compile(weights=weights, threads=options.threads)
    # A few steps first: from a zero state the comparison would not see the recurrent weights.
    live = module.stream(batch=shape.N)
    live(normal(5, shape.N, shape.I))
    state, x_t = {name: value.copy() for name, value in live.state.items()}, x[0]
    if streamed:
        ours = Runner(lambda: live.step(x_t), lambda y: {"y": y[None]})
    else:
        ours = Runner(lambda: module.step(x_t, state=state), lambda new: {"y": new[0][None]})
    feeds = {"x": x} | {name: value[None] for name, value in state.items()}
    peers = {
        "torch": partial(_torch_runners, shape, weights, x_t, state),
        **onnx_peers(recurrent_model(shape, [[weights]], takes_state=True), feeds, options),
        "jax": partial(jax_runners, EQUATIONS[shape.name], weights, (x, state), options),
    }
    return contest(ours, peers, options, shape.flops(weights))


def cases(options):
    fresh = fresh_shapes(options, BUILT_IN, range(1, 129), range(16, 129), [1], [1])
    return [
        Case(
            f"{shape} {way}", partial(measure, shape, way == "stream", options), target, shape.quick
        )
        for way, target in (("step", Target("step", 3)), ("stream", Target("stream step", 3)))
        for shape in STEP + fresh
    ]
