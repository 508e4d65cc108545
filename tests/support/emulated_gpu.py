"""A GPU for the real launch code: kernels are built by the C++ compiler, and run as fibres."""

import functools
import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cffi
import pytest
import torch

from cellc.nn import layers, library, variant
from cellc.nn.cuda import driver, gpus
from cellc.nn.cuda.runner import CudaRunner
from cellc.runtime.cache import cached_file

SOURCES = Path(__file__).with_name("emulated_cuda")
ORDERS = (0, 1, 2)  # ascending, descending, and drawn at random
STREAM = 0x5EED
KERNEL = re.compile(r"(?:__cluster_dims__\((\d+), 1, 1\) )?__launch_bounds__\((\w+).*?\) (\w+)\(")


def built(source):
    if not shutil.which("g++"):
        pytest.skip("the emulated GPU needs g++")

    def build(path):
        flags = ["-std=c++17", "-fPIC", "-shared", "-fno-gnu-unique", "-fno-exceptions", "-w"]
        command = ["g++", *flags, f"-I{SOURCES}", "-xc++", "-", "-o", str(path), "-ldl"]
        subprocess.run(command, input=source, text=True, check=True)

    headers = "".join(path.read_text() for path in sorted(SOURCES.glob("*.h")))
    return str(cached_file(headers + source, ".so", build))


def image(source, architecture):
    entries = "".join(
        f'{{"{name}", [](const void *p) {{ launch({name}, p); }}, {threads}, {cluster or 1}}},'
        for cluster, threads, name in KERNEL.findall(source)
    )
    table = f'extern "C" const kernel kernels[] = {{{entries} {{}}}};'
    return built(f'#include "primitives.h"\n{source}\n{table}').encode()


@functools.cache
def libraries():
    path = built('#pragma GCC optimize("O1")\n' + (SOURCES / "driver.cpp").read_text())
    settings = cffi.FFI()
    settings.cdef(
        "extern struct { int attributes[128], order, largest_cluster;"
        " long launches, context_depth, stream; } emulated;"
    )
    return driver.ffi.dlopen(path), settings.dlopen(path)


class PoisonedRunner(CudaRunner):
    """New memory holds NaN, so nothing can rely on what it held."""

    def _arena(self, lines, size, is_zeroed=False):
        arena = super()._arena(lines, size, is_zeroed)
        return arena if is_zeroed else arena.fill_(torch.nan)

    def results(self, extent):
        return [r.fill_(torch.nan if r.is_floating_point() else 1) for r in super().results(extent)]


@contextmanager
def emulated_gpu(edit=lambda source: source, multiprocessors=2, **limits):
    """Inside, CPU tensors go to an H100 with these limits. Yields the emulator's settings."""
    emulator, controls = libraries()
    settings = controls.emulated
    attributes = {16: multiprocessors, 75: 9, 76: 0, 97: 227 * 1024, 120: 1}
    for code, value in attributes.items():
        settings.attributes[code] = value
    settings.order, settings.largest_cluster, settings.launches, settings.stream = 0, 8, 0, 0
    gpu = driver.Gpu(emulator, 0, lambda source, sm: image(edit(source), sm), lambda: STREAM)
    gpu.limits = replace(gpu.limits, **limits)
    with (
        mock.patch.object(gpus, "gpu_of", lambda _: gpu),
        mock.patch.object(variant, "make_runner", PoisonedRunner),
        # Modules that are made inside share no runners with those that are made outside.
        mock.patch.object(library, "variants", library.variants.__wrapped__),
        mock.patch.object(layers, "_stacked", layers._stacked.__wrapped__),
    ):
        yield settings
    assert settings.context_depth == 0
