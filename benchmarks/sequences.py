"""Stacks, uneven lengths, threads, and how time grows with the number of steps."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

import cellc

from .cases import Case, Shape, Skipped, Target, draw_weights
from .contest import Runner, contest
from .equations import EQUATIONS
from .machine import pinned
from .onnx_peers import onnx_peers, recurrent_model
from .peers import jax_runners, loaded, torch_module_runners

LAYERS = 2
SUFFIXES = [[f"_l{layer}", f"_l{layer}_reverse"] for layer in range(LAYERS)]


def _by_layer(weights):
    return [
        [{k.removesuffix(end): v for k, v in weights.items() if k.endswith(end)} for end in layer]
        for layer in SUFFIXES
    ]


def _bidirectional_equations(name, namespace, weights, x, state):
    for forward, backward in _by_layer(weights):
        ahead, _ = EQUATIONS[name](namespace, forward, x, state)
        behind, _ = EQUATIONS[name](namespace, backward, x[::-1], state)
        x = namespace.concat([ahead, behind[::-1]], -1)
    return (x,)


@torch.inference_mode()
def bidirectional(shape, options):
    cell, x = cellc.stack(shape.cell(), layers=LAYERS, bidirectional=True), shape.input()
    weights = draw_weights(cell)
    module = cell.compile(weights=weights, threads=options.threads)
    theirs = getattr(torch.nn, shape.name)(shape.I, shape.H, LAYERS, bidirectional=True)
    state = dict.fromkeys("hc", np.zeros((shape.N, shape.H), np.float32))
    equations = partial(_bidirectional_equations, shape.name)
    peers = {
        "torch": partial(torch_module_runners, loaded(theirs, weights), x),
        **onnx_peers(recurrent_model(shape, _by_layer(weights)), {"x": x}, options),
        "jax": partial(jax_runners, equations, weights, (x, state), options),
    }
    return contest(Runner(lambda: module(x)), peers, options, shape.flops(weights))


def uneven_lengths(shape, options):
    module, x = shape.cell().compile(seed=0, threads=options.threads), shape.input()
    generator = np.random.default_rng(options.seed or 0)
    lengths = generator.integers(1, shape.T, shape.N, endpoint=True)
    valid = np.arange(shape.T)[:, None, None] < lengths[:, None]
    full = Runner(lambda: module(x), lambda result: {"y": result[0] * valid})
    ours = Runner(lambda: module(x, lengths=lengths))
    flops = shape.flops(module.weights) * valid.mean()
    return contest(ours, {"baseline": lambda: [full]}, options, flops)


def two_threads(shape, options):
    if len(options.cpus) < 2:
        raise Skipped("needs two CPUs")
    x = shape.input()
    with pinned(options.cpus, 2):
        one, two = (shape.cell().compile(seed=0, threads=count) for count in (1, 2))
        peers = {"baseline": lambda: [Runner(lambda: one(x))]}
        return contest(Runner(lambda: two(x)), peers, options)


def one_long_call(shape, options):
    """The baseline is the same sequence in ten calls."""
    module, x = shape.cell().compile(seed=0, threads=options.threads), shape.input()
    blocks = np.split(x, 10)

    def in_blocks():
        state, outputs = None, []
        for block in blocks:
            y, state = module(block, state=state)
            outputs.append(y)
        return outputs

    peers = {"baseline": lambda: [Runner(in_blocks, lambda ys: {"y": np.concatenate(ys)})]}
    return contest(Runner(lambda: module(x)), peers, options, shape.flops(module.weights))


TYPICAL = Shape("LSTM", 128, 128, 64, 32, quick=True)
SEQUENCES = [
    (
        bidirectional,
        Target("bidirectional", 1.2),
        [TYPICAL, Shape("LSTM", 40, 100, 100, 13), Shape("LSTM", 80, 200, 64, 3)],
    ),
    (
        uneven_lengths,
        Target("lengths", 1 / 0.65, each=True),
        [replace(TYPICAL, N=64), Shape("GRU", 20, 40, 200, 64)],
    ),
    (
        two_threads,
        Target("2 threads", 1.7, each=True),
        [TYPICAL, Shape("GRU", 100, 200, 64, 13), Shape("LSTM", 512, 512, 32, 64)],
    ),
    (
        two_threads,
        Target("2 threads, small", 0.95, each=True),
        [Shape("LSTM", 1, 16, 2048, 1), replace(TYPICAL, N=1), Shape("LSTM", 512, 512, 64, 1)],
    ),
    (
        one_long_call,
        Target("10x steps", 0.9, each=True),
        [Shape("LSTM", 1, 16, 10_000, 1, quick=True), Shape("LSTM", 1, 16, 1_000_000, 1)],
    ),
]


def cases(options):
    return [
        Case(f"{target.name}: {shape}", partial(measure, shape, options), target, shape.quick)
        for measure, target, shapes in SEQUENCES
        for shape in shapes
    ]
