"""The C source of pads."""

from __future__ import annotations

from collections.abc import Sequence

from ..dsl.pads import WIDEST
from ..dsl.statements import Function
from .pad_formulas import print_border
from .render import render

_NUMPY_RANK = 64


def mover_sizes(element_sizes: Sequence[int]) -> dict[str, object]:
    """What `pad/copy.c.j2` specialises on. Other sizes work too, through its general movers."""
    return {
        "exact_sizes": (1, 2, 4, 8, 16),
        "lane_sizes": element_sizes,
        "framed_widths": [1, 2, 3, 4],  # those of convolutions; other widths are loops
        "vector_bytes": 32,
        "long_bytes": 32768,  # from here on the C library's memcpy is the faster
    }


def emit_hosted(borders: Sequence[Function]) -> str:
    """The one library behind every pad that is called from Python."""
    return render(
        "pad/host.c.j2",
        borders=[print_border(border, number) for number, border in enumerate(borders)],
        most_axes=_NUMPY_RANK,
        reals=("float", "double"),
        widest=WIDEST,
        **mover_sizes((1, 2, 4, 8)),
    )
