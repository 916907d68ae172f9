"""A user's own activation: compiled into the kernel where Numba can, else left to Python."""

import ctypes
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .compiling import Array, compile_lock, loop_signature

Function = Callable[[Any], Any]

_PROBE = np.linspace(-3, 3, 12) + 0.01


def name_of(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__)


@functools.lru_cache(maxsize=64)
def takes_arrays(function: Function) -> bool:
    """False for a function of one number. An error if it is neither that nor elementwise."""
    with np.errstate(all="ignore"):
        try:
            whole = np.asarray(function(_PROBE.copy()), float)
        except (TypeError, ValueError):
            whole = None
        if whole is None or whole.shape != _PROBE.shape:
            try:
                float(function(0.5))
            except Exception as error:
                raise ValueError(
                    f"activation {name_of(function)} must map a number to a number, or an array "
                    f"to one of its shape: {error}"
                ) from error
            return False
        if not np.allclose(function(_PROBE[:5].copy()), whole[:5], equal_nan=True):
            raise ValueError(f"activation {name_of(function)} must treat each element by itself")
    return True


def in_python(function: Function, Z: Array) -> Array:
    apply = function if takes_arrays(function) else np.vectorize(function, [float])
    return np.reshape(apply(Z.flatten()), Z.shape)


@functools.lru_cache(maxsize=64)
def _compiled(function: Function, dtype: np.dtype[Any]) -> Any:
    inner: Any = function

    def on_array(z: Any, out: Any, count: int) -> None:
        result = inner(numba.carray(z, count).copy())
        for i in range(count):
            out[i] = result[i]

    def on_numbers(z: Any, out: Any, count: int) -> None:
        for i in range(count):
            out[i] = inner(z[i])

    with compile_lock, warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
        try:
            if not (isinstance(function, np.ufunc) or numba.extending.is_jitted(function)):
                inner = numba.njit(error_model="numpy")(function)
            loop = on_array if takes_arrays(function) else on_numbers
            return numba.cfunc(loop_signature(dtype), error_model="numpy")(loop)
        except Exception:  # Numba has many ways to say that it cannot compile something
            return None


def compiled_loop(function: Function, dtype: np.dtype[Any]) -> Any:
    """A C loop as the built-in activations have, or None.

    Numba freezes globals and has its own idea of some calls, so it must agree with Python first.
    """
    if (loop := _compiled(function, dtype)) is None:
        return None
    z, found = np.abs(_PROBE).astype(dtype), np.full(len(_PROBE), np.nan, dtype)
    z[::2] *= -1
    call_loop(loop, z, found)
    with np.errstate(all="ignore"):
        agrees = np.allclose(found, in_python(function, z), 64 * np.finfo(dtype).eps, 1e-30)
    return loop if agrees else None


def call_loop(loop: Any, z: Array, out: Array) -> None:
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_ssize_t)(loop.address)
    call(z.ctypes.data, out.ctypes.data, out.size)
