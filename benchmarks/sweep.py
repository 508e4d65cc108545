"""Cases that nobody tuned to: cell, shape, layout, interface and threads, all drawn from a seed."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from . import command, exported, inference, layers, step, training
from .cases import Case, Shape, Target
from .equations import CUSTOM

QUICK_COUNT = 25
MUST = 0.95
MOST_MULTIPLY_ADDS = 4e9  # of one call, to keep the sweep to minutes
LAYOUTS = ("TNC", "TNC", "NTC", "NCT")


@dataclass(frozen=True)
class Interface:
    name: str
    count: int
    measure: Callable
    layouts: tuple[str, ...] = ()
    most_steps: int = 512
    most_weights: float = math.inf
    threads: tuple[int, ...] = (1, 2)


INTERFACES = (
    Interface("numpy", 80, inference.measure, LAYOUTS),
    Interface("step", 10, partial(step.measure, way="step"), most_steps=1),
    Interface("stream", 10, partial(step.measure, way="stream"), most_steps=1),
    Interface("block", 14, partial(step.measure, way="block"), LAYOUTS),
    Interface("nn", 20, layers.measure, layers.LAYOUTS),
    Interface("training", 40, training.measure, layers.LAYOUTS),
    Interface("command", 10, command.measure, LAYOUTS, most_steps=100_000),
    # An export has no threads, and its weights are text that the C compiler must read.
    Interface("exported", 16, exported.measure, most_weights=1e6, threads=(1,)),
)


def _spread(draw, low, high):
    """As many small values as large ones."""
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def _steps(draw, most):
    if most == 1:
        return 1
    return draw.randint(1, 10) if draw.random() < 0.35 else _spread(draw, 11, most)


def _shape(draw, interface):
    # In training, Zoneout's masks are random, so no two implementations can be compared.
    custom = [name for name in CUSTOM if (name, interface.name) != ("Zoneout", "training")]
    name = draw.choice(inference.BUILT_IN if draw.random() < 0.6 else custom)
    while True:
        shape = Shape(
            name,
            I=_spread(draw, 1, 4096),
            H=_spread(draw, 2, 128) * 4 if name in CUSTOM else _spread(draw, 4, 2048),
            T=_steps(draw, interface.most_steps),
            N=1 if draw.random() < 0.35 else _spread(draw, 2, 128),
        )
        weights = 4 * shape.H * (shape.I + shape.H)
        if weights < min(interface.most_weights, MOST_MULTIPLY_ADDS / shape.T / shape.N):
            return shape


def _case(draw, interface, options):
    shape, threads = _shape(draw, interface), draw.choice(interface.threads)
    settings = {"layout": draw.choice(interface.layouts)} if interface.layouts else {}
    return Case(
        " ".join([str(shape), interface.name, *settings.values(), f"threads={threads}"]),
        partial(interface.measure, shape, options=replace(options, threads=threads), **settings),
        Target(f"sweep, {interface.name}", MUST, each=True),
        threads=threads,
    )


def cases(options):
    """The same for a seed, whatever the machine and the other options."""
    draw = random.Random(options.seed or 0)
    drawn = [_case(draw, way, options) for way in INTERFACES for _ in range(way.count)]
    quick = draw.sample(range(len(drawn)), QUICK_COUNT)
    return [replace(case, quick=number in quick) for number, case in enumerate(drawn)]
