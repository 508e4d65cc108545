"""Holds the contestants to AVX2, on a CPU that has more."""

from cellc.runtime import machine

OPTION = "--avx2"
NOT_HELD = (
    "held to AVX2, except ONNX Runtime, the libraries that multiply matrices for JAX, "
    "and MKL on a CPU that is not Intel's"
)
_LIMITS = {
    "ATEN_CPU_CAPABILITY": "avx2",  # PyTorch's own kernels, and torch.compile
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",  # its products
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # its LSTM, and OpenVINO
}
_XLA_FLAG = "--xla_cpu_max_isa=AVX2"  # the code that XLA generates


def holding_peers(environment):
    """The environment for a new process: the peers read it once, as they start."""
    flags = [flag for flag in environment.get("XLA_FLAGS", "").split() if flag != _XLA_FLAG]
    return environment | _LIMITS | {"XLA_FLAGS": " ".join([*flags, _XLA_FLAG])}


def hold_cellc():
    """Hides the later instructions from it, which also reaches interfaces that take no target."""
    kept = {name for name in machine.cpu_features() if not name.startswith(("AVX512", "AVX_VNNI"))}
    machine.cpu_features = lambda: kept
