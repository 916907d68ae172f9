"""What a solver is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..caching import cached_property
from ..inputs.checks import Array
from ..inputs.rows import Block, Rows
from ..kernels.compiling import F32
from ..layers.layer import HiddenLayer
from ..layers.packed import Overflow
from .accuracy import PROMISE

CENTRE_ROWS = 15


class Solution(NamedTuple):
    coef: Array  # L x m
    intercept: Array  # m
    solver: str
    rank: int
    error: float  # estimated, in the measure of `PROMISE`
    training_mse: Array  # m
    variance: Array | None  # m: of the targets, if the solver has found it
    refinements: int = 0


def at_each_alpha(solve: Callable[[float], Solution], alpha: float | Array) -> Solution:
    """The solution for one alpha, or for each target at its own."""
    if not isinstance(alpha, np.ndarray):
        return solve(float(alpha))
    distinct, which = np.unique(alpha, return_inverse=True)
    solutions = [solve(value) for value in distinct]
    coef, intercept, mse = (
        np.stack([getattr(solutions[k], name)[..., j] for j, k in enumerate(which)], axis=-1)
        for name in ("coef", "intercept", "training_mse")
    )
    worst = max(solutions, key=lambda solution: solution.error)
    return worst._replace(coef=coef, intercept=intercept, training_mse=mse)


def middle(values: Array) -> Array:
    """Column medians that are actual entries, so that a constant column centres to exactly 0."""
    return np.asarray(np.sort(values, axis=0)[len(values) // 2])


@dataclass(frozen=True)
class Problem:
    layer: HiddenLayer
    rows: Rows
    fit_intercept: bool = True
    n_threads: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """N, L and m."""
        return self.rows.totals[0], self.layer.n_hidden, self.rows.n_targets

    @property
    def tolerance(self) -> float:
        return PROMISE[self.rows.X.dtype]

    @cached_property
    def _head(self) -> tuple[Block, Array]:
        head = self.rows.head(CENTRE_ROWS)
        return head, self.layer.hidden(head.X)

    @cached_property
    def centre(self) -> tuple[Array, Array]:
        """A typical row of H and of Y. Sums are taken about it, so that offsets cost no digits."""
        head, H = self._head
        return middle(H), middle(head.Y)

    @cached_property
    def _variance(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.square(self._head[1] - self.centre[0]).mean())

    @property
    def expected_alpha_unit(self) -> float:
        """A guess at `Sums.alpha_unit` from the first rows."""
        return self.rows.totals[1] * self._variance or np.inf

    @cached_property
    def float32_noise(self) -> float:
        """How far H in float32 is from H, over H's deviation, on the first rows."""
        head, H = self._head
        scale = self._variance * float(head.weights.mean())
        if not 1e-20 < scale < 1e20:  # products would leave float32's range
            return np.inf
        try:
            with np.errstate(over="ignore"):
                error = self.layer.hidden(head.X, F32) - H
        except Overflow:
            return np.inf
        return float(np.sqrt(np.square(error).mean() / self._variance))
