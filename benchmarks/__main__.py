"""Starts the benchmarks in a process whose environment decides the peers' kernels."""

import os
import sys

from . import avx2

# Without bytecode, a new process would compile cellc's Python again, but not a peer's.
OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")

wanted = {name: value for name, value in os.environ.items() if name not in OVERRIDES}
if avx2.OPTION in sys.argv:
    wanted = avx2.holding_peers(wanted)
if wanted != dict(os.environ):
    # NumPy may have read the old values already, so only a new process is rid of them.
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], wanted)

from .main import main  # noqa: E402

sys.exit(main())
