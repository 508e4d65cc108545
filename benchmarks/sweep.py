"""Cases that nobody tuned to: every cell, shape, layout and interface drawn from a seed."""

import math
import random
from functools import partial

from . import inference, step, training
from .cases import Case, Shape, Target
from .equations import CUSTOM

COUNT, QUICK_COUNT = 200, 25
MOST_MULTIPLY_ADDS = 4e9  # of one call, to keep the sweep to minutes
TARGET = Target("sweep", 0.95, each=True)


def _spread(draw, low, high):
    """As many small values as large ones."""
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def _shape(draw, names):
    while True:
        name = draw.choice(names)
        widest = 2048 if name in inference.BUILT_IN else 512
        shape = Shape(
            name,
            I=_spread(draw, 1, 4096),
            H=_spread(draw, 2, widest // 4) * 4 if name in CUSTOM else _spread(draw, 4, widest),
            T=draw.randint(1, 10) if draw.random() < 0.35 else _spread(draw, 11, 512),
            N=1 if draw.random() < 0.35 else _spread(draw, 2, 128),
        )
        if 4 * shape.H * (shape.I + shape.H) * shape.T * shape.N < MOST_MULTIPLY_ADDS:
            return shape


def _case(draw, options):
    """A label, and what to measure."""
    way = draw.choices(("call", "step", "stream", "training"), (14, 1, 1, 4))[0]
    # In training, Zoneout's masks are random, so no two implementations can be compared.
    custom = [name for name in CUSTOM if way == "call" or name != "Zoneout"]
    is_built_in = way in ("step", "stream") or draw.random() < 0.6
    shape = _shape(draw, inference.BUILT_IN if is_built_in else custom)
    if way == "training":
        return f"{shape} {way}", partial(training.measure, shape, options)
    if way == "call":
        layout = draw.choice(("TNC", "TNC", "NTC", "NCT"))
        return f"{shape} {layout}", partial(inference.measure, shape, options, layout)
    shape = Shape(shape.name, shape.I, shape.H, 1, shape.N)
    return f"{shape} {way}", partial(step.measure, shape, way == "stream", options)


def cases(options):
    draw = random.Random(options.seed or 0)
    return [Case(*_case(draw, options), TARGET, number < QUICK_COUNT) for number in range(COUNT)]
