"""A problem held whole, for the solvers of layers that are wider than the data is long."""

from typing import NamedTuple

import numpy as np

from ..inputs.checks import Array
from .problem import CENTRE_ROWS, Problem, middle


class Centred(NamedTuple):
    """All of H and Y, less their means if there is an intercept, times the weights' roots."""

    H: Array
    Y: Array
    roots: Array
    mean_h: Array
    mean_y: Array
    scatter: Array  # Y's weighted sums of squares about its mean

    @classmethod
    def of(cls, problem: Problem) -> "Centred":
        block = problem.rows.read()
        share, roots = block.weights / block.weights.sum(), np.sqrt(block.weights)

        def centre(values: Array, wanted: bool) -> tuple[Array, Array]:
            mean = middle(values[:CENTRE_ROWS]) * wanted
            values = values - mean
            if wanted:
                offset = share @ values
                values -= offset
                mean += offset
            if (roots != 1).any():
                values *= roots[:, None]
            return values, mean

        H = problem.layer.hidden(block.X, n_threads=problem.n_threads)
        (H, mean_h), (Y, mean_y) = (
            centre(values, problem.fit_intercept) for values in (H, block.Y)
        )
        return cls(H, Y, roots, mean_h, mean_y, np.square(centre(block.Y, True)[0]).sum(axis=0))
