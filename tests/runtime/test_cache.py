"""Builds survive crashes, races and broken caches, and a missing compiler is explained."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from support.cells import make_cell
from support.toolchains import QUICK_FLAGS

import cellc
from cellc.runtime.machine import find_target

TEXT = "cell Scale() { input x[3]\n param w[3] = 2\n output y = w * x }"
SCALE = cellc.loads(TEXT).Scale()
PROGRAM = f"""
import cellc
assert cellc.loads({TEXT!r}).Scale().compile(seed=0)([[1, 2, 3]])[0].tolist() == [[2, 4, 6]]
"""


class Workshop:
    """An empty cache, and a compiler that counts its builds and first runs the file `hook`."""

    def __init__(self, folder, monkeypatch):
        self.cache, self.log, self.hook = folder / "a cache", folder / "log", folder / "hook"
        self.log.touch(), self.hook.touch()
        log, hook = shlex.quote(str(self.log)), shlex.quote(str(self.hook))
        (folder / "cc.sh").write_text(
            f'[ "$1" = --version ] || {{ echo >> {log}; . {hook}; }}\n'
            f'exec cc "$@" {shlex.join(QUICK_FLAGS)}\n'
        )
        monkeypatch.setenv("CC", shlex.join(["sh", str(folder / "cc.sh")]))
        monkeypatch.setenv("CELLC_CACHE_DIR", str(self.cache))

    @property
    def builds(self):
        return len(self.log.read_text())


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    return Workshop(tmp_path, monkeypatch)


def start():
    return subprocess.Popen([sys.executable, "-c", PROGRAM])


def test_weights_layouts_sizes_and_threads_share_one_build(workshop):
    SCALE.compile(seed=0)(np.ones((4, 2, 3)))
    module = SCALE.compile({"w": [1, 2, 3]}, layout="NCT", threads=2)
    assert module(np.ones((3, 1)))[0].tolist() == [[1], [2], [3]]
    assert workshop.builds == 1


def test_cells_that_differ_in_one_constant_do_not_share(workshop):
    for last in (3, 4):
        module = make_cell("input x[3]", f"output y = x * [1, 2, {last}]").compile()
        assert module.step(np.ones(3))[0].tolist() == [1, 2, last]


def test_other_instructions_are_a_miss(workshop):
    if find_target(None).name == "scalar":
        pytest.skip("this processor runs one target")
    for target in (None, "scalar", "native"):
        SCALE.compile(seed=0, target=target)
    assert workshop.builds == 2


def test_eight_processes_at_once_build_once(workshop):
    assert [process.wait() for process in [start() for _ in range(8)]] == [0] * 8
    assert workshop.builds == 1


def test_a_build_killed_half_way(workshop):
    workshop.hook.write_text(
        'for word; do [ "$flag" = -o ] && echo half > "$word"; flag=$word; done\n'
        "kill -9 $PPID; exit 1\n"
    )
    assert start().wait() == -9
    workshop.hook.write_text("")
    assert SCALE.compile(seed=0).step(np.ones(3))[0].tolist() == [2, 2, 2]


def test_a_truncated_library_is_built_again(workshop):
    assert start().wait() == 0
    (library,) = workshop.cache.glob("*.so")
    os.truncate(library, library.stat().st_size // 2)
    assert start().wait() == 0
    assert workshop.builds == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-200], lambda data: b"\xff" + data[1:]])
def test_damaged_declarations_are_made_again(workshop, damage):
    assert start().wait() == 0
    (kept,) = workshop.cache.glob("*.text")
    whole = kept.read_bytes()
    kept.write_bytes(damage(whole))
    assert start().wait() == 0
    assert kept.read_bytes() == whole


def test_a_cache_that_cannot_be_written(workshop, monkeypatch):
    # Permissions would not stop root, but nobody can make a folder inside a file.
    monkeypatch.delenv("CELLC_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(workshop.log))
    assert start().wait() == 0
    assert workshop.builds == 1


def test_a_compiler_without_openmp(workshop):
    workshop.hook.write_text('case "$*" in *-fopenmp*) exit 1; esac\n')
    y, _ = SCALE.compile(seed=0, threads=3)(np.ones((5000, 100, 3)))
    assert (y == 2).all()


def test_a_failing_compiler_is_quoted_and_nothing_is_cached(workshop):
    workshop.hook.write_text("echo 'out of cheese' >&2; exit 1\n")
    with pytest.raises(cellc.BuildError, match="out of cheese"):
        SCALE.compile(seed=0)
    assert not list(workshop.cache.glob("*.so"))


@pytest.mark.parametrize(("chosen", "message"), [("", "no C compiler"), ("kcc", "CC names 'kcc'")])
def test_a_missing_compiler_is_told_with_how_to_get_one(tmp_path, monkeypatch, chosen, message):
    monkeypatch.setenv("CC", chosen)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(cellc.BuildError, match=f"{message}.*apt install gcc"):
        SCALE.compile(seed=0)


def test_a_library_outlives_its_handle(workshop):
    """At exit the handles go, while OpenMP's threads still wait inside the library."""
    SCALE.compile(seed=0)
    (library,) = workshop.cache.glob("*.so")
    code = (
        "import ctypes, gc, os, sys; from cellc.runtime.kernel import open_library\n"
        "open_library(sys.argv[1]); open_library.cache_clear(); gc.collect()\n"
        "ctypes.CDLL(sys.argv[1], os.RTLD_NOLOAD)"
    )
    subprocess.run([sys.executable, "-c", code, library], check=True)
