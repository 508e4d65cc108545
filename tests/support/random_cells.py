"""Seeded random cells that use the whole language, and random arguments to call them with.

Values stay near 1, and every kink or jump is set away from 0 and from other values, so that
rounding changes results only a little.
"""

import math
import random
from typing import NamedTuple

import numpy as np

import cellc
from cellc.dsl.instances import exposed_states
from cellc.dsl.ir import DType

# Below, at and above 2, 4, 8 and 16 lanes.
SHORT_SIZES = (1, 2, 2, 3, 3, 4, 5)
LONG_SIZES = (1, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 32, 33, 50)
MOST_ELEMENTS = 600
TOKENS = 5  # integer inputs and states lie in range(TOKENS)
BORDER = "pad Border(k, a, first, b, second) { axis k: before a by first, after b by second }"

SMOOTH_UNARY = (
    *("sigmoid({0})", "tanh({0})", "sin({0})", "cos({0})", "erf({0})", "softplus({0})", "-{0}"),
    *("exp(tanh({0}))", "expm1(sin({0}))", "log(1.5 + sin({0}))", "log1p({0} * {0})"),
    *("sqrt(1 + {0} ** 2)", "rsqrt(1 + {0} * {0})", "(1.5 + cos({0})) ** 0.7", "tanh({0}) ** 3"),
    *("silu({0})", "gelu({0})", "log_sigmoid({0})", "0.5 - {0}", "{0} / 2", "abs({0} - 0.137)"),
    *("relu({0} + 0.213)", "clip({0}, -0.61, 0.57)", "elu({0} - 0.113)"),
)
JUMPING_UNARY = (
    *("floor(1.7 * {0} + 0.31) / 2", "sign({0} - 0.173) * 0.5", "({0} + 0.29) % 0.83"),
    *("({0} + 0.41) // 0.77 * 0.3", "int(1.3 * {0} + 0.07) * 0.4", "stop_gradient({0})"),
    *("({0} > 0.219) * 0.7", "({0} <= -0.117) - 0.5", "(floor({0} + 0.43) == 0) * 0.9"),
)
SMOOTH_BINARY = (
    *("{0} + {1}", "{0} + {1}", "{0} - {1}", "{0} * {1}", "tanh({0}) * {1}", "{0} - {0} * {1}"),
    *("{0} / (1 + {1} * {1})", "(1.5 + sin({0})) ** tanh({1})"),
    *("maximum({0}, {1} + 0.071)", "minimum({0} - 0.093, {1})"),
)
JUMPING_BINARY = (
    *("where({0} > {1} + 0.051, {0}, -{1})", "where({0} >= 0.163, {1}, 0.3)"),
    *("({0} < {1} - 0.067) * 0.6", "(sign({0} - 0.19) != sign({1} + 0.23)) * 0.8"),
)


class Value(NamedTuple):
    name: str
    shape: tuple

    def __format__(self, _):
        return self.name

    @property
    def size(self):
        return math.prod(self.shape)


def random_cell_text(seed, smooth=False, causal=False):
    """The text of a cell named Random.

    A `smooth` one has no jump and no `stop_gradient`, so finite differences check its gradient.
    A `causal` one never looks ahead and has no output made by `last`, so it streams.
    """
    return _Writer(random.Random(seed), smooth, causal).text()


def random_cell(seed, smooth=False, causal=False):
    return cellc.loads(random_cell_text(seed, smooth, causal)).Random()


def random_arguments(cell, seed, steps, batch, layout="TNC"):
    """The inputs, and a value for every given and state: (inputs, given, state), in float64."""
    generator = np.random.default_rng(seed)

    def draw(leaf, *leading):
        shape = (*leading, *leaf.shape)
        if leaf.dtype == DType.REAL:
            return generator.uniform(-1, 1, shape)
        return generator.integers(0, TOKENS if leaf.dtype == DType.INT else 2, shape)

    graph, state = cell.graph, {}
    inputs = [in_layout(draw(leaf, steps, batch), layout) for leaf in graph.inputs.values()]
    given = {name: draw(leaf, batch) for name, leaf in graph.givens.items()}
    for name, layers in exposed_states(graph.states).items():
        info = cell.state_info[name]
        state[name] = draw(layers[0].leaf, *info.shape[: info.batch_axis], batch)
    return inputs, given, state


def in_layout(array, layout):
    """A (T, N, ...) array, dense in `layout`."""
    return np.moveaxis(array, 0, {"TNC": 0, "NTC": 1, "NCT": -1}[layout]).copy()


class _Writer:
    def __init__(self, generator, smooth, causal):
        self.random, self.smooth, self.causal = generator, smooth, causal
        self.lines, self.count = [], 0
        self.values, self.unused = [], []
        self.steady = []  # params and givens
        self.tokens = []

    def text(self):
        pick = self.random
        for _ in range(pick.choice([1, 1, 2, 3])):
            self.keep(self.declare("input", self.shape()))
        if pick.random() < 0.3:
            self.tokens.append(self.declare("input", pick.choice([(), (), (3,)]), ": int"))
        for _ in range(pick.choice([0, 0, 1, 2])):
            given = self.declare("given", self.shape(), pick.choice(["", " = 0.25"]))
            self.steady.append(self.keep(given))
        for block in range(pick.choice([1, 1, 2, 2, 3])):
            if block and not self.causal and pick.random() < 0.7:
                self.keep(self.look_ahead(self.any()))
            self.recurrence()
        for value in dict.fromkeys([*self.unused[-3:], self.any()]):
            is_summary = not self.causal and pick.random() < 0.15
            self.lines.append(f"output {self.name('y')} = {'last' * is_summary}({value})")
        if self.tokens and pick.random() < 0.5:
            self.lines.append(f"output {self.name('y')} = {pick.choice(self.tokens)}")
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"{BORDER}\n\ncell Random() {{\n{body}}}\n"

    def recurrence(self):
        """Some states, some work, and the states' updates. Later work cannot feed back here."""
        pick = self.random
        states = []
        for _ in range(pick.choice([0, 1, 1, 2, 2, 3])):
            shape = states[-1].shape if states and pick.random() < 0.5 else self.shape()
            states.append(self.keep(self.declare("state", shape, self.initial(shape))))
        token = None
        if not self.smooth and pick.random() < 0.15:
            self.tokens.append(token := self.declare("state", (), ": int"))
        moves = [self.unary, self.binary, self.binary, self.product, self.product, self.view]
        moves += [self.view, self.join, self.reduce, self.signal_product, self.gates]
        moves += [self.look_up, self.delay, self.instance]
        for _ in range(pick.randint(2, 7)):
            value = pick.choice(moves)(self.any())
            self.keep(value if value.size <= MOST_ELEMENTS else self.fit(value, self.shape()))
        for state in states:
            self.lines.append(f"{state}' = {self.next_value(state, states)}")
        if token:
            self.lines.append(f"{token}' = {self.token_of(self.any())}")
        for state in states:
            if pick.random() < 0.7:
                self.keep(Value(f"{state}'", state.shape))

    def initial(self, shape):
        match self.random.randrange(6):
            case 0:
                return " = 0.5"
            case 1:
                return f" = {self.param(shape)}"
            case 2 if self.steady:
                return f" = tanh({self.fit(self.random.choice(self.steady), shape)})"
        return ""

    def next_value(self, state, states):
        other = self.random.choice([s for s in states if s.shape == state.shape])
        new = self.fit(self.any(), state.shape)
        rank = len(state.shape)
        match self.random.randrange(8):
            case 0:  # swaps, or stays
                return other.name
            case 1 if rank:  # shifts
                return f"concat({other}[..., 1:], tanh({new}[..., :1]))"
            case 2 if rank:
                return f"0.5 * {other}[::-1] + 0.5 * tanh({new})"
            case 3 | 4 if rank > 1:  # as linear attention
                left = self.fit(new, state.shape[:-1])
                right = self.fit(self.any(), (*state.shape[:-2], state.shape[-1]))
                return f"0.7 * {state} + outer(tanh({left}), tanh({right}))"
            case 5:
                return f"{state} + sigmoid({new}) * (tanh({other}) - {state})"
        return f"tanh({new} + 0.5 * {other})"

    # Bookkeeping

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def declare(self, word, shape, rest=""):
        value = Value(self.name(word[0]), tuple(shape))
        self.lines.append(f"{word} {value}{list(shape) or ''}{rest}")
        return value

    def param(self, shape, terms=1):
        bound = f"{terms**-0.5:.3f}"
        value = self.declare("param", shape, f" = uniform(-{bound}, {bound})")
        self.steady.append(value)
        if self.random.random() < 0.15:
            return self.let(self.random.choice([f"sin({value})", f"0.9 * {value}"]), shape)
        return value

    def let(self, expression, shape):
        value = Value(self.name("v"), tuple(shape))
        self.lines.append(f"{value} = {expression}")
        return value

    def keep(self, value):
        self.values.append(value)
        self.unused.append(value)
        return value

    def any(self):
        """Mostly a value that nothing has used, so that little of a cell is dead."""
        if self.unused and self.random.random() < 0.75:
            return self.unused.pop(self.random.randrange(len(self.unused)))
        return self.random.choice(self.values + self.steady[-1:])

    def shape(self, rank=None):
        rank = self.random.choice([0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        while True:
            sizes = [self.random.choice(SHORT_SIZES) for _ in range(rank)]
            for axis in {rank - 1, self.random.randrange(rank)} if rank else ():
                sizes[axis] = self.random.choice(LONG_SIZES)
            if math.prod(sizes) <= MOST_ELEMENTS // 2:
                return tuple(sizes)

    def fit(self, value, shape):
        """A value of `shape` that depends on `value`."""
        if value.shape == shape:
            return value
        size, sizes = math.prod(shape), list(shape)
        flat = f"reshape({value}, [-1])" if len(value.shape) != 1 else value.name
        if value.size != size and value.size * size <= 20_000 and self.random.random() < 0.5:
            rows = shape if len(shape) < 4 else (size,)
            flat = f"{self.param((*rows, value.size), value.size)} @ {flat}"
        elif value.size < size:
            flat = f"reshape({flat} * ones([{-(-size // value.size)}, 1]), [-1])[:{size}]"
        elif value.size > size:
            start = self.random.randint(0, value.size - size)
            flat = f"{flat}[{start}:{start + size}]"
        return self.let(f"reshape({flat}, {sizes})", shape)

    def with_rank(self, value, least, most=4):
        if least <= len(value.shape) <= most:
            return value
        return self.fit(value, self.shape(self.random.randint(least, most)))

    def operand(self, shape):
        """A signal, a weight or a constant."""
        choice = self.random.random()
        if choice < 0.2:
            return self.param(shape)
        if choice < 0.27:
            return self.let(f"reshape(sin(1 + arange({math.prod(shape)})), {list(shape)})", shape)
        alike = [value for value in self.values if value.shape == shape]
        return self.random.choice(alike) if alike and choice < 0.6 else self.fit(self.any(), shape)

    # Moves: each makes a new value from one

    def unary(self, v):
        spelling = self.random.choice(SMOOTH_UNARY + (() if self.smooth else JUMPING_UNARY))
        return self.let(spelling.format(v), v.shape)

    def binary(self, v):
        pick = self.random
        shape = tuple(size if pick.random() < 0.75 else 1 for size in v.shape)
        shape = shape[pick.choice([0, 0, 0, 1, 2]) :]
        if len(v.shape) < 4 and pick.random() < 0.2:
            shape = (pick.choice(SHORT_SIZES), *v.shape)
        operands = pick.sample([v, self.operand(shape)], 2)
        spelling = pick.choice(SMOOTH_BINARY + (() if self.smooth else JUMPING_BINARY))
        return self.let(spelling.format(*operands), np.broadcast_shapes(shape, v.shape))

    def product(self, v):
        """With weights."""
        pick, v = self.random, self.with_rank(v, 1, 3)
        *leading, depth = v.shape
        width = pick.choice(LONG_SIZES)
        shape = (*leading, width)
        match pick.randrange(7):
            case 0:
                return self.let(f"{v} @ {self.param((depth, width), depth)}", shape)
            case 1:
                return self.let(f"{v} @ transpose({self.param((width, depth), depth)})", shape)
            case 2:  # heads
                return self.let(f"matvec({self.param((*shape, depth), depth)}, {v})", shape)
            case 3:
                w = self.param((width, depth), depth)
                return self.let(f"sum({w} * {v}[..., None, :])", shape)
            case 4:
                other = self.operand((*leading, pick.choice(LONG_SIZES)))
                w = self.param((width, depth + other.shape[-1]), depth + other.shape[-1])
                return self.let(f"matvec({w}, concat({v}, {other}))", shape)
            case 5 if leading:
                w = self.param((width, leading[-1]), leading[-1])
                return self.let(f"{w} @ {v}", (*leading[:-1], width, depth))
        w = self.param((width, depth), depth)
        return self.let(f"matvec({w}, {v}) + {self.param((width,))}", shape)

    def gates(self, v):
        pick, v = self.random, self.with_rank(v, 1, 1)
        other = self.with_rank(self.any(), 1, 1)
        width, a, b, c = pick.choice(LONG_SIZES[:11]), *(self.name("v") for _ in range(3))
        terms = [f"{self.param((3 * width, u.size), u.size)} @ {u}" for u in (v, other)]
        terms.append(self.param((3 * width,)).name)
        self.lines.append(f"{a}, {b}, {c} = split({' + '.join(pick.sample(terms, 3))}, 3)")
        return self.let(f"sigmoid({a}) * tanh({b}) + 0.3 * {c}", (width,))

    def signal_product(self, v):
        pick, v = self.random, self.with_rank(v, 1, 3)
        *leading, depth = v.shape
        width, scale = pick.choice(LONG_SIZES[:8]), f"{depth**-0.5:.3f}"
        match pick.randrange(4):
            case 0:
                return self.let(f"outer({v}, {self.operand((width,))})", (*v.shape, width))
            case 1:
                other = self.operand((depth, width))
                return self.let(f"{scale} * ({v} @ {other})", (*leading, width))
            case 2 if leading:
                other = self.operand((*leading[:-1], depth))
                return self.let(f"{scale} * matvec({v}, {other})", leading)
        return self.let(f"{scale} * ({v} @ {self.operand((depth,))})", leading)

    def view(self, v):
        pick, v = self.random, self.with_rank(v, 1)
        like, rank, length = np.empty(v.shape), len(v.shape), v.shape[-1]
        match pick.randrange(7):
            case 0 | 1 if rank > 1:
                order = pick.sample(range(rank), rank)
                return self.let(f"transpose({v}, {order})", like.transpose(order).shape)
            case 2:
                first = pick.choice([k for k in range(1, v.size + 1) if v.size % k == 0])
                return self.let(f"reshape({v}, [{first}, -1])", (first, v.size // first))
            case 3 if rank < 4:
                size, stride = pick.randint(1, min(length, 9)), pick.randint(1, 3)
                shape = (*v.shape[:-1], (length - size) // stride + 1, size)
                return self.let(f"windows({v}, {size}, {stride})", shape)
            case 4:
                chosen = [pick.randrange(-length, length) for _ in range(pick.randint(1, 6))]
                return self.let(f"{v}[..., {chosen}]", like[..., chosen].shape)
        subscripts, shape = [], []
        for size in v.shape:
            start, step = pick.randrange(size), pick.choice([1, 1, 1, 2, 3, -1, -2])
            if pick.random() < 0.15:
                subscripts.append(str(start - size))
                continue
            start = pick.choice([start, 0 if step > 0 else size - 1])
            subscripts.append(f"{start}::{step}")
            shape.append(len(range(size)[start::step]))
        return self.let(f"{v}[{', '.join(subscripts)}]", shape)

    def join(self, v):
        pick, v = self.random, self.with_rank(v, 1)
        axis, shape = pick.randrange(len(v.shape)), list(v.shape)
        match pick.randrange(4):
            case 0 if len(shape) < 4:
                return self.let(f"[{v}, {self.operand(v.shape)}]", (2, *shape))
            case 1:
                before, after = pick.randint(0, 3), pick.randint(1, 4)
                borders = ["constant(0)", "constant(0.5)", "reflect", "replicate", "circular"]
                first, second = pick.choices([*borders, "symmetric"], k=2)
                shape[axis] += before + after
                return self.let(f"Border({axis}, {before}, {first}, {after}, {second})({v})", shape)
        shape[axis] = pick.choice(SHORT_SIZES)
        parts = [v, self.operand(tuple(shape)), *[v] * pick.choice([0, 0, 1])]
        pick.shuffle(parts)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.let(f"concat({', '.join(part.name for part in parts)}, axis = {axis})", shape)

    def reduce(self, v):
        pick, v = self.random, self.with_rank(v, 1)
        axes = pick.sample(range(len(v.shape)), pick.randint(1, min(3, len(v.shape))))
        axis, keep = axes[0], pick.random() < 0.4
        scale = f"{1 / math.prod(v.shape[a] for a in axes):.3f}"
        shape = np.empty(v.shape).sum(tuple(axes), keepdims=keep).shape
        match pick.randrange(9):
            case 0:
                return self.let(f"{v.shape[axis] ** -0.5:.3f} * cumsum({v}, {axis})", v.shape)
            case 1:
                return self.let(f"softmax({v}, {axis})", v.shape)
            case 2:
                return self.let(f"layer_norm({v}, {self.param(v.shape[-1:])}, eps = 0.3)", v.shape)
            case 3:
                return self.let(f"{scale} * sum({v} * {v}, {axes}, keepdims = {keep})", shape)
            case 4:
                return self.let(f"{scale} * sum({v}, {axes}, keepdims = {keep})", shape)
        word = pick.choice(["mean", "max", "min"])
        return self.let(f"{word}({v}, {axes}, keepdims = {keep})", shape)

    def token_of(self, v):
        return f"argmax({self.fit(v, (TOKENS,))} + 0.0137 * arange({TOKENS}))"

    def look_up(self, v):
        pick = self.random
        if not self.smooth and pick.random() < 0.4:
            self.tokens.append(self.let(self.token_of(v), ()))
        if not self.tokens:
            return self.product(v)
        token, width = pick.choice(self.tokens), pick.choice(LONG_SIZES[:11])
        self.unused.append(v)
        match pick.randrange(4):
            case 0:
                table = self.operand((width, TOKENS))
                return self.let(f"{table}[:, {token}]", (width, *token.shape))
            case 1:
                table = self.operand((TOKENS + 2,))
                return self.let(f"{table}[(3 * {token} + 1) % {TOKENS + 2}]", token.shape)
        table = pick.choice([self.param, self.operand])((TOKENS, width))
        return self.let(f"{table}[{token}]", (*token.shape, width))

    def delay(self, v):
        return self.let(f"delay({v}, {self.random.choice([1, 1, 2, 3, 9])})", v.shape)

    def instance(self, v):
        pick, name = self.random, self.name("u")
        if pick.random() < 0.35:
            v = self.with_rank(v, 2, 2)
            width, stride, padding = pick.choice(LONG_SIZES), pick.randint(1, 2), pick.randint(0, 2)
            size = pick.randint(1, min(4, v.shape[1] + 2 * padding))
            sizes = f"{v.shape[0]}, {width}, {size}, {stride}, {padding}"
            self.lines.append(f"use {name} = Conv1d({sizes})")
            count = (v.shape[1] + 2 * padding - size) // stride + 1
            return self.let(f"{name}({v})", (width, count))
        v, cell, width = self.recurrent_cell(v)
        self.lines.append(f"use {name} = {cell}")
        return self.let(f"{name}({v})", (width,))

    def recurrent_cell(self, v):
        v, width = self.with_rank(v, 1, 1), self.random.choice(LONG_SIZES[:11])
        name = self.random.choice(["RNN", "RNN", "GRU", "LSTM", "MinGRU"])
        return v, f"{name}({v.size}, {width})", width

    def look_ahead(self, v):
        choice, name = self.random.randrange(4), self.name("u")
        if choice == 0:
            return self.let(f"last({v})", v.shape)
        v, cell, width = self.recurrent_cell(v)
        if choice == 1:
            self.lines.append(f"use {name} = backward({cell})")
            return self.let(f"{name}({v})", (width,))
        layers = self.random.choice([1, 1, 2])
        self.lines.append(f"use {name} = stack({cell}, layers = {layers}, bidirectional = true)")
        return self.let(f"{name}({v})", (2 * width,))
