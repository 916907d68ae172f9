"""pandas, polars and Arrow tables, read by rows without importing any of them."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .arrays import as_float64
from .checks import Array


class Frame(NamedTuple):
    columns: tuple[str, ...]
    all_float32: bool
    read: Callable[[int, int], Array]


def _refuse(name: str, column: Any, dtype: Any) -> ValueError:
    return ValueError(
        f"column {column!r} of {name} holds text or other values that are not real numbers "
        f"({dtype}): encode it or drop it"
    )


def _pandas(data: Any, name: str) -> Frame:
    columns, dtypes = tuple(map(str, data.columns)), list(data.dtypes)
    for j, dtype in enumerate(dtypes):
        if dtype.kind not in "biuf":
            try:
                as_float64(np.asarray(data.iloc[:, j]), name)
            except (TypeError, ValueError) as error:
                raise _refuse(name, columns[j], dtype) from error
    loose = any(dtype.kind == "O" for dtype in dtypes)
    lock = threading.Lock()  # pandas does not promise that even reading is thread-safe

    def read(start: int, stop: int) -> Array:
        with lock:
            part = data.iloc[start:stop]
            return np.asarray(
                part.to_numpy(object) if loose else part.to_numpy(float, na_value=np.nan)
            )

    return Frame(columns, all(d.kind == "f" and d.itemsize <= 4 for d in dtypes), read)


def _polars(data: Any, name: str) -> Frame:
    for column, dtype in data.schema.items():
        if not (dtype.is_numeric() or str(dtype) in ("Boolean", "Null")):
            raise _refuse(name, column, dtype)
    return Frame(
        tuple(data.columns),
        all(str(dtype) == "Float32" for dtype in data.dtypes),
        lambda start, stop: data[start:stop].cast(float).to_numpy(),
    )


def _arrow(data: Any, name: str) -> Frame:
    for field in data.schema:
        if not str(field.type).startswith(
            ("int", "uint", "bool", "double", "float", "half", "dec")
        ):
            raise _refuse(name, field.name, field.type)
    return Frame(
        tuple(data.schema.names),
        all(str(field.type) == "float" for field in data.schema),
        lambda start, stop: np.asarray(data[start:stop]),
    )


_LIBRARIES = {"iloc": _pandas, "get_columns": _polars, "column_names": _arrow}


def as_frame(data: Any, name: str) -> Frame | None:
    if hasattr(data, "columns"):
        for attribute, adapt in _LIBRARIES.items():
            if hasattr(type(data), attribute) and len(data.shape) == 2:
                return adapt(data, name)
    return None


def column_order(found: tuple[str, ...], expected: tuple[str, ...], name: str) -> list[int]:
    """Where each expected column is among those found."""
    missing, extra = Counter(expected) - Counter(found), Counter(found) - Counter(expected)
    if missing or extra:
        raise ValueError(
            f"the columns of {name} differ from those in training: "
            f"missing {list(missing)}, unexpected {list(extra)}"
        )
    position = {column: j for j, column in enumerate(found)}
    if len(position) < len(found):
        repeated = [column for column, times in Counter(found).items() if times > 1]
        raise ValueError(f"the columns of {name} changed order, and {repeated} are not unique")
    return [position[column] for column in expected]
