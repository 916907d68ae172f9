"""Ridge by Cholesky on the sums, with an estimate of what rounding in them has done."""

import numpy as np

from ..inputs.checks import Array
from ..kernels.compiling import F32, F64, I16
from ..kernels.gram import DEPTH
from ..kernels.rounding import NOISE
from .accuracy import ROUNDING, near_cut_off
from .cholesky import Cholesky, Indefinite
from .problem import Solution
from .sums import Sums

_CLEAR = 10
_NAMES = {F64: "cholesky", F32: "cholesky32", I16: "cholesky16"}


def _rounding(sums: Sums) -> float:
    """Float32 packs are off by about 3e-7 each. Unless rows repeat, their errors average out."""
    return 3e-7 / max(1, sums.n_rows / DEPTH) ** 0.25 if sums.is_narrow else ROUNDING


class Ridge:
    """The ridge solution from sums alone. `error` estimates its distance from the exact one.

    `noise` is the relative error of the H that the sums were made of. With `overwrite`, the
    factor takes the place of `sums.hh`.
    """

    def __init__(
        self,
        sums: Sums,
        alpha: float,
        fit_intercept: bool,
        n_threads: int = 1,
        noise: float = 0.0,
        overwrite: bool = False,
    ) -> None:
        self.sums, self.system, self.alpha = sums, sums.system(fit_intercept, overwrite), alpha
        self.fit_intercept, rounding = fit_intercept, _rounding(sums)
        # Float32 rounds the centred products; moving them to the origin adds only float64's error.
        self.magnitudes = magnitudes = sums if sums.is_narrow else self.system
        self.factor = Cholesky(self.system.hh, alpha, n_threads, overwrite)
        self.coef = self.factor.solve(self.system.hy)

        # A bound from alpha alone is free, and often enough.
        sensitivity = magnitudes.magnitude_h.sum() / alpha if alpha else np.inf
        if sums.dtype == I16:
            sensitivity, damped = self.factor.sensitivities(magnitudes.magnitude_h, alpha)
        elif rounding * sensitivity > 1e-8:
            sensitivity = self.factor.sensitivity(magnitudes.magnitude_h)
        if not rounding * sensitivity < (np.inf if sums.is_narrow else 0.25):
            raise Indefinite("rounding in the sums is as large as their smallest eigenvalue")
        if alpha == 0 and near_cut_off(magnitudes.magnitude_h, sensitivity, sums.n_rows):
            raise Indefinite("the sums are too close to singular")
        self.amplification = rounding * float(np.sqrt(sensitivity)) + noise
        self.leak = 0.0  # the share of the residuals that rounding lets into the predictions
        self._product_noise = rounding
        if sums.dtype == I16:
            self._allow_for_integers(sensitivity, damped)
        explained = (self.coef * (self.system.hy + alpha * self.coef)).sum(axis=0)
        self.squared_errors = np.maximum(self.system.yy - explained, 0)
        self.error = self.error_of(self.coef, self.squared_errors, magnitudes.magnitude_y)

    def _allow_for_integers(self, sensitivity: float, damped: float) -> None:
        """The sums are exactly those of H plus independent noise E, which moves the predictions by
        E coef, of which L dimensions are fitted; by Eᵀ times the residuals; and by a bias, EᵀE.
        """
        sums, magnitude = self.sums, self.sums.magnitude_h
        grain = NOISE * np.sqrt(sums.coarseness / magnitude.sum())
        self._product_noise += grain
        bias = grain**2 * sums.n_rows * np.sqrt(min(sensitivity, magnitude.max() / self.alpha))
        self.amplification = np.hypot(self.amplification, grain * np.sqrt(len(magnitude)) + bias)
        # Noise in many directions keeps close to its expected size. Allow for its being in one.
        self.leak = grain * np.sqrt(damped + 3 * min(damped, magnitude.max() / (4 * self.alpha)))

    @property
    def resolves_its_errors(self) -> bool:
        """Whether `squared_errors`, a small difference of large sums, stand clear of rounding."""
        sizes = self.magnitudes.magnitude_h @ self.coef**2 + self.magnitudes.magnitude_y
        return bool(np.all(self.squared_errors >= _CLEAR * self._product_noise * sizes))

    def error_of(self, coef: Array, residual_squares: Array, y_squares: Array | float = 0) -> float:
        """How far rounding has moved the predictions of a solution from these sums."""
        squares = self.amplification**2 * (self.magnitudes.magnitude_h @ coef**2 + y_squares)
        return float(
            np.sqrt(((squares + self.leak**2 * residual_squares) / self.sums.spread).max())
        )

    def solution(self) -> Solution:
        solver = _NAMES[self.sums.dtype]
        coef, mse = self.coef, self.squared_errors / self.system.weight
        intercept, variance = self.system.intercept(coef), self.sums.yy.clip(0) / self.sums.weight
        return Solution(coef, intercept, solver, len(coef), self.error, mse, variance)
