"""Leave-one-out and generalised cross-validation: one eigendecomposition serves every alpha."""

import operator

import numpy as np
import scipy.linalg

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.threads import blas_threads
from ..layers.layer import HiddenLayer
from ..solvers.accuracy import EPS
from ..solvers.gathering import block_size
from ..solvers.problem import Problem
from ..solvers.sums import Sums

TOO_SMALL = "alpha is too small for cv='loo' or 'gcv' on this layer: raise it, or use folds"


class Spectrum:
    def __init__(self, problem: Problem, sums: Sums) -> None:
        self.layer: HiddenLayer = problem.layer
        self.fit_intercept, self.system = problem.fit_intercept, sums.system(problem.fit_intercept)
        with blas_threads(problem.n_threads if len(sums.hh) > 512 else 1):
            values, self.vectors = scipy.linalg.eigh(self.system.hh, lower=False, driver="evd")
        self.values = np.maximum(values, len(values) * EPS * values[-1] + 1e-300)
        self.targets = self.vectors.T @ self.system.hy

    def errors(self, problem: Problem, alphas: list[float], method: str) -> Array:
        """Infinite for an alpha that is lost in the eigenvalues' rounding."""
        errors = (
            self.leave_one_out(problem, alphas) if method == "loo" else self.generalised(alphas)
        )
        errors[self.values[0] + np.array(alphas) < 1e-11 * self.values[-1]] = np.inf
        return errors

    def generalised(self, alphas: list[float]) -> Array:
        """Mean squared errors, alphas x m, with each row's leverage replaced by the mean one."""
        shifts, system = np.array(alphas)[:, None], self.system
        inverse = 1 / (self.values + shifts)
        residual = system.yy - (inverse * (1 + shifts * inverse)) @ self.targets**2
        freedom = 1 - (inverse @ self.values + self.fit_intercept) / system.n_rows
        floor = 1e3 * EPS * system.yy
        return np.maximum(residual, floor) / system.weight / freedom.clip(EPS)[:, None] ** 2

    def residuals(self, block: Block, alphas: list[float]) -> Array:
        """alphas x rows x m: each row's residual under the fit to all the other rows."""
        parts, system = [], self.system
        for H, rows in self.layer.blocks(block, block_size(len(self.values))):
            rotated = (H - system.mean_h) @ self.vectors
            inverse = 1 / (self.values + np.array(alphas)[:, None])
            leverage = rows.weights * (inverse @ rotated.T**2 + self.fit_intercept / system.weight)
            fitted = rotated @ (inverse[:, :, None] * self.targets)
            parts.append((rows.Y - system.mean_y - fitted) / (1 - leverage).clip(EPS)[:, :, None])
        return np.concatenate(parts, axis=1)

    def leave_one_out(self, problem: Problem, alphas: list[float]) -> Array:
        """Mean squared errors, alphas x m. It takes a pass over the rows."""

        def work(block: Block) -> Array:
            return block.weights @ np.square(self.residuals(block, alphas))

        L, m = self.targets.shape
        size = problem.rows.chunk_size(2 * L * (L + m * len(alphas)), 192, 24 * m * len(alphas))
        total = problem.rows.map_reduce(work, operator.add, size, problem.n_threads, "validating")
        return total / self.system.weight
