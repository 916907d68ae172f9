"""What a stream's first batch fixes for the later ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..inputs.arrays import Names
from ..inputs.checks import Array
from ..inputs.rows import Block, Rows, weight_table
from ..inputs.table import Table, features
from ..kernels.rotations import LARGEST
from ..layers.layer import HiddenLayer
from ..model import Model, require_layer


class StreamShape(NamedTuple):
    columns: Names = None
    n_targets: int | None = None
    flat: bool = True
    target_names: Names = None

    @classmethod
    def of(cls, source: HiddenLayer | Model) -> tuple[HiddenLayer, StreamShape]:
        if not isinstance(source, Model):
            return require_layer(source), cls(source.columns)
        if source.kept is None:
            raise ValueError("this model has no sums to go on from: fit it with keep_sums=True")
        return source.layer, cls(
            source.columns, source.n_targets, source.coef.ndim == 1, source.target_names
        )

    def open(self, d: int | None, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, StreamShape]:
        """A batch's rows, and the shape once it has been taken in."""
        table = features(X, d, self.columns, may_be_empty=True)
        targets = Table(y, "y", self.target_names)
        rows = Rows(table, targets, weight_table(sample_weight, table.n_rows))
        return rows, self.joined(
            StreamShape(table.columns, targets.width, targets.flat, targets.columns)
        )

    def joined(self, later: StreamShape) -> StreamShape:
        if self.n_targets is None:
            return later._replace(columns=self.columns or later.columns)
        if later.n_targets not in (None, self.n_targets):
            raise ValueError(
                f"y has {later.n_targets} columns, but earlier rows had {self.n_targets}"
            )
        return self._replace(
            columns=self.columns or later.columns,
            target_names=self.target_names or later.target_names,
        )


def _largest(values: Array) -> float:
    return max(values.max(initial=0), -values.min(initial=0))


def require_summable(block: Block, layer: HiddenLayer | None) -> None:
    """Rows are summed later, when it would be too late to refuse them."""
    X, rows = block.X, block.position
    if not isinstance(X, np.ndarray):
        X, rows = X.data[:, None], np.repeat(rows, np.diff(X.indptr))
    elif layer is not None and _largest(X) > LARGEST * np.abs(layer.scale).min() / 2:
        with np.errstate(over="ignore"):
            X = (X - layer.shift) / layer.scale
    for name, values, positions in ("X", X, rows), ("y", block.Y, block.position):
        if _largest(values) > LARGEST:
            row = positions[np.abs(values).max(axis=1).argmax()]
            raise ValueError(f"{name} has a value too large to be summed at row {row}")
