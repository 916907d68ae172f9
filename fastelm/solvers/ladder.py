"""The cheapest solver that keeps the accuracy promise."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..inputs.checks import require_memory
from ..kernels.compiling import F64
from ..layers.packed import Overflow
from .cholesky import Indefinite
from .dual import solve_dual
from .gathering import gather
from .precision import cheapest_dtype
from .primal import Ridge
from .problem import Problem, Solution
from .refining import refine
from .sums import Sums
from .svd import solve_svd
from .tiny import is_tiny, solve_tiny

SOLVERS = ("auto", "cholesky", "svd")
Rung = Callable[[Problem, float], Solution | None]


def _bytes_for(L: int, columns: int, m: int) -> int:
    """For this many columns of L values, and a few copies of the result."""
    return 8 * L * (columns + 6 * m)


def require_room(N: int, d: int, L: int, m: int, squares: int = 3) -> None:
    """Refuse a fit that cannot hold its layer, its result and `squares` matrices of sums."""
    size = _bytes_for(L, squares * min(N, L) + 4 * d, m)
    require_memory(size, f"a fit of {L:,} neurons to {N:,} rows", "lower n_hidden")


def require_squares(count: int, L: int, m: int = 1) -> None:
    """Refuse work that cannot hold this many L x L matrices."""
    require_memory(_bytes_for(L, count * L, m), f"summing for {L:,} neurons", "lower n_hidden")


def _by_sums(problem: Problem, alpha: float, sums: Sums, own: bool = False) -> Solution | None:
    noise = problem.float32_noise if sums.is_narrow else 0.0
    ridge = Ridge(sums, alpha, problem.fit_intercept, problem.n_threads, noise, overwrite=own)
    return refine(problem, ridge)


def _by_new_sums(problem: Problem, alpha: float, dtype: np.dtype[Any] = F64) -> Solution | None:
    return _by_sums(problem, alpha, gather(problem, dtype)[0], own=True)


def _at_once(problem: Problem, alpha: float) -> Solution | None:
    X, Y, weights, _ = problem.rows.read()
    return solve_tiny(problem.layer.hidden(X), Y, weights, alpha, problem.fit_intercept)


def _rungs(problem: Problem, alpha: float, may_narrow: bool, sums: Sums | None) -> list[Rung]:
    """The Cholesky solvers worth trying, cheapest first."""
    N, L, m = problem.shape
    if sums is not None:
        given = partial(_by_sums, sums=sums)
        return [given, _by_new_sums] if sums.is_narrow else [given]
    if L >= N:
        return [solve_dual]
    if is_tiny(problem.layer, problem.rows.X.n_rows, m) and not problem.rows.progress:
        return [_at_once, _by_new_sums]
    if may_narrow and (dtype := cheapest_dtype(problem, alpha)) != F64:
        return [partial(_by_new_sums, dtype=dtype), _by_new_sums]
    return [_by_new_sums]


def solve_problem(
    problem: Problem, alpha: float, solver: str = "auto", sums: Sums | None = None
) -> Solution:
    """Cholesky, refined if need be, else the SVD. `sums` are the problem's, if already gathered."""
    for rung in [] if solver == "svd" else _rungs(problem, alpha, solver == "auto", sums):
        with contextlib.suppress(Indefinite, Overflow), np.errstate(all="ignore"):
            if (solution := rung(problem, alpha)) is not None:
                return solution
    if solver == "cholesky":
        raise ValueError(
            f"H is too badly conditioned for solver='cholesky' at alpha={alpha:g}: "
            "raise alpha, or use solver='auto' or 'svd'"
        )
    N, L, m = problem.shape
    require_room(N, 0, L, m, squares=8)
    return solve_svd(problem, alpha)
