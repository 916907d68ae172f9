"""Rows into sums, block by block, while each block of H is in cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..inputs.checks import Array
from ..inputs.rows import Block
from ..kernels.compiling import F64
from ..kernels.gram import DEPTH, add_rows, new_gram
from .problem import Problem
from .sums import Sums

# From this width threads share one Gram matrix, where copies would cost memory and cache.
SHARED_WIDTH = 768
_BLOCK_VALUES = 2**18
_SHARED_BLOCK_VALUES = 2**22


def block_size(L: int) -> int:
    return max(1, _BLOCK_VALUES // (L * DEPTH)) * DEPTH


class _Partial:
    """Raw sums about the problem's centre, one set for each part of the rows."""

    def __init__(self, L: int, m: int, n_parts: int, dtype: np.dtype[Any]) -> None:
        self.grams = [new_gram(L, m, dtype) for _ in range(n_parts)]
        self.yy, self.n_rows = np.zeros((n_parts, m)), np.zeros(n_parts, int)

    def absorb(self, other: "_Partial") -> "_Partial":
        for mine, theirs in zip(self.grams, other.grams, strict=True):
            mine += theirs
        self.yy += other.yy
        self.n_rows += other.n_rows
        return self


def gather(
    problem: Problem,
    dtype: np.dtype[Any] = F64,
    assign: Callable[[Block], Array] | None = None,
    n_parts: int = 1,
) -> list[Sums]:
    """The sums of each part of the rows, with H and its products computed in `dtype`.

    `assign` gives each row's part. The result does not depend on the number of threads.
    """
    layer, rows, (N, L, m) = problem.layer, problem.rows, problem.shape
    centre_h, centre_y = problem.centre[0].astype(dtype), problem.centre[1]
    least_rows = 2 * L * n_parts  # fewer would not repay zeroing and merging a chunk's own sums
    shared = L >= SHARED_WIDTH or 2 * least_rows > N > 2**27 / L**2
    block_rows = max(block_size(L + m), min(n_parts, 8) * DEPTH)
    if shared:
        block_rows = least_rows = max(4, min(16, _SHARED_BLOCK_VALUES // (L * DEPTH))) * DEPTH

    def add(partial: _Partial | None, chunk: Block, n_threads: int) -> _Partial:
        partial = partial or _Partial(L, m, n_parts, dtype)
        for H, block in layer.blocks(chunk, block_rows, dtype, n_threads):
            Y, roots = block.Y - centre_y, np.sqrt(block.weights).astype(dtype, copy=False)
            parts = None if assign is None else assign(block)
            for part in range(n_parts):
                chosen = np.arange(block.size) if parts is None else np.flatnonzero(parts == part)
                add_rows(partial.grams[part], H, centre_h, Y, roots, chosen, n_threads)
                own = Y if parts is None else Y[chosen]
                partial.yy[part] += np.einsum("i,ij,ij->j", block.weights[chosen], own, own)
                partial.n_rows[part] += len(chosen)
        return partial

    size = rows.chunk_size(layer.row_flops + L * (L + 2 * m), least_rows)
    if shared and rows.X.step == 1 and size >= block_rows // 2:
        size = -(-size // block_rows) * block_rows
    total = rows.reduce(add, _Partial.absorb, size, problem.n_threads, "fitting", shared)
    with np.errstate(over="ignore", invalid="ignore"):  # the factorisation notices overflow
        return [
            Sums.from_gram(gram, yy, int(n_rows), centre_h, centre_y)
            for gram, yy, n_rows in zip(total.grams, total.yy, total.n_rows, strict=True)
        ]
