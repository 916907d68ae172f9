"""What a solver is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Rows
from ..kernels.compiling import F32, F64
from ..layers.layer import HiddenLayer

# RMS distance from the exact predictions, over the targets' deviation, by the input's type.
PROMISE = {F64: 1e-6, F32: 1e-3}

_CENTRE_ROWS = 15


class Solution(NamedTuple):
    coef: Array  # L x m
    intercept: Array  # m
    solver: str
    rank: int
    error: float  # estimated, in the measure of `PROMISE`
    training_mse: Array  # m
    refinements: int = 0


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
    def centre(self) -> tuple[Array, Array]:
        """A typical row of H and of Y. Sums are taken about it, so that offsets cost no digits."""
        head = self.rows.head(_CENTRE_ROWS)
        return middle(self.layer.hidden(head.X)), middle(head.Y)
