"""Ridge on the N x N matrix H Hᵀ, for layers wider than the data is long."""

from typing import NamedTuple

import numpy as np

from ..inputs.checks import Array
from .cholesky import Cholesky
from .lapack import add_outer, add_products
from .primal import MARGIN, ROUNDING, near_cut_off
from .problem import Problem, Solution, middle


class Centred(NamedTuple):
    """All of H and Y, less their means if there is an intercept, times the weights' roots."""

    H: Array
    Y: Array
    roots: Array
    mean_h: Array
    mean_y: Array
    spread: Array  # as `Sums.spread`

    @classmethod
    def of(cls, problem: Problem) -> "Centred":
        block = problem.rows.read()
        share, roots = block.weights / block.weights.sum(), np.sqrt(block.weights)

        def centre(values: Array, wanted: bool) -> tuple[Array, Array]:
            mean = middle(values[:15]) * wanted
            values = values - mean
            if wanted:
                offset = share @ values
                values -= offset
                mean += offset
            values *= roots[:, None]
            return values, mean

        H = problem.layer.hidden(block.X, n_threads=problem.n_threads)
        (H, mean_h), (Y, mean_y) = (
            centre(values, problem.fit_intercept) for values in (H, block.Y)
        )
        scatter, size = (np.einsum("ij,ij->j", v, v) for v in (centre(block.Y, True)[0], Y))
        return cls(H, Y, roots, mean_h, mean_y, np.where(scatter > 0, scatter, size + (size == 0)))


def solve_dual(problem: Problem, alpha: float) -> Solution | None:
    """None if rounding would break the promise."""
    H, Y, roots, mean_h, mean_y, spread = Centred.of(problem)
    N, L = H.shape
    K = np.zeros((N, N))
    add_products(K, 1.0, H, problem.n_threads, of_rows=True)
    if problem.fit_intercept:
        # Centring made K singular along `roots`. Y has no part there, so filling it in is free.
        add_outer(K, (K.trace() / N or 1.0) / (roots @ roots), roots)
    magnitude = K.diagonal().copy()
    factor = Cholesky(K, alpha, problem.n_threads)
    dual = factor.solve(Y)
    sensitivity, rounding = factor.sensitivity(magnitude), ROUNDING
    error = rounding * float(np.sqrt(magnitude.sum() * (magnitude @ dual**2 / spread).max()))
    if not (error * MARGIN <= problem.tolerance and rounding * sensitivity < 0.25):
        return None
    if alpha == 0 and near_cut_off(magnitude, sensitivity, L):
        return None
    coef = (dual.T @ H).T
    mse = np.square(alpha * dual).sum(axis=0) / (roots @ roots)
    return Solution(coef, mean_y - mean_h @ coef, "dual", N - problem.fit_intercept, error, mse)
