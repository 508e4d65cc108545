"""Trains a custom cell to forecast one column of a CSV file, such as hourly temperatures."""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import trange

import cellc
import cellc.nn

EQUATIONS = """
# A gated unit whose memory is made of oscillators: each pair of units turns at a rate that it
# learns, so cycles such as a day come easily.
cell Forecaster(H = 16) {
    input x[1]
    state a[H], b[H]
    param turn[H] = uniform(0, 0.8), w[2*H, 2*H + 1], bias[2*H] = 0
    use head = Linear(2*H, 1)

    change = x - delay(x, 1)
    keep, write = split(w @ concat(change, a, b) + bias, 2)
    a' = sigmoid(keep + 2) * (a * cos(turn) - b * sin(turn)) + 0.3 * tanh(write)
    b' = sigmoid(keep + 2) * (a * sin(turn) + b * cos(turn))
    output y = x + head(concat(a', b'))
}
"""
BATCH, STEPS, SETTLING = 32, 96, 32
HELD_OUT = 0.2  # the last part of the file, which training never sees


def read_column(path, name):
    """The column's name and values. Empty fields are interpolated."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="", skipinitialspace=True)
        names = rows.fieldnames or [""]
        name = name or names[-1]
        if name not in names:
            raise ValueError(f"there is no column {name!r}, only {', '.join(names)}")
        values = np.array([float(row[name].strip() or "nan") for row in rows])
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < 2 * STEPS or np.ptp(values[known]) == 0:
        raise ValueError(f"the column {name!r} needs at least {2 * STEPS} values, not all equal")
    return name, np.interp(np.arange(len(values)), known, values[known])


def train(series, horizon, updates):
    """The frozen model, and the loss at each update."""
    torch.manual_seed(0)
    model = cellc.nn.Recurrent(cellc.loads(EQUATIONS).Forecaster())
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    series, losses = torch.tensor(series, dtype=torch.float32), []
    for _ in (progress := trange(updates)):
        starts = torch.randint(len(series) - STEPS - horizon, (BATCH,))
        times = torch.arange(STEPS)[:, None] + starts
        y, _ = model(series[times])
        loss = (y - series[times + horizon])[SETTLING:].square().mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)
    return model.freeze(), losses


def plot(path, name, horizon, actual, forecast, losses):
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 2.5])
    left.semilogy(losses)
    left.set(xlabel="update", title="training loss")
    right.plot(actual[-200:], label="measured")
    right.plot(forecast[-200:], "--", label=f"forecast {horizon} rows earlier")
    right.set(xlabel="row", title="the end of the held-out data")
    right.set_ylabel(name, parse_math=False)
    figure.legend(loc="outside lower right", ncols=2)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="with a header, and rows evenly spaced in time")
    parser.add_argument("--column", help="default: the last")
    parser.add_argument("--horizon", type=int, default=6, help="rows ahead (default: 6)")
    parser.add_argument("--updates", type=int, default=500)
    parser.add_argument("-o", "--output", type=Path, default="out/forecast.png")
    options = parser.parse_args()
    horizon = options.horizon
    if not 1 <= horizon <= STEPS // 2 or options.updates < 1:
        parser.error(f"--horizon must be from 1 to {STEPS // 2}, and --updates at least 1")
    try:
        name, values = read_column(options.csv, options.column)
        options.output.parent.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError, csv.Error) as error:
        parser.exit(1, f"error: {options.csv}: {error}\n")

    split = int(len(values) * (1 - HELD_OUT))
    mean, scale = values[:split].mean(), np.diff(values[:split]).std() or 1
    series = ((values - mean) / scale)[:, None]
    forecaster, losses = train(series[:split], horizon, options.updates)

    y, _ = forecaster(series)
    past = slice(split - horizon, -horizon)
    actual, forecast = values[split:], y[past, 0] * scale + mean
    for label, guess in ("the cell", forecast), ("repeating the last value", values[past]):
        print(f"held-out RMS error of {label}: {np.sqrt(np.mean((guess - actual) ** 2)):.3g}")
    plot(options.output, name, horizon, actual, forecast, losses)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
