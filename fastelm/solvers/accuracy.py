"""The accuracy promise, and what every solver judges its own error by."""

import numpy as np

from ..inputs.checks import Array
from ..kernels.compiling import F32, F64

# RMS distance from the exact predictions, over the targets' deviation, by the input's type.
PROMISE = {F64: 1e-6, F32: 1e-3}

EPS = float(np.finfo(np.float64).eps)
ROUNDING = 2 * EPS  # of an entry of float64 sums, relative to its magnitude
MARGIN = 4  # an estimated error must be this many times smaller than the promise
INTEGER_MARGIN = 2  # before any refining, the noise in integer sums is known, not guessed


def near_cut_off(magnitude: Array, sensitivity: float, n_rows: int) -> bool:
    """Whether the pseudo-inverse might drop a singular value, which Cholesky never does."""
    smallest, largest = magnitude.min() / sensitivity, magnitude.sum()
    return bool(smallest < largest * (10 * max(n_rows, len(magnitude)) * EPS) ** 2)
