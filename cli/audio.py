"""Sound as the input of a cell, and a cell's output as sound."""

from __future__ import annotations

import io
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..dsl.ir import Array, describe
from ..dsl.layout import Shape, ceil_div
from ..runtime.extras import naming_extras
from .blocks import Source

with naming_extras():
    import soundfile  # type: ignore[import-untyped]

# WAV counts its bytes, and those of its header, in 32 bits. Readers would drop the rest.
_MOST_WAV_SAMPLES = (2**32 - 2**16) // 4


class Sound:
    """A file that is read from its start to its end."""

    def __init__(self, file: Any, dtype: str) -> None:
        self._file, self._dtype = file, dtype
        self.length: int = file.frames
        self.rate: int = file.samplerate

    def read(self, count: int) -> Array:
        """The next (count, channels) samples, from -1 to 1. Silence follows the last."""
        samples: Array = self._file.read(count, self._dtype, always_2d=True, fill_value=0)
        return samples

    def as_source(self, shape: Shape, in_frames: bool) -> Source:
        """Its inputs are (T, N, *shape)."""
        channels, size = self._file.channels, math.prod(shape)
        if size == 1 or in_frames:
            frame, batch = size, channels
        elif size == channels:
            frame, batch = 1, 1
        else:
            raise ValueError(
                f"the cell takes {describe(shape)} at each step, but the sound has "
                f"{channels} channel{'s' * (channels > 1)}\n"
                f"help: to give it {size} consecutive samples at a time, add --frames"
            )

        def read(start: int, stop: int) -> list[Array]:
            frames = self.read((stop - start) * frame).reshape(-1, frame, channels)
            return [frames.transpose(0, 2, 1).reshape(len(frames), batch, *shape)]

        return Source(ceil_div(self.length, frame), batch, 0, read)


@contextmanager
def open_sound(path: Path, dtype: str) -> Iterator[Sound]:
    with path.open("rb") as file:
        # The header of a pipe may not know its length.
        encoded = os.dup(file.fileno()) if file.seekable() else io.BytesIO(file.read())
        try:
            with soundfile.SoundFile(encoded) as opened:
                yield Sound(opened, dtype)
        except soundfile.LibsndfileError as error:
            raise ValueError(f"cannot read {path} as sound: {error.error_string}") from None


def as_samples(output: Array, frame: int) -> Array:
    """`output` is (T, N, ...), and each step stands for `frame` samples."""
    steps, batch, *shape = output.shape
    if math.prod(shape) % frame:
        raise ValueError(
            f"an output of {describe(tuple(shape))} for every {frame} samples is not sound\n"
            "help: write it to a .npy file"
        )
    channels = batch * math.prod(shape) // frame
    samples = output.reshape(steps, channels, frame).transpose(0, 2, 1)
    return samples.reshape(steps * frame, channels)


def write_sound(file: BinaryIO, parts: Iterable[Array], length: int, rate: int) -> None:
    """Writes the first `length` samples of the parts, which are (time, channels)."""
    parts = iter(parts)
    first = next(parts)
    channels = first.shape[1]
    kind = "WAV" if length * channels <= _MOST_WAV_SAMPLES else "RF64"
    form = {"samplerate": rate, "channels": channels, "format": kind, "subtype": "FLOAT"}
    # By its descriptor, as soundfile hides the errors of a Python file, such as a full disk.
    with _writing(file):
        sound = soundfile.SoundFile(os.dup(file.fileno()), "w", **form)
    with sound:
        for part in itertools.chain([first], parts):
            with _writing(file):
                sound.write(part[: length - sound.frames].astype(np.float32, copy=False))


@contextmanager
def _writing(file: BinaryIO) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        os.write(file.fileno(), b"\0")  # fails with the cause, which libsndfile does not name
        raise OSError(f"cannot write the sound: {error.error_string}") from None
