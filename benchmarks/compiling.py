"""How long a user waits: for a cold build, and for a new process whose build is cached."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from cellc.runtime.machine import find_target

from .cases import Case, Result, Target
from .equations import EQUATIONS

QUICK = ("LSTM", "LayerNormLSTM", "Mamba")
SIZES = "I=128, H=128"

# Prints the seconds from the definition to the first result, so a build on first use counts too.
SCRIPT = """
import time
import cellc
import numpy as np

x = np.zeros((4, {batch}, 128), np.float32)
start = time.perf_counter()
module = cellc.std.{construct}.compile(seed=0, threads={threads}, target={target!r})
{use}
print(time.perf_counter() - start)
"""
FORWARD = "module(x)"
GRADIENT = "y, _, pull = module.vjp(x); pull(y, None).weights"


def _run(name, use, batch, cache, options):
    """The seconds that the script reports, and those of its whole process."""
    construct = f"Zoneout(cellc.std.LSTM({SIZES}))" if name == "Zoneout" else f"{name}({SIZES})"
    settings = {"threads": options.threads, "target": find_target(None).name}
    script = SCRIPT.format(construct=construct, use=use, batch=batch, **settings)
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"CELLC_CACHE_DIR": cache},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(process.stderr.strip())
    return float(process.stdout), time.perf_counter() - start


def cold(name, use, limit, options):
    """The slower of one sequence and a batch, which may be built apart."""
    seconds = []
    for batch in (32,) if options.quick else (1, 32):
        with tempfile.TemporaryDirectory() as cache:
            seconds.append(_run(name, use, batch, cache, options)[0])
    return Result(max(seconds), {"limit": limit})


def cached(name, use, limit, options):
    with tempfile.TemporaryDirectory() as cache:
        _cold, *warm = (_run(name, use, 1, cache, options)[1] for _ in range(4))
    return Result(min(warm), {"limit": limit})


# What is measured, its limit in seconds, the cells of a full run and those of a quick one.
COMPILING = {
    "cached": (cached, FORWARD, 0.4, QUICK, QUICK[:1]),
    "cold": (cold, FORWARD, 3, EQUATIONS, QUICK),
    "gradient": (cold, GRADIENT, 8, EQUATIONS, QUICK[:1]),
}


def cases(options):
    return [
        Case(
            f"{kind} {name}",
            partial(measure, name, use, limit, options),
            Target(kind, 1, each=True),
            name in quick,
        )
        for kind, (measure, use, limit, names, quick) in COMPILING.items()
        for name in names
    ]
