"""The types and functions of the generated libraries, as cffi knows them."""

from __future__ import annotations

import io
from typing import Any

import _cffi_backend

from .cache import PACKAGE, cached_text

_HEADERS = ("host_api.h", "pad/host_api.h", "tensors/host_api.h")


def _declared(text: str) -> Any:
    """Parsing C would be a sixth of a short run, so cffi's out-of-line module for it is kept."""

    def generate() -> str:
        from cffi import FFI
        from cffi.recompiler import make_py_source

        parsed, module = FFI(), io.StringIO()
        parsed.cdef(text)
        make_py_source(parsed, "declarations", module)  # `emit_python_code` would also print
        return module.getvalue()

    names: dict[str, Any] = {}
    exec(cached_text(f"cffi {_cffi_backend.__version__}\0{text}", generate), names)
    return names["ffi"]


ffi = _declared("\n".join((PACKAGE / "templates" / name).read_text("utf-8") for name in _HEADERS))
