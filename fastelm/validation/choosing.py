"""Choose alpha for a layer, and predict some rows without having seen them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.compiling import F64
from ..kernels.threads import run_all
from ..layers.layer import HiddenLayer
from ..layers.packed import Overflow
from ..model import Model
from ..solvers.dual import square_root
from ..solvers.gathering import gather
from ..solvers.ladder import require_squares, solve_problem
from ..solvers.precision import LEAST_NARROW_ALPHA, cheapest_dtype, is_large
from ..solvers.problem import Problem
from ..solvers.sums import Sums, total_of
from .curve import (
    LOWEST_NARROW_STEP,
    STEPS,
    UNVALIDATED_STEP,
    Curve,
    Pair,
    Readout,
    alpha_at,
    target_variance,
)
from .folds import Folds, by_position
from .refitting import side_of, squared_errors
from .spectrum import TOO_SMALL, Spectrum

_TASK_ROWS = 512
_USUAL_ALPHA = 1.0  # the noise sets the best alpha, which so hardly grows with the rows


class HeldOut(NamedTuple):
    """Targets, and predictions by models that had not seen them."""

    Y: Array
    predicted: Array
    weights: Array

    @classmethod
    def joined(cls, parts: list[HeldOut]) -> HeldOut:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def error(self) -> float:
        """RMSE over all targets."""
        squares = np.square(self.Y - self.predicted).mean(axis=1)
        return float(np.sqrt(np.average(squares, weights=self.weights)))


class Choice(NamedTuple):
    alpha: float | Array
    unit: float
    curve: Curve
    sums: Sums | None  # of all rows, for the final solve
    passes: list[Folds]
    parts: list[Sums]  # of the first pass
    held_out: dict[int, HeldOut]  # by split, for those with rows on both sides


def predict_block(
    layer: HiddenLayer, readout: Readout, block: Block, n_threads: int, dtype: np.dtype[Any] = F64
) -> HeldOut:
    model = Model(layer, *readout)
    spans = [slice(i, i + _TASK_ROWS) for i in range(0, block.size or 1, _TASK_ROWS)]
    predicted = run_all(lambda span: model.outputs(block.X[span], dtype), spans, n_threads)
    return HeldOut(block.Y, np.concatenate(predicted), block.weights)


def _in_row_space(
    problem: Problem, sample: Block, passes: list[Folds], alphas: list[float] | None
) -> tuple[Problem, Block, list[Folds]]:
    """For L above N: N features with the same inner products give the same ridge predictions."""
    rows = problem.rows.read()
    H = problem.layer.hidden(rows.X, n_threads=problem.n_threads)
    reduced = square_root(H - H[0] if problem.fit_intercept else H, alphas, problem.n_threads)
    block = rows._replace(X=reduced, position=np.arange(rows.size))
    picked = block.take(np.searchsorted(rows.position, sample.position))
    passes = [folds._replace(assign=partial(by_position, folds.assign(rows))) for folds in passes]
    smaller = replace(problem, layer=HiddenLayer.identity(rows.size), rows=block.as_rows())
    return smaller, picked._replace(weights=sample.weights), passes


@dataclass(frozen=True)
class Chooser:
    """`alphas` are the candidates, or None for the automatic grid, to be searched from `start`."""

    alphas: list[float] | None
    per_target: bool = False
    same_units: bool = False
    start: int | None = None
    may_narrow: bool = False

    def choose(
        self, curve: Curve, unit: float, all_at_once: bool, narrow: bool = False
    ) -> float | Array:
        if self.alphas is None and not (self.per_target or all_at_once):
            curve.descend(unit, self.start, narrow)
        else:
            curve.score(self.candidates(unit))
        return curve.best_for_each() if self.per_target else curve.best()

    def candidates(self, unit: float) -> list[float]:
        return self.alphas or [alpha_at(step, unit) for step in STEPS]

    def without_validation(self, unit: float) -> float:
        """The candidate nearest to a mild penalty."""
        mild = alpha_at(UNVALIDATED_STEP, unit)
        return min(self.candidates(unit), key=lambda alpha: abs(np.log(max(alpha, 1e-300) / mild)))

    def validate(self, problem: Problem, method: list[Folds] | str, sample: Block) -> Choice:
        """`method` is the folds, "loo" or "gcv". Held-out predictions are for `sample`'s rows."""
        choice = self._on_narrow_sums(problem, method, sample)
        if choice and np.min(choice.alpha) > 1.01 * LEAST_NARROW_ALPHA * choice.unit:
            return choice
        if choice and self.alphas is None and self.start is not None:  # a descent met its floor
            rest = replace(self, start=LOWEST_NARROW_STEP)
            is_over = choice.curve.has_levelled()
            return choice if is_over else rest._validate(problem, method, sample, F64)
        return self._validate(problem, method, sample, F64)

    def _on_narrow_sums(
        self, problem: Problem, method: list[Folds] | str, sample: Block
    ) -> Choice | None:
        if (dtype := self._dtype(problem, method)) != F64:
            with contextlib.suppress(Overflow), np.errstate(all="ignore"):
                choice = self._validate(problem, method, sample, dtype)
                if np.isfinite(choice.curve.loss(choice.curve.best())):
                    return choice
        return None

    def _dtype(self, problem: Problem, method: list[Folds] | str) -> np.dtype[Any]:
        """The type to try the folds' sums in first."""
        N, L, _ = problem.shape
        one_pass = not isinstance(method, str) and len(method) == 1
        if self.per_target or not (self.may_narrow and one_pass and L < N and is_large(problem)):
            return F64
        unit = problem.expected_alpha_unit
        likely = _USUAL_ALPHA if self.start is None else alpha_at(self.start, unit)
        alpha = self.alphas[0] if self.alphas else likely
        return F64 if alpha < LEAST_NARROW_ALPHA * unit else cheapest_dtype(problem, alpha)

    def _validate(
        self, problem: Problem, method: list[Folds] | str, sample: Block, dtype: np.dtype[Any]
    ) -> Choice:
        (N, L, m), passes = problem.shape, [] if isinstance(method, str) else method
        scored = passes
        if reduced := L > 1.5 * N:
            problem, sample, passes = _in_row_space(problem, sample, passes, self.alphas)
        width = problem.layer.n_hidden
        require_squares(4 + 2 * max([2] + [f.n_parts for f in passes]), width, m)

        def parts_of(folds: Folds) -> list[Sums]:
            return gather(problem, dtype, folds.assign, folds.n_parts)

        first = parts_of(passes[0]) if passes else gather(problem)
        total = total_of(first)
        kept = list(passes[0].pairs(first)) if passes else []

        def pairs() -> Iterator[Pair]:
            yield from kept
            for folds in passes[1:]:
                yield from folds.pairs(parts_of(folds))

        splits = [(folds, k) for folds in passes for k in range(len(folds.train))]

        def refit(split: int, pair: Pair, alpha: float) -> tuple[Readout, Array]:
            folds, k = splits[split]
            known = side_of(problem, folds, folds.train[k], pair[0])
            readout = solve_problem(known, alpha, sums=pair[0])[:2]
            return readout, squared_errors(
                side_of(problem, folds, folds.test[k], pair[1]), *readout
            )

        variance = target_variance(total, self.same_units)
        curve = Curve(pairs, variance, problem.fit_intercept, problem.n_threads, refit)
        unit = total.system(problem.fit_intercept).alpha_unit * width / L
        if passes:
            alpha = self.choose(curve, unit, len(passes) > 1, dtype != F64)
            held_out = self._predict_folds(problem, passes, sample, curve, alpha)
        else:
            spectrum, alphas = Spectrum(problem, total), self.candidates(unit)
            errors = spectrum.errors(problem, alphas, str(method))
            if np.isinf(errors).all():
                raise ValueError(TOO_SMALL)
            curve.errors = dict(zip(alphas, errors, strict=True))
            alpha = self.choose(curve, unit, all_at_once=True)
            distinct, which = np.unique(np.broadcast_to(alpha, m), return_inverse=True)
            residuals = spectrum.residuals(sample, list(distinct))[which, :, np.arange(m)].T
            held_out = {0: HeldOut(sample.Y, sample.Y - residuals, sample.weights)}
        return Choice(alpha, unit, curve, None if reduced else total, scored, first, held_out)

    @staticmethod
    def _predict_folds(
        problem: Problem, passes: list[Folds], sample: Block, curve: Curve, alpha: float | Array
    ) -> dict[int, HeldOut]:
        held_out = {}
        tested = (test[parts] for f in passes for parts in [f.assign(sample)] for test in f.test)
        for split, chosen in enumerate(tested):
            if readout := curve.readout(alpha, split):
                rows = sample.take(np.flatnonzero(chosen))
                held_out[split] = predict_block(problem.layer, readout, rows, problem.n_threads)
        return held_out
