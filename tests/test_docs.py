"""Runs the examples of each page from top to bottom, in a folder that has only `examples`.

- A `python` block is run. The blocks of a page share their names.
- A `cell` block whose first line is `# name.cell` is written as that file, and so is a `c` block
  whose first line is `/* name.c */`.
- In a `console` block, each line that starts with `$ cellc`, `$ cc` or `$ ./` is run, and must
  print the lines shown under it, in which `...` stands for anything. It must fail if they start
  with `error:`, and only then.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\S+\.cell)\n|/\* (\S+\.c) \*/\n")


def run_console(block):
    for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        if command.startswith("cellc "):
            command = f"{shlex.quote(sys.executable)} -m {command}"
        elif not command.startswith(("cc ", "./")):
            continue
        done = subprocess.run(
            command,
            shell=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        report = f"$ {command}\n{done.stdout}"
        assert (done.returncode != 0) == any(s.startswith("error:") for s in shown), report
        for line in filter(str.strip, shown):
            pattern = ".*".join(map(re.escape, line.rstrip().split("...")))
            assert re.search(f"^{pattern}", done.stdout, re.MULTILINE), f"{report}lacks: {line}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    Path("examples").symlink_to(ROOT / "examples")
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for match in BLOCK.finditer(text):
        language, block = match.groups()
        if language == "python":
            above = "\n" * text.count(
                "\n", 0, match.start(2)
            )  # so that errors have the page's lines
            exec(compile(above + block, str(page), "exec"), names)
        elif file := FILE_NAME.match(block):
            Path(file[1] or file[2]).write_text(block, encoding="utf-8")
        elif language == "console":
            run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
