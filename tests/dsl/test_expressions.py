"""Expressions against Python and NumPy, which read the same text."""

import random

import numpy as np
import pytest
import scipy.special
from support.cells import make_cell
from support.interpreted import interpreted

import cellc
from cellc.dsl.library import formula

SWEEP = 150


def along_last(function):
    def apply(v, axis=-1, **options):
        return function(v, axis=tuple(axis) if isinstance(axis, list) else axis, **options)

    return apply


def windows(v, size, stride=1):
    return np.lib.stride_tricks.sliding_window_view(v, size, axis=-1)[..., ::stride, :]


def split(v, parts, axis=-1):
    return np.split(v, np.cumsum(parts)[:-1] if isinstance(parts, list) else parts, axis)


SAME_NAMES = "tanh exp log log1p expm1 sqrt abs sign floor sin cos minimum maximum where"
NUMPY = {
    **{name: getattr(np, name) for name in f"{SAME_NAMES} reshape arange zeros ones clip".split()},
    **{k: along_last(getattr(np, k)) for k in ("sum", "mean", "max", "min", "argmax", "cumsum")},
    "softmax": along_last(scipy.special.softmax),
    "log_softmax": along_last(scipy.special.log_softmax),
    "sigmoid": scipy.special.expit,
    "log_sigmoid": scipy.special.log_expit,
    "erf": scipy.special.erf,
    "transpose": lambda v, order=None: np.transpose(v, order) if order else np.swapaxes(v, -1, -2),
    "concat": lambda *parts, axis=-1: np.concatenate(parts, axis),
    "outer": lambda a, b: a[..., :, None] * b[..., None, :],
    "matvec": lambda m, v: (m @ v[..., None])[..., 0],
    "windows": windows,
    "split": split,
    "true": True,
    "false": False,
}


def agree(text, seed=0, **shapes):
    """Both refuse the text, or both give one value. Returns whether it has a value."""
    generator = np.random.default_rng(seed)
    arrays = {name: generator.normal(size=shape) for name, shape in shapes.items()}
    lines = [f"input {name}{list(shape)}" for name, shape in shapes.items()]
    try:
        expected = np.asarray(eval(text, dict(NUMPY), arrays))
    except (ValueError, IndexError):
        expected = np.zeros(0)
    if expected.size == 0 or expected.ndim > 4:
        with pytest.raises(cellc.CellError):
            make_cell(*lines, f"output y = {text}")
        return False
    cell = make_cell(*lines, f"output y = {text}")
    (result,), _ = interpreted(cell, *(array[None] for array in arrays.values()))
    assert result.shape == expected.shape, (text, shapes)
    np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-12, err_msg=f"{text} {shapes}")
    return True


def some_shape(chance, least=0, most=4):
    return tuple(chance.randint(1, 5) for _ in range(chance.randint(least, most)))


def some_subscripts(chance, rank):
    def bound():
        return chance.choice(["", "", chance.randint(-6, 6)])

    def subscript():
        step = chance.choice(["", "", ":", ":2", ":-1", ":-2", ":3"])
        return chance.choice([f"{bound()}:{bound()}{step}"] * 3 + [chance.randint(-3, 2), None])

    subscripts = [str(subscript()) for _ in range(chance.randint(1, max(1, rank)))]
    if chance.random() < 0.3:
        subscripts.insert(chance.randint(0, len(subscripts)), "...")
    return f"[{', '.join(subscripts)}]"


def some_view(chance, text, shape):
    rank = len(shape)
    axis = chance.randint(-rank, rank - 1) if rank else 0
    size = int(np.prod(shape))
    rows = chance.choice([n for n in range(1, size + 1) if size % n == 0])
    options = [
        f"{text}{some_subscripts(chance, rank)}",
        f"reshape({text}, [{rows}, -1])",
        f"reshape({text}, [-1])",
        f"({text} + zeros({[2, *shape]}))",
    ]
    if rank:
        picks = [chance.randrange(-shape[0], shape[0]) for _ in range(chance.randint(1, 5))]
        options += [
            f"transpose({text}, {chance.sample(range(rank), rank)})",
            f"windows({text}, {chance.randint(1, shape[-1])}, {chance.randint(1, 3)})",
            f"concat({text}, -{text}, axis={axis})",
            f"split({text}, {shape[axis]}, axis={axis})[-1]",
            f"{text}[{picks}]",
            f"{text}.T",
        ]
    return chance.choice(options)


def test_indexing():
    chance = random.Random(1)
    shapes = [some_shape(chance, least=1) for _ in range(2 * SWEEP)]
    assert sum(agree(f"x{some_subscripts(chance, len(s))}", x=s) for s in shapes) > SWEEP


@pytest.mark.parametrize("is_constant", [False, True])
def test_views_of_views(is_constant):
    chance = random.Random(2)
    for _ in range(SWEEP):
        shape = some_shape(chance, least=1, most=3)
        text = f"reshape(arange({np.prod(shape)}), {list(shape)})" if is_constant else "x"
        value = np.zeros(shape)
        for _ in range(8):
            longer = some_view(chance, text, value.shape)
            try:
                viewed = np.asarray(eval(longer, dict(NUMPY), {"x": np.zeros(shape)}))
            except IndexError:
                continue
            if 0 < viewed.size < 2000 and viewed.ndim <= 4 and len(longer) < 600:
                text, value = longer, viewed
        assert agree(text, x=shape)


def test_broadcasting():
    chance = random.Random(3)
    forms = ["a + b", "a * b - c", "a / b", "a // b", "a % b", "where(a < b, c, a)", "a >= b"]
    forms += ["maximum(a, b)", "abs(a) ** b", "clip(a, b, c)"]
    count = 0
    for _ in range(SWEEP):
        whole = some_shape(chance)
        shapes = {
            name: tuple(
                chance.choice([n] * 8 + [1, 1, 1, 2]) for n in whole[chance.randint(0, 2) :]
            )
            for name in "abc"
        }
        count += agree(chance.choice(forms), **shapes)
    assert SWEEP / 2 < count < SWEEP


@pytest.mark.parametrize("text", ["a @ b", "matvec(a, b)", "outer(a, b)"])
def test_products(text):
    chance = random.Random(4)
    count = 0
    for _ in range(SWEEP):
        a, b = (
            tuple(chance.choice([1, 3, 3, 3, 2]) for _ in range(chance.randint(least, 4)))
            for least in (1 + ("matvec" in text), 1)
        )
        count += agree(text, a=a, b=b)
    assert SWEEP / 5 < count < SWEEP


def test_reductions():
    chance = random.Random(5)
    for _ in range(2 * SWEEP):
        shape = some_shape(chance, least=1)
        name = chance.choice(["sum", "mean", "max", "min", "argmax", "cumsum", "softmax"])
        axes = [chance.randint(-len(shape), len(shape) - 1)]
        if name in ("sum", "mean", "max", "min"):
            axes += [None, chance.sample(range(len(shape)), chance.randint(1, len(shape)))]
        options = chance.choice(["", f", axis={chance.choice(axes)}", f", {axes[0]}"])
        if name not in ("cumsum", "softmax") and chance.random() < 0.5:
            options += ", keepdims=true"
        operand = chance.choice(["x", "x * x", "x * 2", "floor(x)", "(x > 0) * 1"])
        assert agree(f"{name}({operand}{options})", x=shape)


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{name}(v)"
            for name in [
                "tanh",
                "exp",
                "expm1",
                "abs",
                "sign",
                "floor",
                "sin",
                "cos",
                "erf",
                "sigmoid",
            ]
        ),
        *(f"{name}(abs(v))" for name in ("log", "log1p", "sqrt")),
        "log_sigmoid(v) + log_softmax(v)",
        "-v ** 2 + v ** -3 + abs(v) ** 0.5 + abs(v) ** -0.5 + v ** 0 + v ** 7 + 2 ** v",
        "m[1, 2] + m[-1][0] + m[argmax(m[:, 0]), argmax(v)]",
        "m[:, argmax(v)] + m[argmax(m, axis=0)][0, :3]",
        "m[..., [3, 0, 0, 1]] * v[[[0], [2], [1]]]",
        "split(v, [1, 3])[1] @ m",
        "[v[0], 1, 2, sum(v)] * v",
        "[v, 2 * v] @ m.T + mean(sum(v), axis=None)",
        "reshape(m, [m.shape[1], len(m)])",
        "concat(v[:0], v, v[4:])",
        "arange(2, 14, 3) * v + arange(3, -1, -1) + ones([2, 1])",
        "sum(v[:0]) + v + sum(m[0, 0] * v[:0])",
        "(v < 0.3) == (v < -0.3)",
    ],
)
def test_particular_expressions(text):
    assert agree(text, v=(4,), m=(3, 4))


def test_compile_time_arithmetic_is_pythons():
    chance = random.Random(6)
    signs = ["+", "-", "*", "/", "//", "%", "<", ">=", "==", "!=", "and", "or", "** 2 *", "* -"]

    def expression(depth):
        if depth == 0:
            return chance.choice(["0", "1", "2", "3", "7", "0.5", "2.5e0", "-4", "1_0"])
        a, b, c = (expression(chance.randrange(depth)) for _ in range(3))
        binary = f"{a} {chance.choice(signs)} {b}"
        return chance.choice([binary] * 4 + [f"({binary})", f"(not {a})", f"({a} if {b} else {c})"])

    for _ in range(4 * SWEEP):
        text = expression(4)
        try:
            expected = eval(text)
        except ZeroDivisionError:
            with pytest.raises(cellc.CellError, match="division by zero"):
                formula(text, {})
        else:
            result = formula(text, {})
            assert (result, type(result)) == (expected, type(expected)), text


def test_max_and_min_of_two_numbers_are_pythons():
    assert formula("[max(1, 7 // 4 - 1), min(3, -1), min(3), max(2, 2.5)]", {}) == [1, -1, 3, 2.5]


def test_functions_take_defaults_keywords_and_functions():
    definitions = """
    fn twice(f, v, scale = 2, shift = scale + 1) = f(f(v)) * scale + shift
    fn halves(v) { a, b = split(v, 2)
        return b, a }
    fn power(v, n) = v if n == 1 else v * power(v, n - 1)
    fn scaled(v, gain = None) = v if gain == None else v * gain
    """
    cell = make_cell(
        "input x[4]",
        "a, b = halves(twice(tanh, x, scale = 3))",
        "output y = scaled(scaled(power(a, 3)), b)",
        definitions=definitions,
    )
    x = np.random.default_rng(0).normal(size=(5, 4))
    v = np.tanh(np.tanh(x)) * 3 + 4
    np.testing.assert_allclose(interpreted(cell, x)[0], v[:, 2:] ** 3 * v[:, :2])
