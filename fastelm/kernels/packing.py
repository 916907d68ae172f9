"""Rows of [H, 1, Y], centred and weighted, as the panels that the Gram kernel multiplies.

`packs[n, p, k, j]` is row `n * depth + k`, column `p * width + j`.
"""

from typing import Any

from .compiling import F64, Array, jitable, kernel, reads, writes
from .host import panel_width
from .sizes import ceil_div
from .tile import PANEL_BYTES
from .vector import Builder, Pointer, emitted, itemsize, lanes_between, splat

_ROWS_AT_ONCE = 8  # read side by side, so that writes to a panel fill whole cache lines


@emitted
def _pack_run(builder: Builder, h: Pointer, centre: Pointer, root: Any, out: Pointer) -> None:
    roots = splat(builder, root, h.lanes)
    for j in range(0, panel_width(h.itemsize), h.lanes):
        (out + j).store(((h + j).load() - (centre + j).load()) * roots)


@emitted
def _pack_edge(
    builder: Builder,
    h: Pointer,
    centre: Pointer,
    root: Any,
    out: Pointer,
    ones: Any,
    y: Pointer,
    m: Any,
) -> None:
    """A run whose column `ones` is that of the ones, and which begins at the targets' `y`."""
    roots, integer = splat(builder, root, h.lanes), ones.type
    for j in range(0, panel_width(h.itemsize), h.lanes):
        one, first_y = builder.sub(ones, integer(j)), builder.sub(ones, integer(j - 1))
        in_h, is_one, in_y = (
            lanes_between(builder, *bounds, h.lanes)
            for bounds in [(None, one), (one, first_y), (first_y, builder.add(first_y, m))]
        )
        values = (h + j).load_where(in_h) - (centre + j).load_where(in_h)
        values += (y + j).load_where(in_y).converted(h.element)
        (out + j).store(values.where(is_one, 1, values) * roots)


@jitable
def fill_pack(
    H: Array, centre: Array, Y: Array, roots: Array, first: int, packs: Array, n: int
) -> None:
    """`packs[n]`, from the rows that begin at `first`."""
    L, m, n_panels, depth = H.shape[1], Y.shape[1], packs.shape[1], packs.shape[2]
    width, last = PANEL_BYTES // itemsize(packs), min(first + depth, len(H))
    for top in range(first, last, _ROWS_AT_ONCE):
        for p in range(n_panels):
            left = p * width
            for i in range(top, min(top + _ROWS_AT_ONCE, last)):
                h = H, i * L + left
                out = packs, ((n * n_panels + p) * depth + i - first) * width
                if left + width <= L:
                    _pack_run(h, (centre, left), roots[i], out)
                else:
                    y = Y, i * m + left - L - 1
                    _pack_edge(h, (centre, left), roots[i], out, L - left, y, m)


@jitable
def pack_rows(H: Array, centre: Array, Y: Array, roots: Array, packs: Array) -> None:
    for n in range(ceil_div(len(H), packs.shape[2])):
        fill_pack(H, centre, Y, roots, n * packs.shape[2], packs, n)


def row_types(f: Any) -> tuple[Any, ...]:
    return reads(f, 2), reads(f, 1), reads(F64, 2), reads(f, 1)


pack = kernel(lambda f: (*row_types(f), writes(f, 4)))(pack_rows)
