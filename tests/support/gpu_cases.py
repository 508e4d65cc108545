"""Runs a cell and its gradient on a GPU, real or emulated, and in the interpreter."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from cellc.codegen.gradient import differentiable
from cellc.codegen.program import Use, forward_program
from cellc.dsl import build, interpreter
from cellc.dsl.ir import DType, Rate, Role, State
from cellc.nn.tensors import TensorRunner
from cellc.runtime.passes import Call, Passes
from cellc.runtime.signature import Extent

from .random_cells import TOKENS

CPU = torch.device("cpu")
# Each needs something in a loop that no library cell does.
AWKWARD_CELLS = {
    "convolution": (
        "input x[3, 7]",
        "state h[3, 7]",
        "use conv = Conv1d(3, 3, 3, padding = 1)",
        "h' = tanh(conv(h) + x)",
        "output y = h'",
    ),
    "feedback through a table": (
        "input x[6]",
        "state h[6]",
        "param table[6, 6], w[6, 6]",
        "h' = tanh(table[argmax(h)] + w @ h + x)",
        "output y = h'",
        "output token = argmax(h')",
    ),
    "checked integers": (
        "input x[3]",
        "state count[3]: int",
        "count' = (count * 7 + int(3 * x)) % 11",
        "output y = x * sum(count' * count)",
    ),
    "reversed views": (
        "input x[8]",
        "state h[8]",
        "param u[8, 8], w[8, 8]",
        "h' = tanh(u @ x[::-1] + w @ h[::-1])",
        "output y = last(h') * max(last(h'))",
    ),
}


class InterpretedRunner(TensorRunner):
    """For the layout TNC."""

    def run(self, call, others):
        program, graph, (steps, batch) = self.program, self.program.graph, call.extent
        arrays = dict(zip(program.arguments, [*call.reads, *others], strict=True))
        values = {
            (Role.PARAM, k): p.numpy() for k, p in zip(graph.params, call.params, strict=True)
        }
        for name, leaf in {**graph.inputs, **graph.givens}.items():
            port = program.reads[name]
            leading = (steps, batch) if leaf.rate == Rate.STEP else (batch,)
            if port.is_presence or arrays[port.argument] is None:
                value = arrays[port.argument] is not None if port.is_presence else port.absent
                values[leaf.role, name] = np.full((*leading, *leaf.shape), float(value))
            else:
                values[leaf.role, name] = _part(arrays, port, leaf).reshape(*leading, *leaf.shape)
        lengths = None if call.lengths is None else call.lengths.numpy()
        # The interpreter gives one value for each sequence only of a state, so those become states.
        once = {
            name: State(leaf := build.leaf(Role.STATE, name, node.shape), node, leaf)
            for name, node in graph.outputs.items()
            if program.writes[name].argument.rate != Rate.STEP and node.rate != Rate.TOTAL
        }
        outputs, finals = interpreter.interpret(
            replace(graph, states=graph.states | once),
            interpreter.Call(steps, batch, values, {}, lengths),
        )
        for name, port in program.writes.items():
            value = finals[name] if name in once else outputs[name]
            if name in once and port.argument.rate == Rate.TOTAL:
                value = value.sum(0)  # a gradient that is zero
            target = _part(arrays, port, graph.outputs[name])
            target[...] = value.reshape(target.shape)


def _part(arrays, port, node):
    array = arrays[port.argument].numpy()
    array = array if port.argument.layers is None else array[port.layer]
    return array[..., port.offset : port.offset + node.size] if port.part else array


class Case(NamedTuple):
    program: object
    call: Call
    seeds: list

    @staticmethod
    def of(graph, steps, batch, lengths=None, with_resets=False, seed=0):
        """Random weights, inputs, givens, states and gradients; NaN past each length."""
        program, generator = forward_program(graph, with_resets), np.random.default_rng(seed)
        extent = Extent(steps, batch)
        signature = TensorRunner(program, "TNC", torch.float64, CPU).signature

        def draw(argument):
            shape = signature.shape(argument, extent)
            if argument.dtype != DType.REAL:
                values = generator.integers(0, TOKENS, shape)
                return torch.tensor(values if argument.dtype == DType.INT else values == 0)
            # Some states are sums that a cell divides by.
            values = generator.uniform(-1 if argument.rate == Rate.STEP else 0.2, 1, shape)
            if argument.rate == Rate.STEP and lengths is not None:
                values[np.arange(steps)[:, None] >= np.array(lengths)] = np.nan
            return torch.tensor(abs(values) if argument.use is Use.NOISE else values)

        weights = interpreter.draw_weights(graph, seed).values()
        params = [
            torch.tensor(
                w * generator.uniform(0.9, 1, w.shape) + generator.uniform(-0.02, 0.02, w.shape)
            )
            for w in weights
        ]
        reads = [draw(argument) for argument in program.arguments if not argument.is_written]
        seeds = [draw(argument) for argument in program.arguments if argument.is_written]
        lengths = None if lengths is None else torch.tensor(lengths, dtype=torch.int64)
        return Case(program, Call(params, reads, lengths, extent), seeds)

    def passes(self, runner, real=torch.float64, device=CPU, with_gradient=True):
        wanted = differentiable(self.program) if with_gradient else []
        return Passes(self.program, wanted, lambda program: runner(program, "TNC", real, device))

    def results(self, passes):
        """The outputs, the final states and the gradients, by name."""
        first = passes.runners[0]

        def moved(tensors):
            return [
                t
                if t is None
                else t.to(first.device, first.real if t.is_floating_point() else None)
                for t in tensors
            ]

        params, reads, lengths, extent = self.call
        call = Call(moved(params), moved(reads), *moved([lengths]), extent)
        written, count = passes.forward(call), len(self.seeds)
        names = [f"{a.use.value} {a.name}" for a in first.written[:count]]
        results = dict(zip(names, written, strict=False))
        if passes.wanted:
            gradients = passes.backward(call, written[count:], moved(self.seeds))
            names = [f"gradient of {use.value} {name}" for use, name in passes.targets]
            results |= zip(names, gradients, strict=True)
        return {name: value.cpu().double() for name, value in results.items()}

    def expected(self, with_gradient=True):
        return self.results(self.passes(InterpretedRunner, with_gradient=with_gradient))


def assert_agree(results, expected, real):
    tolerance = 1e-9 if real == torch.float64 else 3e-5
    assert results.keys() == expected.keys()
    for name, value in expected.items():
        scale = max(1, value.abs().max().item()) if value.numel() else 1
        torch.testing.assert_close(
            results[name],
            value,
            rtol=0,
            atol=tolerance * scale,
            msg=lambda text: f"{name}: {text}",  # noqa: B023
        )
