"""NVRTC builds the kernels for real GPUs. `make gpu-check` builds every cell at every size."""

import os
import re
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import pytest
import torch
from support.cells import make_cell
from support.gpu_builds import complaints, program_complaints, training_programs
from support.gpu_cases import AWKWARD_CELLS

import cellc
from cellc.benchmarks.equations import EQUATIONS, library_cell
from cellc.codegen.cuda.emit import emit_cuda
from cellc.codegen.cuda.limits import ARCHITECTURES, Limits
from cellc.codegen.cuda.pads import emit_pad
from cellc.codegen.program import forward_program
from cellc.dsl.operations import OPERATIONS
from cellc.nn.cuda import compiler, driver

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
USERS_CELLS = {
    "a matrix for each gate": (
        "state h[H], c[H]",
        "param wi[H, 2*H], wf[H, 2*H], wg[H, 2*H], wo[H, 2*H], b[4, H]",
        "v = concat(x, h)",
        "c' = sigmoid(wf @ v + b[0]) * c + sigmoid(wi @ v + b[1]) * tanh(wg @ v + b[2])",
        "h' = sigmoid(wo @ v + b[3]) * tanh(c')",
        "output y = h'",
    ),
    "costly functions": (
        "state h[H], c[H]",
        "param u[4*H, H], w[4*H, H], gain[H] = 1",
        "a, b, f, o = split(u @ x + w @ h, 4)",
        "c' = sigmoid(f) ** softplus(b) * c + sin(a) * gelu(b)",
        "h' = softmax(o) * rms_norm(c', gain) + cos(c)",
        "output y = h'",
    ),
    "two layers with feedback": (
        "use low = GRU(H, H, reset_after = false)",
        "use high = LSTM(H, H, proj = H // 2)",
        "output y = high(low(x + concat(high.h, high.h)))",
    ),
}
needs_nvrtc = pytest.mark.usefixtures("nvrtc")


@pytest.fixture
def nvrtc():
    try:
        compiler._library()
    except cellc.BuildError as error:
        pytest.skip(str(error))


@needs_nvrtc
@pytest.mark.parametrize("name", EQUATIONS)
def test_library_cell_has_no_spills(name):
    """Each cell has one of its two passes built for each GPU."""
    programs = training_programs(library_cell(name, 256, 256).training_graph)
    architectures = ("sm_80", "sm_90")[:: 1 if [*EQUATIONS].index(name) % 2 == 0 else -1]
    for program, architecture in zip(programs, architectures, strict=True):
        assert program_complaints(program, architecture) == []


@needs_nvrtc
@pytest.mark.skipif("CELLC_GPU_CHECK" not in os.environ, reason="slow: part of `make gpu-check`")
@pytest.mark.parametrize("size", [20, 64, 100, 128, 200, 256])
@pytest.mark.parametrize("name", [*EQUATIONS, "RNN", *USERS_CELLS])
def test_no_spills_at_any_size(name, size):
    if name in USERS_CELLS:
        cell = make_cell(f"H = {size}", "input x[H]", *USERS_CELLS[name])
    else:
        cell = library_cell(name, size, size)
    for program in training_programs(cell.training_graph):
        for architecture in ("sm_80", "sm_90"):
            assert program_complaints(program, architecture) == []


@needs_nvrtc
@pytest.mark.parametrize(
    ("limits", "is_double"), [(Limits(75, 65536), False), (Limits(90, 0), True)]
)
def test_every_operation_and_kind_of_work(limits, is_double):
    calls = [f"{o.name}({', '.join('h' * o.arity)})" for o in OPERATIONS.values() if o.is_public]
    operators = ["h // x", "h % x", "h ** x", "(h < x) + (h <= x) + (h == x) + (h != x) - inf"]
    every = f"output z = [1, 2, 3, 4, 5, 6] * ({' + '.join(calls + operators)})"
    cell = make_cell(*AWKWARD_CELLS["feedback through a table"], every)
    for program in training_programs(cell.graph):
        source = emit_cuda(program, limits, is_double).source
        assert "warning" not in compiler.compile_source(source, limits.architecture).log


@needs_nvrtc
@pytest.mark.parametrize(("rank", "size", "runs"), [(1, 1, 3), (3, 4, 3), (4, 8, 24), (2, 16, 3)])
def test_pads(rank, size, runs):
    assert complaints(emit_pad(rank, size, runs), "sm_90") == []


@needs_nvrtc
def test_cache_is_by_architecture_and_survives_a_truncated_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLC_CACHE_DIR", str(tmp_path))
    source = emit_pad(1, 2)
    cubins = [compiler.cached_cubin(source, architecture) for architecture in (80, 90)]
    assert cubins[0] != cubins[1]
    assert all(cubin.startswith(b"\x7fELF") for cubin in cubins)
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "compile_source")
        assert compiler.cached_cubin(source, 90) == cubins[1]
    for path in tmp_path.glob("*.cubin"):
        path.write_bytes(path.read_bytes()[:100])
    assert compiler.cached_cubin(source, 80) == cubins[0]


@needs_nvrtc
@pytest.mark.parametrize(
    ("source", "architecture", "message"), [("x", 90, "cell.cu"), ("", 7, "arch")]
)
def test_a_failed_build_says_why(source, architecture, message):
    with pytest.raises(cellc.BuildError, match=message):
        compiler.compile_source(source, architecture)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_takes_the_source_too(tmp_path):
    program = forward_program(cellc.std.LSTM(I=4, H=128).graph)
    (tmp_path / "cell.cu").write_text(emit_cuda(program, ARCHITECTURES["sm_90"]).source)
    command = [
        "nvcc",
        *compiler.NVCC_FLAGS,
        "-arch=sm_90",
        "-cubin",
        "-Werror=all-warnings",
        "cell.cu",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "cell.cubin").stat().st_size


@needs_nvrtc
@pytest.mark.skipif(not (TOOLKIT / "include/cuda.h").exists(), reason="needs the toolkit's cuda.h")
def test_declarations_and_constants_agree_with_nvidias_headers():
    ours = resources.files("cellc.templates").joinpath("cuda/driver_api.h").read_text()
    claims = [f"alike(ours::{name}, {name})" for name in re.findall(r"(\w+)\(", ours)]
    claims += [f"{name} == {value}" for name, value in driver.CONSTANTS.items()]
    claims += [
        f"offsetof(ours::CUlaunchConfig, {name}) == offsetof(CUlaunchConfig, {name})"
        for name, _ in driver.ffi.typeof("CUlaunchConfig").fields
    ]
    source = f"""
        #include <stddef.h>
        #include <cuda.h>
        #include <nvrtc.h>
        namespace ours {{ {ours} }}
        template <class T> constexpr int form = sizeof(T);
        template <class T> constexpr int form<T *> = -1;
        template <class R, class... A, class S, class... B>
        constexpr bool alike(R (*)(A...), S (*)(B...)) {{
            return form<R> == form<S> && ((form<A> == form<B>) && ...);
        }}
        {"".join(f"static_assert({claim});" for claim in claims)}
    """
    wheels = Path(torch.__file__).parents[1].glob("nvidia/*/include")
    folders = [f"-I{folder}" for folder in (TOOLKIT / "include", *wheels)]
    command = ["g++", "-std=c++17", "-fsyntax-only", *folders, "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
