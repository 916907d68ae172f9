"""The compile policy: on first use, one signature a dtype, no GIL, and a cache that is safe."""

import contextlib
import functools
import hashlib
import os
import pickle
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from .host import CPU_FEATURES, CPU_NAME, TILE

Array = NDArray[Any]
F32, F64, I16 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int16)
INDEX, NUMBER = numba.types.intp, numba.types.float64

# No fastmath: it deletes NaN checks. NumPy's error model lets loops that divide vectorise.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_Function = TypeVar("_Function", bound=Callable[..., Any])

# A child forked in mid-compile would inherit Numba's lock, held by a thread that it lacks.
compile_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compile_lock.acquire,
        after_in_parent=compile_lock.release,
        after_in_child=compile_lock.release,
    )


def reads(dtype: Any, ndim: int) -> Any:
    """The type of an input array. Writable arrays match it too, so one compile serves both."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int) -> Any:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


def jitable(function: _Function) -> _Function:
    """Let compiled code call `function`."""
    return cast(_Function, register_jitable(no_cpython_wrapper=True, **_OPTIONS)(function))


@functools.cache
def _fingerprint() -> str:
    """Numba watches only a kernel's own file; this covers all that its machine code depends on."""
    digest = hashlib.sha256(repr((numba.__version__, CPU_NAME, CPU_FEATURES, TILE)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


KERNELS: list["Kernel"] = []


class Kernel(dict[np.dtype[Any], Any]):
    """`kernel[dtype]` is the function compiled for that type."""

    def __init__(
        self,
        function: Any,
        name: str,
        build: Callable[[Any, Any, bool], Any],
        dtypes: Any = (F64, F32),
    ) -> None:
        self.function, self.name, self.build, self.dtypes = function, name, build, dtypes
        self._entry_points: dict[np.dtype[Any], Any] = {}
        KERNELS.append(self)

    def __missing__(self, dtype: np.dtype[Any]) -> Any:
        with compile_lock:
            if dtype not in self:
                self[dtype] = self._compile(dtype)
        return self[dtype]

    def unchecked(self, dtype: np.dtype[Any]) -> Any:
        """The function without Numba's dispatch, which takes microseconds. Types must be exact."""
        if dtype not in self._entry_points:
            (compiled,) = self[dtype].overloads.values()
            self._entry_points[dtype] = compiled.entry_point
        return self._entry_points[dtype]

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        # Numba names cache files after the function. With a name for each variant, every file
        # has one possible content, so processes that race to write it cannot mix entries up.
        variant = types.FunctionType(self.function.__code__, self.function.__globals__)
        variant.__qualname__ = f"{self.name}_{dtype}_{_fingerprint()}"
        # The cache may have no writable place, be full, belong to another user or be damaged.
        with contextlib.suppress(RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            return self.build(variant, dtype, True)
        return self.build(variant, dtype, False)


def kernel(signature: Callable[[Any], tuple[Any, ...]], *dtypes: Any) -> Callable[[Any], Kernel]:
    """Declare an entry point. `signature` maps a dtype (by default, a float) to argument types."""

    def build(function: Any, dtype: np.dtype[Any], cache: bool) -> Any:
        return numba.njit(signature(dtype), cache=cache, **_OPTIONS)(function)

    dtypes = dtypes or ((F64,) if signature(F32) == signature(F64) else (F64, F32))
    return lambda function: Kernel(function, function.__name__, build, dtypes)


def loop_signature(dtype: np.dtype[Any]) -> Any:
    pointer = numba.types.CPointer(numba.from_dtype(dtype))
    return numba.types.void(pointer, pointer, INDEX)


def _call_body(z: Any, out: Any, count: int) -> None:
    body((z, 0), (out, 0), count)  # type: ignore[name-defined]  # noqa: F821


def c_loop(name: str, body: Any) -> Kernel:
    """A C function `(z, out, count)`. `body` is bound as a global: closures cannot be cached."""

    def build(function: Any, dtype: np.dtype[Any], cache: bool) -> Any:
        return numba.cfunc(loop_signature(dtype), cache=cache)(function)

    return Kernel(types.FunctionType(_call_body.__code__, globals() | {"body": body}), name, build)
