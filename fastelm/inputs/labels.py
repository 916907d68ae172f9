"""Class labels of any kind, and the 0/1 targets that stand for them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import checks
from .arrays import Names, as_array, as_float64, is_missing, place, require_finite
from .checks import Array
from .frames import as_frame
from .table import Table, is_sparse, is_stored


class OneHot:
    """Targets that are expanded from class numbers as they are read."""

    flat, is_array = False, True

    def __init__(self, codes: Array, n_classes: int, columns: Names = None) -> None:
        self.columns = columns
        self.codes, self.n_rows, self.width = codes, len(codes), n_classes

    def read(self, start: int, stop: int) -> Array:
        return self.take(slice(start, stop))

    def take(self, positions: Array | slice) -> Array:
        codes = self.codes[positions]
        targets = np.zeros((len(codes), self.width))
        targets[np.arange(len(codes)), codes] = 1
        return targets


def label_array(labels: Any) -> Array:
    """1-D labels, or a 2-D boolean matrix with a column for each class."""
    array = as_array(labels.toarray() if is_sparse(labels) else labels, "labels")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 2:
        values = as_float64(array, "labels") if array.dtype.kind not in "biu" else array
        require_finite(values, "labels")
        for index in np.argwhere((values != 0) & (values != 1))[:1]:
            raise ValueError(
                "labels with several columns must be 0 or 1 (one-hot or multi-label), "
                f"but {place(index)} is {array[tuple(index)]}"
            )
        return np.asarray(values == 1)
    if array.ndim != 1:
        raise ValueError(f"labels must have one entry per row; their shape is {array.shape}")
    if array.dtype.kind in "fc":
        require_finite(array, "labels")
    elif array.dtype.kind in "mM" and np.isnat(array).any():
        raise ValueError(f"labels has a missing value at row {np.isnat(array).argmax()}")
    return array


def looks_like_labels(y: Any) -> bool:
    """Text and booleans do. Numbers could be either, and count as numbers."""
    if is_sparse(y) or is_stored(y):
        return y.dtype.kind in "bUSO"
    array = as_array(y, "y")
    if array.dtype.kind == "O":
        return any(isinstance(value, str | bytes | bool | np.bool_) for value in array.flat)
    return array.dtype.kind in "bUST"


def encode(labels: Array, name: str = "labels") -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them."""
    if labels.dtype.kind != "O":
        classes = np.unique(labels)
        return classes, np.searchsorted(classes, labels)
    distinct = list(dict.fromkeys(labels))
    if any(map(is_missing, distinct)):
        row = next(i for i, label in enumerate(labels) if is_missing(label))
        raise ValueError(f"{name} has a missing value (None or NaN) at row {row}")
    distinct.sort(key=lambda label: (isinstance(label, str), label))
    position = {label: code for code, label in enumerate(distinct)}
    codes = np.fromiter(map(position.__getitem__, labels), np.intp, len(labels))
    return np.fromiter(distinct, object, len(distinct)), codes


def places_among(classes: Array, labels: Array) -> Array:
    """Where each of `labels` is in `classes`, which need not be sorted or of one type."""
    position = {label: code for code, label in enumerate(classes.tolist())}
    return np.array([position[label] for label in labels.tolist()], np.intp)


class Labels(NamedTuple):
    classes: Array
    targets: OneHot | Table
    kind: str
    factors: Array | float = 1.0  # the weight of each class

    @classmethod
    def of(cls, labels: Any) -> "Labels":
        array = label_array(labels)
        if array.ndim == 1:
            classes, codes = encode(array)
            return cls(classes, OneHot(codes, len(classes)), "labels")
        classes, frame = np.arange(array.shape[1]), as_frame(labels, "labels")
        columns = frame.columns if frame else None
        if (array.sum(axis=1) == 1).all():
            return cls(classes, OneHot(array.argmax(axis=1), len(classes), columns), "one-hot")
        return cls(classes, Table(labels if frame else array, "labels"), "multi-label")

    def weighted(self, weights: Array, class_weight: Any) -> tuple["Labels", Array]:
        """These labels with their `factors`, and each row's weight times that of its class."""
        require_single_label(self.kind)
        assert isinstance(self.targets, OneHot)
        totals = np.bincount(self.targets.codes, weights, len(self.classes))
        factors = class_factors(class_weight, self.classes, totals)
        return self._replace(factors=factors), weights * factors[self.targets.codes]


def require_single_label(kind: str) -> None:
    if kind == "multi-label":
        raise ValueError("class_weight is ambiguous for multi-label rows: use sample_weight")


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """The weight of each class, given the total weight of its rows."""
    if isinstance(class_weight, str):
        checks.choice(class_weight, "class_weight", ["balanced"])
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise TypeError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    # A class may be absent from one fold of the rows; with others unnamed too, it is a slip.
    if unknown and len(class_weight) - len(unknown) < len(known):
        raise ValueError(f"class_weight names {unknown}, but the classes are {known}")
    return np.array([checks.non_negative(class_weight.get(c, 1), "class_weight") for c in known])
