"""The highlighters keep up with the grammar."""

import json
import re
from pathlib import Path

import pytest
from pygments.token import Error, Keyword, Name

import cellc
from cellc.dsl.highlighting import CellLexer

ROOT = Path(cellc.__file__).parent
RULES = re.sub(
    r"//.*|^[A-Z_.\d]+:.*", "", (ROOT / "dsl/grammar.lark").read_text("utf-8"), flags=re.M
)
KEYWORDS = sorted(set(re.findall(r'"([a-z]+)"', RULES)))


@pytest.mark.parametrize("word", KEYWORDS)
def test_both_know_each_keyword(word):
    kind, text = next(CellLexer().get_tokens(f"{word} x"))
    assert kind in Keyword and text == word
    grammar = json.loads((ROOT / "editors/vscode/cell.tmLanguage.json").read_bytes())
    assert any(re.match(pattern["match"], f"{word} x") for pattern in grammar["patterns"])


def test_the_library_has_no_unknown_token():
    text = "".join(path.read_text("utf-8") for path in ROOT.glob("dsl/std/*.cell"))
    tokens = set(CellLexer().get_tokens(text))
    assert Error not in dict(tokens)
    assert {(Name.Variable, "h'"), (Name.Builtin, "tanh"), (Name, "use_bias")} <= tokens
