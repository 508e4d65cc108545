"""Write a model file as readable .cell text and a .safetensors file."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..runtime.files import write_files
from . import options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="MODEL", help="an .onnx, .json, .aidax or .nam file")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    options.add_defines(parser, "a free size or a scalar input of an ONNX file")
    options.add_state_arguments(parser)


def run(arguments: Namespace) -> int:
    import safetensors.numpy

    conversion, stem = options.converted_model(arguments), arguments.file.stem
    text = arguments.output / f"{stem}.cell"
    # Users edit what they have converted.
    if text.is_file() and text.read_bytes() != conversion.text.encode():
        raise ValueError(f"{text} exists and differs; remove it, or choose another folder")
    weights = safetensors.numpy.save(conversion.weights)
    files: dict[str, str | bytes] = {text.name: conversion.text, f"{stem}.safetensors": weights}
    print(*write_files(arguments.output, files), sep="\n")
    return 0
