"""Fills in templates."""

from __future__ import annotations

import functools
import math
import re

import jinja2


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cellc", "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = comment
    return environment


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def header(name: str) -> str:
    """The text of a plain header among the templates."""
    environment = _environment()
    assert environment.loader
    return environment.loader.get_source(environment, name)[0]


def comment(text: object) -> str:
    """Users' text, on one line and unable to end, nest or splice a C comment."""
    line = "".join(c if c.isprintable() else " " for c in " ".join(str(text).split()))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line).rstrip("\\")


def identifier(text: str) -> str:
    """A C identifier that recalls `text`. The caller makes it distinct."""
    word = re.sub(r"[^A-Za-z0-9]+", "_", text.replace("'", "_new")).strip("_")[:32].rstrip("_")
    return word if word[:1].isalpha() else f"v{word}"


def literal(value: float, is_double: bool) -> str:
    if math.isnan(value):
        return "NAN"
    if math.isinf(value) or (not is_double and abs(value) > 3.4028235e38):
        return "INFINITY" if value > 0 else "-INFINITY"
    return repr(value) if is_double else f"{value if abs(value) > 1e-45 else value * 0.0!r}f"
