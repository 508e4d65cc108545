"""What someone gets who installs the package, with none of its extras."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
WITHOUT_EXTRAS = """
import importlib, pathlib, sys
sys.modules.update(torch=None, onnx=None, soundfile=None)
import cellc

pathlib.Path("w.pt").touch()
for attempt in (
    lambda: importlib.import_module("cellc.nn"),
    lambda: cellc.read_weights("w.pt"),
    lambda: cellc.from_onnx("m.onnx"),
    lambda: cellc.onnx_backend,
    lambda: cellc.Pad.of(1).to_onnx("p.onnx"),
):
    try:
        attempt()
    except ModuleNotFoundError as error:
        print(str(error).splitlines()[-1])
"""


def test_the_wheel_has_every_source_file_and_nothing_else(tmp_path):
    # A copy, as setuptools leaves folders behind and would ship what is stale in them.
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info"))
    files = [*source.glob("*.py"), source / "py.typed"]
    for package in source.glob("*/__init__.py"):
        if package.parent.name != "benchmarks":
            files += filter(Path.is_file, package.parent.rglob("*"))
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-P", "-c", build], cwd=source, check=True)

    (wheel,) = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {f"cellc/{file.relative_to(source).as_posix()}" for file in files}


def test_a_missing_extra_is_named_with_the_command_that_installs_it(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_EXTRAS], cwd=tmp_path, text=True
    )
    assert printed.splitlines() == [
        f"help: install it with `pip install {package}`"
        for package in ("torch", "torch", "onnx", "onnx", "onnx")
    ]
