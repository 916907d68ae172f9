"""Ridge on the N x N matrix H Hᵀ, for layers wider than the data is long."""

import contextlib

import numpy as np
import scipy.linalg

from ..inputs.checks import Array
from ..kernels.compiling import F64
from ..kernels.gram import Gram
from .accuracy import MARGIN, ROUNDING, near_cut_off
from .centred import Centred
from .cholesky import Cholesky, Indefinite
from .lapack import add_outer
from .problem import Problem, Solution

_THREADED_FLOPS = 5e7


def row_products(H: Array, n_threads: int) -> Array:
    """The upper triangle of H Hᵀ."""
    (N, L), gram = H.shape, Gram(len(H), 0, F64)
    n_threads = n_threads if N * N * L > _THREADED_FLOPS else 1
    gram.add(
        lambda span, _: H[:, span].T.copy(), np.zeros(N), np.empty((L, 0)), np.ones(L), 0, n_threads
    )
    return gram.matrix[:N, :N]


def square_root(H: Array, alphas: list[float] | None, n_threads: int) -> Array:
    """An N x N matrix F with F Fᵀ = H Hᵀ, as far as ridge can tell at these or automatic alphas."""
    N, L = H.shape
    if N * N * L > _THREADED_FLOPS:
        K = row_products(H, n_threads)
        rounding = ROUNDING * K.trace()  # added to the diagonal, it acts as a little more alpha
        if alphas is None or alphas[0] > 1e4 * rounding:
            with contextlib.suppress(Indefinite):
                return np.triu(Cholesky(K, rounding, n_threads, overwrite=True).R).T.copy()
    return scipy.linalg.qr(H.T, mode="raw", check_finite=False)[1].T.copy()


def solve_dual(problem: Problem, alpha: float) -> Solution | None:
    """None if rounding would break the promise."""
    H, Y, roots, mean_h, mean_y, scatter = Centred.of(problem)
    size = np.square(Y).sum(axis=0)
    spread = np.where(scatter > 0, scatter, size + (size == 0))  # as `Sums.spread`
    N, L = H.shape
    K = row_products(H, problem.n_threads)
    if problem.fit_intercept:
        # Centring made K singular along `roots`. Y has no part there, so filling it in is free.
        add_outer(K, (K.trace() / N or 1.0) / (roots @ roots), roots)
    magnitude = K.diagonal().copy()
    factor = Cholesky(K, alpha, problem.n_threads, overwrite=True)
    dual = factor.solve(Y)
    sensitivity, rounding = factor.sensitivity(magnitude), ROUNDING
    error = rounding * float(np.sqrt(magnitude.sum() * (magnitude @ dual**2 / spread).max()))
    if not (error * MARGIN <= problem.tolerance and rounding * sensitivity < 0.25):
        return None
    if alpha == 0 and near_cut_off(magnitude, sensitivity, L):
        return None
    coef = (dual.T @ H).T
    mse, variance = np.array([np.square(alpha * dual).sum(axis=0), scatter]) / (roots @ roots)
    rank = N - problem.fit_intercept
    return Solution(coef, mean_y - mean_h @ coef, "dual", rank, error, mse, variance)
