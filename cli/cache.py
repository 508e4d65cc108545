"""Show or empty the cache of compiled cells."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ..runtime import cache


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["info", "clear"])


def run(arguments: Namespace) -> int:
    files = [path for path in cache.entries() if path.is_file()]
    count = sum(path.suffix == ".so" for path in files)
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    contents = f"{count} compiled {'cell' if count == 1 else 'cells'}, {megabytes:.1f} MB"
    if arguments.action == "clear":
        cache.clear()
        print(f"removed {contents} from {cache.cache_folder()}")
    else:
        print(f"{cache.cache_folder()}\n{contents}")
    return 0
