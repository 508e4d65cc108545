"""A program: a graph whose only contact with its caller is a list of arrays.

Starting states, resets and defaults become ordinary equations here, so nothing after this point,
the gradient included, treats them specially.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..dsl import build
from ..dsl.instances import exposed_states, is_layered
from ..dsl.ir import DType, Fill, Graph, Leaf, Node, Rate, Role, State
from ..dsl.layout import Shape
from ..dsl.traverse import is_summary, merge_equal, rewrite, without_dead_states


class Use(enum.Enum):
    """What an array is to the caller. A program lists its arguments in this order."""

    INPUT = "input"
    GIVEN = "given"
    NOISE = "noise"
    RESETS = "resets"
    START = "state"
    OUTPUT = "output"
    FINAL = "final"
    SAVED = "saved"  # kept from a forward pass for its gradient
    PARAM = "param"  # only as a gradient: the weights themselves are packed beforehand


@dataclass(frozen=True)
class Argument:
    """One array of a call. `shape` is that of one value, without layers, time or batch."""

    use: Use
    name: str
    shape: Shape
    dtype: DType
    rate: Rate
    layers: int | None = None
    is_written: bool = False
    is_optional: bool = False
    is_gradient: bool = False


RESETS = Argument(Use.RESETS, "", (), DType.BOOL, Rate.STEP)


@dataclass(frozen=True)
class Port:
    """Ties a leaf or an output of the graph to an argument.

    Where the argument is left out, a leaf reads `absent`; an `is_presence` leaf reads only whether
    it was given. A port with a `part` (an offset and a shape) covers only that much of each value.
    """

    argument: Argument
    layer: int = 0
    absent: float = 0.0
    is_presence: bool = False
    part: tuple[int, Shape] | None = None

    @property
    def offset(self) -> int:
        return self.part[0] if self.part else 0


@dataclass(frozen=True, eq=False)
class Program:
    """`reads` is by the name of a leaf, `writes` by the name of an output."""

    graph: Graph
    arguments: tuple[Argument, ...]
    reads: Mapping[str, Port]
    writes: Mapping[str, Port]


@dataclass
class Ports:
    """Collects a program's arguments while its graph is built."""

    arguments: dict[Argument, None] = field(default_factory=dict)
    reads: dict[str, Port] = field(default_factory=dict)
    writes: dict[str, Port] = field(default_factory=dict)
    leaves: dict[str, Leaf] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)

    @staticmethod
    def like(program: Program, with_writes: bool) -> Ports:
        """Starts from what another program reads, and perhaps from what it writes."""
        graph = program.graph
        arguments = dict.fromkeys(a for a in program.arguments if with_writes or not a.is_written)
        ports = Ports(arguments, dict(program.reads), {}, {**graph.inputs, **graph.givens})
        for key, port in program.writes.items() if with_writes else ():
            ports.write(port, graph.outputs[key])
        return ports

    def read(self, port: Port, dtype: DType | None = None) -> Leaf:
        argument, key = port.argument, self._key(port)
        role = Role.INPUT if argument.rate == Rate.STEP else Role.GIVEN
        shape = port.part[1] if port.part else argument.shape
        dtype = argument.dtype if dtype is None else dtype
        form = ((), DType.BOOL) if port.is_presence else (shape, dtype)
        self.reads[key] = port
        return self.leaves.setdefault(key, build.leaf(role, key, *form))

    def read_or(self, argument: Argument, layer: int, default: Node) -> Node:
        if isinstance(default, Fill):
            return self.read(Port(argument, layer, absent=default.value))
        is_given = self.read(Port(argument, is_presence=True))
        return build.apply("where", is_given, self.read(Port(argument, layer)), default)

    def write(self, port: Port, value: Node) -> None:
        key = self._key(port)
        self.writes[key], self.outputs[key] = port, value

    def _key(self, port: Port) -> str:
        argument = port.argument
        self.arguments[argument] = None
        prefix = "has " if port.is_presence else "gradient of " if argument.is_gradient else ""
        layer = "" if argument.layers is None or port.is_presence else f" {port.layer}"
        part = f" at {port.offset}" if port.part else ""
        return f"{prefix}{argument.use.value} {argument.name}{layer}{part}"

    def program(self, graph: Graph) -> Program:
        """`graph` gives the params and the states."""
        inputs = {key: leaf for key, leaf in self.leaves.items() if leaf.role is Role.INPUT}
        givens = {key: leaf for key, leaf in self.leaves.items() if leaf.role is Role.GIVEN}
        closed = Graph(graph.name, inputs, givens, {}, graph.params, graph.states, self.outputs)
        order = list(Use)
        arguments = sorted(
            self.arguments, key=lambda a: (a.is_written, a.is_gradient, order.index(a.use))
        )
        return Program(
            merge_equal(without_dead_states(closed)), tuple(arguments), self.reads, self.writes
        )


def forward_program(graph: Graph, with_resets: bool = False) -> Program:
    ports = Ports()
    values: dict[Node, Node] = {}
    for use, leaves in (
        (Use.INPUT, graph.inputs),
        (Use.GIVEN, graph.givens),
        (Use.NOISE, graph.noise),
    ):
        for name, leaf in leaves.items():
            default = graph.defaults.get(name) if use is Use.GIVEN else None
            argument = Argument(
                use, name, leaf.shape, leaf.dtype, leaf.rate, is_optional=bool(default)
            )
            values[leaf] = ports.read_or(argument, 0, default or build.fill(0))
    rates = {k: Rate.SEQUENCE if is_summary(v) else Rate.STEP for k, v in graph.outputs.items()}
    graph = rewrite(graph, lambda node, _: values.get(node))
    if with_resets:
        graph = _resetting(graph, ports.read(Port(RESETS)))
    for name, node in graph.outputs.items():
        argument = Argument(Use.OUTPUT, name, node.shape, node.dtype, rates[name], is_written=True)
        ports.write(Port(argument), node)
    states = dict(graph.states)
    for name, layers in exposed_states(graph.states).items():
        leaf, count = layers[0].leaf, len(layers) if is_layered(layers) else None
        start = Argument(
            Use.START, name, leaf.shape, leaf.dtype, Rate.SEQUENCE, count, is_optional=True
        )
        final = replace(start, use=Use.FINAL, is_written=True, is_optional=False)
        for layer, state in enumerate(layers):
            states[state.leaf.name] = replace(
                state, initial=ports.read_or(start, layer, state.initial)
            )
            ports.write(Port(final, layer), final_value(state))
    return ports.program(replace(graph, states=states))


def final_value(state: State) -> Leaf:
    return build.leaf(Role.FINAL, state.leaf.name, state.leaf.shape, state.leaf.dtype)


def _resetting(graph: Graph, resets: Leaf) -> Graph:
    """Each step reads its states' declared initial values wherever a new sequence starts."""
    # Backwards, a sequence starts one step after the reset was met.
    met = build.leaf(Role.STATE, "reset met", (), DType.BOOL)

    def restart(node: Node, _: tuple[Node, ...]) -> Node | None:
        if not (isinstance(node, Leaf) and node.role is Role.STATE):
            return None
        state = graph.states[node.name]
        return build.apply("where", met if state.reverse else resets, state.initial, node)

    graph = rewrite(graph, restart)
    carrier = State(met, build.fill(0, (), DType.BOOL), resets, reverse=True)
    return replace(graph, states={**graph.states, met.name: carrier})
