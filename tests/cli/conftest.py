import gc
from typing import NamedTuple

import pytest

from cellc.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def usual_collections():
    """The command makes them rare, which suits only a short process."""
    threshold = gc.get_threshold()
    yield
    gc.set_threshold(*threshold)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `cellc` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert "a fault in cellc" not in outcome.err
        return outcome

    return run
