"""The statements that functions and cells share, and functions themselves."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from .diagnostics import CellError, UnsuitableSize
from .expressions import arithmetic, evaluate
from .instances import Instance
from .syntax import Syntax
from .values import Context, Scope, Thing, Value, as_flag, as_items, match_arguments, what


class FailedAssertion(UnsuitableSize):
    """An `assert` that does not hold for these arguments."""


@dataclass(frozen=True)
class Returned:
    value: Value


@dataclass(eq=False)
class Definition(Thing):
    """A `fn`, `cell` or `pad` as written. `file` has the names that it can see."""

    syntax: Syntax
    file: Mapping[str, Value]

    def __post_init__(self) -> None:
        name, parameters = self.syntax.children[:2]
        self.name = name.text
        self.defaults: dict[str, Syntax] = {}
        for parameter, default in (child.children for child in parameters.children):
            if parameter.text.endswith("'"):
                raise CellError("an argument's name has no prime", parameter.span)
            if parameter.text in self.defaults:
                raise CellError(f"`{parameter.text}` is an argument twice", parameter.span)
            self.defaults[parameter.text] = default

    def __reduce__(self) -> tuple[object, ...]:
        return operator.getitem, (self.file, self.name)

    def bind(
        self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]
    ) -> dict[str, Value]:
        """Every argument's value. A default may use the arguments before it."""
        given = match_arguments(self.name, list(self.defaults), args, keywords)
        scope = Scope(context, self.file)
        for name, default in self.defaults.items():
            if name in given:
                scope.names[name] = given[name]
            elif default:
                with context.budget.entering(self.name):
                    scope.names[name] = evaluate(default, scope)
            else:
                takes = f"it takes ({', '.join(self.defaults)})"
                raise CellError(f"`{self.name}` needs a value for `{name}`", help=takes)
        return scope.names


class Function(Definition):
    noun: ClassVar[str] = "function"

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        context.budget.spend(6)
        scope = Scope(context, self.file, self.bind(context, args, keywords))
        body = self.syntax.children[2]
        with context.budget.entering(self.name):
            if body.kind != "block":
                return evaluate(body, scope)
            if returned := Block(scope).run(body):
                return returned.value
        raise CellError(f"`{self.name}` ends without `return`", self.syntax.children[0].span)


class Block:
    """Runs statements in a scope, resolving `if` and `for` as it goes."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def run(self, block: Syntax) -> Returned | None:
        for statement in block.children if block.kind == "block" else [block]:
            try:
                if returned := self.execute(statement):
                    return returned
            except CellError as error:
                error.place(statement.span)
                raise
        return None

    def execute(self, statement: Syntax) -> Returned | None:
        scope = self.scope
        scope.context.budget.spend()
        match statement.kind, statement.children:
            case "assign", (target, value):
                self.assign(target, evaluate(value, scope))
            case "update", (target, symbol, value):
                operands = evaluate(target, scope), evaluate(value, scope)
                self.assign(target, arithmetic(symbol.text[0], *operands))
            case "bare", (value,):
                # Only an instance does anything but give a value: it moves its state on.
                is_call = value.kind == "call"
                if not (is_call and isinstance(evaluate(value.children[0], scope), Instance)):
                    hint = "assign it, or to go on from the line above, put both lines in brackets"
                    raise CellError("this value is not used", help=hint)
                evaluate(value, scope)
            case "if", (condition, chosen, other):
                branch = chosen if self.holds(condition) else other
                return self.run(branch) if branch else None
            case "for", (target, source, body):
                for item in as_items(evaluate(source, scope), scope.context.budget):
                    scope.context.budget.spend()
                    self.assign(target, item)
                    if returned := self.run(body):
                        return returned
            case "assert", (condition, message):
                if not self.holds(condition):
                    raise self._failure(condition, message)
            case "return", (value,):
                return Returned(evaluate(value, scope))
            case _:
                raise CellError(f"`{statement.kind}` belongs in a cell, not in a function")
        return None

    def holds(self, condition: Syntax) -> bool:
        try:
            return as_flag(evaluate(condition, self.scope), "a condition")
        except CellError as error:
            error.place(condition.span)
            raise

    def assign(self, target: Syntax, value: Value) -> None:
        try:
            if target.kind != "list":
                self.bind(target, value)
                return
            items = as_items(value, self.scope.context.budget)
            if len(items) != len(target.children):
                raise CellError(f"cannot unpack {len(items)} values into {len(target.children)}")
            for part, item in zip(target.children, items, strict=True):
                self.assign(part, item)
        except CellError as error:
            error.place(target.span)
            raise

    def bind(self, target: Syntax, value: Value) -> None:
        if target.kind != "name":
            raise CellError("only a name can be assigned", help="join parts with concat(...)")
        if target.text.endswith("'"):
            raise CellError("a function cannot update a state", help="return the new value")
        self.scope.names[target.text] = value

    def _failure(self, condition: Syntax, message: Syntax) -> CellError:
        known = {name: self.scope.names.get(name) for name in condition.names()}
        values = [f"{k} = {what(v)}" for k, v in known.items() if isinstance(v, int | float)]
        text = message.text[1:-1] if message else f"`{condition.text}` does not hold"
        return FailedAssertion(
            text, condition.span, f"here {', '.join(values)}" if values else None
        )
