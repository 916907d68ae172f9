"""A whole ridge solve in one call, for problems that take less time than a few NumPy calls."""

from typing import Any

import numpy as np

from .compiling import F64, INDEX, NUMBER, Array, jitable, kernel, reads, writes
from .gram import DEPTH, multiply_packs
from .host import TILE, panel_width, slice_width
from .packing import pack_rows
from .sizes import ceil_div, round_up
from .tile import ROWS
from .vector import Builder, Pointer, emitted, loop

_WIDTH, _SLICE, _LANES = panel_width(8), slice_width(8), TILE.vector_bytes // 8


@emitted
def _subtract(builder: Builder, row: Pointer, factor: Pointer, other: Pointer, count: Any) -> None:
    """`row -= factor * other`, in whole vectors."""
    minus = 0 - factor.broadcast()
    with loop(builder, count, row.lanes) as j:
        (row + j).store(minus.fma((other + j).load(), (row + j).load()))


@jitable
def _mean(values: Array, weights: Array, mean: Array) -> None:
    """About the first row, so that a constant column's is exact."""
    total = 0.0
    for j in range(len(mean)):
        mean[j] = 0
    for i in range(len(values)):
        total += weights[i]
        for j in range(len(mean)):
            mean[j] += weights[i] * (values[i, j] - values[0, j])
    for j in range(len(mean)):
        mean[j] = values[0, j] + mean[j] / total


@jitable
def _solve(A: Array, L: int, alpha: float, coef: Array, explained: Array) -> None:
    """By elimination in place. The right-hand sides are the columns after L."""
    stride, right, factor = A.shape[1], L + 1 + coef.shape[1], np.empty(1)
    for k in range(L):
        A[k, k] += alpha
        inverse = 1 / A[k, k]
        for i in range(k + 1, L):
            left, factor[0] = i // _LANES * _LANES, A[k, i] * inverse
            _subtract((A, i * stride + left), (factor, 0), (A, k * stride + left), right - left)
    for j in range(coef.shape[1]):
        for k in range(L - 1, -1, -1):
            rest = A[k, L + 1 + j]
            explained[j] += rest * rest / A[k, k]
            for i in range(L - 1, k, -1):
                rest -= A[k, i] * coef[i, j]
            coef[k, j] = rest / A[k, k]
            explained[j] += alpha * coef[k, j] * coef[k, j]


@kernel(lambda _: (reads(F64, 2), reads(F64, 2), reads(F64, 1), NUMBER, INDEX, writes(F64, 2)))
def ridge(H: Array, Y: Array, weights: Array, alpha: float, centred: int, out: Array) -> float:
    """Fill the rows of `out` with coef, the intercept, the mean squared errors and y's variance.

    Returns a bound on the factor by which rounding grows in the predictions, over y's deviation.
    """
    (N, L), m = H.shape, Y.shape[1]
    mean_h, mean_y, roots, explained = np.empty(L), np.empty(m), np.empty(N), np.empty(m)
    _mean(H[: N if centred else 1], weights, mean_h)
    _mean(Y, weights, mean_y)
    for k in range(0 if centred else L):
        mean_h[k] = 0
    targets, offset, weight = np.empty((N, m)), 1.0, 0.0
    for i in range(N):
        roots[i], weight = np.sqrt(weights[i]), weight + weights[i]
    for j in range(m):
        scatter = squares = explained[j] = 0.0
        for i in range(N):
            targets[i, j] = Y[i, j] - centred * mean_y[j]
            scatter += weights[i] * (Y[i, j] - mean_y[j]) * (Y[i, j] - mean_y[j])
            squares += weights[i] * targets[i, j] * targets[i, j]
        if not squares < np.inf:
            return np.inf
        out[L + 2, j] = scatter / weight
        out[L + 1, j], offset = squares, max(offset, squares / scatter if scatter > 0 else 1.0)

    n_panels = ceil_div(L + 1 + m, _WIDTH)
    packs = np.empty((ceil_div(N, DEPTH), n_panels, DEPTH, _WIDTH))
    gram = np.empty((round_up(L, ROWS), round_up(L + 1 + m, _SLICE)))
    for k in range(len(gram)):
        for j in range(gram.shape[1]):
            gram[k, j] = 0
    pack_rows(H, mean_h, targets, roots, packs)
    corner = N - N  # a literal 0 would have Numba compile the kernel twice
    multiply_packs(packs, N, corner, n_panels, corner, n_panels, gram)
    trace = 0.0
    for k in range(L):
        trace += gram[k, k]
    _solve(gram, L, alpha, out, explained)
    for j in range(m):
        out[L, j] = centred * mean_y[j]
        for k in range(L):
            out[L, j] -= mean_h[k] * out[k, j]
        out[L + 1, j] = max(out[L + 1, j] - explained[j], 0.0) / weight
    return (1 + trace / alpha) * np.sqrt(offset)
