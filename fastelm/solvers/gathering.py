"""Rows into sums, block by block, while each block of H is in cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.compiling import F64
from ..kernels.gram import Gram, float_type, stretch_rows
from ..layers.packed import Overflow
from .problem import Problem
from .sums import Sums

# From this width threads share one Gram matrix, where copies would cost memory and cache.
SHARED_WIDTH = 768
_BLOCK_VALUES, _BLOCK_STEP = 2**18, 192
_LEAST_NARROW_SQUARES = 1e-40


def block_size(L: int) -> int:
    return max(1, _BLOCK_VALUES // (L * _BLOCK_STEP)) * _BLOCK_STEP


class _Partial:
    """Raw sums about the problem's centre, one set for each part of the rows."""

    def __init__(self, L: int, m: int, n_parts: int, dtype: np.dtype[Any]) -> None:
        self.grams = [Gram(L, m, dtype) for _ in range(n_parts)]
        self.n_rows = np.zeros(n_parts, int)
        self.moments = np.zeros((n_parts, 3, m))  # the sums of w, w y and w y², in float64

    def absorb(self, other: "_Partial") -> "_Partial":
        for mine, theirs in zip(self.grams, other.grams, strict=True):
            mine.absorb(theirs)
        self.moments += other.moments
        self.n_rows += other.n_rows
        return self


def gather(
    problem: Problem,
    dtype: np.dtype[Any] = F64,
    assign: Callable[[Block], Array] | None = None,
    n_parts: int = 1,
) -> list[Sums]:
    """The sums of each part of the rows, with the products taken in `dtype`.

    `assign` gives each row's part. The result does not depend on the number of threads.
    """
    layer, rows, (N, L, m) = problem.layer, problem.rows, problem.shape
    floats = float_type(dtype)
    centre_h, centre_y = problem.centre[0].astype(floats), problem.centre[1]
    least_rows = 2 * L * n_parts  # fewer would not repay zeroing and merging a chunk's own sums
    shared = L >= SHARED_WIDTH or 2 * least_rows > N > 2**27 / L**2

    def add(partial: _Partial | None, chunk: Block, n_threads: int) -> _Partial:
        partial = partial or _Partial(L, m, n_parts, dtype)
        parts = None if assign is None else assign(chunk)
        for part in range(n_parts):
            own = chunk if parts is None else chunk.take(np.flatnonzero(parts == part))
            if own.size:
                add_part(partial, part, own, n_threads)
        return partial

    def add_part(partial: _Partial, part: int, block: Block, n_threads: int) -> None:
        def hidden(span: slice, out: Array) -> Array:
            return layer.hidden(block.X[span], floats, out)

        Y, roots = block.Y - centre_y, np.sqrt(block.weights).astype(floats, copy=False)
        seed = int(block.position[0]) * n_parts
        partial.grams[part].add(hidden, centre_h, Y, roots, seed, n_threads)
        weight, first, second = partial.moments[part]
        weight += block.weights.sum()
        first += block.weights @ Y
        second += np.einsum("i,ij,ij->j", block.weights, Y, Y)
        partial.n_rows[part] += block.size

    if shared:
        least_rows = stretch_rows(L + m, dtype) * min(n_parts, 4)
    else:  # longer still, as far as that leaves chunks to share out
        least_rows = max(least_rows, min(8 * least_rows, N // 4 + 1))
    size = rows.chunk_size(layer.row_flops + L * (L + 2 * m), least_rows)
    total = rows.reduce(add, _Partial.absorb, size, problem.n_threads, "fitting", shared)
    weight, _, squares = total.moments.sum(axis=0)
    if dtype != F64 and ((squares > 0) & (squares < _LEAST_NARROW_SQUARES * weight)).any():
        raise Overflow("y varies too little for float32")
    with np.errstate(over="ignore", invalid="ignore"):  # the factorisation notices overflow
        return [
            Sums.from_gram(gram, moments, int(n_rows), centre_h, centre_y)
            for gram, moments, n_rows in zip(total.grams, total.moments, total.n_rows, strict=True)
        ]
