"""The type to take the sums' products in. Narrow ones are faster, but may need refining."""

import math
from typing import Any

import numpy as np

from ..kernels.compiling import F32, F64, I16
from ..kernels.gram import DEPTH
from ..kernels.host import INTEGER_GAIN
from ..kernels.rounding import MOST_NORM, NOISE
from .accuracy import INTEGER_MARGIN, MARGIN
from .problem import Problem

# Below this share of the Gram matrix's mean diagonal, an alpha is too small to be validated on
# narrow sums. Float32 ones may even be indefinite; integer ones still serve to refine with.
LEAST_NARROW_ALPHA = 1e-5
# A smaller problem gains too little to pay for these checks and, in float64, for refining.
_LEAST_FLOPS = {F64: 5e8, F32: 1e8}
_MOST_NOISE = 1e-5
_INTEGER_NOISE = NOISE * math.sqrt(2 * DEPTH) / MOST_NORM  # over a column's deviation
# What a value of H takes as long as, besides its products.
_ROUNDING_FLOPS, _REFINING_FLOPS = 15, 20


def _passes(error: float, contraction: float, tolerance: float) -> float:
    """Refinements that integer sums will need."""
    if contraction > 0.25:
        return math.inf
    if error * INTEGER_MARGIN <= tolerance:
        return 0
    return math.ceil(math.log(tolerance / MARGIN / error, contraction))


def is_large(problem: Problem) -> bool:
    N, L, m = problem.shape
    return N * (problem.layer.row_flops + L * (L + 2 * m)) >= _LEAST_FLOPS[problem.rows.X.dtype]


def cheapest_dtype(problem: Problem, alpha: float) -> np.dtype[Any]:
    """By a count of float64 operations for a row, with the refinements that are likely."""
    if not is_large(problem):
        return F64
    relative = alpha / problem.expected_alpha_unit
    if not relative >= _INTEGER_NOISE**2:  # or NaN, where the first rows say nothing of the unit
        return F64
    N, L, m = problem.shape
    projecting, summing = problem.layer.row_flops, L * (L + 2 * m)
    refining = projecting + L * (_REFINING_FLOPS + 8 * m)
    # Noise is amplified by at most √(L / relative), and averages out over the rows.
    amplified = _INTEGER_NOISE * math.sqrt(L / min(relative, 0.1) / N)
    contraction = 2 * (amplified + _INTEGER_NOISE**2 / relative)
    integer_passes = _passes(amplified / 3, contraction, problem.tolerance)
    float_passes = (problem.rows.X.dtype == F64) + (relative < 3e-4) + (relative < 5e-5)

    def narrow(products: float, passes: float) -> float:
        return (projecting + products) / 2 + max(passes, problem.layer.is_touchy) * refining

    costs: dict[np.dtype[Any], float] = {
        F64: 0.95 * (projecting + summing),  # a near tie goes to the safest
        F32: narrow(summing, math.inf if relative < LEAST_NARROW_ALPHA else float_passes),
        I16: narrow(summing / INTEGER_GAIN, integer_passes) + _ROUNDING_FLOPS * L,
    }
    cheapest = min(costs, key=costs.__getitem__)
    return cheapest if cheapest == F64 or problem.float32_noise < _MOST_NOISE else F64


def unrefined_dtype(problem: Problem) -> np.dtype[Any]:
    """For a trial fit, whose alpha is known not to be tiny."""
    return F32 if is_large(problem) and problem.float32_noise < _MOST_NOISE else F64
