"""Gives each value that must be in memory a buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from ..dsl import build
from ..dsl.ir import Graph, Leaf, Map, Node, Rate, Role, Table, View
from ..dsl.layout import ceil_div
from ..dsl.traverse import walk
from .lowered import Assign, Copy, Emit, OuterTotal, Panels, Product, base, round_up, work_rate
from .narrow import Narrow
from .plan import Access, Buffer, Scope
from .program import Port, Program, Use
from .render import identifier
from .targets import LINE_BYTES, Options
from .timeline import Position, place_nodes

PACK, FINISH = Position(-1), Position(2**31)
# Rows this far apart would all fall in the same few sets of a cache.
_CONFLICTING_BYTES = 512


class Storage:
    def __init__(
        self, program: Program, graph: Graph, options: Options, panel_vectors: int
    ) -> None:
        """`graph` is the program's, lowered."""
        self._program = program
        self._graph, self._positions, self._options = graph, place_nodes(graph), options
        self._panel_width = panel_vectors * options.lanes
        self.narrow = Narrow.of(options)
        self.buffers: dict[Hashable, Buffer] = {}
        self.nodes = [node for node in walk(graph.roots()) if not isinstance(node, View)]
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for arg in node.args:
                self.users[base(arg)].append(node)

    def position(self, node: Node) -> Position:
        return self._positions.get(node) or (PACK if node.rate <= Rate.WEIGHTS else FINISH)

    def is_exported(self, node: Node) -> bool:
        """Whether work in another section reads this node."""
        return any(self.position(user) != self.position(node) for user in self.users[node])

    def starts_a_state(self, node: Node) -> str | None:
        """The state into which a given can be gathered directly, having no other use."""
        match node, self.users[node]:
            case Leaf(role=Role.GIVEN), [Assign(state, rate=Rate.SEQUENCE, args=(value,))]:
                return state if value is node else None
        return None

    def taped(self, node: Node) -> Port | None:
        """The saved array in which stages write or read a value directly, sparing its copy."""
        users = self.users[node]
        if node.rate != Rate.STEP or self._options.lanes == 1:
            return None
        if any(isinstance(user, Product | OuterTotal) for user in users):
            return None
        if isinstance(node, Leaf) and node.role is Role.INPUT:
            port = self._program.reads[node.name]
            is_copied = any(isinstance(user, Emit) for user in users)
            return port if port.argument.use is Use.SAVED and not is_copied else None
        match [user for user in users if isinstance(user, Emit)]:
            case [emit] if emit.size == node.size and isinstance(node, Leaf | Map | Copy):
                port = self._program.writes[emit.port]
                stays = all(self.position(u).sweep == self.position(node).sweep for u in users)
                if port.argument.use is Use.SAVED and stays:
                    return replace(port, part=(port.offset + emit.offset, node.shape))
        return None

    def read(self, value: Node, here: Position) -> Access:
        """How the work at `here` reads a value, with one stride for each of its axes."""
        node, layout = build.source_and_layout(value)
        if isinstance(node, Leaf) and node.role is Role.STATE and self.position(node) == here:
            return Access(self._state(node.name), layout.offset, layout.strides)
        return Access(self.of(node, here), layout.offset, layout.strides)

    def of(self, node: Node, here: Position) -> Buffer:
        """For a state's leaf, this is the copy of its old values that other sections read."""
        match node:
            case Assign(state) | Leaf(Role.FINAL, state):
                return self._state(state)
            case Leaf(Role.PARAM, name):
                source = list(self._graph.params).index(name)
                return self._make(node, node, Scope.PARAM, source)
            case Table():
                return self._make(node, node, Scope.TABLE, tuple(node.values.ravel().tolist()))
        if state_name := self.starts_a_state(node):
            return self._state(state_name)
        if port := self.taped(node):
            return self._make(node, node, Scope.TAPE, port)
        if node.rate == Rate.STEP:
            is_local = here.is_loop and not self.is_exported(node) and not isinstance(node, Leaf)
            return self._make((node, here.sweep), node, Scope.SLOT if is_local else Scope.ROW)
        if node.rate == Rate.WEIGHTS:
            is_kept = any(work_rate(user) > Rate.WEIGHTS for user in self.users[node])
            return self._make(node, node, Scope.WEIGHTS if is_kept else Scope.STAGING)
        if node.rate == Rate.SEQUENCE:
            return self._make(node, node, Scope.SLOT)
        return self._make(node, node, Scope.TOTAL, self._destination(node))

    def _destination(self, total: Node) -> Port | None:
        """The gradient that a total is, element for element, so that it can be summed there."""
        match total, self.users[total]:
            case OuterTotal(), [Emit(port, offset) as emit] if emit.size == total.size:
                return replace(self._program.writes[port], part=(offset, total.shape))
        return None

    def panel_width(self, node: Panels) -> int:
        return min(self._panel_width, node.shape[2])

    def panel_stride(self, node: Panels) -> int:
        depth, width = node.shape[1], self.panel_width(node)
        if self.narrow:
            return self.narrow.panel_words(depth, width, self._options.lanes)
        return depth * width

    def levels(self, node: Product, here: Position, size: int) -> Buffer:
        """Where the activations of a product go, once they are quantised."""
        scope = Scope.ROW if node.rate == Rate.STEP and not here.is_loop else Scope.SLOT
        return self._make((node, "levels"), node, scope, size=size)

    def _state(self, name: str) -> Buffer:
        return self._make(name, self._graph.states[name].leaf, Scope.SLOT)

    def _make(
        self,
        key: Hashable,
        node: Node,
        scope: Scope,
        source: int | tuple[float, ...] | Port | None = None,
        size: int = 0,
    ) -> Buffer:
        if key not in self.buffers:
            size = size or node.size
            if isinstance(node, Panels):
                panels = node.shape[0] * ceil_div(node.shape[2], self.panel_width(node))
                size = panels * self.panel_stride(node)
            stride, real_bytes = round_up(size, self._options.lanes), self._options.real_bytes
            if scope is Scope.TAPE:
                stride = size
            has_rows = scope in (Scope.SLOT, Scope.ROW) and self._options.lanes > 1
            if has_rows and stride * real_bytes % _CONFLICTING_BYTES == 0:
                stride += LINE_BYTES // real_bytes
            name = f"{identifier(_label(node)).lower()}_{len(self.buffers)}"
            holds_words = isinstance(node, Panels) and self.narrow is not None
            self.buffers[key] = Buffer(name, scope, size, stride, source, holds_words)
        return self.buffers[key]


def _label(node: Node) -> str:
    if isinstance(node, Leaf):
        return node.name
    if node.rate == Rate.WEIGHTS:
        params = [n.name for n in walk([node]) if isinstance(n, Leaf)]
        return params[0] if params else "constant"
    return node.origin.name if node.origin else "value"
