"""Writes a cell or a pad as an ONNX graph."""

from ...runtime.extras import naming_extras

with naming_extras():
    import onnx  # noqa: F401
