"""What a class of benchmarks is made of: shapes, targets, cases and their results."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cellc.codegen.program import forward_program
from cellc.dsl import interpreter
from cellc.runtime.reference import reference
from cellc.runtime.signature import Request, Signature

from .equations import library_cell

PEERS = ("torch", "torch.compile", "onnxruntime", "openvino", "jax")
FRESH_SHAPES = 6
AWKWARD_SIZES = (20, 40, 100, 200)
AWKWARD_BATCHES = (2, 3, 13)


@dataclass(frozen=True)
class Options:
    threads: int = 1
    peers: tuple[str, ...] = PEERS
    quick: bool = False
    seed: int | None = None
    cpus: frozenset[int] = frozenset()  # all that the process had before it was pinned
    avx2: bool = False  # whether the contestants are held to it
    rehearsal: bool = False  # compile, and time nothing


@dataclass(frozen=True)
class Target:
    """The least ratio to the fastest peer: as a geometric mean, or for `each` case."""

    name: str
    must: float | None = None  # without one, there is no verdict
    each: bool = False


@dataclass(frozen=True)
class Result:
    """Seconds per call."""

    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    flops: float | None = None

    @property
    def ratio(self):
        return min(self.peers.values()) / self.ours if self.peers else None


@dataclass(frozen=True)
class Case:
    label: str
    measure: Callable[[], Result]
    target: Target
    quick: bool = False
    must_share: float | None = None  # of the FMA peak
    threads: int | None = None  # if it has a number of its own


class Skipped(Exception):
    """This machine cannot run the case."""


@dataclass(frozen=True)
class Shape:
    name: str
    I: int
    H: int
    T: int
    N: int
    quick: bool = False

    def __str__(self):
        return f"{self.name} I={self.I} H={self.H} T={self.T} N={self.N}"

    def cell(self):
        return library_cell(self.name, self.I, self.H)

    def input(self):
        return normal(self.T, self.N, self.I)

    def flops(self, weights):
        """The products with weight matrices; gates and matrix states are not counted."""
        return 2 * self.T * self.N * sum(w.size for w in weights.values() if w.ndim > 1)


def fresh_shapes(options, names, inputs, hidden, steps, batches):
    """Shapes drawn from the seed, if any. Half take an awkward size and batch where allowed."""
    if options.seed is None:
        return []
    draw = random.Random(options.seed)

    def pick(values, awkward, prefer_awkward):
        allowed = [value for value in awkward if value in values]
        return draw.choice(allowed if allowed and prefer_awkward else values)

    return [
        Shape(
            draw.choice(names),
            draw.choice(inputs),
            pick(hidden, AWKWARD_SIZES, number % 2),
            draw.choice(steps),
            pick(batches, AWKWARD_BATCHES, number % 2),
            quick=number < 2,
        )
        for number in range(FRESH_SHAPES)
    ]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def arranged(array, layout):
    """A dense copy of a TNC array, in another layout."""
    return array.transpose(["TNC".index(axis) for axis in layout]).copy()


def as_tnc(array, layout):
    return np.asarray(array).transpose([layout.index(axis) for axis in "TNC"])


def draw_weights(cell):
    """The cell's initial weights, with constant ones disturbed so that comparisons see them."""
    generator = np.random.default_rng(0)
    weights = {}
    for name, weight in interpreter.draw_weights(cell.graph, seed=0).items():
        weight = weight.astype("f4")
        spread = 0.05 if weight.min() == weight.max() else 0
        weights[name] = (weight + generator.uniform(-spread, spread, weight.shape)).astype("f4")
    # At full gain a layer-norm LSTM magnifies rounding until no two implementations agree.
    if "gain_hh" in weights:
        weights["gain_hh"] *= 0.5
    return weights


def initial_state(cell, weights, shape):
    """The declared initial state, from an interpreted call of no steps: it compiles nothing."""
    signature = Signature(forward_program(cell.graph).arguments, "TNC", np.dtype("f4"))
    nothing = Request((np.zeros((0, shape.N, shape.I), "f4"),))
    state = reference(cell.graph, weights, signature, nothing)[1]
    return {name: value.astype("f4") for name, value in state.items()}
