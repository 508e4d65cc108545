"""An LSTM spelt in other ways must be within 10% of the library's."""

from functools import partial
from pathlib import Path

import numpy as np

import cellc

from .cases import Case, Shape, Target, draw_weights, fresh_shapes
from .contest import Runner, contest

SHAPES = [
    Shape("LSTM", 1, 20, 2048, 1, quick=True),
    Shape("LSTM", 128, 128, 256, 1, quick=True),
    Shape("LSTM", 40, 100, 128, 13),
    Shape("LSTM", 128, 128, 128, 32, quick=True),
]


def _per_gate(weight_ih, weight_hh, bias):
    return {
        f"{letter}_{gate}": part
        for letter, whole in (("w", weight_ih), ("u", weight_hh), ("b", bias))
        for gate, part in zip("ifgo", np.split(whole, 4), strict=True)
    }


def _concatenated(weight_ih, weight_hh, bias):
    return {"w": np.hstack([weight_ih, weight_hh]), "b": bias}


SPELLINGS = {"PerGate": _per_gate, "Concatenated": _concatenated}


def measure(spelling, shape, options):
    cell, x = shape.cell(), shape.input()
    w = draw_weights(cell)
    library = cell.compile(weights=w, threads=options.threads)
    definition = getattr(cellc.load(Path(__file__).with_suffix(".cell")), spelling)
    weights = SPELLINGS[spelling](w["weight_ih"], w["weight_hh"], w["bias_ih"] + w["bias_hh"])
    respelt = definition(I=shape.I, H=shape.H).compile(weights=weights, threads=options.threads)
    peers = {"library": lambda: [Runner(lambda: library(x))]}
    return contest(Runner(lambda: respelt(x)), peers, options, shape.flops(w))


def cases(options):
    fresh = fresh_shapes(options, ["LSTM"], range(1, 201), range(8, 257), [64], range(1, 33))
    target = Target("spellings", 1 / 1.1, each=True)
    return [
        Case(f"{spelling} {shape}", partial(measure, spelling, shape, options), target, shape.quick)
        for shape in SHAPES + fresh
        for spelling in SPELLINGS
    ]
