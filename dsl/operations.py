"""Every element-wise operation, defined once: its type, meaning, derivative and C spelling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .ir import Array, DType


@dataclass(frozen=True)
class Operation:
    """`derivatives` are in the cell language, one per argument, or None where none flows.

    They see the arguments as `a`, `b`, `c`, the result as `y` and its gradient as `g`.
    """

    name: str
    numpy: Callable[..., Array]
    derivatives: tuple[str | None, ...]
    least: DType = DType.REAL  # the result's type is at least this, and at least its arguments'
    most: DType = DType.REAL
    is_public: bool = True  # whether the language has a function of this name
    is_cheap: bool = False  # about one instruction
    spelling: str | None = None

    @property
    def arity(self) -> int:
        return len(self.derivatives)

    @property
    def c(self) -> str:
        """A format string over the arguments."""
        slots = ", ".join(f"{{{k}}}" for k in range(self.arity))
        return self.spelling or f"v_{self.name}({slots})"


def _operator(name: str, numpy: Callable[..., Array], *derivatives: str | None) -> Operation:
    is_cheap = name in ("add", "sub", "mul", "neg")
    return Operation(name, numpy, derivatives, DType.INT, is_public=False, is_cheap=is_cheap)


def _comparison(name: str, numpy: Callable[..., Array]) -> Operation:
    return Operation(name, numpy, (None, None), DType.BOOL, DType.BOOL, False, is_cheap=True)


def _extreme(name: str, numpy: Callable[..., Array], wins: str) -> Operation:
    # A tie shares the gradient, as in PyTorch.
    shares = [f"where({p} {wins} {q}, g, where(a == b, 0.5 * g, 0))" for p, q in ("ab", "ba")]
    return Operation(name, numpy, tuple(shares), DType.BOOL, is_cheap=True)


# Its argument, but the call fails if that is too large to be exact. The code generator adds it.
CHECKED_INTEGER = "checked_integer"

_TABLE = [
    _operator("add", np.add, "g", "g"),
    _operator("sub", np.subtract, "g", "-g"),
    _operator("mul", np.multiply, "g * b", "g * a"),
    _operator("neg", np.negative, "-g"),
    _operator("floor_div", np.floor_divide, None, None),
    _operator("mod", np.mod, "g", "-g * (a // b)"),
    Operation("div", np.divide, ("g / b", "-(g / b) * y"), is_public=False),
    Operation(
        "pow",
        np.power,
        ("where(b == 0, 0, g * b * a ** (b - 1))", "where(a == 0, 0, g * y * log(a))"),
        is_public=False,
    ),
    _comparison("less", np.less),
    _comparison("less_equal", np.less_equal),
    _comparison("equal", np.equal),
    _comparison("not_equal", np.not_equal),
    _extreme("minimum", np.minimum, "<"),
    _extreme("maximum", np.maximum, ">"),
    Operation(
        "where", np.where, (None, "where(a, g, 0)", "where(a, 0, g)"), DType.BOOL, is_cheap=True
    ),
    Operation("abs", np.abs, ("g * sign(a)",), DType.INT, is_cheap=True),
    Operation("sign", np.sign, (None,), DType.INT, is_cheap=True),
    Operation("floor", np.floor, (None,), DType.INT, is_cheap=True),
    Operation(
        "int",
        np.trunc,
        (None,),
        DType.INT,
        DType.INT,
        spelling="v_mul(v_sign({0}), v_floor(v_abs({0})))",
    ),
    Operation("stop_gradient", np.asarray, (None,), DType.BOOL, is_cheap=True, spelling="{0}"),
    Operation(CHECKED_INTEGER, np.asarray, (None,), DType.INT, DType.INT, is_public=False),
    Operation("sigmoid", lambda a: 1 / (1 + np.exp(-a)), ("g * (y * (1 - y))",)),
    Operation("tanh", np.tanh, ("g * (1 - y * y)",)),
    Operation("exp", np.exp, ("g * y",)),
    Operation("expm1", np.expm1, ("g * exp(a)",)),
    Operation("log", np.log, ("g / a",)),
    Operation("log1p", np.log1p, ("g / (1 + a)",)),
    Operation("softplus", lambda a: np.logaddexp(0, a), ("g * sigmoid(a)",)),
    Operation("sqrt", np.sqrt, ("g * (0.5 / y)",)),
    Operation("rsqrt", lambda a: 1 / np.sqrt(a), ("g * (-0.5 * y * y * y)",)),
    Operation("sin", np.sin, ("g * cos(a)",)),
    Operation("cos", np.cos, ("-g * sin(a)",)),
    Operation("erf", np.vectorize(math.erf, otypes="d"), ("g * (2 / sqrt(pi) * exp(-a * a))",)),
]

OPERATIONS = {operation.name: operation for operation in _TABLE}

# The operations that `Reduce` combines with, and the value that each starts from.
IDENTITIES = {"add": 0.0, "maximum": -math.inf, "minimum": math.inf}


def evaluate(operation: str, *args: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(OPERATIONS[operation].numpy(*args), np.float64)


def evaluate_reduction(operation: str, arg: Array, axes: tuple[int, ...]) -> Array:
    combine = OPERATIONS[operation].numpy
    assert isinstance(combine, np.ufunc)
    with np.errstate(all="ignore"):
        return np.asarray(combine.reduce(arg, axes))
