"""Ridge by Cholesky on the sums, checked for rounding and refined on the rows where needed."""

from typing import Any

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.compiling import F64
from .cholesky import Cholesky, Indefinite
from .gathering import block_size
from .problem import Problem, Solution
from .sums import Sums

EPS = float(np.finfo(np.float64).eps)
# Relative rounding of a Gram entry, by the type it was summed in. Set from measured errors.
ROUNDING: dict[np.dtype[Any], float] = {F64: 2 * EPS}
MARGIN = 4  # an estimated error must be this many times smaller than the promise
_MOST_STEPS = 8


def near_cut_off(magnitude: Array, sensitivity: float, n_rows: int) -> bool:
    """Whether the pseudo-inverse might drop a singular value, which Cholesky never does."""
    smallest, largest = magnitude.min() / sensitivity, magnitude.sum()
    return bool(smallest < largest * (10 * max(n_rows, len(magnitude)) * EPS) ** 2)


class Ridge:
    """The ridge solution from sums alone. `error` estimates its distance from the exact one."""

    def __init__(
        self,
        sums: Sums,
        alpha: float,
        fit_intercept: bool,
        n_threads: int = 1,
        rounding: float = ROUNDING[F64],
    ) -> None:
        self.sums, self.system, self.alpha = sums, sums.system(fit_intercept), alpha
        self.fit_intercept, magnitude = fit_intercept, self.system.magnitude_h
        self.factor = Cholesky(self.system.hh, alpha, n_threads)
        self.coef = self.factor.solve(self.system.hy)

        # A bound from alpha alone is free, and often enough.
        sensitivity = magnitude.sum() / alpha if alpha else np.inf
        if rounding * sensitivity > 1e-8:
            sensitivity = self.factor.sensitivity(magnitude)
        self.contraction = 2 * rounding * sensitivity
        if not self.contraction < 0.5:
            raise Indefinite("rounding in the sums is as large as their smallest eigenvalue")
        if alpha == 0 and near_cut_off(magnitude, sensitivity, sums.n_rows):
            raise Indefinite("the sums are too close to singular")
        size = magnitude @ self.coef**2 + self.system.magnitude_y
        self.error = rounding * float(np.sqrt(sensitivity * (size / sums.spread).max()))

    def solution(self, solver: str = "cholesky") -> Solution:
        system, coef = self.system, self.coef
        explained = (coef * (system.hy + self.alpha * coef)).sum(axis=0)
        mse = np.maximum(system.yy - explained, 0) / system.weight
        return Solution(coef, system.intercept(coef), solver, len(coef), self.error, mse)


def _residual_sums(problem: Problem, coef: Array, intercept: Array) -> tuple[Array, Array, Array]:
    """Hᵀ W r, the sum of w r and the sum of w r², in float64, for the residuals r."""
    layer, (_, L, m) = problem.layer, problem.shape

    def work(chunk: Block) -> Array:
        total = np.zeros((L + 2, m))
        for H, block in layer.blocks(chunk, block_size(L)):
            residuals = block.Y - intercept - H @ coef
            weighted = block.weights[:, None] * residuals
            total[:L] += (weighted.T @ H).T
            total[L] += weighted.sum(axis=0)
            total[L + 1] += (weighted * residuals).sum(axis=0)
        return total

    size = problem.rows.chunk_size(layer.row_flops + 4 * L * m, least=192)
    total = np.asarray(sum(problem.rows.scan(work, size, problem.n_threads, "refining")))
    return total[:L], total[L], total[L + 1]


def refine(problem: Problem, ridge: Ridge, solver: str = "cholesky") -> Solution | None:
    """Correct the solution with residuals from the rows until it keeps the promise, if it can."""
    solution, goal = ridge.solution(solver), problem.tolerance / MARGIN
    sums, previous = ridge.system, np.inf
    while not solution.error <= goal:
        products, total, squares = _residual_sums(problem, solution.coef, solution.intercept)
        offset = total / sums.weight * ridge.fit_intercept
        gradient = products - sums.mean_h[:, None] * total - ridge.alpha * solution.coef
        step = ridge.factor.solve(gradient)
        energy = np.abs((step * gradient).sum(axis=0)) + sums.weight * offset**2
        size = float(np.sqrt((energy / ridge.sums.spread).max()))
        if not size < previous / 2 or solution.refinements == _MOST_STEPS:
            return None
        solution = solution._replace(
            coef=solution.coef + step,
            intercept=solution.intercept + offset - sums.mean_h @ step,
            error=size * max(ridge.contraction, size / previous),
            training_mse=squares / sums.weight,
            refinements=solution.refinements + 1,
        )
        previous = size
    return solution
