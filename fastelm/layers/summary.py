"""What the columns of the training rows look like, and the scaling that follows from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block, Rows
from ..inputs.sampling import Sample, Sampler, merge_samples
from ..inputs.table import dense
from ..kernels.columns import summarise
from ..kernels.compiling import F64
from ..kernels.threads import run_all

_ROUNDING = 4 * np.finfo(np.float64).eps
_FEWEST_VALUES = 12
_VALUES_AT_ONCE = 2**16  # they stay in cache through two sorts
_OUTLIER = 4  # times the upper quartile of the distances from the median


class Summary(NamedTuple):
    weight: float
    low: Array
    high: Array
    mean: Array
    scatter: Array  # weighted sum of squared deviations from the mean

    @classmethod
    def of(cls, block: Block) -> Summary:
        X, weights = block.X, block.weights
        if isinstance(X, np.ndarray):
            origin, (low, high, first, second) = X[0], (stats := np.empty((4, X.shape[1])))
            summarise[F64](X, weights, stats)
        else:
            low, high = dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel()
            origin, shifted = np.where(low > 0, low, np.minimum(high, 0)), X.copy()
            shifted.data -= origin[X.indices]  # not 0 only for columns that are stored in full
            first, second = weights @ shifted, weights @ shifted.power(2)
        weight = weights.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(weight, low, high, origin + first / weight, second - first**2 / weight)

    def merged(self, other: Summary) -> Summary:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self.scatter + other.scatter + gap**2 * (self.weight * share)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Summary(weight, low, high, self.mean + gap * share, scatter)

    @property
    def varies(self) -> Array:
        """False for columns that are constant but for rounding."""
        return np.asarray(self.high - self.low > _ROUNDING * np.abs(self.high))

    def minmax(self) -> tuple[Array, Array]:
        """The shift and scale that map each column to [0, 1]."""
        return self.low.copy(), np.where(self.varies, self.high - self.low, 1.0)

    def standard(self) -> tuple[Array, Array]:
        deviation = np.sqrt(np.abs(self.scatter) / self.weight)
        # Squares overflow or vanish at magnitudes where the range still makes sense.
        usable = self.varies & (deviation > 0) & (deviation < np.inf)
        return self.mean.copy(), np.where(
            usable, deviation, self.minmax()[1] / (1 + 3 * self.varies)
        )


def survey_rows(rows: Rows, n_threads: int) -> tuple[Summary, Sample]:
    """The summary and a sample of X, in one pass."""
    sampler = Sampler.of_inputs(rows)
    summary, samples = rows.map_reduce(
        lambda block: (Summary.of(block), sampler.pick(block)),
        lambda left, right: (left[0].merged(right[0]), sampler.merge(left[1], right[1])),
        rows.chunk_size(13 * rows.X.row_bytes + 100),
        n_threads,
        "scaling",
    )
    return summary, merge_samples(samples)


def robust_scaling(points: Array, n_threads: int) -> tuple[Array, Array]:
    """The median of each column, and a deviation from it (0 if too few values differ from it).

    The deviation is capped, so outliers do not squash the rest. It is taken over the values that
    differ from the median, so a rare column is not blown up.
    """
    step = max(8, _VALUES_AT_ONCE // len(points))
    parts = [points[:, j : j + step] for j in range(0, points.shape[1], step)]
    centre, scale = np.hstack(run_all(_robust_columns, parts, n_threads))
    return centre, scale


def _robust_columns(points: Array) -> tuple[Array, Array]:
    n, gaps = len(points), points.T.copy()
    gaps.sort()
    centre = gaps[:, n // 2].copy()
    gaps -= centre[:, None]
    np.abs(gaps, out=gaps).sort()
    differing = np.count_nonzero(gaps > _ROUNDING * np.abs(centre)[:, None], axis=1)
    cap = _OUTLIER * gaps[np.arange(len(gaps)), n - 1 - differing // 4]
    gaps /= np.where(cap > 0, cap, 1)[:, None]
    capped = np.minimum(gaps, 1, out=gaps)
    mean_square = np.square(capped, out=gaps).sum(axis=1) / np.clip(2 * differing, 1, n)
    return centre, cap * np.sqrt(mean_square) * (differing > min(_FEWEST_VALUES, n // 8))
