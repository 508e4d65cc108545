"""Built libraries, kept on disk and shared safely among processes."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from ..dsl.syntax_cache import SYNTAX_CACHE
from .toolchain import find_compiler

PACKAGE = Path(__file__).parent.parent
_SOURCE_SUFFIXES = (".py", ".h", ".j2", ".cell", ".lark")
# The folder may be the user's own, so nothing else in it is ever counted or removed.
_ENTRY = re.compile(r"[0-9a-f]{40}\.(so|cubin|sum|lock|syntax|text|build-\w+)")


def cache_folder() -> Path:
    return Path(
        os.environ.get("CELLC_CACHE_DIR") or platformdirs.user_cache_dir("cellc")
    ).absolute()


SYNTAX_CACHE.folder = cache_folder


def built_library(description: str, generate: Callable[[], str], flags: Sequence[str]) -> Path:
    """The library built from the C that `generate` returns, which `description` determines.

    Keying on the description and on cellc's own code spares a cached call the code generator.
    The flags name every instruction that the library may use, so CPUs can share a cache.
    """
    compiler = find_compiler()
    generator = source_digest("dsl", "codegen", "templates")
    identity = "\0".join([description, generator, compiler.identity(flags)])

    def build(library: Path) -> None:
        source = library.with_name("cell.c")
        source.write_text(generate(), encoding="utf-8")
        compiler.build_library(source, library, flags)

    return cached_file(identity, ".so", build)


def cached_file(identity: str, suffix: str, build: Callable[[Path], object]) -> Path:
    """The file that `identity` determines. `build` writes it, in a folder of its own."""
    name = _digest(identity.encode()) + suffix
    if _is_whole(cache_folder() / name):
        return cache_folder() / name

    def build_in(folder: Path) -> Path:
        import filelock  # slow to import, and not needed on a hit

        entry = folder / name
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(entry.with_suffix(".lock")):
            if not _is_whole(entry):
                _build_aside(entry, build)
        return entry

    try:
        return build_in(cache_folder())
    except OSError:
        return build_in(_private_folder(os.getpid()))


def cached_text(identity: str, generate: Callable[[], str]) -> str:
    """The text that `identity` determines. It is quick to make, so no folder need be writable."""
    path = cache_folder() / f"{_digest(identity.encode())}.text"
    with contextlib.suppress(OSError):
        checksum, _, kept = path.read_bytes().partition(b"\n")
        if checksum == _digest(kept).encode():
            return kept.decode()
    text = generate()
    # No lock is needed: all writers write the same bytes, and a part of them fails the checksum.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{_digest(text.encode())}\n{text}".encode())
    return text


@functools.cache
def source_digest(*folders: str) -> str:
    """Of all the source in these folders of cellc."""
    paths = [
        os.path.join(parent, name)
        for folder in folders
        for parent, _, names in os.walk(PACKAGE / folder)
        for name in names
        if name.endswith(_SOURCE_SUFFIXES)
    ]
    digest = hashlib.sha256()
    for path in sorted(paths):
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest()


def entries() -> list[Path]:
    return sorted(path for path in cache_folder().glob("*") if _ENTRY.fullmatch(path.name))


def clear() -> None:
    for path in entries():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _build_aside(entry: Path, build: Callable[[Path], object]) -> None:
    import tempfile  # not needed on a hit

    with tempfile.TemporaryDirectory(prefix=f"{entry.stem}.build-", dir=entry.parent) as aside:
        built, checksum = Path(aside, f"cell{entry.suffix}"), Path(aside, "sum")
        build(built)
        checksum.write_bytes(_digest(built.read_bytes()).encode())
        built.replace(entry)
        checksum.replace(entry.with_suffix(".sum"))


def _is_whole(library: Path) -> bool:
    """Loading a truncated library would kill the process, so each is checked first."""
    try:
        return library.with_suffix(".sum").read_bytes() == _digest(library.read_bytes()).encode()
    except OSError:
        return False


@functools.cache
def _private_folder(owner: int) -> Path:
    """Stands in for a cache that cannot be written, until this process ends."""
    import tempfile

    folder = tempfile.mkdtemp(prefix="cellc-")
    atexit.register(
        lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None
    )
    return Path(folder)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]
