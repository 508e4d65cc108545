"""Starts the benchmarks in a process whose BLAS chooses its own kernels."""

import os
import sys

OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

if any(name in os.environ for name in OVERRIDES):
    # NumPy may have read them already, so only a new process is rid of them.
    clean = {name: value for name, value in os.environ.items() if name not in OVERRIDES}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], clean)

from .main import main  # noqa: E402

sys.exit(main())
