"""Runs a cell through the interpreter alone, for tests of the language that need no C."""

import numpy as np

from cellc.codegen.program import forward_program
from cellc.dsl.interpreter import draw_weights
from cellc.runtime.reference import reference
from cellc.runtime.signature import Request, Signature


def interpreted(cell, *inputs, weights=None, **options):
    """What `cell.compile(weights).reference(*inputs, **options)` returns."""
    signature = Signature(forward_program(cell.graph).arguments, "TNC", np.dtype(np.float64))
    weights = draw_weights(cell.graph, 0) if weights is None else weights
    return reference(cell.graph, weights, signature, Request(inputs, **options))
