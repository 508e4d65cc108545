"""Makes a function of generated C a built-in function of Python, without Python's headers.

The C side calls only functions of the stable ABIs of CPython and NumPy, through a table.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from typing import Any

from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from .declarations import ffi

# By their places in NumPy's table.
_NUMPY_FUNCTIONS = {
    "PyArray_NewFromDescr": 94,
    "PyDataMem_SetHandler": 304,
    "PyDataMem_DefaultHandler": 306,
}


def address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def built_in(method: Any, bound: tuple[Any, ...]) -> Callable[..., Any]:
    """`method` is a PyMethodDef, whose function gets `bound` as its first argument."""
    function: Callable[..., Any] = _bind(address(method), bound, None)
    return function


def function_table(struct: str, known: Mapping[str, int]) -> Any:
    """A field that is not `known` gets the function of CPython or NumPy that it is named after."""
    table = ffi.new(f"{struct} *")
    for name, field in ffi.typeof(struct).fields or ():
        setattr(table, name, ffi.cast(field.type, known.get(name) or _function(name)))
    return table


def _function(name: str) -> int:
    if name in _NUMPY_FUNCTIONS:
        return int(ffi.cast("uintptr_t *", _unwrap(_ARRAY_API, None))[_NUMPY_FUNCTIONS[name]])
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_unwrap = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_bind = _python(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)
# Made on import: libraries keep its address, so racing first calls must not each make one.
FUNCTION_TABLE = function_table(
    "host_python",
    {
        "tuple": id(tuple),
        "dict": id(dict),
        "integer": id(int),
        "true_object": id(True),
        "tuple_bytes": tuple.__basicsize__,
    },
)
