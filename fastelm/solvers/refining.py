"""Correcting a solution from the sums with float64 residuals from the rows."""

import operator

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.compiling import I16
from .accuracy import INTEGER_MARGIN, MARGIN
from .gathering import block_size
from .primal import Ridge
from .problem import Problem, Solution

_MOST_STEPS = 8
_CAUTION = 2  # by which the rounding constants overstate the usual error


def _residual_sums(problem: Problem, coef: Array, intercept: Array) -> tuple[Array, Array, Array]:
    """Hᵀ W r, the sum of w r and the sum of w r², in float64, for the residuals r."""
    layer, (_, L, m) = problem.layer, problem.shape
    # OpenBLAS is up to three times as fast on a product so small that it packs neither side.
    coef, n_rows = np.ascontiguousarray(coef), block_size(L * max(1, m // 3))

    def work(chunk: Block) -> Array:
        total = np.zeros((L + 2, m))
        for H, block in layer.blocks(chunk, n_rows):
            residuals = block.Y - intercept - H @ coef
            weighted = block.weights[:, None] * residuals
            total[:L] += (weighted.T @ H).T
            total[L] += weighted.sum(axis=0)
            total[L + 1] += (weighted * residuals).sum(axis=0)
        return total

    size = problem.rows.chunk_size(layer.row_flops + 4 * L * m, least=192)
    total = problem.rows.map_reduce(work, operator.add, size, problem.n_threads, "refining")
    return total[:L], total[L], total[L + 1]


def refine(problem: Problem, ridge: Ridge) -> Solution | None:
    """Correct the solution with residuals from the rows until it keeps the promise, if it can."""
    solution = ridge.solution()
    sums, previous, expected = ridge.system, np.inf, ridge.error
    # The first rows' float32 error may not be the others', and nothing else would show it.
    must_look = sums.is_narrow and (problem.layer.is_touchy or not ridge.resolves_its_errors)
    margin = INTEGER_MARGIN if sums.dtype == I16 else MARGIN
    if solution.error * margin <= problem.tolerance and not must_look:
        return solution
    while not (solution.refinements and solution.error * MARGIN <= problem.tolerance):
        products, total, squares = _residual_sums(problem, solution.coef, solution.intercept)
        offset = total / sums.weight * ridge.fit_intercept
        gradient = products - sums.mean_h[:, None] * total - ridge.alpha * solution.coef
        step = ridge.factor.solve(gradient)
        energy = np.abs((step * gradient).sum(axis=0)) + sums.weight * offset**2
        size = float(np.sqrt((energy / ridge.sums.spread).max()))
        if not size < previous / 2 or solution.refinements == _MOST_STEPS:
            return None
        # The step was solved from the same sums, so it is off in proportion to its own size. It
        # also shows how far off the last solve really was, should the estimate have been too low.
        moved = np.abs(energy - ridge.alpha * np.square(step).sum(axis=0))
        surprise = np.sqrt((moved / ridge.sums.spread).max()) / (expected or 1)
        expected = ridge.error_of(step, moved)
        gain = moved + 2 * ridge.alpha * (step * (solution.coef + step)).sum(axis=0)
        solution = solution._replace(
            coef=solution.coef + step,
            intercept=solution.intercept + offset - sums.mean_h @ step,
            error=float(expected * max(1 / _CAUTION, surprise)),
            training_mse=np.maximum(squares - gain, 0) / sums.weight,
            refinements=solution.refinements + 1,
        )
        previous = size
    return solution
