"""Time a cell in each precision, measure its error, and show where the time goes."""

from __future__ import annotations

import functools
import math
import timeit
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..codegen.program import Argument, Use, forward_program
from ..codegen.targets import PRECISIONS
from ..dsl.ir import Array, DType, Gather, Graph, Origin
from ..dsl.traverse import walk
from ..runtime.machine import find_target
from ..runtime.signature import Extent, Request, Signature
from . import options, pads
from .run import read_inputs
from .terminal import report

_STEPS, _ROUNDS, _ROUND_SECONDS, _PROFILE_SECONDS = 128, 9, 0.01, 0.7
_MOST_LINES, _LEAST_SHARE, _LONGEST_TEXT = 20, 0.005, 70


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cell_arguments(parser)
    options.add_weight_arguments(parser)
    add = parser.add_argument
    add("--batch", type=int, metavar="N", help="sequences in a call (default: 1)")
    add("--steps", type=int, metavar="T", help=f"steps in a call (default: {_STEPS})")
    add("--input", type=Path, metavar="FILE", help=".npy or .npz, in place of random inputs")
    add("--threads", type=int, default=1, metavar="N", help="the most to use (default: 1)")
    options.add_target_argument(parser)
    add("--precision", choices=["float32", *PRECISIONS], help="only this one (default: all)")


def run(arguments: Namespace) -> int:
    from ..runtime.peak import fma_peak
    from ..runtime.profile import ProfiledModule  # slow to import

    if pads.chosen_pad(arguments):
        raise ValueError("bench is for cells, not for a pad")
    cell, weights, layout = options.cell_and_weights(arguments)
    signature = Signature(forward_program(cell.graph).arguments, layout, np.dtype(np.float32))
    extent, request = _request(cell.graph, signature, arguments)
    steps, batch = extent.counts
    build = functools.partial(
        cell.compile,
        weights,
        seed=(arguments.seed or 0) if weights is None else None,
        layout=layout,
        threads=arguments.threads,
        target=arguments.target,
    )
    modules = [build(precision=arguments.precision)]
    for precision in () if arguments.precision else PRECISIONS:
        try:
            modules.append(build(precision=precision))
        except ValueError as error:
            report("warning", f"no {precision}: {error}")

    def call(function: Any) -> Any:
        return function(*request.inputs, given=request.given, steps=request.steps)[0]

    found = [call(module) for module in modules]
    expected = None if signature.of(Use.NOISE) else call(modules[0].reference)
    peak = fma_peak()
    print(cell.summary)
    print(
        f"{steps:,} steps of a batch of {batch:,}, on {arguments.input or 'random input'}; "
        f"target {find_target(arguments.target).name}, threads {arguments.threads}\n"
        f"one core's float32 peak is {peak / 1e9:.0f} GFLOP/s\n"
    )
    print("precision    time a step  of peak  largest error  RMS error")
    times = _fastest([functools.partial(call, module) for module in modules])
    for module, outputs, seconds in zip(modules, found, times, strict=True):
        share = 2 * cell.multiply_adds * steps * batch / seconds / (peak * arguments.threads)
        largest, typical = _errors(outputs, expected)
        time = f"{seconds / steps * 1e6:,.3f} µs"
        print(f"{module.precision:9} {time:>14} {share:8.0%} {largest:>14} {typical:>10}")
    print(f"\nwhere the time goes, in {modules[0].precision} on one thread")
    _print_profile(ProfiledModule(modules[0]).shares(call, _PROFILE_SECONDS))
    return 0


def _request(graph: Graph, signature: Signature, arguments: Namespace) -> tuple[Extent, Request]:
    """Givens keep their defaults, where they have one."""
    generator = np.random.default_rng(abs(arguments.seed or 0))
    tables = [node.args[0] for node in walk(graph.roots()) if isinstance(node, Gather)]
    bound = min((table.shape[0] for table in tables), default=2)

    def drawn(argument: Argument, shape: Sequence[int]) -> Array:
        if argument.dtype == DType.REAL:
            return generator.standard_normal(shape, np.float32)
        values = generator.integers(bound if argument.dtype == DType.INT else 2, size=shape)
        return values.astype(signature.dtype(argument))

    counts = {"--steps": arguments.steps, "--batch": arguments.batch}
    for option, count in counts.items():
        if count is not None and (count < 1 or arguments.input):
            raise ValueError(f"{option} must be at least 1, and cannot go with --input")
    extent = Extent(arguments.steps or _STEPS, arguments.batch or 1)
    if arguments.input:
        inputs = read_inputs(graph, arguments.input)
    else:
        inputs = [drawn(a, signature.shape(a, extent)) for a in signature.of(Use.INPUT).values()]
    if not inputs and arguments.batch:
        raise ValueError(f"{graph.name} has no input, so it runs one sequence: leave out --batch")
    givens = signature.of(Use.GIVEN).items()
    given = {name: drawn(a, a.shape) for name, a in givens if not a.is_optional}
    request = Request(inputs, given=given, steps=None if inputs else extent.steps)
    extent, request = signature.check(request, has_time=True)
    if not math.prod(extent.counts):
        raise ValueError(f"{arguments.input} is empty")
    return extent, request


def _fastest(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Each call's time in its best round: other work on the machine only ever adds time."""
    best = [timeit.timeit(call, number=1) for call in calls]
    for _ in range(_ROUNDS if sum(best) < 1 else 1):
        for k, call in enumerate(calls):
            count = math.ceil(_ROUND_SECONDS / best[k])
            best[k] = min(best[k], timeit.timeit(call, number=count) / count)
    return best


def _errors(found: Any, expected: Any) -> tuple[str, str]:
    """Over all outputs. Equal infinities, and NaN where NaN is right, are no error."""
    if expected is None:
        return "-", "-"
    ours, exact = (
        np.concatenate([np.ravel(y) for y in (ys if isinstance(ys, tuple) else [ys])], dtype=float)
        for ys in (found, expected)
    )
    with np.errstate(all="ignore"):
        errors = np.where((ours == exact) | np.isnan(ours) & np.isnan(exact), 0, abs(ours - exact))
        return f"{errors.max():.1e}", f"{np.sqrt(np.mean(errors**2)):.1e}"


def _print_profile(shares: Mapping[tuple[Origin | None, bool], float]) -> None:
    lines: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for (origin, is_product), share in shares.items():
        lines[_label(origin)][not is_product] += share
    ranked = sorted(lines.items(), key=lambda line: -sum(line[1]))
    shown = [line for line in ranked[:_MOST_LINES] if sum(line[1]) >= _LEAST_SHARE]
    if rest := [pair for _, pair in ranked[len(shown) :] if sum(pair)]:
        shown.append(("other lines", [sum(column) for column in zip(*rest, strict=True)]))
    print("products  the rest")
    for label, pair in shown:
        products, others = (f"{share:.1%}" if share else "" for share in pair)
        print(f"{products:>8}  {others:>8}  {label}")
    print("Each loop is measured. How the lines fused in one loop share its time is an estimate.")


def _label(origin: Origin | None) -> str:
    if origin is None:
        return "copies, and the call itself"
    span = origin.span
    text = " ".join(span.text.split())
    text = text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."
    return f"{Path(span.source.name).name}:{span.line}  {text}"
