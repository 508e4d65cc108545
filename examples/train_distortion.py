"""Trains the model that demo.py plays: a small cell learns an overdrive circuit and its knob."""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from plucks import plucks
from tqdm import trange

import cellc
import cellc.nn

CELLS = cellc.load(Path(__file__).with_name("distortion.cell"))
BATCH, STEPS = 16, 1024
SETTLING = 256  # steps that are not scored, as a clip starts in the middle of a note


def error_to_signal(y, target):
    return (y - target)[SETTLING:].square().mean() / target[SETTLING:].square().mean()


def draw_batch(audio, circuit, generator):
    starts = generator.integers(len(audio) - STEPS, size=BATCH)
    x, drive = audio[np.arange(STEPS)[:, None] + starts], generator.random((BATCH, 1))
    target, _ = circuit(x, given={"drive": drive})
    return x, drive, torch.from_numpy(target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=3000)
    parser.add_argument("-o", "--output", type=Path, default="out/distortion.safetensors")
    options = parser.parse_args()
    if options.updates < 1:
        parser.error("--updates must be at least 1")
    options.output.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    audio = plucks(generator.uniform(0, 36, 100), 0.4, generator)
    circuit, model = CELLS.Circuit().compile(), cellc.nn.Recurrent(CELLS.Distortion())
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.updates)
    for _ in (progress := trange(options.updates)):
        x, drive, target = draw_batch(audio, circuit, generator)
        loss = error_to_signal(model(x, given={"drive": drive})[0], target)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        progress.set_postfix(error=f"{loss.item():.3%}", refresh=False)

    options.output.write_bytes(safetensors.torch.save(model.state_dict()))
    print(f"the error is {loss.item():.3%} of the signal; wrote {options.output}")


if __name__ == "__main__":
    main()
