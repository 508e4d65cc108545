"""Cells from a few lines of text."""

import cellc


def cell_text(*lines, arguments="", name="Test"):
    """The first of `lines` is on line 2, and each starts in column 5."""
    return f"cell {name}({arguments}) {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def make_cell(*lines, definitions=""):
    return cellc.loads(cell_text(*lines) + definitions).Test()
