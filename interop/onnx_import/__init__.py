"""Translates an ONNX graph into a cell."""

from ...runtime.extras import naming_extras

with naming_extras():
    import onnx  # noqa: F401
