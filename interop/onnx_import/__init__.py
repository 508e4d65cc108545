"""Translates an ONNX graph into a cell."""
