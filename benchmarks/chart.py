"""Draws results as a chart: `python -m benchmarks.chart CHART.svg RESULTS.json...`."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

BASELINES = {"baseline", "copy"}  # which are no peers
TICKS = (0.5, 1, 2, 4, 8, 16)


def draw(cases):
    """A row for each class: a dot for each case, and a bar at their geometric mean."""
    ratios = defaultdict(list)
    for case in cases:
        if case.get("ratio") and not BASELINES.intersection(case["peers"]):
            ratios[case["class"]].append(case["ratio"])
    figure = Figure(figsize=(7.5, 0.9 + 0.4 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(ratios.values()):
        axes.scatter(values, [row] * len(values), s=18, alpha=0.45, color="C0", linewidths=0)
        axes.vlines(geometric_mean(values), row - 0.32, row + 0.32, color="C3", linewidth=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
    axes.minorticks_off()
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set_xlabel("Speed against the fastest peer: each case, and their geometric mean")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main(chart, *results):
    cases = [case for path in results for case in json.loads(Path(path).read_text())["cases"]]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cellc"}):
        draw(cases).savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
