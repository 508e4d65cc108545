"""The narrow precisions: how weights and activations lie in memory for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..dsl import build
from ..dsl.ir import Array, Node
from ..dsl.layout import ceil_div, coalesce
from .lowered import Panels, Product, copy, round_up
from .targets import NOT_FINITE, Dot, Options

WORD_BYTES = 4
# Products of levels, each up to 127 * 127, are summed in 32 bits.
DEEPEST_INT8_PRODUCT = 2**17


@dataclass(frozen=True)
class Narrow:
    """In one round of a product each lane takes `dot.terms` weights, consecutive in depth."""

    is_half: bool
    dot: Dot

    @staticmethod
    def of(options: Options) -> Narrow | None:
        if options.precision == "float16":
            return Narrow(True, Dot(terms=1))
        return Narrow(False, options.target.dot) if options.precision else None

    def rounds(self, depth: int) -> int:
        return ceil_div(depth, self.dot.terms)

    def round_words(self, width: int) -> int:
        return width * (2 if self.is_half else self.dot.terms) // WORD_BYTES

    def panel_words(self, depth: int, width: int, lanes: int) -> int:
        """Its rounds, then a scale for each column."""
        return round_up(self.rounds(depth) * self.round_words(width) + width, lanes)

    def row_words(self, depth: int, lanes: int) -> int:
        """Of a row of activations as levels: whole vectors of them, a scale and a correction."""
        return self.rounds(round_up(depth, lanes)) + 2

    def rounded(self, weights: Array) -> tuple[Array, Array]:
        """What narrow/packing.h stores for [..., depth, columns]: whole rounds, and scales."""
        largest = np.abs(weights).max(-2, keepdims=True)
        if not np.isfinite(largest).all():
            raise ValueError(NOT_FINITE)
        if self.is_half:
            exponents = np.frexp(largest)[1]
            scales = np.ldexp(np.float32(1), np.maximum(exponents - exponents.clip(0, 15), -126))
            return (weights / scales).astype("<f2"), scales
        scales = np.maximum(largest, np.float32(2**-119)) / np.float32(127)
        padding = [(0, 0)] * (weights.ndim - 2) + [(0, -weights.shape[-2] % self.dot.terms), (0, 0)]
        levels = np.pad(np.rint(weights / scales).astype(np.int16), padding)
        return (levels + self.dot.weight_offset).astype(np.uint8), scales


def narrow_operands(node: Node, args: Sequence[Node], narrow: Narrow) -> tuple[Node, ...]:
    """Copies an operand unless its depth is one run, as one scale covers all of it."""

    def in_one_run(arg: Node, first: int, rank: int, is_dense: bool = False) -> Node:
        (depth,) = coalesce([build.source_and_layout(arg)[1].pick(range(first, first + rank))])
        fits = depth.strides in ((), (1,)) if is_dense else len(depth.shape) <= 1
        return arg if fits else copy(arg)

    match node, args:
        case Panels(), _:
            return tuple(in_one_run(arg, node.batch_rank, node.depth_rank) for arg in args)
        case Product(), (signal, Panels(depth_rank=rank, shape=(_, depth, _)) as panels):
            if depth > DEEPEST_INT8_PRODUCT and not narrow.is_half:
                raise ValueError(
                    f"precision int8 sums at most {DEEPEST_INT8_PRODUCT:,} terms, "
                    f"and a product here has {depth:,}"
                )
            return in_one_run(signal, len(signal.shape) - rank, rank, not narrow.is_half), panels
    return tuple(args)
