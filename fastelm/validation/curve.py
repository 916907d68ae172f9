"""Held-out error as a function of alpha, from the folds' sums alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..inputs import checks
from ..inputs.checks import Array, is_auto
from ..kernels.threads import run_all
from ..layers.packed import Overflow
from ..solvers.cholesky import Cholesky, Indefinite
from ..solvers.gathering import SHARED_WIDTH
from ..solvers.precision import LEAST_NARROW_ALPHA
from ..solvers.sums import Sums
from .refitting import is_too_small

Pair = tuple[Sums, Sums]  # training and test
Readout = tuple[Array, Array]  # coef and intercept

# Automatic alphas are 10 ** (step / 2) times the Gram matrix's mean diagonal.
LOWEST_STEP, HIGHEST_STEP = -14, 6
STEPS = range(LOWEST_STEP, HIGHEST_STEP + 1)
LOWEST_NARROW_STEP = round(2 * math.log10(LEAST_NARROW_ALPHA))
UNVALIDATED_STEP = -6
_SPLITS_AT_ONCE = 5
_FLAT = 1e-3  # a gain in squared error that is not worth another factorisation
FEWEST_ROWS = 17  # with fewer distinct rows, such as a truth table's, held-out rows tell nothing


def alpha_at(step: int, unit: float) -> float:
    return float(unit * 10 ** (step / 2))


def checked_alphas(alpha: Any) -> list[float] | None:
    """The candidates in rising order, or None for "auto"."""
    if is_auto(alpha):
        return None
    if isinstance(alpha, str | bytes) or not np.iterable(alpha):
        return [checks.non_negative(alpha.item() if type(alpha) is np.ndarray else alpha, "alpha")]
    if not (alphas := sorted({checks.non_negative(value, "alpha") for value in alpha})):
        raise ValueError("alpha is an empty list")
    return alphas


def steady_factor(system: Sums, alpha: float, n_threads: int = 1) -> Cholesky:
    """The factor at `alpha`, or just above it where rounding has made the sums indefinite."""
    for least in (0, 1e-13, 1e-10, 1e-7, 1e-4):
        try:
            return Cholesky(
                system.hh, max(alpha, least * system.magnitude_h.mean() + 1e-300), n_threads
            )
        except Indefinite:
            continue
    raise Overflow("the sums are not finite: scale X down, or check your own activation")


class Curve:
    """Mean squared held-out errors of each target, at the alphas that have been tried.

    `pairs` gives the splits' sums, anew for each call of `score`. Errors are compared after
    division by `variance`, so that the targets' units do not decide. `refit` solves and scores a
    split on its rows, where an alpha is too small for the sums.
    """

    def __init__(
        self,
        pairs: Callable[[], Iterable[Pair]],
        variance: Array,
        fit_intercept: bool,
        n_threads: int,
        refit: Callable[[int, Pair, float], tuple[Readout, Array]] | None = None,
    ) -> None:
        self.refit = refit
        self.pairs, self.variance = pairs, variance
        self.fit_intercept, self.n_threads = fit_intercept, n_threads
        self.errors: dict[float, Array] = {}
        self.readouts: dict[float, list[Readout | None]] = {}

    def score(self, alphas: Iterable[float]) -> None:
        if not (new := [alpha for alpha in alphas if alpha not in self.errors]):
            return
        total, weight = np.zeros((len(new), len(self.variance))), 0.0
        self.readouts |= {alpha: [] for alpha in new}
        pairs = enumerate(self.pairs())
        while batch := list(itertools.islice(pairs, _SPLITS_AT_ONCE)):
            usable = {
                k: (train, test) for k, (train, test) in batch if train.weight and test.weight
            }
            results = self._try_all(usable, new)
            for split, (_, test) in batch:
                weight += test.weight * (split in usable)
                for k, alpha in enumerate(new):
                    readout, errors = results.get((split, alpha), (None, 0))
                    self.readouts[alpha].append(readout)
                    total[k] += errors
        if not weight:
            raise ValueError("cv leaves no split with rows on both sides: use fewer folds")
        self.errors |= dict(zip(new, total / weight, strict=True))

    def _try_all(
        self, pairs: dict[int, Pair], alphas: list[float]
    ) -> dict[tuple[int, float], tuple[Readout, Array]]:
        systems = {split: train.system(self.fit_intercept) for split, (train, _) in pairs.items()}
        jobs = list(itertools.product(pairs, alphas))
        L = max((len(system.hh) for system in systems.values()), default=0)
        inner = self.n_threads if L > SHARED_WIDTH else 1
        outer = self.n_threads if 256 < L <= SHARED_WIDTH else 1
        found = run_all(
            lambda job: _try(systems[job[0]], pairs[job[0]][1], inner, job[1]), jobs, outer
        )
        results = dict(zip(jobs, found, strict=True))
        for split, alpha in jobs:
            if self.refit and is_too_small(alpha, systems[split]):
                results[split, alpha] = self.refit(split, pairs[split], alpha)
        return results

    def loss(self, alpha: float) -> float:
        return float((self.errors[alpha] / self.variance).sum()) / len(self.variance)

    def best(self) -> float:
        return min(sorted(self.errors, reverse=True), key=self.loss)

    def _gains(self, alpha: float, earlier: float) -> bool:
        return self.loss(alpha) < self.loss(earlier) * (1 - _FLAT)

    def has_levelled(self) -> bool:
        """Whether the lowest alpha gains too little for a descent to go on."""
        lowest, above = sorted(self.errors)[:2]
        return not self._gains(lowest, above)

    def best_for_each(self) -> Array:
        alphas = np.array(sorted(self.errors, reverse=True))
        return alphas[np.argmin([self.errors[alpha] for alpha in alphas], axis=0)]

    def readout(self, alpha: float | Array, split: int) -> Readout | None:
        """At one alpha, or at each target's own. None if the split has no rows on one side."""
        if not isinstance(alpha, np.ndarray):
            return self.readouts[alpha][split]
        if not (own := [found for a in alpha.tolist() if (found := self.readouts[a][split])]):
            return None
        coef = np.stack([coef[:, j] for j, (coef, _) in enumerate(own)], axis=1)
        return coef, np.array([intercept[j] for j, (_, intercept) in enumerate(own)])

    def facts(self, alpha: float | Array) -> dict[str, Any]:
        """The fields of a report."""
        alphas, chosen = sorted(self.errors), np.broadcast_to(alpha, len(self.variance))
        error = np.mean([self.errors[float(value)][j] for j, value in enumerate(chosen)])
        return {
            "alphas": tuple(alphas),
            "validation_curve": tuple(self.loss(alpha) ** 0.5 for alpha in alphas),
            "validation_error": float(np.sqrt(error)),
        }

    def descend(self, unit: float, start: int | None = None, narrow: bool = False) -> int:
        """The step with the lowest loss, found from a coarse look or from a good guess."""
        allowed = range(LOWEST_NARROW_STEP if narrow else LOWEST_STEP, HIGHEST_STEP + 1)
        steps = {alpha_at(step, unit): step for step in allowed}
        self.score(
            alpha_at(step, unit)
            for step in ((-10, -6, -2, 2) if start is None else [max(start, allowed[0])])
        )
        for stride in (-2, 2, -1, 1) if start is None else (-1, 1):
            while (step := steps[self.best()] + stride) in allowed:
                before = self.best()
                self.score([alpha_at(step, unit)])
                if not self._gains(self.best(), before):
                    break
        return steps[self.best()]


def _try(system: Sums, test: Sums, n_threads: int, alpha: float) -> tuple[Readout, Array]:
    coef = steady_factor(system, alpha, n_threads).solve(system.hy)
    intercept = system.intercept(coef)
    return (coef, intercept), test.squared_errors(coef, intercept)


def target_variance(sums: Sums, same_units: bool) -> Array:
    """What each target's error is divided by. Classes share one, or rare ones would decide."""
    variance = sums.spread / sums.weight
    return np.full_like(variance, variance.mean()) if same_units else variance
