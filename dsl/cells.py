"""Cell definitions, and the checker that turns a cell's statements into a graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from . import build, limits
from .assembly import Assembly
from .diagnostics import (
    CellError,
    LimitExceeded,
    ShapeMismatch,
    UnsuitableSize,
    did_you_mean,
    together,
)
from .expressions import UnknownName, choose, evaluate, note_caller
from .instances import InnerInstance, Instance, SizedCell, UnknownSize, fit_state
from .ir import DType, Exposure, Graph, Node, Origin, Param, Rate, Role, describe, originating
from .layout import Shape
from .ordering import explain_early_use
from .statements import Block, Definition, FailedAssertion, Returned
from .syntax import Syntax
from .traverse import leaves
from .values import (
    Context,
    Scope,
    Unavailable,
    Value,
    as_integers,
    as_items,
    as_node,
    as_shape,
    what,
)
from .vocabulary import Builtin, uniform

_TYPES = {"int": DType.INT, "real": DType.REAL}


class CellDefinition(Definition):
    noun: ClassVar[str] = "cell"

    def call(self, context: Context, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        sizes = {name: keywords[name] for name in self.free_sizes if name in keywords}
        rest = {name: value for name, value in keywords.items() if name not in sizes}
        arguments = self.bind(context, args, rest) | sizes
        for name, value in arguments.items():
            if isinstance(value, Node) and value.rate != Rate.CONSTANT:
                raise CellError(
                    f"the argument `{name}` of `{self.name}` must be known at compile time",
                    help=f"make an instance with `use inner = {self.name}(...)`, and call that",
                )
        return WrittenCell(self, arguments)

    @functools.cached_property
    def input_shapes(self) -> list[Syntax]:
        return [d.children[1] for line in self.syntax.find("input") for d in line.children]

    @property
    def open_arguments(self) -> list[str]:
        """Those that need a value before the cell can stand alone."""
        return [name for name, default in self.defaults.items() if not default] + self.free_sizes

    @functools.cached_property
    def free_sizes(self) -> list[str]:
        """The names of input sizes that are neither arguments nor assigned."""
        assigned = {n for line in self.syntax.find("assign") for n in line.children[0].names()}
        sizes = [s.text for shape in self.input_shapes for s in shape.children if s.kind == "name"]
        return [s for s in dict.fromkeys(sizes) if s not in self.defaults and s not in assigned]


@dataclass(eq=False)
class WrittenCell(SizedCell):
    definition: CellDefinition
    arguments: dict[str, Value]

    def __post_init__(self) -> None:
        super().__init__(self.definition.name)

    def __str__(self) -> str:
        shown = [f"{name}={_show(value)}" for name, value in self.arguments.items()]
        return f"{self.name}({', '.join(shown)})"

    def attribute(self, context: Context, name: str) -> Value:
        return self.arguments[name] if name in self.arguments else super().attribute(context, name)

    def elaborate(self, context: Context, input_shapes: Sequence[Shape]) -> Graph:
        assembly = Assembly()
        context = Context(context.budget, context.training, assembly)
        scope = Scope(context, self.definition.file, dict(self.arguments))
        return _Body(scope, assembly, self.definition, input_shapes).check()

    def resizings(self, width: int) -> list[SizedCell]:
        shapes = self.definition.input_shapes
        sizing = [name for name in shapes[0].names() if name in self.arguments] if shapes else []
        options: list[SizedCell] = []
        for name in sizing or self.arguments:
            value = self.arguments[name]
            if isinstance(value, SizedCell | int) and not isinstance(value, bool):
                changed = value.resizings(width) if isinstance(value, SizedCell) else [width]
                options += [replace(self, arguments=self.arguments | {name: v}) for v in changed]
        return options


def _show(value: Value) -> str:
    match value:
        case SizedCell():
            return str(value)
        case list():
            return f"[{', '.join(map(_show, value))}]"
        case Node():
            return f"<array {describe(value.shape)}>"
    return getattr(value, "name", repr(value))


def _has_instance(value: Value) -> bool:
    if isinstance(value, list):
        return any(map(_has_instance, value))
    return isinstance(value, Instance)


class _Body(Block):
    def __init__(
        self, scope: Scope, assembly: Assembly, cell: CellDefinition, input_shapes: Sequence[Shape]
    ) -> None:
        super().__init__(scope)
        self.assembly, self.cell, self.input_shapes = assembly, cell, input_shapes
        self.declarations: dict[str, tuple[str, Syntax]] = {}
        self.updates: dict[str, Syntax] = {}
        self.instances: list[tuple[Instance, Syntax]] = []

    def check(self) -> Graph:
        name, _, body = self.cell.syntax.children
        # What seems to be missing after a failed statement may be what that statement held.
        if errors := self._run_all(body) or self._omissions(name):
            raise together(errors[: limits.REPORTED_ERRORS])
        return self.assembly.finish(name.text)

    def _run_all(self, body: Syntax) -> list[CellError]:
        """Goes on after a mistake, with the statements that do not depend on the failed one."""
        errors: dict[str, CellError] = {}
        for statement in body.children:
            try:
                self.run(statement)
            except Unavailable:
                self._withdraw(statement)
            except CellError as error:
                errors.setdefault(error.message, error)
                found = sum(1 + len(each.others) for each in errors.values())
                is_fatal = isinstance(error, LimitExceeded | FailedAssertion | UnknownSize)
                # A library cell can fail only by its arguments, and one report of that is enough.
                if is_fatal or found >= limits.REPORTED_ERRORS or body.span.source.is_standard:
                    break
                self._withdraw(statement)
        return list(errors.values())

    def _withdraw(self, statement: Syntax) -> None:
        """Mark all that a failed statement might have bound or called."""
        names = self.scope.names
        called = [name for name in statement.names() if _has_instance(names.get(name))]
        unsized = [name for line in statement.find("input") for name in line.names()]
        bound = [name for name in statement.bound_names() if not self._is_state(name)]
        declared = [line.children[0].text for line in statement.find("declared")]
        for name in (*called, *bound, *declared, *(n for n in unsized if n not in names)):
            names[name] = Unavailable

    def _is_state(self, name: str) -> bool:
        return self.declarations.get(name, ("",))[0] == "state"

    def _omissions(self, name: Syntax) -> list[CellError]:
        errors = []
        for state, (kind, syntax) in self.declarations.items():
            if kind == "state" and state not in self.updates:
                hint = f"give its new value with `{state}' = ...`"
                errors.append(CellError(f"the state `{state}` is never updated", syntax.span, hint))
        for instance, syntax in self.instances:
            if instance.has_state and not instance.was_called:
                message = f"`{instance.name}` has state but is never called"
                errors.append(CellError(message, syntax.span))
        if not self.assembly.outputs:
            hint = "add `output y = ...`"
            errors.append(CellError(f"`{name.text}` has no output", name.span, hint))
        return errors

    def execute(self, statement: Syntax) -> Returned | None:
        try:
            with originating(Origin(statement.children[0].text, statement.span)):
                return self._execute(statement)
        except UnknownName as error:
            is_here = error.span and statement.span.covers(error.span)
            if is_here and (explained := explain_early_use(self.cell.syntax, statement, error)):
                raise explained from None
            raise

    def _execute(self, statement: Syntax) -> Returned | None:
        match statement.kind, statement.children:
            case "input" | "given" | "state" | "param", declarations:
                for declaration in declarations:
                    try:
                        self._declare(statement.kind, declaration)
                    except CellError as error:
                        error.place(declaration.span)
                        raise
            case "use", (name, each, cell):
                self._use(name, each, cell)
            case "output", (targets, value):
                if value and self._is_state(state := targets.text):
                    hint = f"write `output {state}'` for its new value, or choose another name"
                    raise CellError(f"`{state}` is already a state", targets.span, hint)
                if value:
                    self.assign(targets, evaluate(value, self.scope))
                for target in targets.children if targets.kind == "list" else [targets]:
                    self._output(target)
            case "return", _:
                raise CellError("a cell does not return", help="write `output y = ...`")
            case _:
                return super().execute(statement)
        return None

    def _claim(self, kind: str, name: Syntax) -> str:
        if name.text.endswith("'"):
            raise CellError("a declared name has no prime", name.span)
        if name.text in self.declarations or name.text in self.cell.defaults:
            raise CellError(f"`{name.text}` is declared twice", name.span)
        self.declarations[name.text] = (kind, name)
        return name.text

    def _declare(self, kind: str, declaration: Syntax) -> None:
        token, sizes, type_name, start, condition, other = declaration.children
        name = self._claim(kind, token)
        self.scope.context.budget.spend(10)
        if type_name and (type_name.text not in _TYPES or kind == "param"):
            raise CellError("only inputs, givens and states have a type: `int`", type_name.span)
        if (other and not (start and condition)) or (kind == "input" and (start or condition)):
            hint = "a `given` may have a default" if kind == "input" else "write `= a if c else b`"
            raise CellError(f"this {kind} cannot have that value or condition", help=hint)
        dtype = _TYPES[type_name.text] if type_name else DType.REAL
        self.scope.declared[name] = sizes.text or "a scalar"
        if condition and not other and not self.holds(condition):
            self.declarations[name] = (f"absent {kind}", token)
            absent = as_integers(evaluate(sizes, self.scope), "a size") if sizes else []
            self.scope.names[name] = build.fill(0, tuple(max(0, size) for size in absent))
            return
        if kind == "input":
            self._bind_free_sizes(name, sizes)
        shape = as_shape(evaluate(sizes, self.scope)) if sizes else ()
        context = replace(
            self.scope.context,
            noise_rate=Rate.SEQUENCE,
            param_shape=shape if kind == "param" else None,
        )
        scope = replace(self.scope, context=context)
        value = self._initial_value(name, shape, scope, start, condition, other)
        self.scope.names[name] = self._add(kind, name, build.fill(0, shape, dtype), value)

    def _initial_value(
        self, name: str, shape: Shape, scope: Scope, value: Syntax, condition: Syntax, other: Syntax
    ) -> Node | None:
        if not value:
            return None
        result = choose(evaluate(condition, scope) if other else True, value, other, scope)
        # A distribution may go without its brackets: `= orthogonal`.
        if isinstance(result, Builtin):
            result = result.call(scope.context, [], {})
        node = as_node(result)
        if node.rate == Rate.STEP:
            raise CellError(f"`{name}` cannot start from a value that varies by step", value.span)
        try:
            return build.broadcast(node, shape)
        except CellError:
            shapes = f"{describe(shape)}, but this value is {describe(node.shape)}"
            raise ShapeMismatch(f"`{name}` is {shapes}", value.span) from None

    def _add(self, kind: str, name: str, zeros: Node, value: Node | None) -> Node:
        assembly = self.assembly
        if kind == "state":
            leaf = assembly.add_state(name, zeros, Exposure(name), reverse=False)
            if value:
                initial = fit_state(leaf, value)
                assembly.states[name] = replace(assembly.states[name], initial=initial)
            return leaf
        if kind == "given" and value and value.dtype > zeros.dtype:
            raise CellError(f"`{name}` holds integers, but this is real", help="use int(v)")
        if kind == "given" and value and value.rate != Rate.CONSTANT:
            return value
        leaf = build.leaf(Role(kind), name, zeros.shape, zeros.dtype)
        if kind == "param":
            if value and leaves([value], *Role):
                raise CellError(f"the initialiser of `{name}` must be constant or random")
            bound = (leaf.shape or (1,))[-1] ** -0.5
            default = uniform(Context(param_shape=leaf.shape), -bound, bound)
            assembly.params[name] = Param(leaf, value or default)
        else:
            (assembly.inputs if kind == "input" else assembly.givens)[name] = leaf
            if value:
                assembly.defaults[name] = value
        return leaf

    def _bind_free_sizes(self, name: str, sizes: Syntax) -> None:
        position = len(self.assembly.inputs)
        for axis, size in enumerate(sizes.children):
            if size.kind != "name" or size.text in self.scope.names:
                continue
            if position >= len(self.input_shapes):
                hint = did_you_mean(size.text, self.scope.names) or (
                    f"make `{size.text}` an argument, or call this cell from another"
                )
                raise UnknownSize(f"the size `{size.text}` is not known", size.span, hint)
            shape = self.input_shapes[position]
            if len(shape) != len(sizes.children):
                raise CellError(f"`{name}` is declared {sizes.text}, but gets {describe(shape)}")
            self.scope.names[size.text] = shape[axis]

    def _use(self, token: Syntax, each: Syntax, source: Syntax) -> None:
        name = self._claim("instance", token)
        if not each:
            self.scope.names[name] = self._instantiate(name, source, self.scope)
            return
        variable, items = each.children
        self.scope.names[name] = instances = []
        for k, item in enumerate(as_items(evaluate(items, self.scope), self.scope.context.budget)):
            scope = replace(self.scope, names=self.scope.names | {variable.text: item})
            instances.append(self._instantiate(f"{name}.{k}", source, scope))

    def _instantiate(self, name: str, source: Syntax, scope: Scope) -> Instance:
        cell = evaluate(source, scope)
        if not isinstance(cell, SizedCell):
            hint = f"write {cell.name}(...)" if isinstance(cell, CellDefinition) else None
            raise CellError(
                f"`use` takes a cell with its sizes, not {what(cell)}", source.span, hint
            )
        try:
            self.instances.append((Instance(name, cell, scope.context), source))
        except CellError as error:
            error.place(source.span)
            note_caller(error, source.span)
            raise
        return self.instances[-1][0]

    def _output(self, target: Syntax) -> None:
        name = target.text.removesuffix("'")
        if target.kind != "name":
            raise CellError("an output needs a name", target.span, "write `output y = ...`")
        if name in self.assembly.outputs:
            raise CellError(f"the output `{name}` is given twice", target.span)
        self.assembly.outputs[name] = value = as_node(evaluate(target, self.scope))
        if value.size == 0:
            raise UnsuitableSize(f"the output `{name}` is empty", target.span)

    def bind(self, target: Syntax, value: Value) -> None:
        if target.kind in ("attribute", "primed_index"):
            owner, key = evaluate(target.children[0], self.scope), target.children[1]
            if not isinstance(owner, Instance | InnerInstance):
                raise CellError(f"cannot assign to a part of {what(owner)}")
            name = key.text if target.kind == "attribute" else f"{evaluate(key, self.scope)}'"
            owner.reassign(name, as_node(value))
        elif target.kind == "name" and target.text.endswith("'"):
            self._update(target, as_node(value))
        elif self._is_state(target.text):
            name = target.text
            hint = f"`{name}` is its old value; write `{name}' = ...` for the new one"
            raise CellError(f"cannot assign to the state `{name}`", help=hint)
        else:
            self.scope.declared.pop(target.text, None)
            super().bind(target, value)

    def _update(self, target: Syntax, value: Node) -> None:
        name = target.text[:-1]
        if self.scope.names.get(name) is Unavailable:
            raise Unavailable
        kind = self.declarations.get(name, ("",))[0]
        if kind not in ("state", "absent state"):
            states = [state for state, (k, _) in self.declarations.items() if k == "state"]
            hint = did_you_mean(name, states) or f"declare it with `state {name}[...]`"
            raise CellError(f"`{name}` is not a state", help=hint)
        if name in self.updates:
            hint = f"it was already updated on line {self.updates[name].span.line}"
            raise CellError(f"the state `{name}` is updated twice", help=hint)
        self.updates[name] = target
        if kind == "state":
            value = fit_state(self.assembly.states[name].leaf, value)
            self.assembly.update(name, value)
        self.scope.names[target.text] = value
