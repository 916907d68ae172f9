"""Ridge and the pseudo-inverse by blocked QR and SVD, which never square the condition number."""

import numpy as np
import scipy.linalg

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.threads import blas_threads
from .accuracy import EPS
from .centred import Centred
from .lapack import call
from .problem import Problem, Solution

_REFLECTORS = 32
_BLOCK_ROWS = 1024
_SHARED_WIDTH = 2048  # from here on there is one triangle, and BLAS's threads work on it


class _Triangle:
    """R and QᵀY of all rows so far, transposed into Fortran's order."""

    def __init__(self, n: int, m: int) -> None:
        self.R, self.QY, self.rest = np.zeros((n, n)), np.zeros((m, n)), np.zeros(m)

    def add(self, A: Array, Y: Array, triangular: bool = False) -> None:
        """Take in more rows, also transposed. They are overwritten."""
        (n, size), m = A.shape, len(Y)
        nb, lower = min(_REFLECTORS, n), n * triangular
        T, work = np.empty((n, nb)), np.empty(nb * max(n, m))
        call("dtpqrt", size, n, lower, nb, self.R, A, T, work)
        call("dtpmqrt", "L", "T", size, m, n, lower, nb, A, T, self.QY, Y, work)
        self.rest += np.einsum("ij,ij->i", Y, Y)

    def absorb(self, other: "_Triangle") -> "_Triangle":
        self.add(other.R.copy(), other.QY.copy(), triangular=True)
        self.rest += other.rest
        return self


def _reduce(problem: Problem) -> tuple[Array, Array, Array, Array, Array]:
    """An L x L problem with the same solution: R, QᵀY, the residual left out, and the means."""
    layer, (_, L, m), first = problem.layer, problem.shape, int(problem.fit_intercept)
    centre_h, centre_y = (centre * first for centre in problem.centre)
    shared = L >= _SHARED_WIDTH

    def add(triangle: _Triangle | None, chunk: Block, n_threads: int) -> _Triangle:
        triangle = triangle or _Triangle(first + L, m)
        for H, block in layer.blocks(chunk, _BLOCK_ROWS):
            roots, A = np.sqrt(block.weights), np.empty((first + L, block.size))
            A[:first] = roots  # with the ones first, the rest of R is that of the centred H
            A[first:] = ((H - centre_h) * roots[:, None]).T
            with blas_threads(n_threads):
                triangle.add(A, np.ascontiguousarray((block.Y - centre_y).T * roots))
        return triangle

    size = problem.rows.chunk_size(2 * L * L + layer.row_flops, least=(1 if shared else 6) * L)
    total = problem.rows.reduce(add, _Triangle.absorb, size, problem.n_threads, "fitting", shared)
    R, QY = total.R.T, total.QY.T
    if first:
        centre_h, centre_y = centre_h + R[0, 1:] / R[0, 0], centre_y + QY[0] / R[0, 0]
    return R[first:, first:], QY[first:], total.rest, centre_h, centre_y


def decompose(A: Array, n_threads: int) -> tuple[Array, Array, Array]:
    if not np.isfinite(A).all():
        raise ValueError("H is not finite: scale X down, or check your own activation")
    with blas_threads(n_threads if min(A.shape) > 512 else 1):
        try:
            U, sigma, Vt = scipy.linalg.svd(A, full_matrices=False, check_finite=False)
        except np.linalg.LinAlgError:  # the fast driver can fail to converge
            U, sigma, Vt = scipy.linalg.svd(A, full_matrices=False, lapack_driver="gesvd")
    return U, sigma, Vt


def solve_svd(problem: Problem, alpha: float) -> Solution:
    N, L, m = problem.shape
    if N > L:
        A, Y, rest, mean_h, mean_y = _reduce(problem)
    else:
        (A, Y, _, mean_h, mean_y, _), rest = Centred.of(problem), np.zeros(m)
    U, sigma, Vt = decompose(A, problem.n_threads)
    rank = int((sigma > max(N, L) * np.spacing(sigma[0])).sum())
    # With a penalty, only what is rounding noise is dropped; a column that is merely small counts.
    used = rank if alpha == 0 else int((sigma > np.spacing(sigma[0])).sum())
    kept = sigma[:used, None]
    coef = Vt[:used].T @ (U[:, :used].T @ Y / (kept + alpha / kept))
    with np.errstate(over="ignore"):
        mse = (rest + np.square(Y - A @ coef).sum(axis=0)) / problem.rows.totals[1]
    error = EPS * sigma[0] / np.hypot(sigma[used - 1], np.sqrt(alpha)) if used else 0.0
    return Solution(coef, mean_y - mean_h @ coef, "svd", rank, float(error), mse, None)
