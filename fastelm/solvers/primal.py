"""Ridge by Cholesky on the sums, checked for rounding and refined on the rows where needed."""

import operator

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.gram import DEPTH
from ..kernels.rounding import NOISE
from .cholesky import Cholesky, Indefinite
from .gathering import block_size
from .problem import Problem, Solution
from .sums import Sums

EPS = float(np.finfo(np.float64).eps)
ROUNDING = 2 * EPS  # of an entry of float64 sums, relative to its magnitude
MARGIN = 4  # an estimated error must be this many times smaller than the promise
INTEGER_MARGIN = 2  # the noise in integer sums is known, not guessed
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
        self.leak = 0.0  # the share of the residuals that rounding lets into the predictions
        if sums.coarseness:
            self._allow_for_integers(sensitivity)
        explained = (self.coef * (self.system.hy + alpha * self.coef)).sum(axis=0)
        self.squared_errors = np.maximum(self.system.yy - explained, 0)
        self.error = self.error_of(self.coef, self.squared_errors, magnitudes.magnitude_y)

    def _allow_for_integers(self, sensitivity: float) -> None:
        """The sums are exactly those of H plus independent noise E, which moves the predictions by
        E coef, of which L dimensions are fitted; by Eᵀ times the residuals; and by a bias, EᵀE.
        """
        sums, magnitude = self.sums, self.sums.magnitude_h
        grain = NOISE * np.sqrt(sums.coarseness / magnitude.sum())
        bias = grain**2 * sums.n_rows * np.sqrt(min(sensitivity, magnitude.max() / self.alpha))
        self.amplification = np.hypot(self.amplification, grain * np.sqrt(len(magnitude)) + bias)
        damped = self.factor.damped_sensitivity(magnitude, self.alpha)
        # Noise in many directions keeps close to its expected size. Allow for its being in one.
        self.leak = grain * np.sqrt(damped + 3 * min(damped, magnitude.max() / (4 * self.alpha)))

    def error_of(self, coef: Array, residual_squares: Array, y_squares: Array | float = 0) -> float:
        """How far rounding has moved the predictions of a solution from these sums."""
        squares = self.amplification**2 * (self.magnitudes.magnitude_h @ coef**2 + y_squares)
        return float(
            np.sqrt(((squares + self.leak**2 * residual_squares) / self.sums.spread).max())
        )

    def solution(self, solver: str = "cholesky") -> Solution:
        coef, mse = self.coef, self.squared_errors / self.system.weight
        return Solution(coef, self.system.intercept(coef), solver, len(coef), self.error, mse)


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
    solution = ridge.solution(solver)
    goal = problem.tolerance / (INTEGER_MARGIN if ridge.sums.coarseness else MARGIN)
    sums, previous, expected = ridge.system, np.inf, ridge.error
    while not solution.error <= goal:
        products, total, squares = _residual_sums(problem, solution.coef, solution.intercept)
        offset = total / sums.weight * ridge.fit_intercept
        gradient = products - sums.mean_h[:, None] * total - ridge.alpha * solution.coef
        step = ridge.factor.solve(gradient)
        energy = np.abs((step * gradient).sum(axis=0)) + sums.weight * offset**2
        size = float(np.sqrt((energy / ridge.sums.spread).max()))
        if not size < previous / 2 or solution.refinements == _MOST_STEPS:
            return None
        # The step was solved from the same sums, so it is off in proportion to its own size. It
        # also shows how far off the last solve really was, should the estimate have been too low.
        moved = np.abs(energy - ridge.alpha * np.square(step).sum(axis=0))
        surprise = np.sqrt((moved / ridge.sums.spread).max()) / (expected or 1)
        expected = ridge.error_of(step, moved)
        solution = solution._replace(
            coef=solution.coef + step,
            intercept=solution.intercept + offset - sums.mean_h @ step,
            error=float(expected * max(1 / _CAUTION, surprise)),
            training_mse=squares / sums.weight,
            refinements=solution.refinements + 1,
        )
        previous = size
    return solution
