"""Ridge by Cholesky on the sums, checked for rounding and refined on the rows where needed."""

import operator

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.gram import DEPTH
from .cholesky import Cholesky, Indefinite
from .gathering import block_size
from .problem import Problem, Solution
from .sums import Sums

EPS = float(np.finfo(np.float64).eps)
ROUNDING = 2 * EPS  # of an entry of float64 sums, relative to its magnitude
MARGIN = 4  # an estimated error must be this many times smaller than the promise
_MOST_STEPS = 8
_CAUTION = 2  # by which the rounding constants overstate the usual error


def near_cut_off(magnitude: Array, sensitivity: float, n_rows: int) -> bool:
    """Whether the pseudo-inverse might drop a singular value, which Cholesky never does."""
    smallest, largest = magnitude.min() / sensitivity, magnitude.sum()
    return bool(smallest < largest * (10 * max(n_rows, len(magnitude)) * EPS) ** 2)


def _rounding(sums: Sums) -> float:
    """Float32 packs are off by about 3e-7 each. Unless rows repeat, their errors average out."""
    return 3e-7 / max(1, sums.n_rows / DEPTH) ** 0.25 if sums.is_narrow else ROUNDING


class Ridge:
    """The ridge solution from sums alone. `error` estimates its distance from the exact one.

    `noise` is the relative error of the H that the sums were made of.
    """

    def __init__(
        self, sums: Sums, alpha: float, fit_intercept: bool, n_threads: int = 1, noise: float = 0.0
    ) -> None:
        self.sums, self.system, self.alpha = sums, sums.system(fit_intercept), alpha
        self.fit_intercept, rounding = fit_intercept, _rounding(sums)
        # Float32 rounds the centred products; moving them to the origin adds only float64's error.
        self.magnitudes = magnitudes = sums if sums.is_narrow else self.system
        self.factor = Cholesky(self.system.hh, alpha, n_threads)
        self.coef = self.factor.solve(self.system.hy)

        # A bound from alpha alone is free, and often enough.
        sensitivity = magnitudes.magnitude_h.sum() / alpha if alpha else np.inf
        if rounding * sensitivity > 1e-8:
            sensitivity = self.factor.sensitivity(magnitudes.magnitude_h)
        if not rounding * sensitivity < (np.inf if sums.is_narrow else 0.25):
            raise Indefinite("rounding in the sums is as large as their smallest eigenvalue")
        if alpha == 0 and near_cut_off(magnitudes.magnitude_h, sensitivity, sums.n_rows):
            raise Indefinite("the sums are too close to singular")
        self.amplification = rounding * float(np.sqrt(sensitivity)) + noise
        self.error = self.amplification * self.size(self.coef, magnitudes.magnitude_y)

    def size(self, coef: Array, extra: Array | float = 0.0) -> float:
        """What rounding in the sums is multiplied by when they are solved for `coef`."""
        squares = self.magnitudes.magnitude_h @ coef**2 + extra
        return float(np.sqrt((squares / self.sums.spread).max()))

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
    total = problem.rows.map_reduce(work, operator.add, size, problem.n_threads, "refining")
    return total[:L], total[L], total[L + 1]


def refine(problem: Problem, ridge: Ridge, solver: str = "cholesky") -> Solution | None:
    """Correct the solution with residuals from the rows until it keeps the promise, if it can."""
    solution, goal = ridge.solution(solver), problem.tolerance / MARGIN
    sums, previous, solved = ridge.system, np.inf, ridge.coef
    while not solution.error <= goal:
        products, total, squares = _residual_sums(problem, solution.coef, solution.intercept)
        offset = total / sums.weight * ridge.fit_intercept
        gradient = products - sums.mean_h[:, None] * total - ridge.alpha * solution.coef
        step = ridge.factor.solve(gradient)
        energy = np.abs((step * gradient).sum(axis=0)) + sums.weight * offset**2
        size = float(np.sqrt((energy / ridge.sums.spread).max()))
        if not size < previous / 2 or solution.refinements == _MOST_STEPS:
            return None
        # The step was solved from the same sums, so it is off in proportion to its own size. The
        # step itself shows how far off the last solve was, should the estimate have been too low.
        amplification = max(ridge.amplification / _CAUTION, size / ridge.size(solved, 1e-300))
        solution = solution._replace(
            coef=solution.coef + step,
            intercept=solution.intercept + offset - sums.mean_h @ step,
            error=amplification * ridge.size(step),
            training_mse=squares / sums.weight,
            refinements=solution.refinements + 1,
        )
        previous, solved = size, step
    return solution
