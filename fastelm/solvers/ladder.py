"""The cheapest solver that keeps the accuracy promise."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from ..inputs.checks import Array, require_memory
from ..kernels.compiling import F64
from ..layers.packed import Overflow
from .cholesky import Indefinite
from .dual import solve_dual
from .gathering import gather
from .precision import Plan, cheapest_plan
from .primal import Ridge, refine
from .problem import Problem, Solution, for_each_target
from .sums import Sums
from .svd import solve_svd
from .tiny import is_tiny, solve_tiny

SOLVERS = ("auto", "cholesky", "svd")


def require_room(N: int, d: int, L: int, m: int, squares: int = 3) -> None:
    """Refuse a fit that cannot hold its layer, its result and `squares` matrices of sums."""
    size = 8 * L * (squares * min(N, L) + 4 * d + 6 * m)
    require_memory(size, f"a fit of {L:,} neurons to {N:,} rows", "lower n_hidden")


def solve_targets(
    problem: Problem, alpha: float | Array, solver: str = "auto", sums: Sums | None = None
) -> Solution:
    """As `solve_problem`, but each target may have an alpha of its own."""
    if isinstance(alpha, float):
        return solve_problem(problem, alpha, solver, sums)
    distinct, which = np.unique(alpha, return_inverse=True)
    return for_each_target([solve_problem(problem, a, solver, sums) for a in distinct], which)


def solve_problem(
    problem: Problem, alpha: float, solver: str = "auto", sums: Sums | None = None
) -> Solution:
    """Cholesky, refined if need be, else the SVD. `sums` are the problem's, if already gathered."""
    N, L, m = problem.shape

    def by_plan(plan: Plan) -> Solution | None:
        source = problem.with_stored_h() if plan.stores_h else problem
        return by_sums(gather(source, plan.dtype)[0], source)

    def by_sums(sums: Sums, problem: Problem = problem) -> Solution | None:
        noise = problem.float32_noise if sums.is_narrow else 0.0
        ridge = Ridge(sums, alpha, problem.fit_intercept, problem.n_threads, noise)
        bits = "16" if sums.coarseness else "32" if sums.is_narrow else ""
        return refine(problem, ridge, f"cholesky{bits}")

    def at_once() -> Solution | None:
        X, Y, weights, _ = problem.rows.read()
        return solve_tiny(problem.layer.hidden(X), Y, weights, alpha, problem.fit_intercept)

    def attempts() -> Iterator[Callable[[], Solution | None]]:
        if sums is not None:
            yield lambda: by_sums(sums)
        elif L >= N:
            yield lambda: solve_dual(problem, alpha)
        elif is_tiny(problem.layer, problem.rows.X.n_rows, m) and not problem.rows.progress:
            yield at_once
        elif solver == "auto" and (plan := cheapest_plan(problem, alpha, True)).dtype != F64:
            yield lambda: by_plan(plan)
        if sums.is_narrow if sums else L < N:
            yield lambda: by_plan(Plan(F64))

    if solver != "svd":
        for attempt in attempts():
            with contextlib.suppress(Indefinite, Overflow), np.errstate(all="ignore"):
                if (solution := attempt()) is not None:
                    return solution
        if solver == "cholesky":
            raise ValueError(
                f"H is too badly conditioned for solver='cholesky' at alpha={alpha:g}: "
                "raise alpha, or use solver='auto' or 'svd'"
            )
    require_room(N, 0, L, m, squares=8)
    return solve_svd(problem, alpha)
