"""Whole sequences, forward only: the classes tiny, single, batched and custom."""

from functools import partial

import torch

from .cases import Case, Shape, Target, arranged, as_tnc, draw_weights, fresh_shapes, initial_state
from .contest import TOLERANCE, Runner, contest
from .equations import CUSTOM, EQUATIONS
from .onnx_peers import STATES, onnx_peers, recurrent_model
from .peers import first_layer, jax_runners, loaded, torch_loop_runners, torch_module_runners

BUILT_IN = ("LSTM", "GRU")
# A potential within rounding of the threshold fires in one implementation and not in another.
OUTLIERS = {"LIF": 1e-3}
TOLERANCES = {None: TOLERANCE, "float16": 3e-3, "int8": 6e-2}

TINY = [
    Shape("LSTM", 1, 8, 2048, 1),
    Shape("LSTM", 1, 16, 2048, 1, quick=True),
    Shape("LSTM", 2, 20, 2048, 1),
    Shape("LSTM", 1, 32, 2048, 1, quick=True),
    Shape("LSTM", 4, 40, 2048, 1, quick=True),
    Shape("GRU", 1, 8, 2048, 1, quick=True),
    Shape("GRU", 3, 20, 2048, 1),
    Shape("GRU", 1, 32, 2048, 1, quick=True),
    Shape("GRU", 2, 40, 2048, 1),
]
SINGLE = [
    Shape("LSTM", 64, 64, 256, 1, quick=True),
    Shape("LSTM", 40, 100, 256, 1),
    Shape("LSTM", 128, 128, 256, 1, quick=True),
    Shape("LSTM", 256, 256, 128, 1),
    Shape("LSTM", 512, 512, 64, 1, quick=True),
    Shape("GRU", 64, 64, 256, 1),
    Shape("GRU", 128, 128, 256, 1, quick=True),
    Shape("GRU", 100, 200, 128, 1, quick=True),
    Shape("GRU", 512, 512, 64, 1),
]
BATCHED = [
    Shape("LSTM", 32, 32, 128, 64, quick=True),
    Shape("LSTM", 20, 40, 128, 13),
    Shape("LSTM", 64, 64, 128, 2),
    Shape("LSTM", 40, 100, 128, 3, quick=True),
    Shape("LSTM", 128, 128, 128, 8),
    Shape("LSTM", 128, 128, 128, 32, quick=True),
    Shape("LSTM", 256, 256, 64, 16),
    Shape("LSTM", 512, 512, 32, 64),
    Shape("GRU", 64, 64, 128, 3),
    Shape("GRU", 128, 128, 128, 32, quick=True),
    Shape("GRU", 100, 200, 64, 13, quick=True),
    Shape("GRU", 256, 256, 64, 2),
]
QUICK_CUSTOM = {("LayerNormLSTM", 1), ("SLSTM", 32), ("IndRNN", 32), ("Mamba", 1)}
CUSTOM_SHAPES = [
    Shape(name, 128, 128, steps, batch, quick=(name, batch) in QUICK_CUSTOM)
    for name in CUSTOM
    for steps, batch in ((128, 1), (64, 32))
]


def sequence_peers(shape, weights, x, state, options, takes_state=False):
    """PyTorch's module and the ONNX operator start from zeros, unless the call `takes_state`."""
    if shape.name in BUILT_IN:
        theirs = loaded(getattr(torch.nn, shape.name)(shape.I, shape.H), first_layer(weights))
        layered = {name: state[name][None] for name in STATES[shape.name] if takes_state}
        model = recurrent_model(shape, [[weights]], takes_state)
        peers = {
            "torch": partial(torch_module_runners, theirs, x, *layered.values()),
            **onnx_peers(model, {"x": x, **layered}, options),
        }
    else:
        loop = partial(torch_loop_runners, shape.name, weights, x, state)
        peers = {"torch": partial(loop, False), "torch.compile": partial(loop, True)}
    peers["jax"] = partial(jax_runners, EQUATIONS[shape.name], weights, (x, state), options)
    return peers


@torch.inference_mode()
def against_peers(build, shape, options, tolerance=TOLERANCE):
    """`build` makes cellc's runner from the cell, its weights and an input in the layout TNC."""
    cell, x = shape.cell(), shape.input()
    weights = draw_weights(cell)
    peers = sequence_peers(shape, weights, x, initial_state(cell, weights, shape), options)
    ours, outliers = build(cell, weights, x), OUTLIERS.get(shape.name, 0)
    return contest(ours, peers, options, shape.flops(weights), outliers, tolerance)


def runner_in_layout(call, x, layout):
    return Runner(lambda: call(x), lambda result: {"y": as_tnc(result[0], layout)})


def measure(shape, options, layout="TNC", precision=None):
    """Only cellc is given another layout: the peers keep the one that suits them best."""

    def build(cell, weights, x):
        module = cell.compile(weights, threads=options.threads, layout=layout, precision=precision)
        return runner_in_layout(module, arranged(x, layout), layout)

    return against_peers(build, shape, options, TOLERANCES[precision])


def _cases(shapes, target, options):
    return [
        Case(
            str(shape),
            partial(measure, shape, options),
            target,
            shape.quick,
            0.85 if shape.name in BUILT_IN and shape.H >= 128 and shape.N >= 16 else None,
        )
        for shape in shapes
    ]


def tiny(options):
    fresh = fresh_shapes(options, BUILT_IN, range(1, 5), range(8, 41), range(512, 4097), [1])
    return _cases(TINY + fresh, Target("tiny", 4), options)


def single(options):
    fresh = fresh_shapes(options, BUILT_IN, range(16, 513), range(64, 513), range(32, 257), [1])
    return _cases(SINGLE + fresh, Target("single", 1.5), options)


def batched(options):
    sizes = range(16, 257), range(32, 513), range(16, 65), range(2, 65)
    fresh = fresh_shapes(options, BUILT_IN, *sizes)
    return _cases(BATCHED + fresh, Target("batched", 1.2), options)


def custom(options):
    sizes = range(16, 201), range(16, 257, 4), range(32, 129), [1, 32]
    fresh = fresh_shapes(options, list(CUSTOM), *sizes)
    return _cases(CUSTOM_SHAPES + fresh, Target("custom", 2), options)
