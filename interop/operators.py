"""Element-wise operations and reductions, between our names and ONNX's."""

from __future__ import annotations

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Spelling:
    """One operation over `a`, `b` and `c`: in the cell language, and as ONNX calls on reals."""

    cell: str
    onnx: str


# By the names of `dsl.operations`. Import reads the entries whose ONNX side is a single call.
OPERATIONS = {
    "add": Spelling("a + b", "Add(a, b)"),
    "sub": Spelling("a - b", "Sub(a, b)"),
    "mul": Spelling("a * b", "Mul(a, b)"),
    "div": Spelling("a / b", "Div(a, b)"),
    "neg": Spelling("-a", "Neg(a)"),
    "pow": Spelling("a ** b", "Pow(a, b)"),
    "floor_div": Spelling("a // b", "Floor(Div(a, b))"),
    "mod": Spelling("a % b", "Sub(a, Mul(b, Floor(Div(a, b))))"),
    "less": Spelling("a < b", "Less(a, b)"),
    "less_equal": Spelling("a <= b", "LessOrEqual(a, b)"),
    "equal": Spelling("a == b", "Equal(a, b)"),
    "not_equal": Spelling("a != b", "Not(Equal(a, b))"),
    "minimum": Spelling("minimum(a, b)", "Min(a, b)"),
    "maximum": Spelling("maximum(a, b)", "Max(a, b)"),
    "where": Spelling("where(a, b, c)", "Where(a, b, c)"),
    "int": Spelling("int(a)", "Mul(Sign(a), Floor(Abs(a)))"),
    "stop_gradient": Spelling("stop_gradient(a)", "a"),
    "checked_integer": Spelling("a", "a"),
    "expm1": Spelling("expm1(a)", "Mul(Tanh(Mul(a, 0.5)), Add(Exp(a), 1))"),
    "log1p": Spelling("log1p(a)", "Log(Add(a, 1))"),
    "rsqrt": Spelling("rsqrt(a)", "Reciprocal(Sqrt(a))"),
    **{
        name.lower(): Spelling(f"{name.lower()}(a)", f"{name}(a)")
        for name in "Abs Sign Floor Sigmoid Tanh Exp Log Softplus Sqrt Sin Cos Erf".split()  # noqa: SIM905
    },
}

# By the operations that `Reduce` combines with: our function, and ONNX's operator.
REDUCTIONS = {
    "add": Spelling("sum", "ReduceSum"),
    "maximum": Spelling("max", "ReduceMax"),
    "minimum": Spelling("min", "ReduceMin"),
}


@dataclass(frozen=True)
class Formula:
    """An ONNX operator in the cell language, with the defaults of its attributes."""

    code: str
    attributes: dict[str, float] = field(default_factory=dict)


FORMULAS = {
    **{
        call[1]: Formula(spelling.cell)
        for spelling in OPERATIONS.values()
        if (call := re.fullmatch(r"(\w+)\([abc, ]+\)", spelling.onnx))
    },
    "Greater": Formula("a > b"),
    "GreaterOrEqual": Formula("a >= b"),
    "Not": Formula("not a"),
    "And": Formula("minimum(a, b)"),
    "Or": Formula("maximum(a, b)"),
    "Xor": Formula("a != b"),
    "IsNaN": Formula("a != a"),
    "Sum": Formula("a + b"),
    "Reciprocal": Formula("1 / a"),
    "Ceil": Formula("-floor(-a)"),
    "Round": Formula("floor(a + 0.5) - (a % 2 == 0.5)"),
    "Tan": Formula("sin(a) / cos(a)"),
    "Sinh": Formula("0.5 * (expm1(a) - expm1(-a))"),
    "Cosh": Formula("0.5 * (exp(a) + exp(-a))"),
    "Relu": Formula("relu(a)"),
    "PRelu": Formula("leaky_relu(a, b)"),
    "LeakyRelu": Formula("leaky_relu(a, alpha)", {"alpha": 0.01}),
    "ThresholdedRelu": Formula("where(a <= alpha, 0.0, a)", {"alpha": 1.0}),
    "Elu": Formula("elu(a, alpha)", {"alpha": 1.0}),
    "Celu": Formula("alpha * elu(a / alpha)", {"alpha": 1.0}),
    "Selu": Formula("gamma * elu(a, alpha)", {"alpha": 1.6732632, "gamma": 1.050701}),
    "HardSigmoid": Formula("clip(alpha * a + beta, 0, 1)", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": Formula("a * hard_sigmoid(a, 1 / 6)"),
    "Swish": Formula("a * sigmoid(alpha * a)", {"alpha": 1.0}),
    "Softsign": Formula("a / (1 + abs(a))"),
    "Mish": Formula("a * tanh(softplus(a))"),
    # These two are left only as activations of the recurrent operators.
    "Affine": Formula("alpha * a + beta", {"alpha": 1.0, "beta": 0.0}),
    "ScaledTanh": Formula("alpha * tanh(beta * a)", {"alpha": 1.0, "beta": 1.0}),
}

# ONNX's names for borders, and ours.
PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}

# Operators that give booleans.
PREDICATES = {
    *("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
    *("Not", "And", "Or", "Xor", "IsNaN"),
}

# Settings that are attributes in early opsets, and from some opset on the inputs after the first.
# Either way they must be constant, and reach their handler under these names.
SETTINGS = {
    "Clip": ("min", "max"),
    "CumSum": ("axis",),
    "Dropout": ("ratio", "training_mode"),
    "Expand": ("shape",),
    "Pad": ("pads", "value", "axes"),
    "Reshape": ("shape",),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Split": ("split",),
    "Squeeze": ("axes",),
    "Tile": ("repeats",),
    "Unsqueeze": ("axes",),
    **{
        f"Reduce{name}": ("axes",)
        for name in "Sum Max Min Mean L1 L2 SumSquare LogSum LogSumExp".split()  # noqa: SIM905
    },
}

# The positions of inputs that must be constant weights.
WEIGHTS = {
    "RNN": (1, 2, 3),
    "GRU": (1, 2, 3),
    "LSTM": (1, 2, 3, 7),
    "Conv": (1, 2),
}


def substituted(code: str, **values: str) -> str:
    """`code` with some of its names replaced."""
    return re.sub(r"\b[a-z]+\b(?!\(|=)", lambda name: values.get(name[0], name[0]), code)
