"""A Cholesky factor, and how far rounding in the matrix can have moved its solutions."""

import functools

import numpy as np

from ..inputs.checks import Array
from ..kernels.threads import run_all
from .lapack import TILE, call, subtract_products

_PROBES = 8


class Indefinite(ValueError):
    """The matrix is not positive definite at working precision."""


@functools.lru_cache(maxsize=8)
def _probes(n: int) -> Array:
    return np.random.default_rng(0).standard_normal((n, _PROBES)) / np.sqrt(_PROBES)


def _factor_in_place(A: Array, n_threads: int) -> None:
    """Leave R, with RᵀR = A, in the upper triangle."""
    n = len(A)
    tile = TILE if n > 3 * TILE else n
    for start in range(0, n, tile):
        stop = min(n, start + tile)
        corner, panel = A[start:stop, start:stop], A[start:stop, stop:]
        if call("dpotrf", "L", len(corner), corner) or not np.isfinite(corner.diagonal()).all():
            raise Indefinite("the matrix is not positive definite")
        if stop < n:
            strips = [panel[:, j : j + tile] for j in range(0, n - stop, tile)]
            run_all(functools.partial(_divide, corner), strips, n_threads)
            subtract_products(A[stop:, stop:], panel, n_threads)


def _divide(corner: Array, strip: Array) -> None:
    call("dtrsm", "R", "L", "T", "N", strip.shape[1], len(corner), 1.0, corner, strip)


class Cholesky:
    """`RᵀR = A + alpha I`, where `upper` holds A's upper triangle.

    Leading rows and columns of R factor the same part of A, so a right-hand side with fewer rows
    is solved for that part.
    """

    def __init__(
        self, upper: Array, alpha: float, n_threads: int = 1, overwrite: bool = False
    ) -> None:
        self.R = upper if overwrite else np.array(upper, order="C")
        np.einsum("ii->i", self.R)[:] += alpha
        _factor_in_place(self.R, n_threads)

    def _triangular(self, B: Array, steps: str) -> Array:
        columns, (n, m) = np.array(B.T, order="C"), B.shape
        for transpose in steps:
            if m <= 2:  # dtrsm would spend longer packing R than using it
                for column in columns:
                    call("dtrsv", "L", transpose, "N", n, self.R, column, 1)
            else:
                call("dtrsm", "L", "L", transpose, "N", n, m, 1.0, self.R, columns)
        return columns.T

    def forward(self, B: Array) -> Array:
        """R⁻ᵀ B."""
        return self._triangular(B, "N")

    def solve(self, B: Array) -> Array:
        return self._triangular(B, "NT")

    def sensitivity(self, magnitude: Array) -> float:
        """An estimate of `trace(D (A + alpha I)⁻¹ D)`, with D² the diagonal `magnitude`.

        If each entry of A is off by about `u Dᵢ Dⱼ`, then a solution x is off by about
        `u ‖D x‖ √sensitivity` in the norm of A, and a step of refinement leaves at most
        `2 u sensitivity` of the error.
        """
        return float(np.square(self._probed(magnitude)).sum())

    def sensitivities(self, magnitude: Array, alpha: float) -> tuple[float, float]:
        """`sensitivity`, and the same for the norm of A without alpha: that of the predictions."""
        half = self._probed(magnitude)
        whole, damping = np.square(half).sum(), alpha * np.square(self._triangular(half, "T")).sum()
        return float(whole), float(abs(whole - damping))

    def _probed(self, magnitude: Array) -> Array:
        return self.forward(np.sqrt(magnitude)[:, None] * _probes(len(magnitude)))
