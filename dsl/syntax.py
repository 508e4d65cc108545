"""The syntax tree: one kind of node, named after the rules of `grammar.lark`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .diagnostics import Span


@dataclass(frozen=True, eq=False)
class Syntax:
    """A rule with its children, or a token. An optional part that was left out is false."""

    kind: str
    children: tuple[Syntax, ...]
    span: Span

    @property
    def text(self) -> str:
        return self.span.text

    def __bool__(self) -> bool:
        return self.kind != "absent"

    def find(self, *kinds: str) -> Iterator[Syntax]:
        """Every node of these kinds, in source order."""
        if self.kind in kinds:
            yield self
        for child in self.children:
            yield from child.find(*kinds)

    def names(self) -> list[str]:
        return [name.text for name in self.find("name")]

    def bound_names(self) -> list[str]:
        """The names that the statements in here assign or declare."""
        tokens = self.find("parameter", "declared", "use", "each")
        lines = self.find("assign", "update", "for", "output")
        targets = [line.children[0] for line in lines if line.children[1]]
        return [token.children[0].text for token in tokens] + [
            name for target in targets for name in target._assigned()
        ]

    def _assigned(self) -> list[str]:
        if self.kind == "list":
            return [name for item in self.children for name in item._assigned()]
        return [self.text] if self.kind == "name" else []
