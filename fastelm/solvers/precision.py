"""The type to take the sums' products in. Narrow ones are faster, but may need refining."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..inputs.rows import Rows
from ..kernels.compiling import F32, F64, I16
from ..kernels.gram import DEPTH
from ..kernels.host import INTEGER_GAIN
from ..kernels.rounding import MOST_NORM, NOISE
from .accuracy import INTEGER_MARGIN
from .problem import Problem

# Narrow sums cannot resolve an alpha below this share of the Gram matrix's mean diagonal.
LEAST_NARROW_ALPHA = 1e-5
_LEAST_FLOPS = 5e8  # a smaller problem gains too little to pay for these checks
_MOST_NOISE = 1e-5
_INTEGER_NOISE = NOISE * math.sqrt(2 * DEPTH) / MOST_NORM  # over a column's deviation
# What a value of H takes as long as, besides its products.
_ROUNDING_FLOPS, _REFINING_FLOPS, _STORING_FLOPS, _READING_FLOPS = 15, 20, 200, 100
_MOST_STORED = 3  # times the size of X


class Plan(NamedTuple):
    dtype: np.dtype[Any]
    stores_h: bool = False


def _passes(error: float, contraction: float, goal: float) -> float:
    """Refinements that bring `error` down to `goal`."""
    if contraction > 0.1:
        return math.inf
    return max(0, math.ceil(math.log(goal / error, contraction)))


def _is_large(problem: Problem) -> bool:
    N, L, m = problem.shape
    return N * (problem.layer.row_flops + L * (L + 2 * m)) >= _LEAST_FLOPS


def _may_store(problem: Problem) -> bool:
    X, L = problem.rows.X, problem.layer.n_hidden
    in_memory = type(problem.rows) is Rows and X.is_plain_array
    return in_memory and 8 * X.n_rows * L <= _MOST_STORED * X.data.nbytes


def cheapest_plan(problem: Problem, alpha: float, may_store: bool = False) -> Plan:
    """By a count of float64 operations for a row, with the refinements that are likely."""
    if not _is_large(problem):
        return Plan(F64)
    relative = alpha / problem.expected_alpha_unit
    if relative < LEAST_NARROW_ALPHA:
        return Plan(F64)
    N, L, m = problem.shape
    projecting, summing = problem.layer.row_flops, L * (L + 2 * m)
    # Noise is amplified by at most √(L / relative), and averages out over the rows.
    amplified = _INTEGER_NOISE * math.sqrt(L / min(relative, 0.1) / N)
    passes = {
        F32: (problem.rows.X.dtype == F64) + (relative < 3e-4) + (relative < 5e-5),
        I16: _passes(amplified / 3, 2 * amplified, problem.tolerance / INTEGER_MARGIN),
    }
    products = {F32: summing / 2, I16: summing / 2 / INTEGER_GAIN + _ROUNDING_FLOPS * L}
    costs = {Plan(F64): 0.95 * (projecting + summing)}  # a near tie goes to the safest
    for dtype in F32, I16:
        passes[dtype] = max(passes[dtype], problem.layer.is_touchy)
        rest = products[dtype] + passes[dtype] * L * (_REFINING_FLOPS + 8 * m)
        costs[Plan(dtype)] = rest + (0.5 + passes[dtype]) * projecting
        if may_store and _may_store(problem):
            moving = L * (_STORING_FLOPS + (1 + passes[dtype]) * _READING_FLOPS)
            costs[Plan(dtype, stores_h=True)] = rest + projecting + moving
    plan = min(costs, key=costs.__getitem__)
    return plan if plan.dtype == F64 or problem.float32_noise < _MOST_NOISE else Plan(F64)


def unrefined_dtype(problem: Problem) -> np.dtype[Any]:
    """For a trial fit, whose alpha is known not to be tiny."""
    return F32 if _is_large(problem) and problem.float32_noise < _MOST_NOISE else F64
