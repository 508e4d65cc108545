from typing import NamedTuple

import pytest

from cellc.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `cellc` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert "a fault in cellc" not in outcome.err
        return outcome

    return run
