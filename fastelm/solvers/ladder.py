"""The cheapest solver that keeps the accuracy promise."""

import contextlib

import numpy as np

from ..inputs.checks import require_memory
from .cholesky import Indefinite
from .dual import solve_dual
from .gathering import gather
from .primal import Ridge, refine
from .problem import Problem, Solution
from .sums import Sums
from .svd import solve_svd

SOLVERS = ("auto", "cholesky", "svd")


def require_room(N: int, d: int, L: int, m: int, squares: int = 3) -> None:
    """Refuse a fit that cannot hold its layer, its result and `squares` matrices of sums."""
    size = 8 * L * (squares * min(N, L) + 4 * d + 6 * m)
    require_memory(size, f"a fit of {L:,} neurons to {N:,} rows", "lower n_hidden")


def solve_problem(
    problem: Problem, alpha: float, solver: str = "auto", sums: Sums | None = None
) -> Solution:
    """Cholesky, refined if need be, else the SVD. `sums` are the problem's, if already gathered."""
    N, L, m = problem.shape
    if solver != "svd":
        solution = None
        with contextlib.suppress(Indefinite), np.errstate(over="ignore", invalid="ignore"):
            if L >= N and sums is None:
                solution = solve_dual(problem, alpha)
            else:
                sums = sums or gather(problem)[0]
                ridge = Ridge(sums, alpha, problem.fit_intercept, problem.n_threads)
                solution = refine(problem, ridge)
        if solution is not None:
            return solution
        if solver == "cholesky":
            raise ValueError(
                f"H is too badly conditioned for solver='cholesky' at alpha={alpha:g}: "
                "raise alpha, or use solver='auto' or 'svd'"
            )
    require_room(N, 0, L, m, squares=8)
    return solve_svd(problem, alpha)
