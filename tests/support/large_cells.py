"""Seeded random cells large enough for waves, or for inputs that are read in place."""

import itertools
import math
import random

import cellc
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.codegen.targets import TARGETS, Options


def large_cell(seed):
    """Has a wave if `seed` is even, and reads its input in place if it is odd."""
    generator = random.Random(seed)
    while True:
        cell = cellc.loads(_Writer(generator).text(is_wide=seed % 2)).Large()
        plan = make_plan(forward_program(cell.graph), Options(TARGETS["avx2"]))
        if plan.reads_in_place if seed % 2 else any(section.wave for section in plan.sections):
            return cell


class _Writer:
    def __init__(self, generator):
        self.random, self.lines, self.numbers = generator, [], itertools.count()

    def text(self, is_wide):
        pick = self.random
        count = pick.randint(1, 7)
        size = pick.randint(3, 17) if is_wide else math.isqrt(9000 // count) + pick.randint(1, 70)
        width = pick.randint(256, 700) if is_wide else pick.randint(2, 20)
        parts = [("x[1]", width), ("x[0, ::-1]", width), ("x[1, 1:]", width - 1)]
        parts += [("reshape(x, [-1])", 2 * width), ("reshape(x, [-1])[::2]", width)]
        gates = [f"t[{k * size}:{(k + 1) * size}]" for k in pick.sample(range(count), count)]
        mixed = f"tanh({gates[0]})"
        for gate in gates[1:]:
            mixed = f"0.7 * {mixed} + 0.3 * sin({gate})"
        others = ["c", "h", "d", "g", "g[::-1]", "g[0]", f"{self.param(2 * size)}[::2]"]
        others += ["c[::-1]", "h[-1]", "delay(h)", f"{gates[0]}[::-1]"]
        outputs = ["h'", "h", "d'", "last(h')", "sum(h')", "z", gates[-1]]
        outputs += [self.product("h'", size, 1, 7), self.product(*pick.choice(parts), 1, 11)]
        lines = [
            f"input x[2, {width}]",
            f"given g[{size}] = 0.25",
            f"state c[{size}], d[{size}]",
            f"state h[{size}]{pick.choice(['', ' = 0.5', ' = g'])}",
            f"z = {self.product('h', size, count, size)}",
            f"t = z + {self.product(*pick.choice(parts), count, size)}",
            f"c' = 0.5 * {pick.choice(others)} + {mixed}",
            f"h' = tanh(c') * cos({pick.choice(others)})",
            f"d' = {pick.choice(['h', 'c', gates[-1], f'0.5 * d + z[:{size}]'])}",
            *(f"output y{k} = {value}" for k, value in enumerate(pick.sample(outputs, 2))),
        ]
        return "\n".join(["cell Large() {", *self.lines, *lines, "}"])

    def param(self, *shape, terms=1):
        name, bound = f"p{next(self.numbers)}", f"{terms**-0.5:.3f}"
        self.lines.append(f"param {name}{list(shape)} = uniform(-{bound}, {bound})")
        return name

    def product(self, v, depth, count, size):
        """`count` gates of `size`, from weights that lie in any of several ways."""
        columns = count * size

        def weights(*shape):
            return self.param(*shape, terms=depth)

        match self.random.randrange(7):
            case 0:
                return f"({v} @ {weights(depth, columns)})"
            case 1:
                return f"reshape({weights(count, size, depth)} @ {v}, [-1])"
            case 2 if count > 1:
                return (
                    f"concat({weights(size, depth)} @ {v}, {v} @ {weights(depth, columns - size)})"
                )
            case 3:
                return f"({weights(columns + 3, depth + 2)}[2:-1, 1:-1] @ {v})"
            case 4:
                return f"(sin({weights(columns, depth)})[::-1] @ {v})"
            case 5:
                return f"reshape(transpose({weights(size, count, depth)} @ {v}), [-1])"
        return f"({weights(columns, depth)} @ {v})"
