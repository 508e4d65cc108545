"""The instruction sets that code is generated for, and what the plan needs to know of each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

KIB = 1024
LINE_BYTES = 64


@dataclass(frozen=True)
class Dot:
    """How an instruction set multiplies bytes."""

    terms: int = 2  # the products that a lane sums at once
    weight_offset: int = 0  # makes weights unsigned
    limits_pairs: bool = False  # it sums two products in 16 bits, so their size must be limited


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
    dot: Dot = Dot()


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


PRECISIONS = ("float16", "int8")
NOT_FINITE = "a matrix of weights holds NaN or an infinity, which a narrow precision cannot scale"


@dataclass(frozen=True)
class Extension:
    """Further instructions for one precision. Those without a name are required."""

    target: str
    precision: str
    features: tuple[str, ...]
    flags: tuple[str, ...]
    dot: Dot = Dot()
    name: str | None = None

    def added_to(self, target: Target) -> Target:
        features, flags = target.features + self.features, target.flags + self.flags
        return replace(target, features=features, flags=flags, dot=self.dot)


EXTENSIONS = (
    Extension("avx512", "int8", ("AVX512BW",), ("-mavx512bw",), Dot(4, 128, limits_pairs=True)),
    Extension("avx512", "int8", ("AVX512VNNI",), ("-mavx512vnni",), Dot(4, 128), "avx512+vnni"),
    Extension("avx2", "float16", ("F16C",), ("-mf16c",)),
    Extension("avx2", "int8", (), (), Dot(4, 128, limits_pairs=True)),
    Extension("avx2", "int8", ("AVX_VNNI",), ("-mavxvnni",), Dot(4, 128), "avx2+vnni"),
    Extension("neon", "int8", ("ASIMDDP",), ("-march=armv8.2-a+dotprod",), Dot(4), "neon+dotprod"),
)
# What a user may name, and the instruction set of each.
TARGET_NAMES = TARGETS | {e.name: TARGETS[e.target] for e in EXTENSIONS if e.name}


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
    precision: str | None = None  # of the products with weights, if narrower than the rest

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

    @property
    def line_vectors(self) -> int:
        return LINE_BYTES // (self.lanes * self.real_bytes)

    def with_precision(
        self, precision: str | None, may_use: Callable[[Target], bool] = lambda _: False
    ) -> Options:
        """The target gains the instructions that a precision needs, and others that it may use."""
        if precision in (None, "float64" if self.is_double else "float32"):
            return self
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be {' or '.join(PRECISIONS)}, not {precision!r}")
        if self.is_double:
            raise ValueError(f"precision {precision} needs dtype float32")
        target = self.target
        for extension in EXTENSIONS:
            if (extension.target, extension.precision) == (target.name, precision):
                extended = extension.added_to(target)
                target = extended if not extension.name or may_use(extended) else target
        return replace(self, target=target, precision=precision)
