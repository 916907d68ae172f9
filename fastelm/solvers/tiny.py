"""Ridge for a problem so small that the other solvers' preparations would outlast it."""

import numpy as np

from ..inputs.checks import Array
from ..kernels.compiling import F64
from ..kernels.tiny import ridge
from ..layers.layer import HiddenLayer
from .accuracy import MARGIN, PROMISE, ROUNDING
from .problem import Solution

_WIDEST, _MOST_FLOPS = 128, 2e7


def is_tiny(layer: HiddenLayer, N: int, m: int) -> bool:
    L = layer.n_hidden
    return L < N and L + m <= _WIDEST and N * (layer.row_flops + (L + m + 24) ** 2) < _MOST_FLOPS


def solve_tiny(
    H: Array, Y: Array, weights: Array, alpha: float, fit_intercept: bool
) -> Solution | None:
    """None unless alpha alone is enough to keep the promise. Y need not be finite."""
    L = H.shape[1]
    out = np.empty((L + 3, Y.shape[1]))
    error = ROUNDING * ridge.unchecked(F64)(H, Y, weights, alpha, fit_intercept, out)
    if not error * MARGIN <= PROMISE[F64]:
        return None
    return Solution(out[:L], out[L], "cholesky", L, error, out[L + 1], out[L + 2])
