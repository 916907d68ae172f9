"""Sums of products of the columns [H, 1, Y], on the register tile.

Rows are centred, weighted and packed into panels `DEPTH` at a time, or twice as many if they are
then rounded to int16. Each pack is summed in its own type and added to a float64 total, so
rounding does not grow with the rows.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .compiling import F32, F64, I16, INDEX, Array, jitable, kernel, reads, writes
from .host import CACHE_BYTES, TILE, aligned_empty, aligned_zeros, panel_width
from .rounding import PAIRS, round_packs
from .sizes import ceil_div, round_up
from .threads import run_all
from .tile import PANEL_BYTES, ROWS, multiply_tile
from .vector import Builder, Pointer, emitted, itemsize, splat

DEPTH = 128  # so that a panel stays in L1
_GROUP = max(1, CACHE_BYTES // (DEPTH * PANEL_BYTES))  # panels that stay in L2 together
_MOST_GROUPS = 2  # in a matrix that stays in cache while one thread adds batch after batch
_BATCH_BYTES, _STRETCH_BYTES = 5 * CACHE_BYTES, 24 * 2**20
_PACK_ROWS = 8  # rows read side by side, so that writes to a panel fill whole cache lines


@emitted
def _pack_run(builder: Builder, row: Pointer, centre: Pointer, factor: Any, out: Pointer) -> None:
    factors = splat(builder, factor, row.lanes)
    for j in range(0, row.lanes * TILE.vectors, row.lanes):
        (out + j).store(((row + j).load() - (centre + j).load()) * factors)


@jitable
def pack_rows(H: Array, centre: Array, Y: Array, roots: Array, packs: Array) -> None:
    """`packs[n, p, k, j]` is row `n * depth + k`, column `p * width + j` of the weighted rows."""
    L, m, n_panels, depth = H.shape[1], Y.shape[1], packs.shape[1], packs.shape[2]
    width = PANEL_BYTES // itemsize(packs)
    whole = L // width
    for top in range(0, len(H), _PACK_ROWS):
        n, bottom = top // depth, min(top + _PACK_ROWS, len(H))
        for p in range(whole):
            for i in range(top, bottom):
                target = packs, ((n * n_panels + p - n) * depth + i) * width
                _pack_run((H, i * L + p * width), (centre, p * width), roots[i], target)
        for p in range(whole, n_panels):
            ones = L - p * width  # the place of the column of ones, counted from this panel
            for i in range(top, bottom):
                k = i - n * depth
                for j in range(width):
                    packs[n, p, k, j] = 0
                for j in range(ones):
                    packs[n, p, k, j] = (H[i, p * width + j] - centre[p * width + j]) * roots[i]
                for j in range(max(0, ones), min(width, ones + 1 + m)):
                    packs[n, p, k, j] = roots[i] if j == ones else Y[i, j - ones - 1] * roots[i]


@jitable
def multiply_packs(
    packs: Array, total_depth: int, top: int, left: int, side: int, gram: Array
) -> None:
    """Add to a square of `side` panels by `side`, or to its part that is not below the diagonal."""
    width = PANEL_BYTES // itemsize(packs)
    (height, stride), n_panels, size = gram.shape, packs.shape[1], packs.shape[2] * width
    for n in range(ceil_div(total_depth, DEPTH)):
        depth = min(DEPTH, total_depth - n * DEPTH)
        for q in range(top, top + side):
            for p in range(max(left, q), min(left + side, n_panels)):
                for i in range(q * width, min((q + 1) * width, height), ROWS):
                    a = packs, (n * n_panels + q) * size + i - q * width
                    b, c = (packs, (n * n_panels + p) * size), (gram, i * stride + p * width)
                    multiply_tile(a, 1, width, b, depth, c, stride, True)


_pack = kernel(lambda f: (reads(f, 2), reads(f, 1), reads(F64, 2), reads(f, 1), writes(f, 4)))(
    pack_rows
)
_multiply = kernel(lambda f: (reads(f, 4), *[INDEX] * 4, writes(F64, 2)), F64, F32, PAIRS)(
    multiply_packs
)


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type to compute H in, for products in `dtype`."""
    return F32 if dtype == I16 else dtype


class Gram:
    """`matrix` is [H, 1]ᵀ [H, 1, Y], padded to whole tiles. Only its upper triangle gets filled.

    Products are taken in `dtype`. For int16, `steps` are the coarsest that each column has had.
    """

    def __init__(self, L: int, m: int, dtype: np.dtype[Any]) -> None:
        width, self.dtype = panel_width(float_type(dtype).itemsize), dtype
        self.matrix = aligned_zeros((round_up(L + 1, ROWS), round_up(L + 1 + m, width)), F64)
        self.steps = np.zeros(self.matrix.shape[1], F32)

    def absorb(self, other: "Gram") -> None:
        self.matrix += other.matrix
        np.maximum(self.steps, other.steps, out=self.steps)

    def add(
        self,
        hidden: Callable[[slice, Array], Array],
        centre: Array,
        Y: Array,
        roots: Array,
        seed: int,
        n_threads: int,
    ) -> None:
        """Add the products of `roots * [H - centre, 1, Y]`, where `hidden(span, out)` is H[span].

        Threads own different squares of the matrix, so the result does not depend on their number.
        """
        N, width, rounded = len(Y), panel_width(centre.itemsize), self.dtype == I16
        n_panels, kind = self.matrix.shape[1] // width, PAIRS if rounded else centre.dtype
        paired = 2 if rounded else 1  # rows in one element of a panel
        size = DEPTH * paired
        # A batch is made and packed in one task. A stretch of them is then multiplied.
        batch = max(1, _BATCH_BYTES // (size * n_panels * PANEL_BYTES)) * size
        in_cache = n_threads == 1 and n_panels <= _MOST_GROUPS * _GROUP
        stretch = batch if in_cache else round_up(stretch_rows(len(centre), self.dtype), batch)
        shape = ceil_div(min(N, stretch), size), n_panels, DEPTH + rounded, width  # and steps
        packs, squares = aligned_empty(shape, kind), _squares(n_panels, n_threads)

        scratch = threading.local()  # kept, as some allocators map fresh pages for each array

        def pack(start: int) -> Array:
            span, n_rows = slice(start, start + batch), min(batch, N - start)
            if not vars(scratch):
                scratch.H = np.empty((min(batch, N), len(centre)), centre.dtype)
                scratch.floats = rounded and aligned_empty(
                    (batch // size, n_panels, size, width), F32
                )
            H, own = hidden(span, scratch.H[:n_rows]), packs[start % stretch // size :]
            _pack[centre.dtype](H, centre, Y[span], roots[span], scratch.floats if rounded else own)
            return round_packs(scratch.floats, n_rows, seed + start, own) if rounded else self.steps

        def multiply(n_rows: int, square: tuple[int, int, int]) -> None:
            _multiply[kind](packs, ceil_div(n_rows, paired), *square, self.matrix)

        for top in range(0, N, stretch):
            steps = run_all(pack, range(top, min(N, top + stretch), batch), n_threads)
            run_all(partial(multiply, min(stretch, N - top)), squares, n_threads)
            if rounded:
                self.steps = np.maximum.reduce([self.steps, *steps])


def stretch_rows(L: int, dtype: np.dtype[Any]) -> int:
    """Rows that threads share out between two waits for each other."""
    return max(4, min(128, _STRETCH_BYTES // (L * dtype.itemsize * 2 * DEPTH))) * 2 * DEPTH


def _squares(n_panels: int, n_threads: int) -> list[tuple[int, int, int]]:
    """The top, left and side of each task: small enough to go round, and the largest first."""
    side = max(1, min(_GROUP, int(n_panels / (8 * n_threads) ** 0.5)))
    if n_threads == 1:
        side = n_panels if n_panels <= _MOST_GROUPS * _GROUP else _GROUP
    corners = range(0, n_panels, side)
    above = [(top, left, side) for left in corners for top in range(0, left, side)]
    return above + [(corner, corner, side) for corner in corners]
