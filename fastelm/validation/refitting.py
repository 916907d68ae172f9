"""One side of a split as rows again, for alphas too small for its sums."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..inputs.checks import Array
from ..inputs.rows import Block, Rows, State
from ..model import Model
from ..solvers.problem import Problem
from ..solvers.sums import Sums
from .folds import Folds


def is_too_small(alpha: float, system: Sums) -> bool:
    """Whether the sums alone might score another model than the one that a fit would give."""
    return alpha < 1e-9 * float(system.magnitude_h.mean())


def _counted(assign: Callable[[Block], Array], counts: Array, block: Block) -> Block:
    times = counts[assign(block)]
    return block._replace(weights=block.weights * times).take(np.flatnonzero(times))


@dataclass(frozen=True, kw_only=True)
class _Side(Rows):
    whole: Rows
    pick: Callable[[Block], Block]
    sums: Sums

    @cached_property
    def totals(self) -> tuple[int, float]:
        return self.sums.n_rows, self.sums.weight

    def read(self, start: int = 0, stop: int | None = None) -> Block:
        return self.pick(self.whole.read(start, stop))

    def reduce(
        self,
        add: Callable[[State | None, Block, int], State],
        merge: Callable[[State, State], State],
        size: int,
        n_threads: int,
        task: str,
        shared: bool = False,
    ) -> State:
        pick = self.pick

        def add_own(state: Any, chunk: Block, n_threads: int) -> Any:
            return add(state, own, n_threads) if (own := pick(chunk)).size else state

        def merge_own(left: Any, right: Any) -> Any:
            return right if left is None else left if right is None else merge(left, right)

        return self.whole.reduce(add_own, merge_own, size, n_threads, task, shared)


def side_of(problem: Problem, folds: Folds, counts: Array, sums: Sums) -> Problem:
    """The problem with each part's rows `counts` times. `sums` are those of the result."""
    rows, pick = problem.rows, partial(_counted, folds.assign, counts)
    return replace(problem, rows=_Side(rows.X, rows.y, whole=rows, pick=pick, sums=sums))


def squared_errors(problem: Problem, coef: Array, intercept: Array) -> Array:
    """From the rows, since huge coefficients would cancel in the sums."""
    model = Model(problem.layer, coef, intercept)

    def work(block: Block) -> Array:
        return block.weights @ np.square(block.Y - model.outputs(block.X))

    size = problem.rows.chunk_size(problem.layer.row_flops + 2 * coef.size)
    return problem.rows.map_reduce(work, operator.add, size, problem.n_threads, "validating")
