"""Keeps a test run to itself: its own build cache, and no telemetry from the oracles."""

import os
import shlex
import tempfile
from pathlib import Path

import pytest
from support.toolchains import QUICK_FLAGS

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_configure(config):
    # Workers start after this and inherit the folder, so they share their builds.
    if not os.environ.get("CELLC_CACHE_DIR"):
        folder = tempfile.TemporaryDirectory(prefix="cellc-tests-")
        os.environ["CELLC_CACHE_DIR"] = folder.name
        config.add_cleanup(folder.cleanup)


@pytest.fixture
def quick_builds(monkeypatch):
    """For sweeps over many cells, which are about the generator rather than the C compiler."""
    script = f'exec {os.environ.get("CC", "cc")} "$@" {shlex.join(QUICK_FLAGS)}'
    monkeypatch.setenv("CC", shlex.join(["sh", "-c", script, "cc"]))


@pytest.fixture(scope="session")
def models():
    """The folder of other people's trained models."""
    if not os.environ.get("CELLC_MODELS"):
        pytest.skip("CELLC_MODELS does not name a folder of trained models")
    return Path(os.environ["CELLC_MODELS"])
