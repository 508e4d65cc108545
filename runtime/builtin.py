"""Makes a function of generated C a built-in function of Python, without Python's headers.

The C side calls only functions of the stable ABIs of CPython and NumPy, through a table.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from .kernel import ffi

_NEW_FROM_DESCR = 94  # its place in NumPy's table of functions


def address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def forward_function(library: Any, form: Any, names: Sequence[str]) -> Callable[..., Any]:
    """`names` are those of the givens, then of the states."""
    method = library.host_forward_method(_FUNCTION_TABLE)
    return built_in(method, (address(form), *names, form))


def built_in(method: Any, bound: tuple[Any, ...]) -> Callable[..., Any]:
    """`method` is a PyMethodDef, whose function gets `bound` as its first argument."""
    bind = _python(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    function: Callable[..., Any] = bind(address(method), bound, None)
    return function


def function_table(struct: str, known: Mapping[str, int]) -> Any:
    """A field that is not `known` gets the function of CPython that it is named after."""
    table = ffi.new(f"{struct} *")
    for name, field in ffi.typeof(struct).fields or ():
        value = known.get(name) or ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
        setattr(table, name, ffi.cast(field.type, value or 0))
    return table


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _function_table() -> Any:
    unwrap = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    known = {
        "tuple": id(tuple),
        "dict": id(dict),
        "true_object": id(True),
        "tuple_bytes": tuple.__basicsize__,
        "PyArray_NewFromDescr": ffi.cast("uintptr_t *", unwrap(_ARRAY_API, None))[_NEW_FROM_DESCR],
    }
    return function_table("host_python", known)


# Made on import: libraries keep its address, so racing first calls must not each make one.
_FUNCTION_TABLE = _function_table()
