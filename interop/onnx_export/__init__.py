"""Writes a cell or a pad as an ONNX graph."""
