"""The instruction sets that code is generated for, and what the plan needs to know of each."""

from __future__ import annotations

from dataclasses import dataclass

KIB = 1024


@dataclass(frozen=True)
class Target:
    """`name` is also that of its header in `templates/vector`."""

    name: str
    vector_bytes: int  # 0 for one lane of any type
    registers: int
    features: tuple[str, ...] = ()  # as NumPy names them
    flags: tuple[str, ...] = ()
    level1_bytes: int = 32 * KIB
    level2_bytes: int = 512 * KIB


# The best first.
TARGETS = {
    target.name: target
    for target in (
        Target(
            "avx512",
            vector_bytes=64,
            registers=32,
            features=("AVX512F", "AVX512DQ", "FMA3"),
            flags=("-mavx512f", "-mavx512dq", "-mfma"),
            level2_bytes=1024 * KIB,
        ),
        Target("avx2", 32, 16, features=("AVX2", "FMA3"), flags=("-mavx2", "-mfma")),
        Target("neon", 16, 32, features=("ASIMD",), level1_bytes=64 * KIB),
        Target("scalar", 0, 16),
    )
}
# For exports: one layout of weights, over whichever instructions the compiler's flags allow.
PORTABLE = Target("portable", 32, 16)


@dataclass(frozen=True)
class Options:
    """All that shapes the generated code, besides the program."""

    target: Target
    is_double: bool = False
    # Whether calls read params where they lie, so that packing copies only what products need...
    borrows: bool = False
    # ...and whether it copies even that, which a short call with fresh weights cannot repay.
    packs: bool = True
    # Limits on the rows that go at once, where memory is short.
    most_group_rows: int | None = None
    most_chunk_rows: int | None = None

    @property
    def reads_params(self) -> bool:
        """Whether the params must outlive the calls."""
        return self.borrows or not self.packs

    @property
    def real_bytes(self) -> int:
        return 8 if self.is_double else 4

    @property
    def lanes(self) -> int:
        return max(1, self.target.vector_bytes // self.real_bytes)
