"""Values become float64 here, or an error that says where the bad one is."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .checks import Array

Names = tuple[str, ...] | None


def place(index: Sequence[Any], columns: Names = None) -> str:
    if len(index) < 2:
        return f"row {index[0] if len(index) else 0}"
    label = "" if columns is None else f" ({columns[index[1]]!r})"
    return f"row {index[0]}, column {index[1]}{label}"


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which refuses to be compared."""
    return value is None or type(value).__name__ == "NAType" or bool(np.any(value != value))


def as_array(data: Any, name: str) -> Array:
    """`np.asarray`, without dropping a mask or turning a list's numbers into text."""
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        first = np.argwhere(np.ma.getmaskarray(data))[0]
        raise ValueError(f"{name} has a masked value at {place(first)}: fill it or drop the row")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths") from error
    if array.dtype.kind == "O" and array.ndim == 0:
        raise TypeError(f"{name} must be an array, a list or a frame, not {type(data).__name__}")
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        objects = np.array(data, dtype=object)
        if not all(isinstance(value, str | bytes) for value in objects.flat):
            return objects
    return array


def require_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has complex values")
    if dtype.kind not in "biufO":
        what = "text" if dtype.kind in "UST" else f"values of type {dtype}"
        advice = " (for class labels, use fit_classifier)" if name == "y" else ""
        raise ValueError(f"{name} holds {what}: convert it to numbers{advice}")


def as_float64(array: Array, name: str, first_row: int = 0, columns: Names = None) -> Array:
    """A contiguous float64 array, which is `array` itself where possible. Missing becomes NaN."""
    require_real(array.dtype, name)
    plain = numbers.Real | np.bool_ | Decimal
    if array.dtype.kind == "O" and not all(
        issubclass(t, plain) for t in set(map(type, array.flat))
    ):
        array = array.copy()
        for index, value in np.ndenumerate(array):
            if is_missing(value):
                array[index] = np.nan
            elif not isinstance(value, plain):
                where = place((index[0] + first_row, *index[1:]), columns)
                if isinstance(value, str | bytes | complex):
                    what = "a complex value" if isinstance(value, complex) else "text"
                    raise ValueError(f"{name} has {what} at {where}: {value!r}")
                raise TypeError(
                    f"{name} has a {type(value).__name__} at {where}: each argument must be a "
                    "string-free real number"
                )
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.aligned else array.copy()


def not_finite(name: str, value: float, index: Sequence[Any], columns: Names = None) -> ValueError:
    what = "NaN (a missing value)" if np.isnan(value) else str(value)
    return ValueError(f"{name} has {what} at {place(index, columns)}")


def require_finite(array: Array, name: str, first_row: int = 0, columns: Names = None) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), array.shape)
        raise not_finite(name, array[index], (index[0] + first_row, *index[1:]), columns)


def finite_copy(data: Any, name: str) -> Array:
    """A checked, read-only float64 copy of a parameter. A scalar becomes one element."""
    array = as_float64(as_array(data, name), name).copy()
    require_finite(array, name)
    array.flags.writeable = False
    return array


def finite_vector(data: Any, name: str, length: int, what: str) -> Array:
    """One number for all, or `length` of them in a row or a column."""
    array = finite_copy(data, name)
    if np.ndim(data) == 0:
        array = finite_copy(np.full(length, array[0]), name)
    if array.size != length or max(array.shape) != length:
        raise ValueError(
            f"{name} needs {length} values, one per {what}; its shape is {array.shape}"
        )
    return array.reshape(length)
