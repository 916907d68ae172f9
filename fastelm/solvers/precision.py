"""When to sum in float32, which is twice as fast but may need refining on the rows."""

from typing import Any

import numpy as np

from ..kernels.compiling import F32, F64
from .problem import Problem

# Float32 sums cannot resolve an alpha below this share of the Gram matrix's mean diagonal.
LEAST_NARROW_ALPHA = 1e-5
_LEAST_FLOPS = 5e8  # a smaller problem gains too little to pay for these checks
_MOST_NOISE = 1e-5


def cheapest_dtype(problem: Problem, alpha: float, exact: bool = True) -> np.dtype[Any]:
    """The type to gather sums in. Without `exact`, the solution will not be refined."""
    N, L, m = problem.shape
    projecting, summing = problem.layer.row_flops, L * (L + 2 * m)
    if N * (projecting + summing) < _LEAST_FLOPS:
        return F64
    relative = alpha / problem.expected_alpha_unit
    if relative < LEAST_NARROW_ALPHA:
        return F64
    passes = (problem.rows.X.dtype == F64) + (relative < 3e-4) + (relative < 5e-5) if exact else 0
    refining = passes * (projecting + 8 * L * m)
    pays = refining < 0.45 * (projecting + summing)
    return F32 if pays and problem.float32_noise < _MOST_NOISE else F64
