"""Sums that rows can be added to and removed from, and solved at any time."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ..inputs import checks
from ..kernels.sizes import ceil_div, round_up
from ..kernels.threads import blas_threads, thread_count
from ..layers.layer import HiddenLayer
from ..model import Model, make_model
from ..solvers.ladder import require_squares
from ..solvers.problem import at_each_alpha
from ..solvers.sums import Sums, total_of
from ..solvers.without_rows import accurate_ridge, solve_sums, workable_alpha
from ..validation.choosing import Chooser
from ..validation.curve import FEWEST_ROWS, Curve, checked_alphas, target_variance
from ..validation.folds import hashed, splits_worth_scoring
from .ledger import Ledger, batch_rows
from .shape import StreamShape, require_summable

_EMPTY, _OVERDRAWN = 1e-14, 1e-9  # of the weight before a removal


class Accumulator:
    """The sums of any number of rows on one layer, in memory that does not grow with them.

    A call that fails or is interrupted leaves them as they were. Threads need one each.

    Args:
        layer: a `HiddenLayer`, or a model from `fit(..., keep_sums=True)` to go on from.
        n_threads: as for `fit`.
    """

    def __init__(self, layer: HiddenLayer | Model, n_threads: int | None = None) -> None:
        self.layer, shape = StreamShape.of(layer)
        self.n_threads, parts = n_threads, getattr(layer, "kept", ())
        thread_count(n_threads)
        require_squares(16, self.layer.n_hidden)
        # One attribute, so that a change is one assignment.
        self._state = shape, Ledger(self.layer, parts, weight=sum(part.weight for part in parts))

    def __repr__(self) -> str:
        return f"<Accumulator: weight {self.weight:,.6g} on {self.layer!r}>"

    @property
    def weight(self) -> float:
        """The total weight of the rows: their number, without weights or decay."""
        return self._state[1].weight

    def add(self, X: Any, y: Any, sample_weight: Any = None) -> Accumulator:
        """Take in a batch of rows. It may be empty, or an array on disk."""
        return self._change(1.0, X, y, sample_weight)

    def remove(self, X: Any, y: Any, sample_weight: Any = None) -> Accumulator:
        """Take out rows that were added, with the weights that they have now, after any decay."""
        return self._change(-1.0, X, y, sample_weight)

    def _change(self, sign: float, X: Any, y: Any, sample_weight: Any) -> Accumulator:
        (shape, ledger), n_threads = self._state, thread_count(self.n_threads)
        rows, shape = shape.open(self.layer.n_inputs, X, y, sample_weight)
        row_bytes, before = rows.X.row_bytes + 8 * rows.n_targets, ledger.weight
        least = batch_rows(row_bytes, self.layer.n_hidden)
        even = ceil_div(rows.X.n_rows, max(1, rows.X.n_rows // (least + 1)))  # no rest has to wait
        size = round_up(max(least, even), rows.X.step)
        with blas_threads(1):
            for block in rows.scan(lambda block: block, size, 1, "adding"):
                require_summable(block, self.layer)
                signed = block._replace(weights=sign * block.weights)
                ledger = ledger.plus(signed, row_bytes, n_threads)
        if ledger.weight < -_OVERDRAWN * before:
            raise ValueError(
                f"cannot remove a weight of {before - ledger.weight:g}: the sums hold {before:g}"
            )
        self._state = shape, ledger if ledger.weight > _EMPTY * before else Ledger(self.layer)
        return self

    def decay(self, factor: float) -> Accumulator:
        """Multiply the weight of every row so far by `factor`, from 0 to 1."""
        shape, ledger = self._state
        if checks.non_negative(factor, "factor") > 1:
            raise ValueError(f"factor must be at most 1, not {factor}")
        with blas_threads(1):
            self._state = shape, ledger.scaled(float(factor)) if factor else Ledger(self.layer)
        return self

    def merge(self, other: Accumulator) -> Accumulator:
        """Take in all of `other`'s rows. It stays as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}")
        if other.layer != self.layer:
            raise ValueError("these sums are of different layers, so they cannot be merged")
        (shape, ledger), (other_shape, other_ledger) = self._state, other._state
        for names in "columns", "target_names":
            mine, theirs = getattr(shape, names), getattr(other_shape, names)
            if mine and theirs and mine != theirs:
                raise ValueError(f"these sums are of different columns: {mine} and {theirs}")
        with blas_threads(1):
            ledger = ledger.joined(other_ledger).settled(thread_count(self.n_threads))
        self._state = shape.joined(other_shape), ledger
        return self

    def solve(
        self, alpha: Any = "auto", fit_intercept: bool = True, *, alpha_per_target: bool = False
    ) -> Model:
        """The model that `fit` gives for these rows on this layer, with hashed folds."""
        chooser = Chooser(checked_alphas(alpha), checks.flag(alpha_per_target, "alpha_per_target"))
        return self.solve_with(chooser, checks.flag(fit_intercept, "fit_intercept"))

    def __getstate__(self) -> dict[str, Any]:
        self.settle()
        return self.__dict__

    # The rest serves the other workflows.

    @classmethod
    def restored(cls, shape: StreamShape, ledger: Ledger) -> Accumulator:
        accumulator = cls(ledger.layer)
        accumulator._state = shape, ledger
        return accumulator

    def settle(self) -> tuple[StreamShape, Ledger]:
        shape, ledger = self._state
        with blas_threads(1):
            self._state = shape, ledger.settled(thread_count(self.n_threads))
        return self._state

    def sums(self) -> tuple[list[Sums], Sums]:
        """Those of each fold, and of all the rows."""
        if self.weight <= 0:
            raise ValueError("the accumulator has no rows: add some first")
        with blas_threads(1):
            parts = list(self.settle()[1].folds(thread_count(self.n_threads)))
            total = total_of(parts)
        if any(part.weight < 0 for part in parts):
            raise ValueError("rows were removed that had not been added: add them back")
        return parts, total.without_residue()

    def widen(self, m: int) -> None:
        shape, ledger = self._state
        self._state = shape._replace(n_targets=m), ledger.with_targets(m)

    def solve_with(self, chooser: Chooser, fit_intercept: bool) -> Model:
        started, n_threads, facts = time.perf_counter(), thread_count(self.n_threads), {}
        parts, total = self.sums()
        with blas_threads(1):
            unit = total.system(fit_intercept).alpha_unit
            if chooser.alphas and len(chooser.alphas) > 1:
                workable = [
                    a for a in chooser.alphas if accurate_ridge(total, a, fit_intercept, n_threads)
                ]
                chooser = replace(chooser, alphas=workable or chooser.alphas[-1:])
            alpha: Any = chooser.without_validation(unit)
            can_validate = total.n_rows >= FEWEST_ROWS and sum(p.weight > 0 for p in parts) > 1
            if can_validate and len(chooser.candidates(unit)) > 1:
                folds = hashed().first(splits_worth_scoring(self.layer.n_hidden, total.n_rows))
                pairs = list(folds.pairs(parts))
                variance = target_variance(total, chooser.same_units)
                curve = Curve(lambda: pairs, variance, fit_intercept, n_threads)
                alpha = chooser.choose(curve, unit, all_at_once=False)
                facts = curve.facts(alpha)
            if chooser.alphas is None:
                alpha = np.maximum(alpha, workable_alpha(total, np.min(alpha), fit_intercept))
            solution = at_each_alpha(
                lambda a: solve_sums(total, a, fit_intercept, n_threads), alpha
            )
        shape = self._state[0]
        return make_model(
            self.layer,
            solution,
            alpha,
            shape.flat,
            shape.columns,
            shape.target_names,
            n_rows=max(1, total.n_rows),
            seconds=time.perf_counter() - started,
            **facts,
        )
