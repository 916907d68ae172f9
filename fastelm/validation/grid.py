"""Held-out scores of every width and alpha on one layer, for little more than one fit.

Narrower layers are prefixes of the widest, so their factors are corners of its factor.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.threads import run_all
from ..model import Model
from ..solvers.cholesky import Cholesky
from ..solvers.gathering import gather
from ..solvers.ladder import require_squares, solve_problem
from ..solvers.problem import Problem
from ..solvers.sums import Sums, total_of
from .folds import Folds
from .refitting import is_too_small, side_of
from .spectrum import Spectrum

REGRESSION_SCORES = ("rmse", "mae", "r2")
CLASS_SCORES = ("accuracy", "balanced_accuracy")
LOWER_IS_BETTER = ("rmse", "mae")
_MOST_OUTPUTS = 1024  # candidates' outputs that are predicted together
_LARGEST_OWN_FACTOR = 2048  # up to this width, each thread factors a matrix of its own


def _tallies(scoring: str, multi_label: bool, Y: Array, predicted: Array, weights: Array) -> Array:
    """Candidates x m sums from which the score follows. `predicted` is rows x candidates x m."""
    if scoring in REGRESSION_SCORES:
        errors = predicted - Y[:, None]
        return np.tensordot(weights, np.abs(errors) if scoring == "mae" else errors**2, 1)
    if multi_label:
        right = ((predicted > 0.5) == Y[:, None]).all(axis=2)
        return np.outer(weights @ right, np.full(Y.shape[1], 1 / Y.shape[1]))
    return (predicted.argmax(axis=2) == Y.argmax(axis=1)[:, None]).T @ (weights[:, None] * Y)


def _scores(scoring: str, tallies: Array, test: Sums, class_factors: Array | float) -> Array:
    """As scikit-learn defines them: several targets' scores are averaged."""
    if scoring == "rmse":
        return np.sqrt(tallies / test.weight).mean(axis=1)
    if scoring == "mae":
        return tallies.mean(axis=1) / test.weight
    if scoring == "r2":
        return np.where(test.yy > 0, 1 - tallies / test.spread, tallies == 0).mean(axis=1)
    if scoring == "accuracy" and np.ndim(
        class_factors
    ):  # class weights steer the fit, not the score
        undo = np.divide(1, class_factors, out=np.zeros_like(test.mean_y), where=class_factors > 0)
        return tallies @ undo / (test.weight * test.mean_y @ undo)
    if scoring == "accuracy":
        return tallies.sum(axis=1) / test.weight
    present = test.mean_y > 1e-12
    return (tallies[:, present] / (test.weight * test.mean_y[present])).mean(axis=1)


class Grid:
    """`problem.layer` is the widest. `widths` are in rising order, and count any direct links."""

    def __init__(self, problem: Problem, widths: list[int], passes: list[Folds]) -> None:
        self.problem, self.widths, self.passes = problem, widths, passes
        N, _, m = problem.shape
        # Beyond the rows' number the dual is quicker than any sums.
        self.summed = max([1] + [width for width in widths if width <= max(256, 1.5 * N)])
        require_squares(4 + 2 * max(f.n_parts for f in passes), self.summed, m)
        self._first = self._gather(passes[0])

    def _narrowed(self, width: int) -> Problem:
        return replace(self.problem, layer=self.problem.layer.take(np.arange(width)))

    def _gather(self, folds: Folds) -> list[Sums]:
        return gather(self._narrowed(self.summed), assign=folds.assign, n_parts=folds.n_parts)

    @property
    def alpha_unit(self) -> float:
        return sum(part.alpha_unit for part in self._first if part.weight)

    def _readouts(self, folds: Folds, split: int, train: Sums, alphas: list[float]) -> Array:
        """alphas x widths x (L + 1) x m: coefficients padded with zeros, over the intercept."""
        problem, (_, L, m) = self.problem, self.problem.shape
        system = train.system(problem.fit_intercept)
        readouts = np.zeros((len(alphas), len(self.widths), L + 1, m))
        outer = problem.n_threads if 128 < self.summed <= _LARGEST_OWN_FACTOR else 1

        def from_sums(a: int) -> None:
            inner = problem.n_threads if self.summed > _LARGEST_OWN_FACTOR else 1
            factor = Cholesky(system.hh, alphas[a], inner)
            for readout, width in zip(readouts[a], self.widths, strict=True):
                if width <= self.summed:
                    readout[:width] = factor.solve(system.hy[:width])
                    readout[L] = system.intercept(readout[:width])

        small = [is_too_small(alpha, system) for alpha in alphas]
        run_all(from_sums, [a for a in range(len(alphas)) if not small[a]], outer)
        for a, w in np.ndindex(readouts.shape[:2]):
            if (width := self.widths[w]) > self.summed or small[a]:
                refit = side_of(self._narrowed(width), folds, folds.train[split], train)
                sums = train.take(np.arange(width)) if width <= self.summed else None
                solution = solve_problem(refit, alphas[a], sums=sums)
                readouts[a, w, :width], readouts[a, w, L] = solution.coef, solution.intercept
        return readouts

    def _tally(
        self, folds: Folds, split: int, readouts: Array, scoring: str, multi_label: bool
    ) -> Array:
        problem, (_, L, m) = self.problem, self.problem.shape
        stacked = readouts.transpose(1, 0, 2).reshape(L + 1, -1)
        model, counts = Model(problem.layer, stacked[:L], stacked[L]), folds.test[split]

        def work(block: Block) -> Array:
            times = counts[folds.assign(block)]
            block, times = block.take(np.flatnonzero(times)), times[times > 0]
            predicted = model.outputs(block.X).reshape(block.size, len(readouts), m)
            return _tallies(scoring, multi_label, block.Y, predicted, block.weights * times)

        flops = (
            problem.layer.row_flops + 2 * stacked.size
        ) * counts.mean() + problem.rows.X.row_bytes
        size = problem.rows.chunk_size(flops, 480, 8 * stacked.shape[1])
        return problem.rows.map_reduce(work, np.add, size, problem.n_threads, "scoring")

    def spectral_scores(self, alphas: list[float], method: str) -> Array:
        """alphas x widths x 1: RMSE by "loo" or "gcv"."""
        total, results = total_of(self._first), []
        for width in self.widths:
            problem = self._narrowed(width)
            sums = total.take(np.arange(width)) if width <= self.summed else gather(problem)[0]
            results.append(
                np.sqrt(Spectrum(problem, sums).errors(problem, alphas, method)).mean(axis=1)
            )
        return np.transpose(results)[:, :, None]

    def scores(
        self, alphas: list[float], scoring: str, multi_label: bool, class_factors: Array | float
    ) -> Array:
        """alphas x widths x splits. Splits with no rows on one side are left out."""
        results, m = [], self.problem.shape[2]
        step = max(1, _MOST_OUTPUTS // (m * len(self.widths)))
        for folds in self.passes:
            parts = self._first if folds is self.passes[0] else self._gather(folds)
            for split, (train, test) in enumerate(folds.pairs(parts)):
                if train.weight and test.weight:
                    tallies = []
                    for first in range(0, len(alphas), step):
                        readouts = self._readouts(folds, split, train, alphas[first : first + step])
                        readouts = readouts.reshape(-1, *readouts.shape[2:])
                        tallies.append(self._tally(folds, split, readouts, scoring, multi_label))
                    results.append(_scores(scoring, np.vstack(tallies), test, class_factors))
        if not results:
            raise ValueError("cv leaves no split with rows on both sides: use fewer folds")
        return np.transpose(results).reshape(len(alphas), len(self.widths), -1)
