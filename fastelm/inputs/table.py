"""One reader for every kind of numeric input. Nothing is converted or loaded whole."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.compiling import F32, F64
from .arrays import Names, as_array, as_float64, not_finite, require_finite, require_real
from .checks import Array
from .frames import as_frame, column_order

Matrix = Any  # a float64 array, or a CSR array where the input is very sparse

_SPARSE_DENSITY = 0.05  # above this, the dense kernel beats a sparse product
_LARGEST_READ = 2**25


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def is_stored(data: Any) -> bool:
    """Whether `data` is an array on disk that is read by slicing, as HDF5 and Zarr arrays are."""
    return hasattr(data, "chunks") and isinstance(getattr(data, "dtype", None), np.dtype)


def stored_rows(data: Any) -> int:
    """Rows that are compressed together, and so are best read or written together."""
    chunks = is_stored(data) and (getattr(data, "shards", None) or data.chunks)
    if not chunks or not isinstance(chunks[0], int):
        return 1
    return max(1, min(chunks[0], _LARGEST_READ // (8 * max(1, int(np.prod(data.shape[1:]))))))


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


class Table:
    """Rows of real numbers. `dtype` is the type that results should have.

    If `columns` is given and the input is a frame, its columns are matched to them by name.
    """

    def __init__(self, data: Any, name: str, columns: Names = None) -> None:
        self.name, self.data = name, data
        self.columns: Names = None
        self.sparse, self.step = False, 1
        self.is_checked = False  # every row has been found finite
        self.keys: tuple[Array, Array] | None = None  # see `input_keys`
        self._order: list[int] | None = None
        self._slice: Callable[[int, int], Any] = lambda start, stop: self.data[start:stop]
        if type(data) is np.ndarray:
            narrow = data.dtype.kind == "f" and data.itemsize <= 4
            require_real(data.dtype, name)
        else:
            narrow = self._open(data)
        shape = self.data.shape
        if len(shape) not in (1, 2):
            raise ValueError(f"{name} must be a table of rows and columns; its shape is {shape}")
        self.dtype: np.dtype[Any] = F32 if narrow else F64
        self.flat = len(shape) == 1
        self.is_array = isinstance(self.data, np.ndarray)
        self.n_rows: int = shape[0]
        self.width: int = 1 if self.flat else shape[1]
        if self.width == 0:
            raise ValueError(f"{name} has no columns")
        if columns and self.columns and columns != self.columns:
            self._order = column_order(self.columns, columns, name)
        self.row_bytes = 8 * self.width
        if self.sparse:
            self.row_bytes = 16 * (1 + self.data.nnz // max(1, self.n_rows))

    def _open(self, data: Any) -> bool:
        if hasattr(type(data), "__dask_graph__"):
            raise TypeError(f"{self.name} is a Dask collection: use fastelm.dask, or compute it")
        if frame := as_frame(data, self.name):
            self.columns, self._slice = frame.columns, frame.read
            return frame.all_float32
        if is_sparse(data):
            self.data = data.tocsr()
            self.sparse = data.ndim == 2 and data.nnz < _SPARSE_DENSITY * np.prod(data.shape)
        elif is_stored(data):
            self.step = stored_rows(data)
        else:
            self.data = as_array(data, self.name)
        require_real(self.data.dtype, self.name)
        return bool(self.data.dtype.kind == "f" and self.data.dtype.itemsize <= 4)

    def read(self, start: int, stop: int) -> Matrix:
        """Finite float64 rows, always 2-D. They may be the caller's memory: do not write."""
        part = self._slice(start, stop)
        if self.sparse:
            return self._checked_sparse(part, start)
        part = as_float64(dense(part), self.name, start, self.columns)
        if not self.is_checked:
            require_finite(part, self.name, start, self.columns)
        if self._order is not None:
            return part.take(self._order, axis=1)
        return part.reshape(-1, 1) if self.flat else part

    def take(self, positions: Array) -> Array:
        """Rows of an array, which have been read before."""
        return as_float64(self.data[positions], self.name).reshape(-1, self.width)

    @classmethod
    def of_checked(cls, data: Matrix, name: str) -> "Table":
        table = cls(data, name)
        table.is_checked = True
        return table

    def _checked_sparse(self, part: Any, start: int) -> Matrix:
        from scipy.sparse import csr_array

        part = csr_array(part, dtype=np.float64, copy=True)
        part.sum_duplicates()
        for k in np.flatnonzero(~np.isfinite(part.data))[:1]:
            row = start + np.searchsorted(part.indptr, k, side="right") - 1
            raise not_finite(self.name, part.data[k], (row, part.indices[k]))
        return part


def features(
    X: Any, width: int | None = None, columns: Names = None, may_be_empty: bool = False
) -> Table:
    """X, which must have rows, and `width` columns if that is known."""
    table = X if isinstance(X, Table) else Table(X, "X", columns)
    if table.n_rows == 0 and not may_be_empty:
        raise ValueError("X has no rows")
    if table.flat:
        raise ValueError(
            "X is 1-D, which could be one row or one column. "
            "Reshape your data: X.reshape(1, -1) is one row, X.reshape(-1, 1) one column"
        )
    if width is not None and table.width != width:
        raise ValueError(f"X has {table.width} columns, but the layer takes {width}")
    return table
