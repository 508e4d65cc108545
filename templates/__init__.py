"""Skeletons and headers of the generated code."""
