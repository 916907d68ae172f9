"""SciPy's BLAS and LAPACK, called in place on parts of arrays and without the GIL.

`scipy.linalg.blas` and `scipy.linalg.lapack` hold the GIL and copy a submatrix, so they can be
neither tiled nor run on several threads. Fortran sees a C-ordered array transposed: our upper
triangle is its "L".
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas, cython_lapack

from ..inputs.checks import Array
from ..kernels.threads import run_all

TILE = 256  # also keeps clear of a crash in OpenBLAS's dsyrk and dpotrf from order 17,000


@functools.cache
def _routine(name: str) -> Any:
    module = cython_blas if name in vars(cython_blas)["__pyx_capi__"] else cython_lapack
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(module.__name__, name))


@functools.lru_cache(maxsize=256, typed=True)
def _reference(number: float) -> Any:
    """Routines only read their numbers, and to build these takes longer than a small call."""
    return ctypes.byref((ctypes.c_double if isinstance(number, float) else ctypes.c_int)(number))


def call(name: str, *arguments: Any) -> int:
    """Run a routine and return its `info`. A matrix stands for itself and its leading dimension."""
    info = ctypes.c_int()
    values: list[Any] = []
    for argument in arguments:
        if isinstance(argument, str):
            values.append(argument.encode())
        elif isinstance(argument, np.ndarray):
            values.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                stride = max(argument.strides[0] // argument.itemsize, argument.shape[1], 1)
                values.append(_reference(stride))
        else:
            values.append(_reference(argument))
    _routine(name)(*values, ctypes.byref(info))  # BLAS ignores the extra argument
    return info.value


def add_outer(upper: Array, factor: float, vector: Array) -> None:
    """`upper += factor * outer(vector, vector)`, on the upper triangle."""
    call("dsyr", "L", len(upper), float(factor), np.ascontiguousarray(vector), 1, upper)


def subtract_products(upper: Array, A: Array, n_threads: int) -> None:
    """`upper -= A.T @ A`, on the upper triangle."""
    n, depth = len(upper), len(A)

    def subtract_strip(stop: int) -> None:
        start = max(0, stop - TILE)
        strip, width = A[:, start:stop], stop - start
        call("dsyrk", "L", "N", width, depth, -1.0, strip, 1.0, upper[start:stop, start:stop])
        if start:
            call(
                "dgemm",
                "N",
                "T",
                width,
                start,
                depth,
                -1.0,
                strip,
                A,
                1.0,
                upper[:start, start:stop],
            )

    run_all(subtract_strip, range(n, 0, -TILE), n_threads)


def symmetric_product(upper: Array, B: Array) -> Array:
    """`S @ B`, where S is symmetric and `upper` holds its upper triangle."""
    (n, m), columns = B.shape, np.ascontiguousarray(B.T)
    result = np.zeros((m, n))
    if m <= 2:  # dsymm would spend longer packing S than using it
        for column, target in zip(columns, result, strict=True):
            call("dsymv", "L", n, 1.0, upper, column, 1, 0.0, target, 1)
    else:
        call("dsymm", "L", "L", n, m, 1.0, upper, columns, 0.0, result)
    return result.T
