"""Evaluates expressions: on compile-time values as Python would, on nodes by building more."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence

from . import build, limits, tensors
from .diagnostics import CellError, LimitExceeded, ShapeMismatch, Span, UnsuitableSize, did_you_mean
from .ir import Node, Rate, describe
from .syntax import Syntax
from .values import Scope, Thing, Unavailable, Value, as_integer, as_node, check_shape, plain, what

_ARITHMETIC: dict[str, tuple[str, Callable[[Value, Value], Value]]] = {
    "+": ("add", operator.add),
    "-": ("sub", operator.sub),
    "*": ("mul", operator.mul),
    "/": ("div", operator.truediv),
    "//": ("floor_div", operator.floordiv),
    "%": ("mod", operator.mod),
    "**": ("pow", operator.pow),
}
_COMPARISONS = {"<": "less", "<=": "less_equal", "==": "equal", "!=": "not_equal"}
_MIRRORED = {">": "<", ">=": "<="}
# Names from other languages and from papers.
_HABITS = {
    **dict.fromkeys(["np", "jnp", "torch", "math"], "functions have no prefix: write tanh(v)"),
    **dict.fromkeys(["pow", "square"], "write a power with **"),
    **dict.fromkeys(["dot", "matmul"], "write a product with @"),
    "σ": "did you mean `sigmoid`?",
    "cat": "did you mean `concat`?",
    "chunk": "did you mean `split`?",
    "clamp": "did you mean `clip`?",
}


class UnknownName(CellError):
    """A name that is bound nowhere, which a cell may explain better."""

    def __init__(self, name: str, span: Span | None = None, known: Iterable[str] = ()) -> None:
        super().__init__(
            f"unknown name `{name}`", span, _HABITS.get(name) or did_you_mean(name, known)
        )
        self.name, self.args = name, (name,)


def evaluate(syntax: Syntax, scope: Scope) -> Value:
    try:
        scope.context.budget.spend()
        return _checked(_evaluate(syntax, scope), scope)
    except CellError as error:
        error.place(syntax.span)
        if syntax.kind == "call":
            note_caller(error, syntax.span)
        raise


def note_caller(error: CellError, call: Span) -> None:
    """A mistake in another definition may lie in what it was called with."""
    if error.span and not (error.caller or call.source.is_standard or call.covers(error.span)):
        error.caller = call


def _checked(value: Value, scope: Scope) -> Value:
    value = plain(value)
    if isinstance(value, Node):
        check_shape(value.shape)
    elif isinstance(value, list):
        scope.context.budget.spend(len(value) // 256)
    elif isinstance(value, int) and abs(value) > limits.COMPILE_TIME_INTEGER:
        raise LimitExceeded("this integer does not fit in 64 bits")
    return value


def _check_nesting(items: list[Value], scope: Scope, depth: int = 1) -> None:
    if depth > 2 * limits.RANK:
        raise LimitExceeded(f"lists are nested more than {2 * limits.RANK} deep")
    scope.context.budget.spend(1 + len(items) // 32)
    for item in items:
        if isinstance(item, list):
            _check_nesting(item, scope, depth + 1)


def _evaluate(syntax: Syntax, scope: Scope) -> Value:
    match syntax.kind, syntax.children:
        case "number", _:
            digits = syntax.text.replace("_", "")
            return int(digits.lstrip("0")[:20] or 0) if digits.isdigit() else float(digits)
        case "string", _:
            return syntax.text[1:-1]
        case "name", _:
            return _look_up(syntax.text, scope)
        case "group" | "formula", (inner,):
            return evaluate(inner, scope)
        case "list" | "shape", items:
            values = [evaluate(item, scope) for item in items]
            _check_nesting(values, scope)
            return values
        case "unary", (sign, operand):
            return _signed(sign.text, evaluate(operand, scope))
        case "sum" | "product" | "power", parts:
            return _chain(parts, scope)
        case "comparison", parts:
            return _comparisons(parts, scope)
        case "not", (operand,):
            value = evaluate(operand, scope)
            return build.apply("equal", value, 0) if isinstance(value, Node) else not value
        case "and" | "or", (left, right):
            return _logical(syntax.kind, evaluate(left, scope), right, scope)
        case "conditional", (chosen, condition, other):
            return choose(evaluate(condition, scope), chosen, other, scope)
        case "call", (callee, *arguments):
            return _call(evaluate(callee, scope), arguments, scope)
        case "attribute", (owner, name):
            return _attribute(evaluate(owner, scope), name.text, scope)
        case "index", (owner, *subscripts):
            return _index(evaluate(owner, scope), [_subscript(s, scope) for s in subscripts], scope)
        case "primed_index", (owner, key):
            return _attribute(evaluate(owner, scope), f"{evaluate(key, scope)}'", scope)
    raise CellError("only a state can be primed")


def _look_up(name: str, scope: Scope) -> Value:
    for names in (scope.names, scope.file, {"training": scope.context.training}):
        if name in names:
            if names[name] is Unavailable:
                raise Unavailable
            return names[name]
    raise UnknownName(name, known=[*scope.file, *scope.names])


def _chain(parts: Sequence[Syntax], scope: Scope) -> Value:
    """Operands with a sign between each two, combined from the left."""
    result, left = evaluate(parts[0], scope), parts[0].span
    for sign, right in zip(parts[1::2], parts[2::2], strict=True):
        operand, both = evaluate(right, scope), Span(left.source, left.start, right.span.stop)
        try:
            if sign.text == "@":
                result = _matmul(as_node(result), as_node(operand), left, right.span, scope)
            else:
                result = arithmetic(sign.text, result, operand)
            result, left = _checked(result, scope), both
        except CellError as error:
            error.place(both)
            raise
    return result


def _signed(sign: str, value: Value) -> Value:
    if isinstance(value, int | float):
        return -value if sign == "-" else +value
    return build.apply("neg", as_node(value)) if sign == "-" else as_node(value)


def arithmetic(symbol: str, left: Value, right: Value) -> Value:
    name, compute = _ARITHMETIC[symbol]
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        return build.apply(name, as_node(left), as_node(right))
    try:
        if symbol == "**":
            float(left) ** right  # overflows at once where integers would grow for hours
        result = compute(left, right)
    except ZeroDivisionError:
        raise UnsuitableSize("division by zero") from None
    except OverflowError:
        raise LimitExceeded("this number is too large") from None
    if isinstance(result, complex):
        raise UnsuitableSize("a negative number has no fractional power")
    return result


def _matmul(matrix: Node, vector: Node, left: Span, right: Span, scope: Scope) -> Node:
    try:
        return tensors.matmul(matrix, vector)
    except ShapeMismatch as error:
        if len(left.text) + len(right.text) < 60:
            declared = scope.declared.get(left.text)
            first = f"declared {declared}" if declared else describe(matrix.shape)
            second = scope.declared.get(right.text, describe(vector.shape))
            error.help = f"{left.text} is {first} and {right.text} is {second}"
            if len(matrix.shape) == 1 and matrix.shape == vector.shape[1:]:
                error.help += f"; did you mean {right.text} @ {left.text}?"
                raise
            for name, value in scope.names.items():
                is_signal = isinstance(value, Node) and value.rate >= Rate.SEQUENCE
                if is_signal and value.shape == matrix.shape[-1:]:
                    error.help += f"; {name} has the size that fits"
                    break
        raise


def _comparisons(parts: Sequence[Syntax], scope: Scope) -> Node:
    left, tests = evaluate(parts[0], scope), []
    for sign, operand in zip(parts[1::2], parts[2::2], strict=True):
        right = evaluate(operand, scope)
        tests.append(_compare(sign, left, right))
        if plain(tests[-1]) is False:
            break
        left = right
    return tensors.all_of(tests)


def _compare(syntax: Syntax, left: Value, right: Value) -> Node:
    symbol = syntax.text
    if symbol in _MIRRORED:
        symbol, left, right = _MIRRORED[symbol], right, left
    is_array = [isinstance(value, Node) for value in (left, right)]
    if symbol in ("==", "!=") and (not any(is_array) or left is None or right is None):
        return build.as_node((left == right) == (symbol == "=="))
    return build.apply(_COMPARISONS[symbol], as_node(left), as_node(right))


def _logical(word: str, left: Value, right: Syntax, scope: Scope) -> Value:
    if not isinstance(left, Node):
        return evaluate(right, scope) if bool(left) == (word == "and") else left
    other = as_node(evaluate(right, scope))
    return build.apply("where", left, *((other, left) if word == "and" else (left, other)))


def choose(condition: Value, chosen: Syntax, other: Syntax, scope: Scope) -> Value:
    if not isinstance(condition, Node):
        return evaluate(chosen if condition else other, scope)
    return build.apply("where", condition, *(as_node(evaluate(s, scope)) for s in (chosen, other)))


def _call(callee: Value, arguments: list[Syntax], scope: Scope) -> Value:
    if not isinstance(callee, Thing):
        hint = "to multiply, write *" if isinstance(callee, Node | int | float) else None
        raise CellError(f"{what(callee)} cannot be called", help=hint)
    args: list[Value] = []
    keywords: dict[str, Value] = {}
    for argument in arguments:
        if argument.kind == "keyword":
            name, value = argument.children
            if name.text in keywords:
                raise CellError(f"`{name.text}` is given twice", name.span)
            keywords[name.text] = evaluate(value, scope)
        elif keywords:
            raise CellError("a positional argument follows a named one", argument.span)
        else:
            args.append(evaluate(argument, scope))
    scope.context.budget.spend(3)
    return callee.call(scope.context, args, keywords)


def _attribute(owner: Value, name: str, scope: Scope) -> Value:
    if isinstance(owner, Thing):
        return owner.attribute(scope.context, name)
    if name == "shape":
        return list(as_node(owner).shape)
    if name == "T":
        return tensors.transpose(as_node(owner), range(len(as_node(owner).shape))[::-1])
    shown = "an array" if isinstance(owner, Node) else what(owner)
    raise CellError(f"{shown} has no `.{name}`", help="an array has `.shape` and `.T`")


def _subscript(syntax: Syntax, scope: Scope) -> Value:
    if syntax.kind == "slice":
        bounds = [evaluate(part, scope) if part else None for part in syntax.children]
        return slice(*(b if b is None else as_integer(b, "a slice's bound") for b in bounds))
    return Ellipsis if syntax.kind == "ellipsis" else evaluate(syntax, scope)


def _index(owner: Value, subscripts: list[Value], scope: Scope) -> Value:
    match owner, subscripts:
        case Thing(), [str(name)]:
            return owner.attribute(scope.context, name)
        case list(), [int(position)] if not isinstance(position, bool):
            if not -len(owner) <= position < len(owner):
                raise UnsuitableSize(f"index {position} is outside a list of {len(owner)}")
            return owner[position]
        case list(), [slice() as part] if part.step != 0:
            return owner[part]
    fixed = (None, Ellipsis)
    return tensors.index(
        as_node(owner),
        [s if isinstance(s, slice) or s in fixed else as_node(s) for s in subscripts],
    )
