"""The compile policy: on first use, one signature a dtype, no GIL, and a cache that is safe."""

import contextlib
import functools
import hashlib
import os
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from .host import CPU_FEATURES, CPU_NAME, TILE

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
INDEX, NUMBER = numba.types.intp, numba.types.float64

# No fastmath: it deletes NaN checks. NumPy's error model lets loops that divide vectorise.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_Function = TypeVar("_Function", bound=Callable[..., Any])

# A child forked in mid-compile would inherit Numba's lock, held by a thread that it lacks.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def reads(dtype: Any, ndim: int) -> Any:
    """The type of an input array. Writable arrays match it too, so one compile serves both."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int) -> Any:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


def jitable(function: _Function) -> _Function:
    """Let compiled code call `function`."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


@functools.cache
def _fingerprint() -> str:
    """Numba watches only a kernel's own file; this covers all that its machine code depends on."""
    digest = hashlib.sha256(repr((numba.__version__, CPU_NAME, CPU_FEATURES, TILE)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


class Kernel(dict[np.dtype[Any], Callable[..., Any]]):
    """`kernel[dtype]` is the function compiled for that float type."""

    def __init__(self, function: Any, signature: Callable[[Any], tuple[Any, ...]]) -> None:
        self.function, self.signature = function, signature

    def __missing__(self, dtype: np.dtype[Any]) -> Callable[..., Any]:
        with _compiling:
            if dtype not in self:
                self[dtype] = self._compile(dtype)
        return self[dtype]

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        # Numba names cache files after the function. With a name for each variant, every file
        # has one possible content, so processes that race to write it cannot mix entries up.
        variant = types.FunctionType(self.function.__code__, self.function.__globals__)
        variant.__qualname__ = f"{self.function.__name__}_{dtype}_{_fingerprint()}"
        compiled = numba.njit(**_OPTIONS)(variant)
        with contextlib.suppress(RuntimeError):  # nowhere is writable
            compiled.enable_caching()
        try:
            compiled.compile(self.signature(dtype))
        except OSError:  # the cache is full or belongs to another user
            compiled = numba.njit(self.signature(dtype), **_OPTIONS)(variant)
        compiled.disable_compile()
        return compiled


def kernel(signature: Callable[[Any], tuple[Any, ...]]) -> Callable[[Any], Kernel]:
    """Declare an entry point. `signature` maps a float dtype to the argument types."""
    return lambda function: Kernel(function, signature)
