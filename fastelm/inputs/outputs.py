"""Results with a row for each input row, in a new array or the caller's `out`."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..kernels.sizes import round_up
from .checks import Array, require_memory
from .rows import Block, Rows
from .table import Matrix, Table, is_sparse, is_stored, stored_rows


def _in_file(array: Array) -> tuple[Any, int, int] | None:
    """The file that a memory-mapped array lies in, and the range of its bytes there."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(root, np.memmap) or root.filename is None:
        return None
    (low, high), shift = byte_bounds(array), root.offset - root.ctypes.data
    return root, low + shift, high + shift


def _arrays_overlap(one: Array, other: Array) -> bool:
    first, second = _in_file(one), _in_file(other)
    if not (first and second) or first[0] is second[0]:
        return np.shares_memory(one, other)
    same_file = os.path.realpath(first[0].filename) == os.path.realpath(second[0].filename)
    return same_file and first[1] < second[2] and second[1] < first[2]


def _overlap(out: Any, source: Any) -> bool:
    if isinstance(out, np.ndarray):
        if isinstance(source, np.ndarray):
            return _arrays_overlap(out, source)
        if hasattr(type(source), "iloc"):
            return any(np.shares_memory(out, np.asarray(column)) for _, column in source.items())
        return is_sparse(source) and np.shares_memory(out, source.data)
    # Two handles on one stored array: HDF5 gives them one id, Zarr one path.
    return out is source or any(
        hasattr(out, key) and getattr(out, key) == getattr(source, key, None)
        for key in ("id", "store_path")
    )


def checked_out(out: Any, X: Table, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """The caller's array if it can take the result, or a new one."""
    if out is None:
        size = float(np.prod(shape, dtype=float)) * dtype.itemsize
        require_memory(size, f"a result of shape {shape}", "pass an array on disk as out")
        return np.empty(shape, dtype)
    if not (isinstance(out, np.ndarray) or is_stored(out)):
        raise TypeError(f"out must be a NumPy, HDF5 or Zarr array, not {type(out).__name__}")
    if tuple(out.shape) != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    holds_text = dtype.kind in "USO" and out.dtype.kind in "OT"  # of any length, as HDF5's does
    if out.dtype != dtype and not holds_text:
        raise ValueError(f"out must have dtype {dtype} for this X, not {out.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    if _overlap(out, X.data):
        raise ValueError("out overlaps X, which would be overwritten while it is read")
    return out


def fill_rows(
    rows: Rows,
    out: Any,
    compute: Callable[[Matrix, Array | None], Array],
    row_flops: float,
    n_threads: int,
) -> None:
    """`out[chunk] = compute(X[chunk], place)`, where `place` is `out[chunk]` if it is plain memory.

    `compute` may fill and return `place`, which saves a copy.
    """
    in_memory = isinstance(out, np.ndarray)
    direct = in_memory and out.flags.c_contiguous and out.flags.aligned

    def work(block: Block) -> tuple[slice, Array | None]:
        span = slice(block.position[0], block.position[-1] + 1)
        place = np.asarray(out[span]) if direct else None
        result = compute(block.X, place)
        return span, None if result is place else result.reshape(-1, *out.shape[1:])

    extra_bytes = 0 if direct and not rows.X.sparse else 8 * int(np.prod(out.shape[1:]))
    size, step = rows.chunk_size(row_flops, 96, extra_bytes), stored_rows(out)
    # Writing stays on this thread: two writers to one compressed chunk would lose rows.
    for span, result in rows.scan(work, round_up(size, step), n_threads, "predicting"):
        if result is not None:
            out[span] = result.astype(object) if out.dtype.kind == "O" else result
