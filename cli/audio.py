"""Sound as the input of a cell, and a cell's output as sound."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..dsl.ir import Array, describe
from ..dsl.layout import Shape
from ..runtime.extras import naming_extras

with naming_extras():
    import soundfile  # type: ignore[import-untyped]


@dataclass(frozen=True)
class Sound:
    samples: Array  # (time, channels), from -1 to 1
    rate: int

    @staticmethod
    def read(path: Path, dtype: str) -> Sound:
        encoded = io.BytesIO(path.read_bytes())
        try:
            return Sound(*soundfile.read(encoded, dtype=dtype, always_2d=True))
        except soundfile.LibsndfileError as error:
            raise ValueError(f"cannot read {path} as sound: {error.error_string}") from None

    def write(self, file: BinaryIO) -> None:
        # Through memory, as soundfile hides the errors of a Python file, such as a full disk.
        encoded = io.BytesIO()
        soundfile.write(encoded, self.samples, self.rate, format="WAV", subtype="FLOAT")
        file.write(encoded.getbuffer())

    def as_input(self, shape: Shape, in_frames: bool) -> Array:
        """(T, N, *shape). The last frame is filled with silence."""
        length, channels = self.samples.shape
        size = math.prod(shape)
        if size == 1 or in_frames:
            filled = np.pad(self.samples, ((0, -length % size), (0, 0)))
            frames = filled.reshape(-1, size, channels).transpose(0, 2, 1)
            return frames.reshape(len(frames), channels, *shape)
        if size == channels:
            return self.samples.reshape(length, 1, *shape)
        raise ValueError(
            f"the cell takes {describe(shape)} at each step, but the sound has "
            f"{channels} channel{'s' * (channels > 1)}\n"
            f"help: to give it {size} consecutive samples at a time, add --frames"
        )

    def from_output(self, output: Array, frame: int) -> Sound:
        """`output` is (T, N, ...), and each step stands for `frame` samples."""
        steps, batch, *shape = output.shape
        if math.prod(shape) % frame:
            raise ValueError(
                f"an output of {describe(tuple(shape))} for every {frame} samples is not sound\n"
                "help: write it to a .npy file"
            )
        channels = batch * math.prod(shape) // frame
        samples = output.reshape(steps, channels, frame).transpose(0, 2, 1)
        kept = samples.reshape(steps * frame, channels)[: len(self.samples)]
        return Sound(kept.astype(np.float32), self.rate)
