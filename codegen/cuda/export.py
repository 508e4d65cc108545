"""Kernels as files, for a host other than PyTorch."""

from __future__ import annotations

import json
from dataclasses import asdict, replace

from ..gradient import differentiable, differentiate
from ..program import Program
from .emit import emit_cuda
from .limits import NVCC_FLAGS, Limits


def cuda_files(
    program: Program, name: str, limits: Limits, is_double: bool, with_gradient: bool
) -> dict[str, str]:
    """The source and the description of each pass, by the name of its file."""
    programs = {name: program}
    if with_gradient:
        both = differentiate(program, differentiable(program))
        programs = {name: both.forward, f"{name}_gradient": both.backward}
    files = {}
    for stem, each in programs.items():
        kernels = emit_cuda(each, limits, is_double)
        description = {
            "flags": [*NVCC_FLAGS, f"--gpu-architecture=sm_{limits.architecture}"],
            "real": "float64" if is_double else "float32",
            "arrays": _arrays(each),
            **asdict(replace(kernels.schedule, passes=())),
            "passes": [
                asdict(sweep)
                | {"launches": [{"kind": type(k).__name__, **asdict(k)} for k in sweep.launches]}
                for sweep in kernels.schedule.passes
            ],
        }
        files[f"{stem}.cu"] = kernels.source
        files[f"{stem}.json"] = json.dumps(description, indent=1) + "\n"
    return files


def _arrays(program: Program) -> list[dict[str, object]]:
    arguments = [
        asdict(a) | {"use": a.use.value, "dtype": a.dtype.name.lower(), "rate": a.rate.name.lower()}
        for a in program.arguments
    ]
    params: list[dict[str, object]] = [
        {"use": "param", "name": name, "shape": param.leaf.shape}
        for name, param in program.graph.params.items()
    ]
    return [*arguments, *params, {"use": "carried"}]
