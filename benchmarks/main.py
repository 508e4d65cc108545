"""Times cellc against the fastest of its peers, in one process, on the same weights."""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from cellc.runtime.machine import can_run, find_target
from cellc.runtime.peak import fma_peak

from . import (
    avx2,
    compiling,
    exported,
    inference,
    machine,
    models,
    pads,
    precisions,
    processes,
    report,
    sequences,
    spellings,
    step,
    sweep,
    training,
)
from .cases import PEERS, Options, Skipped

# A class is a function from the options to its cases.
CLASSES = {
    "tiny": inference.tiny,
    "single": inference.single,
    "batched": inference.batched,
    "custom": inference.custom,
    "step": step.cases,
    "training": training.cases,
    "pad": pads.cases,
    "models": models.cases,
    "float16": precisions.float16,
    "int8": precisions.int8,
    "spellings": spellings.cases,
    "sequences": sequences.cases,
    "sweep": sweep.cases,
    "exported": exported.cases,
    "compile": compiling.cases,
}


def _parser():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("classes", nargs="*", metavar="CLASS", help=f"{', '.join(CLASSES)} (default: all)")
    add("--only", action="append", metavar="TEXT", help="cases whose label holds TEXT; repeatable")
    add("--seed", type=int, help="add fresh shapes drawn from this seed")
    add("--threads", type=int, default=1, help="for every class but the sweep, which draws its own")
    add(avx2.OPTION, action="store_true", help="hold cellc to AVX2, and the peers that can be held")
    add("--peers", metavar="A,B", help=f"some of {','.join(PEERS)}; or none")
    add("--quick", action="store_true", help="fewer cases and rounds, and no torch.compile")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    return parser


def _options(parser, arguments):
    if arguments.peers is None:
        is_brief = arguments.quick or arguments.classes == ["sweep"]
        peers = [name for name in PEERS if not (is_brief and name == "torch.compile")]
    else:
        peers = [] if arguments.peers == "none" else arguments.peers.split(",")
    for names, known in ((arguments.classes, CLASSES), (peers, PEERS)):
        if unknown := [name for name in names if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    cpus = machine.usable_cpus()
    if not 1 <= arguments.threads <= len(cpus):
        parser.error(f"--threads must be from 1 to {len(cpus)}, the CPUs that this process may use")
    if arguments.avx2 and not can_run(find_target("avx2")):
        parser.error("this CPU lacks AVX2")
    quick, seed = arguments.quick, arguments.seed
    return Options(arguments.threads, tuple(peers), quick, seed, cpus, arguments.avx2)


def _chosen(case, arguments):
    if arguments.only:
        return any(text in f"{case.label} " for text in arguments.only)
    return case.quick or not arguments.quick


def _classes(arguments, options):
    return {
        name: cases
        for name in arguments.classes or CLASSES
        if (cases := [case for case in CLASSES[name](options) if _chosen(case, arguments)])
    }


def _run(classes, stage, peak):
    """Measures every case. One that fails is reported, and does not stop the others."""
    records, ratios, failures = [], defaultdict(list), Counter()
    for name, cases in classes.items():
        print()
        table = report.Table(name, [case.label for case in cases])
        for case in cases:
            try:
                result = stage.measure(case)
            except Skipped as reason:
                table.note(case.label, f"skipped: {reason}")
                continue
            except Exception as error:
                message = f"{type(error).__name__}: {error}"
                table.note(case.label, f"FAILED {message}")
                records.append({"class": name, "case": case.label, "error": message})
                failures[case.target] += 1
                continue
            records.append(report.record(name, case, result, peak * stage.threads(case)))
            table.row(records[-1])
            if result.ratio is not None:
                ratios[case.target].append(result.ratio)
    return records, [report.verdict(t, found, failures[t]) for t, found in ratios.items()]


def main(argv=None):
    parser = _parser()
    arguments = parser.parse_args(argv)
    options = _options(parser, arguments)
    if not (classes := _classes(arguments, options)):
        parser.error("no case matches --only")
    rehearsals = _classes(arguments, replace(options, rehearsal=True))
    rehearsals.pop("compile", None)  # compiling is what it measures
    with processes.Stage(options) as stage:
        stage.rehearse([case for cases in rehearsals.values() for case in cases])
        with machine.pinned(options.cpus, 1):
            peak, copy = fma_peak(), machine.copy_speed()
        print(
            f"FMA peak {peak / 1e9:.0f} GFLOP/s a core, copy {copy / 1e9:.1f} GB/s, "
            f"threads {options.threads}, target {find_target(None).name}"
        )
        if options.avx2:
            print(avx2.NOT_HELD)
        records, verdicts = _run(classes, stage, peak)
    if verdicts:
        report.print_verdicts(verdicts)
    swept = [record for record in records if record["class"] == "sweep"]
    again = f"sweep --seed {options.seed or 0}{f' {avx2.OPTION}' * options.avx2}"
    report.print_worst(swept, again)
    if arguments.json:
        settings = {name: getattr(options, name) for name in ("threads", "seed", "quick", "avx2")}
        limits = {"fma_peak": peak, "copy_speed": copy}
        results = {**settings, **limits, "cases": records, "targets": verdicts}
        arguments.json.write_text(json.dumps(results, indent=1))
    return int(any("error" in record for record in records))
