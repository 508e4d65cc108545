"""One constructor for each kind of node. They check shapes, fold constants and merge views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from . import limits, operations
from .budget import charge
from .diagnostics import CellError, LimitExceeded, ShapeMismatch
from .ir import (
    Array,
    Assemble,
    Contract,
    DType,
    Fill,
    Gather,
    Leaf,
    Map,
    Node,
    Rate,
    Reduce,
    Role,
    Scatter,
    Table,
    Total,
    View,
    describe,
)
from .layout import Layout, Shape
from .operations import IDENTITIES, OPERATIONS

Operand = Node | float
_RATES = {
    Role.PARAM: Rate.WEIGHTS,
    Role.GIVEN: Rate.SEQUENCE,
    Role.FINAL: Rate.SEQUENCE,
}
_HIGHEST_MULTIPLIED_POWER = 4
# Slicing each part out of a longer concat would take quadratic time.
_MOST_SEARCHED_PARTS = 32


def leaf(
    role: Role, name: str, shape: Shape, dtype: DType = DType.REAL, rate: Rate | None = None
) -> Leaf:
    return Leaf(role, name, shape=shape, dtype=dtype, rate=rate or _RATES.get(role, Rate.STEP))


def fill(value: float, shape: Shape = (), dtype: DType = DType.REAL) -> Fill:
    return Fill(float(value), shape=shape, dtype=dtype, rate=Rate.CONSTANT)


def constant(values: ArrayLike, dtype: DType = DType.REAL) -> Node:
    array = np.asarray(values, np.float64)
    charge(2, array.size)
    if array.size == 0 or np.all(array == array.flat[0]) or array.size == 1:
        return fill(array.flat[0] if array.size else 0, array.shape, dtype)
    return Table(array.tobytes(), shape=array.shape, dtype=dtype, rate=Rate.CONSTANT)


def constant_value(node: Node) -> Array:
    """The elements of a node of constant rate."""
    match node:
        case Fill(value):
            return np.broadcast_to(value, node.shape)
        case Table():
            return node.values
        case View(layout):
            return np.asarray(constant_value(node.args[0]).ravel()[layout.positions()])
    raise AssertionError("constants are folded as they are built")


def as_node(value: Operand) -> Node:
    if isinstance(value, Node):
        return value
    dtype = {bool: DType.BOOL, int: DType.INT}.get(type(value), DType.REAL)
    return fill(value, (), dtype)


def is_filled_with(node: Node, value: float) -> bool:
    return isinstance(node, Fill) and node.value == value


def common_shape(shapes: Sequence[Shape]) -> Shape:
    if len(distinct := set(shapes) - {()}) == 1:
        return distinct.pop()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(describe(shape) for shape in shapes if shape)
        raise ShapeMismatch(f"the shapes {listed} do not broadcast together") from None


def broadcast(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    if common_shape([node.shape, shape]) != shape:
        raise ShapeMismatch(f"cannot broadcast {describe(node.shape)} to {describe(shape)}")
    added = (0,) * (len(shape) - len(node.shape))
    return view(node, Layout(shape, added + Layout.dense(node.shape).strides))


def apply(operation: str, *operands: Operand) -> Node:
    """An element-wise operation, with broadcasting."""
    charge(3)
    nodes = [as_node(operand) for operand in operands]
    shape = common_shape([node.shape for node in nodes])
    entry = OPERATIONS[operation]
    typed = nodes[1:] if operation == "where" else nodes
    dtype = min(entry.most, max(entry.least, *(node.dtype for node in typed)))
    match operation, nodes:
        case "pow", [Node(dtype=DType.INT) as base, Fill(times, dtype=DType.INT)] if 0 < times < 64:
            return _multiplied(broadcast(base, shape), int(times))  # so that it stays exact
    if 0 in shape:
        return fill(0, shape, dtype)
    if all(isinstance(node, Fill) for node in nodes):
        scalars = [np.asarray(node.value) for node in nodes if isinstance(node, Fill)]
        return fill(float(operations.evaluate(operation, *scalars)), shape, dtype)
    if _rate(nodes) == Rate.CONSTANT:
        _check_constant_size(shape)
        return constant(operations.evaluate(operation, *map(constant_value, nodes)), dtype)
    args = tuple(broadcast(node, shape) for node in nodes)
    simpler = _simplify(operation, args)
    if simpler is not None and simpler.dtype == dtype:
        return simpler
    return Map(operation, args=args, shape=shape, dtype=dtype, rate=_rate(args))


def _simplify(operation: str, args: tuple[Node, ...]) -> Node | None:
    match operation, args:
        case ("add", (Fill(0.0), other)) | ("add" | "sub", (other, Fill(0.0))):
            return other
        case ("mul", (Fill(1.0), other)) | ("mul" | "div", (other, Fill(1.0))):
            return other
        case "where", (Fill(condition), chosen, other):
            return chosen if condition else other
        case "pow", (base, Fill(exponent)):
            return _power(base, exponent)
    return None


def _power(base: Node, exponent: float) -> Node | None:
    if abs(exponent) == 0.5:
        return apply("sqrt" if exponent > 0 else "rsqrt", base)
    if not exponent.is_integer() or abs(exponent) > _HIGHEST_MULTIPLIED_POWER:
        return None
    result = apply("mul", 1.0, _multiplied(base, int(abs(exponent))))
    return result if exponent >= 0 else apply("div", 1.0, result)


def _multiplied(base: Node, times: int) -> Node:
    result: Node = fill(1, base.shape, base.dtype)
    for _ in range(times):
        result = apply("mul", result, base)
    return result


def reduce(operation: str, arg: Node, axes: Sequence[int]) -> Node:
    axes = tuple(sorted(axes))
    shape = _without(arg.shape, axes)
    dtype = max(arg.dtype, DType.INT) if operation == "add" else arg.dtype
    if arg.size == 0:
        return fill(IDENTITIES[operation], shape, dtype)
    if math.prod(shape) == arg.size:
        return view(arg, Layout.dense(shape))
    if arg.rate == Rate.CONSTANT:
        _check_constant_size(arg.shape)
        return constant(operations.evaluate_reduction(operation, constant_value(arg), axes), dtype)
    if operation == "add" and isinstance(arg, Map) and arg.operation == "mul":
        return Contract(axes, args=arg.args, shape=shape, dtype=dtype, rate=arg.rate)
    return Reduce(operation, axes, args=(arg,), shape=shape, dtype=dtype, rate=arg.rate)


def contract(first: Node, second: Node, axes: Sequence[int]) -> Node:
    return reduce("add", apply("mul", first, second), axes)


def view(source: Node, layout: Layout) -> Node:
    charge(5)
    if layout == Layout.dense(source.shape):
        return source
    if isinstance(source, Fill) or layout.size == 0:
        return fill(source.value if isinstance(source, Fill) else 0, layout.shape, source.dtype)
    if isinstance(source, Table) and layout.size <= source.size:
        return constant(source.values.ravel()[layout.positions()], source.dtype)
    if isinstance(source, View) and (merged := layout.through(source.layout)):
        return view(source.args[0], merged)
    if isinstance(source, Assemble) and len(source.args) <= _MOST_SEARCHED_PARTS:
        charge(25 * len(source.args))
        for part, place in zip(source.args, source.places, strict=True):
            inside = place.is_box_in(source.shape) and layout.within(source.shape, place)
            if inside and part.dtype == source.dtype and _is_alone(place, source):
                return view(part, inside)
    return View(layout, args=(source,), shape=layout.shape, dtype=source.dtype, rate=source.rate)


def assemble(parts: Sequence[Node], places: Sequence[Layout], shape: Shape) -> Node:
    dtype = max((part.dtype for part in parts), default=DType.REAL)
    kept = [
        (part, place)
        for part, place in zip(parts, places, strict=True)
        if part.size and not is_filled_with(part, 0)
    ]
    if not kept:
        return fill(0, shape, dtype)
    args, kept_places = zip(*kept, strict=True)
    if len(args) == 1 and args[0].size == math.prod(shape) and (back := kept_places[0].inverse()):
        return view(view(args[0], back), Layout.dense(shape))
    if _rate(args) == Rate.CONSTANT:
        _check_constant_size(shape)
        values = np.zeros(math.prod(shape))
        for part, place in kept:
            np.add.at(values, place.positions(), constant_value(part))
        return constant(values.reshape(shape), dtype)
    return Assemble(kept_places, args=args, shape=shape, dtype=dtype, rate=_rate(args))


def _is_alone(box: Layout, node: Assemble) -> bool:
    """Whether no other part of `node` is added into this one's place."""
    apart = [p.is_box_in(node.shape) and not p.meets(box, node.shape) for p in node.places]
    return apart.count(False) == 1


def gather(table: Node, index: Node) -> Node:
    shape = index.shape + table.shape[1:]
    if _rate([table, index]) == Rate.CONSTANT:  # an instance that is called on a known index
        _check_constant_size(shape)
        rows = constant_value(index)
        if not np.all((rows >= 0) & (rows < table.shape[0])):
            raise CellError(f"an index is outside its table of {table.shape[0]} rows")
        return constant(constant_value(table)[rows.astype(int)], table.dtype)
    rate = max(_rate([table, index]), Rate.WEIGHTS)  # only folded values are constants
    return Gather(args=(table, index), shape=shape, dtype=table.dtype, rate=rate)


def scatter(rows: Node, index: Node, shape: Shape) -> Node:
    return Scatter(args=(rows, index), shape=shape, dtype=rows.dtype, rate=_rate([rows, index]))


def total(arg: Node, over: Rate) -> Node:
    if is_filled_with(arg, 0):
        return arg
    return Total(over, args=(arg,), shape=arg.shape, dtype=DType.REAL, rate=Rate.TOTAL)


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same computation over other arguments, of the same shapes."""
    if tuple(args) == node.args:
        return node
    match node:
        case Map(operation):
            return apply(operation, *args)
        case Reduce(operation, axes):
            return reduce(operation, args[0], axes)
        case Contract(axes):
            return contract(args[0], args[1], axes)
        case View(layout):
            return view(args[0], layout)
        case Assemble(places):
            return assemble(args, places, node.shape)
        case Gather():
            return gather(*args)
        case Scatter():
            return scatter(args[0], args[1], node.shape)
        case Total(over):
            return total(args[0], over)
    return replace(node, args=tuple(args))


def source_and_layout(node: Node) -> tuple[Node, Layout]:
    """Any node as a view: what it looks at, and how."""
    if isinstance(node, View):
        return node.args[0], node.layout
    return node, Layout.dense(node.shape)


def _rate(nodes: Sequence[Node]) -> Rate:
    return max(node.rate for node in nodes)


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _check_constant_size(shape: Shape) -> None:
    if math.prod(shape) > limits.CONSTANT_ELEMENTS:
        raise LimitExceeded(f"a constant may have at most {limits.CONSTANT_ELEMENTS:,} elements")
    charge(0, math.prod(shape))
