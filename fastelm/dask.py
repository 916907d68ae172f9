"""`fit`, `fit_classifier` and `predict` on Dask arrays and data frames.

The fit is the ordinary one: only its passes over the rows run on the cluster.
"""

from __future__ import annotations

import copy
import functools
import numbers
from typing import Any, Unpack

import numpy as np

from .classifier import Classifier
from .fitting import train_classifier
from .inputs.arrays import Names
from .inputs.checks import Array
from .inputs.labels import Labels, OneHot, class_factors, encode, places_among, require_single_label
from .inputs.rows import Rows, weight_table
from .inputs.table import Table, features
from .integrations import needs_extra
from .integrations.partitions import Partition, PartitionedRows, aligned, by_rows, once
from .model import Model
from .options import ClassWeight, FitOptions, Options
from .training import Training

with needs_extra("dask"):
    import dask

__all__ = ["fit", "fit_classifier", "predict"]


def _options(given: Any) -> Options:
    options = Options.of(**given)
    cv = options.cv
    if not (cv is None or isinstance(cv, numbers.Integral | str)) or cv == "blocks":
        raise ValueError("on Dask, cv must be 'auto', a number of hashed folds, 'loo' or 'gcv'")
    if options.progress:
        raise ValueError("on Dask, drop progress: its dashboard and progress bars follow a fit")
    return options


def _open(layer_shape: tuple[Any, Any], X: Any, y: Any, weights: Any) -> Rows:
    table = features(X, *layer_shape)
    targets = y if isinstance(y, OneHot) else Table(y, "y")
    return Rows(table, targets, weight_table(weights, table.n_rows))


def _describe(opener: Any, n_rows: int, *data: Any) -> list[Any]:
    """The first partition's tables without their rows, standing for those of all partitions."""
    rows = opener(*data)
    return [
        None if part is None else _outline(part, n_rows) for part in (rows.X, rows.y, rows.weights)
    ]


def _outline(table: Table | OneHot, n_rows: int) -> Table | OneHot:
    outline = copy.copy(table)
    for name in "data", "codes", "_slice":
        vars(outline).pop(name, None)
    vars(outline).update(n_rows=n_rows, is_array=False)
    return outline


def _open_alike(opener: Any, columns: Names, target_names: Names, *data: Any) -> Rows:
    """Dask does not check that files which it reads as one frame order their columns alike."""
    rows = opener(*data)
    for name, first, table in ("X", columns, rows.X), ("y", target_names, rows.y):
        if first and table.columns and table.columns != first:
            raise ValueError(
                f"{name}'s partitions differ in their columns: {first} and {table.columns}"
            )
    return rows


def _rows(partitions: list[Partition], opener: Any) -> PartitionedRows:
    described = dask.delayed(_describe)(once(opener), partitions[-1].stop, *partitions[0].data)
    X, y, weights = described.compute()
    alike = functools.partial(_open_alike, opener, X.columns, y and y.columns)
    return PartitionedRows(X, y, weights, partitions=partitions, open_rows=alike)


def _layer_shape(options: Options) -> tuple[Any, Any]:
    layer = options.layer
    return (None, None) if layer is None else (layer.n_inputs, layer.columns)


def fit(X: Any, y: Any, *, sample_weight: Any = None, **options: Unpack[FitOptions]) -> Model:
    """As `fastelm.fit`, for a Dask X. y and the weights may be split differently, or in memory.

    A fit makes several passes, so persist X if it is costly to compute. Folds are always hashed.
    """
    checked, partitions = _options(options), aligned(X, y=y, sample_weight=sample_weight)
    return Training(
        _rows(partitions, functools.partial(_open, _layer_shape(checked))), checked
    ).run()


def _count_classes(labels: Any, weights: Any) -> tuple[Array, Array, str]:
    found = Labels.of(labels)
    if not isinstance(found.targets, OneHot):
        return found.classes, np.zeros(len(found.classes)), found.kind
    table = weight_table(weights, found.targets.n_rows)
    weights = None if table is None else table.read(0, table.n_rows)[:, 0]
    return found.classes, np.bincount(found.targets.codes, weights, len(found.classes)), found.kind


def _open_labels(
    opener: Any, classes: Array, factors: Array | None, X: Any, labels: Any, weights: Any
) -> Rows:
    found = Labels.of(labels)
    if not isinstance(found.targets, OneHot):
        return opener(X, labels, weights)
    codes = places_among(classes, found.classes)[found.targets.codes]
    if factors is not None:
        given = weight_table(weights, len(codes))
        weights = factors[codes] * (1 if given is None else given.read(0, len(codes))[:, 0])
    return opener(X, OneHot(codes, len(classes)), weights)


def fit_classifier(
    X: Any,
    labels: Any,
    class_weight: ClassWeight = None,
    *,
    sample_weight: Any = None,
    **options: Unpack[FitOptions],
) -> Classifier:
    """As `fastelm.fit_classifier`, for a Dask X. A partition need not hold every class."""
    checked, partitions = _options(options), aligned(X, labels=labels, sample_weight=sample_weight)
    counted = dask.compute(*(dask.delayed(_count_classes)(*part.data[1:]) for part in partitions))
    seen, totals, kinds = zip(*counted, strict=True)
    (classes, codes), factors = encode(np.concatenate(seen)), None
    kind = "multi-label" if "multi-label" in kinds else kinds[0]
    if class_weight is not None:
        require_single_label(kind)
        factors = class_factors(class_weight, classes, np.bincount(codes, np.concatenate(totals)))
    plain = functools.partial(_open, _layer_shape(checked))
    rows = _rows(partitions, functools.partial(_open_labels, plain, classes, factors))
    return train_classifier(Training(rows, checked, classify=True), classes, kind)


def _predict_part(X: Any, model: Any, method: str, empty: Array) -> Any:
    result = getattr(model, method)(X, n_threads=1) if X.shape[0] else empty
    if not hasattr(X, "iloc"):
        return result
    import pandas

    if result.ndim == 1:
        return pandas.Series(result, X.index, name="prediction")
    return pandas.DataFrame(result, X.index, getattr(model, "classes", None))


def predict(model: Model | Classifier, X: Any, *, proba: bool = False) -> Any:
    """Lazy predictions, or probabilities, partitioned like X: an array, or a series or frame."""
    if not isinstance(model, Classifier if proba else Model | Classifier):
        wanted = "a Classifier" if proba else "a Model or a Classifier"
        raise TypeError(f"model must be {wanted}, not {type(model).__name__}")
    X, method = by_rows(X, "X"), "predict_proba" if proba else "predict"
    inner = model.model if isinstance(model, Classifier) else model
    is_array = hasattr(X, "numblocks")
    outline = np.zeros((0, *X.shape[1:]), X.dtype) if is_array else X._meta
    table = features(outline, inner.layer.n_inputs, inner.columns, may_be_empty=True)
    empty = getattr(model, method)(inner.layer.shift[None].astype(table.dtype))[:0]
    arguments = once(model), method, once(empty)
    if not is_array:
        meta = _predict_part(outline, model, method, empty)
        return X.map_partitions(_predict_part, *arguments, meta=meta)
    layout = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_predict_part, *arguments, meta=empty, dtype=empty.dtype, **layout)
