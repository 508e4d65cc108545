"""Small C programs over the vector headers."""

from importlib.resources import files

import numpy as np
from support.toolchains import run_program

DTYPES = ("float32", "float64")
VECTOR_BYTES = {"avx512": 64, "avx2": 32, "neon": 16, "scalar": 0}


def lane_count(target, dtype):
    return max(1, VECTOR_BYTES[target] // np.dtype(dtype).itemsize)


def vector_headers(target, dtype):
    folder = files("cellc.templates") / "vector"
    headers = [(folder / f"{name}.h").read_text() for name in ("common", target, "derived", "math")]
    return "\n".join([f"#define REAL_IS_DOUBLE {int(dtype == 'float64')}", *headers])


def run_statements(statements, target, dtype, inputs, output_size):
    """Runs each statement on `in`, a copy of inputs, and on a row `out` of its own, full of -1."""
    functions = "\n".join(
        f"NOINLINE void run{k}(const real *in, real *out) {{ (void)in; {statement} }}"
        for k, statement in enumerate(statements.values())
    )
    calls = "\n".join(f"run{k}(in, out + {k * output_size});" for k in range(len(statements)))
    source = f"""
        #define _DEFAULT_SOURCE
        {vector_headers(target, dtype)}
        #include <stdio.h>
        #include <sys/mman.h>

        /* The first address past some memory: any access from there on is a fault. */
        static real *cliff;
        {functions}

        int main(void) {{
            static real in[{inputs.size}], out[{len(statements) * output_size}];
            const size_t page = 1 << 16;
            char *pages = mmap(0, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
            cliff = (real *)(pages + page);
            if (mprotect(cliff, page, PROT_NONE) || !fread(in, sizeof in, 1, stdin)) return 1;
            for (size_t i = 0; i < sizeof out / sizeof *out; i++) out[i] = -1;
            {calls}
            return !fwrite(out, sizeof out, 1, stdout);
        }}
    """
    output = run_program(source.rstrip(" "), target, inputs.astype(dtype).tobytes())
    rows = np.frombuffer(output, dtype).reshape(len(statements), output_size)
    return dict(zip(statements, rows, strict=True))
