"""Sums of products of the columns [H, 1, Y], on the register tile.

Rows are centred, weighted and packed into panels `DEPTH` at a time. Each pack is summed in its
own type and added to a float64 total, so float32 rounding does not grow with the rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiling import F64, INDEX, kernel, reads, writes
from .host import CACHE_BYTES, TILE, aligned_empty, panel_width
from .threads import run_all
from .tile import PANEL_BYTES, ROWS, multiply_tile
from .vector import Builder, Pointer, emitted, itemsize, splat

Array = NDArray[Any]

DEPTH = 256
_GROUP = max(1, CACHE_BYTES // (DEPTH * PANEL_BYTES))  # panels that stay in L2 together
_PACK_ROWS = 8  # rows read side by side, so that writes to a panel fill whole cache lines


@emitted
def _pack_run(builder: Builder, row: Pointer, centre: Pointer, factor: Any, out: Pointer) -> None:
    factors = splat(builder, factor, row.lanes)
    for j in range(0, row.lanes * TILE.vectors, row.lanes):
        (out + j).store(((row + j).load() - (centre + j).load()) * factors)


@kernel(
    lambda f: (reads(f, 2), reads(f, 1), reads(F64, 2), reads(f, 1), reads("i8", 1), writes(f, 3))
)
def _pack(H: Array, centre: Array, Y: Array, roots: Array, rows: Array, panels: Array) -> None:
    """Panels of `roots * [H - centre, 1, Y]` for up to `DEPTH` chosen rows."""
    L, m = H.shape[1], Y.shape[1]
    width = PANEL_BYTES // itemsize(panels)
    whole = L // width
    for top in range(0, len(rows), _PACK_ROWS):
        for p in range(whole):
            for k in range(top, min(top + _PACK_ROWS, len(rows))):
                source, target = (H, rows[k] * L + p * width), (panels, (p * DEPTH + k) * width)
                _pack_run(source, (centre, p * width), roots[rows[k]], target)
    for k in range(len(rows)):
        i = rows[k]
        for p in range(whole, len(panels)):
            for j in range(width):
                column = p * width + j
                if column < L:
                    value = H[i, column] - centre[column]
                elif column == L:
                    value = 1.0
                else:
                    value = Y[i, column - L - 1] if column <= L + m else 0.0
                panels[p, k, j] = value * roots[i]


@kernel(lambda f: (reads(f, 3), INDEX, INDEX, INDEX, writes(F64, 2)))
def _add_columns(packs: Array, n_rows: int, first: int, last: int, gram: Array) -> None:
    """Add to the columns of panels `first` to `last`, down to the diagonal."""
    width = PANEL_BYTES // itemsize(packs)
    height, stride = gram.shape
    size = DEPTH * width
    for top in range(0, n_rows, DEPTH):
        depth, pack = min(DEPTH, n_rows - top), top * stride
        for q in range(min(last, -(-height // width))):
            for p in range(max(first, q), last):
                for i in range(q * width, min((q + 1) * width, height), ROWS):
                    a, b = (packs, pack + q * size + i - q * width), (packs, pack + p * size)
                    multiply_tile(
                        a, 1, width, b, depth, (gram, i * stride + p * width), stride, True
                    )


def new_gram(L: int, m: int, dtype: np.dtype[Any]) -> Array:
    """Zeros for [H, 1]ᵀ [H, 1, Y], padded to whole tiles. Only the upper triangle gets filled."""
    width = panel_width(dtype.itemsize)
    return np.zeros((-(-(L + 1) // ROWS) * ROWS, -(-(L + 1 + m) // width) * width))


def add_rows(
    gram: Array, H: Array, centre: Array, Y: Array, roots: Array, rows: Array, n_threads: int
) -> None:
    """Add the products of `roots * [H - centre, 1, Y]`, over the chosen `rows`, to `gram`.

    Threads own different columns, so the result does not depend on their number.
    """
    width = panel_width(H.itemsize)
    n_panels = gram.shape[1] // width
    pack, add_columns = _pack[H.dtype], _add_columns[H.dtype]
    # One thread multiplies each pack while it is in cache; several share out a longer stretch.
    stretch = DEPTH if n_threads == 1 and n_panels < 8 * _GROUP else max(1, len(rows))
    packs = aligned_empty((-(-stretch // DEPTH) * n_panels, DEPTH, width), H.dtype)

    def add_stretch(part: Array) -> None:
        def pack_one(k: int) -> None:
            panels = packs[k * n_panels : (k + 1) * n_panels]
            pack(H, centre, Y, roots, part[k * DEPTH : (k + 1) * DEPTH], panels)

        def add_group(last: int) -> None:
            add_columns(packs, len(part), max(0, last - _GROUP), last, gram)

        run_all(pack_one, range(-(-len(part) // DEPTH)), n_threads)
        run_all(add_group, range(n_panels, 0, -_GROUP), n_threads)  # the tallest first

    for top in range(0, len(rows), stretch):
        add_stretch(rows[top : top + stretch])
