"""Sums of products of the columns [H, 1, Y], on the register tile.

Rows are centred, weighted and packed into panels `DEPTH` at a time, or twice as many if they are
then rounded to int16. Each pack is summed in its own type and added to a float64 total, so
rounding does not grow with the rows.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .compiling import F32, F64, I16, INDEX, Array, jitable, kernel, reads, writes
from .host import CACHE_BYTES, aligned_empty, aligned_zeros, panel_width, slice_width
from .packing import pack
from .rounding import PAIRS, Rounder
from .sizes import ceil_div, round_up
from .threads import run_all
from .tile import PANEL_BYTES, ROWS, multiply_tile
from .vector import itemsize

DEPTH = 128  # so that a panel stays in L1
_GROUP = max(1, CACHE_BYTES // (DEPTH * PANEL_BYTES))  # panels that stay in L2 together
_PACKS_AT_ONCE = 3  # share one trip of the matrix through the cache
_STRIP = max(1, _GROUP // _PACKS_AT_ONCE)
_MOST_CACHED = 2 * _GROUP  # panels of a matrix that stays in cache while one thread adds to it
_BATCH_BYTES, _STRETCH_BYTES = 5 * CACHE_BYTES, 24 * 2**20
_SLICE_BYTES = slice_width(1)


@jitable
def multiply_packs(
    packs: Array, total_depth: int, top: int, bottom: int, left: int, right: int, gram: Array
) -> None:
    """Add to a strip of the matrix, given in panels, or to its part that is not below the diagonal.

    Its columns' panels stay in L2. Its rows' stream past, each fetched during the one before.
    """
    width, thin = PANEL_BYTES // itemsize(packs), _SLICE_BYTES // itemsize(packs)
    (height, stride), n_panels, size = gram.shape, packs.shape[1], packs.shape[2] * width
    bottom = min(bottom, right, ceil_div(height, width))
    n_packs = ceil_div(total_depth, DEPTH)
    for first in range(0, n_packs, _PACKS_AT_ONCE):
        for q in range(top, bottom):
            # This row's tiles each fetch `share` elements a step of the next row's panel.
            following = q + 1 if q + 1 < bottom else _PACKS_AT_ONCE * n_panels + top
            share = ceil_div(ROWS, right - max(left, q))
            for n in range(first, min(first + _PACKS_AT_ONCE, n_packs)):
                depth = min(DEPTH, total_depth - n * DEPTH)
                ahead = (n * n_panels + following) * size
                for p in range(max(left, q), right):
                    for i in range(q * width, min((q + 1) * width, height), ROWS):
                        j = max(p * width, i - i % thin)
                        a = packs, (n * n_panels + q) * size + i - q * width
                        b = packs, (n * n_panels + p) * size + j - p * width
                        c, columns = (gram, i * stride + j), min((p + 1) * width, stride) - j
                        soon = packs, ahead
                        multiply_tile(a, 1, width, b, depth, c, stride, columns, True, soon, share)
                        ahead += share * DEPTH


_multiply = kernel(lambda f: (reads(f, 4), *[INDEX] * 5, writes(F64, 2)), F64, F32, PAIRS)(
    multiply_packs
)


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type to compute H in, for products in `dtype`."""
    return F32 if dtype == I16 else dtype


class Gram:
    """`matrix` is [H, 1]ᵀ [H, 1, Y], padded to whole tiles. Only its upper triangle has meaning.

    Products are taken in `dtype`. For int16, `steps` are the coarsest that each column has had.
    """

    def __init__(self, L: int, m: int, dtype: np.dtype[Any]) -> None:
        size, self.dtype = float_type(dtype).itemsize, dtype
        shape = round_up(L + 1, ROWS), round_up(L + 1 + m, slice_width(size))
        self.matrix = aligned_zeros(shape, F64)
        self.steps = np.zeros(round_up(L + 1 + m, panel_width(size)), F32)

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

        Threads own different strips of the matrix, so the result does not depend on their number.
        """
        N, width, rounded = len(Y), panel_width(centre.itemsize), self.dtype == I16
        n_panels, kind = len(self.steps) // width, PAIRS if rounded else centre.dtype
        paired = 2 if rounded else 1  # rows in one element of a panel
        size = DEPTH * paired
        # A batch is made and packed in one task. A stretch of them is then multiplied.
        batch = max(1, _BATCH_BYTES // (size * n_panels * PANEL_BYTES)) * size
        in_cache = n_threads == 1 and n_panels <= _MOST_CACHED
        stretch = batch if in_cache else round_up(stretch_rows(len(centre), self.dtype), batch)
        shape = ceil_div(min(N, stretch), size), n_panels, DEPTH + rounded, width  # and steps
        packs, strips = aligned_empty(shape, kind), _strips(n_panels, n_threads)
        # One for each thread, and kept, as some allocators map fresh pages for each array.
        scratch: dict[int, Array] = defaultdict(
            lambda: np.empty((min(batch, N), len(centre)), centre.dtype)
        )
        rounders: dict[int, Rounder] = defaultdict(lambda: Rounder(n_panels, size))

        def pack_batch(start: int) -> None:
            thread, span = threading.get_ident(), slice(start, start + batch)
            rows = hidden(span, scratch[thread][: N - start]), centre, Y[span], roots[span]
            own = packs[start % stretch // size :]
            if rounded:
                rounders[thread].pack(rows, seed + start, own)
            else:
                pack[kind](*rows, own)

        def multiply(n_rows: int, strip: tuple[int, ...]) -> None:
            _multiply[kind](packs, ceil_div(n_rows, paired), *strip, self.matrix)

        for top in range(0, N, stretch):
            run_all(pack_batch, range(top, min(N, top + stretch), batch), n_threads)
            run_all(partial(multiply, min(stretch, N - top)), strips, n_threads)
        for rounder in rounders.values():
            np.maximum(self.steps, rounder.steps, out=self.steps)


def stretch_rows(L: int, dtype: np.dtype[Any]) -> int:
    """Rows that threads share out between two waits for each other."""
    return max(4, min(128, _STRETCH_BYTES // (L * dtype.itemsize * 2 * DEPTH))) * 2 * DEPTH


def _strips(n_panels: int, n_threads: int) -> list[tuple[int, ...]]:
    """The top, bottom, left and right of each task: small enough to go round, the tall first."""
    side = max(1, min(_STRIP, n_panels // (3 * n_threads)))
    height = ceil_div(n_panels**2, 3 * n_threads * side)
    if n_threads == 1:
        side, height = n_panels if n_panels <= _MOST_CACHED else _STRIP, n_panels
    return [
        (top, top + height, max(0, right - side), right)
        for top in range(0, n_panels, height)
        for right in range(n_panels, top, -side)
    ]
