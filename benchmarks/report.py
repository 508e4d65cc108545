"""The tables: a row for each case as it finishes, then each target's verdict."""

import shlex
from statistics import geometric_mean

from .cases import PEERS

COLUMN = 13
WORST_SHOWN = 10


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.4g} µs"


def record(class_name, case, result, peak):
    """One case as plain data; `peak` is that of all the threads in use."""
    return {
        "class": class_name,
        "case": case.label,
        "target": case.target.name,
        "seconds": result.ours,
        "peers": result.peers,
        "ratio": result.ratio,
        "share_of_peak": result.flops and result.flops / result.ours / peak,
        "must_share": case.must_share,
    }


class Table:
    """Prints rows as they come, with a heading whenever a row brings other peers."""

    def __init__(self, title, labels):
        self.title, self.columns = title, None
        self.width = max(map(len, [title, *labels]))

    def note(self, label, text):
        print(f"{label:{self.width}}  {text}", flush=True)

    def row(self, record):
        peers, ratio, share = record["peers"], record["ratio"], record["share_of_peak"]
        if self.columns is None or not peers.keys() <= set(self.columns):
            self.columns = list(peers)
            self._line(self.title, [*self.columns, "cellc"], "ratio", "peak")
        times = [duration(peers[name]) if name in peers else "-" for name in self.columns]
        slower = ratio is not None and ratio < 1 and not peers.keys().isdisjoint(PEERS)
        remarks = ["slower"] if slower else []
        if record["must_share"] and share < record["must_share"]:
            remarks.append(f"under {record['must_share']:.0%}")
        self._line(
            record["case"],
            [*times, duration(record["seconds"])],
            f"{ratio:.2f}×" if ratio else "-",
            f"{share:.0%}" if share else "-",
            ", ".join(remarks),
        )

    def _line(self, label, times, ratio, share, remark=""):
        cells = " ".join(f"{time:>{COLUMN}}" for time in times)
        self.note(label, f"{cells} {ratio:>7} {share:>5}  {remark}".rstrip())


def verdict(target, ratios, failures):
    mean, worst = geometric_mean(ratios), min(ratios)
    has_must = target.must is not None
    return {
        "target": target.name,
        "cases": len(ratios),
        "under": sum(ratio < target.must for ratio in ratios) if target.each else None,
        "failures": failures,
        "geometric_mean": mean,
        "worst": worst,
        "must": target.must,
        "each": target.each,
        "met": not failures and (worst if target.each else mean) >= target.must
        if has_must
        else None,
    }


def _outcome(entry):
    if entry["failures"]:
        return "INCOMPLETE"
    if entry["met"] is None:
        return ""
    under = f", {entry['under']} under" if entry["under"] else ""
    return "met" if entry["met"] else f"MISSED{under}"


def print_verdicts(verdicts):
    print(f"\n{'target':24} cases  geomean    worst  must")
    for entry in verdicts:
        must = f"{entry['must']:.2f}×{' each' if entry['each'] else ''}" if entry["must"] else "-"
        line = (
            f"{entry['target']:24} {entry['cases']:5} {entry['geometric_mean']:7.2f}× "
            f"{entry['worst']:7.2f}×  {must:11} {_outcome(entry)}"
        )
        print(line.rstrip())


def print_worst(records, command):
    """`command` holds the arguments that draw the same cases again."""
    timed = sorted((r for r in records if r.get("ratio")), key=lambda record: record["ratio"])
    if not timed:
        return
    mean = geometric_mean(record["ratio"] for record in timed)
    print(
        f"\n{len(timed)} cases, geometric mean {mean:.2f}×. The worst, to rerun with `{command}`:"
    )
    for record in timed[:WORST_SHOWN]:
        peer = min(record["peers"], key=record["peers"].get)
        times = f"{duration(record['seconds'])}, {peer} {duration(record['peers'][peer])}"
        print(f"{record['ratio']:5.2f}×  {times:34}  --only {shlex.quote(record['case'])}")
