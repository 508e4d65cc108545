"""Runs generated code as a program of its own, so on any instruction set and under sanitizers.

Every array has a block of exactly its size, and all scratch memory starts as NaN.
"""

from dataclasses import replace

import numpy as np
from support.toolchains import run_program

from cellc.codegen.emit import render_plan
from cellc.codegen.gradient import differentiable
from cellc.codegen.planner import make_plan
from cellc.codegen.program import forward_program
from cellc.dsl.ir import Rate
from cellc.runtime.arrays import element_type
from cellc.runtime.kernel import real_type
from cellc.runtime.machine import find_options
from cellc.runtime.passes import Call, Passes, Runner
from cellc.runtime.signature import Extent, Signature

MAIN = """
#include <stdio.h>
#include <stdlib.h>

static void *dirty(size_t bytes) {
    char *block = malloc(bytes + 63);
    return memset(block + -(uintptr_t)block % 64, 0xff, bytes);
}

static void *next(size_t *bytes) {
    void *block;
    if (!fread(bytes, sizeof *bytes, 1, stdin)) abort();
    block = malloc(*bytes);
    if (fread(block, 1, *bytes, stdin) != *bytes) abort();
    return block;
}

int main(void) {
    static const real *params[999];
    static cell_array arrays[999];
    static size_t bytes[999], unused;
    const int64_t *const counts = next(&unused); /* steps, batch, params, arrays */
    packed_weights *const weights = dirty(sizeof *weights);
    cell_call call = {counts[0], counts[1], next(&unused), arrays, weights, NULL, 1, NULL};
    for (int k = 0; k < counts[2]; k++) params[k] = next(&unused);
    for (int k = 0; k < counts[3]; k++) {
        const int64_t *const strides = next(&unused);
        arrays[k] = (cell_array){next(&bytes[k]), strides[0], strides[1], strides[2], 1};
    }
    call.workspace = dirty(cell_workspace_size(&call));
    if (cell_pack(params, weights, dirty(sizeof(staging))) || cell_run(&call)) return 1;
    for (int k = 0; k < counts[3]; k++) fwrite(arrays[k].data, 1, bytes[k], stdout);
    fflush(stdout);
    _Exit(0); /* nothing was freed, which a sanitizer would report */
}
"""


class StandaloneRunner(Runner):
    def __init__(self, program, options, flags):
        super().__init__(program, Signature(program.arguments, "TNC", real_type(options)))
        self.options, self.flags = options, flags

    def empty(self, shape, dtype):
        return np.full(shape, 7, element_type(dtype, self.signature.real))

    def run(self, call, others):
        steps, batch = call.extent
        arrays, arguments = [*call.reads, *others], self.program.arguments
        blocks = [np.array([steps, batch, len(call.params), len(arrays)]), call.lengths]
        blocks += call.params
        for argument, array in zip(arguments, arrays, strict=True):
            size = int(np.prod(argument.shape))
            strides = [batch * size, batch * size * (argument.rate == Rate.STEP), size]
            blocks += [np.array(strides), array]
        stdin = b"".join(np.int64(b.nbytes).tobytes() + b.tobytes() for b in blocks)
        plan = make_plan(self.program, self.options)
        source = render_plan("c/kernel.c.j2", plan) + render_plan("c/run.c.j2", plan) + MAIN
        stdout = run_program(source, self.options.target, stdin, self.flags)
        for argument, array in zip(arguments, arrays, strict=True):
            if argument.is_written:
                array.flat = np.frombuffer(stdout, array.dtype, array.size)
            stdout = stdout[array.nbytes :]


def run_standalone(module, target, inputs, keywords, seeds=None, flags=(), **options):
    """A call with every state, given and length: its outputs and final states, in a list.

    With `seeds`, their gradients, the result is instead a dict of every gradient.
    """
    real = module.dtype
    options = replace(find_options(target, real == np.float64, module.precision), **options)
    resets = [keywords["resets"]] if "resets" in keywords else []
    program = forward_program(module.cell.graph, with_resets=bool(resets))
    wanted = differentiable(program) if seeds else []
    passes = Passes(program, wanted, lambda part: StandaloneRunner(part, options, flags))

    def cast(arrays):
        return [array.astype(real) if array.dtype.kind == "f" else array for array in arrays]

    reads = cast([*inputs, *keywords["given"].values(), *resets, *keywords["state"].values()])
    extent = Extent(*inputs[0].shape[:2])
    call = Call(list(module.weights.values()), reads, keywords["lengths"], extent)
    written = passes.forward(call)
    if not seeds:
        return written
    gradients = passes.backward(call, written[len(seeds) :], cast(seeds))
    return dict(zip(passes.targets, gradients, strict=True))
