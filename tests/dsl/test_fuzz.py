"""Any text gives a cell that runs, or a CellError. CELLC_FUZZ_ROUNDS makes the search longer."""

import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from support.cells import cell_text
from support.interpreted import interpreted

import cellc
from cellc.dsl.cells import CellDefinition
from cellc.dsl.library import STANDARD, read_text
from cellc.dsl.linting import try_cell, unknown_names

ROUNDS = int(os.environ.get("CELLC_FUZZ_ROUNDS", "400"))
SOURCES = [p.read_text("utf-8") for p in sorted(Path(cellc.__file__).parent.glob("dsl/std/*.cell"))]
TOKEN = re.compile(r"#[^\n]*|\w+'?|\s+|.")
ODD_TOKENS = [
    *"()[]{},:=.@'\"-\n\0′",
    "...",
    "0",
    "-1",
    "0.5",
    "1e999",
    "None",
    "true",
    "if",
    "else",
]
ATOMS = "x x x m m h w t g a s s.h a.weight 0 1 1 2 3 -1 0.5 1e30 inf nan true None [] [2,3] [0]"
ATOMS += ' "h" tanh GRU GRU(3,3) P P(1) reflect x[:0] 2**62 training s.states'
SIGNS = ["+", "-", "*", "/", "//", "%", "**", "@", "<", "==", "and", "or"]
KEYWORDS = ["axis", "keepdims", "shape", "h", "layers", "stride"]
STATEMENTS = [
    *["v = {}"] * 6,
    *["v, u = {}", "v = x\n v *= {}", "v = x\n for k in {} {{ v = v + k }}", "assert {}"],
    *[
        "param v[3] = {}",
        "param v[{}]",
        "given v[3] = {}",
        "state v[3] = {}\n v' = v",
        "use v = {}",
    ],
    *["use v[k in {}] = Linear(3, 3)", "if {} {{ v = x }} else {{ v = m }}", "s.h' = {}\n v = x"],
]


def test_mutated_library_files():
    chance = random.Random(0)
    checked = 0
    for _ in range(ROUNDS // 2):
        tokens = TOKEN.findall(chance.choice(SOURCES))
        words = [k for k, token in enumerate(tokens) if token.strip() and token[0] != "#"]
        for position in chance.sample(words, chance.choice([1, 1, 2])):
            similar = [
                tokens[k]
                for k in words
                if tokens[k][:1].isalnum() == tokens[position][:1].isalnum()
            ]
            tokens[position] = chance.choice(chance.choice([similar, similar, ODD_TOKENS, [""]]))
        try:
            definitions = read_text("".join(tokens))
        except cellc.CellError as error:
            assert error.line and str(error)
            continue
        for definition in definitions.values():
            errors = unknown_names(definition)
            if isinstance(definition, CellDefinition):
                sizes = dict(zip(definition.open_arguments, (8, 12, 3, 5), strict=False))
                errors += try_cell(definition, sizes).errors
                checked += 1
            assert all(error.line and str(error) for error in errors)
    assert checked > ROUNDS / 10


def some_expression(chance, depth):
    if depth <= 0:
        return chance.choice(ATOMS.split())
    a, b, c = (some_expression(chance, depth - chance.randint(1, 3)) for _ in range(3))
    callee = chance.choice([*STANDARD, "a", "P(1)", "P(-2)", f"P({c})", f"({c})"])
    call = chance.choice(
        [a, a, f"{a}, {b}", f"{a}, {b}, {c}", f"{a}, {chance.choice(KEYWORDS)} = {b}"]
    )
    others = [f"({a})[{b}]", f"({a})[{b}:{c}]", f"({a})[..., {b}]", f"({a}).shape", f"({a}).T"]
    others += [f"[{a}, {b}]", f"-{a}", f"(not {a})", f"({a} if {b} else {c})"]
    binary = f"({a} {chance.choice(SIGNS)} {b})"
    return chance.choice([f"{callee}({call})", f"{callee}({call})", binary, chance.choice(others)])


# An integer output may be NaN, after a division by zero at run time.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_random_statements():
    chance = random.Random(1)
    ran = 0
    for _ in range(ROUNDS):
        statement = chance.choice(STATEMENTS).format(some_expression(chance, chance.randint(1, 3)))
        text = "pad P(k) { axis -1: both k by reflect }\n" + cell_text(
            "input x[3], m[2, 3], t: int\n given g = 1\n state h[3]\n param w[3, 3]",
            "use a = Linear(3, 3)\n use s = RNN(3, 3)\n h' = s(x)",
            statement,
            "output y = v",
        )
        try:
            cell = cellc.loads(text).Test()
            interpreted(cell, np.ones((2, 3)), np.ones((2, 2, 3)), np.zeros(2, int))
            ran += 1
        except cellc.CellError as error:
            assert error.line and str(error), statement
        except Exception as error:
            assert "an index is outside its table" in str(error), statement
    assert ran > ROUNDS / 20
