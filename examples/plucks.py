"""Guitar-like notes, for the distortion examples."""

import numpy as np

RATE = 44_100


def plucks(semitones, seconds, generator):
    """One note after another, counted up from the low E string: (samples, 1)."""
    time = np.arange(int(seconds * RATE))[:, None] / RATE
    harmonics = np.arange(1, 16)
    notes = []
    for semitone in semitones:
        pitch, place = 82.41 * 2 ** (semitone / 12), generator.uniform(0.08, 0.3)
        strengths = np.sin(np.pi * place * harmonics) / harmonics**1.3
        partials = np.sin(2 * np.pi * pitch * harmonics * time) * np.exp(-time * (3 + harmonics))
        release = np.minimum(1, (seconds - time[:, 0]) / 0.01)
        notes.append(generator.uniform(0.1, 0.7) * release * (partials @ strengths))
    return np.concatenate(notes).astype(np.float32)[:, None]
