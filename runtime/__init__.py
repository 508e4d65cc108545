"""Builds and loads generated code, and makes it callable."""
