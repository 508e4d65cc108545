"""Compiles kernels for real GPUs, which takes NVRTC but no GPU."""

import re

from cellc.codegen.cuda.emit import emit_cuda
from cellc.codegen.cuda.limits import ARCHITECTURES
from cellc.codegen.gradient import differentiable, differentiate
from cellc.codegen.program import forward_program
from cellc.nn.cuda.compiler import compile_source


def training_programs(graph):
    program = forward_program(graph)
    both = differentiate(program, differentiable(program))
    return both.forward, both.backward


def complaints(source, architecture):
    """The compiler's warnings, and each kernel that spills registers."""
    log = compile_source(source, ARCHITECTURES[architecture].architecture, "-Xptxas=-v").log
    spills = re.findall(r"Function properties for (\w+)\n.*?(\d+) bytes spill stores", log)
    assert len(spills) >= source.count("__global__") > 0
    found = [f"{name} spills {size} bytes" for name, size in spills if int(size)]
    return found + [line for line in log.splitlines() if "warning" in line]


def program_complaints(program, architecture):
    return complaints(emit_cuda(program, ARCHITECTURES[architecture]).source, architecture)
