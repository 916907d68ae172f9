"""Ridge where only the sums are left, so that nothing can be refined and nothing retried."""

import contextlib

import numpy as np

from ..kernels.compiling import F64
from .accuracy import MARGIN, PROMISE
from .cholesky import Indefinite
from .primal import Ridge
from .problem import Solution
from .sums import Sums

_WORN = 1e6  # rounding this many times that of fresh sums is no longer alpha's fault


def accurate_ridge(
    sums: Sums, alpha: float, fit_intercept: bool, n_threads: int = 1
) -> Ridge | None:
    with contextlib.suppress(Indefinite), np.errstate(all="ignore"):
        ridge = Ridge(sums, float(alpha), fit_intercept, n_threads)
        if ridge.error * MARGIN <= PROMISE[F64]:
            return ridge
    return None


def workable_alpha(sums: Sums, alpha: float, fit_intercept: bool, n_threads: int = 1) -> float:
    """`alpha` if the sums are accurate enough for it, or else a power of ten for which they are."""
    if accurate_ridge(sums, alpha, fit_intercept, n_threads):
        return alpha
    system = sums.system(fit_intercept)
    worn_h = system.magnitude_h.mean() > _WORN * system.alpha_unit
    if not (worn_h or np.any(sums.magnitude_y > _WORN * sums.spread)):
        first = int(np.ceil(np.log10(max(2 * alpha, 1e-7 * system.alpha_unit))))
        for power in range(first, first + 10):
            if accurate_ridge(sums, 10.0**power, fit_intercept, n_threads):
                return 10.0**power
    raise ValueError(
        "the sums have lost their precision: rows were removed that were far larger than those "
        "left, or that had not been added. Start a new Accumulator from the rows that you want"
    )


def require_ridge(sums: Sums, alpha: float, fit_intercept: bool, n_threads: int) -> Ridge:
    if ridge := accurate_ridge(sums, alpha, fit_intercept, n_threads):
        return ridge
    enough = workable_alpha(sums, alpha, fit_intercept, n_threads)
    raise ValueError(
        f"alpha={alpha:g} is too small to be solved accurately from sums: "
        f"use alpha={enough:g} or more, or fit on the rows"
    )


def solve_sums(sums: Sums, alpha: float, fit_intercept: bool, n_threads: int) -> Solution:
    return require_ridge(sums, alpha, fit_intercept, n_threads).solution()
