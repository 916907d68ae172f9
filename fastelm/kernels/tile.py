"""The micro-kernel under the projection, the read-out and the Gram matrix.

Contract: with R = `TILE.rows` and P the panel width, for i < R and j < min(columns, P),

    c[i * c_row + j]  (= or +=)  sum over k < depth of  a[i * a_row + k * a_step] * b[k * P + j]

The sum runs in order of k, in the type of a and b; c may be wider. All R rows and whole slices of
columns are read and written, so callers pad. Meanwhile `ahead[k * ahead_step]` is fetched into L2,
so that tiles can share out the wait for the next panel. A step of 0 fetches next to nothing.

Where a and b are int32, an element is a pair of int16, and both products count. The elements at
k = depth are then float32 steps, by which row i and column j of the sums are multiplied.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .host import LINE_BYTES, TILE, aligned_empty, panel_width, slice_width
from .vector import Builder, Pointer, Register, Vector, emitted, loop

ROWS = TILE.rows
PANEL_BYTES = panel_width(1)
_DOT_VECTORS = 4
DOT_PADDING = TILE.vector_bytes // 4 * _DOT_VECTORS


@emitted
def multiply_tile(
    builder: Builder,
    a: Pointer,
    a_row: Any,
    a_step: Any,
    b: Pointer,
    depth: Any,
    c: Pointer,
    c_row: Any,
    columns: Any,
    accumulate: Any,
    ahead: Pointer,
    ahead_step: Any,
) -> None:
    lanes, width, integer = b.lanes, panel_width(b.itemsize), depth.type
    a_rows = [a + builder.mul(a_row, integer(i)) for i in range(ROWS)]
    c_rows = [c + builder.mul(c_row, integer(i)) for i in range(ROWS)]

    def result(total: Vector, i: int, j: int) -> Vector:
        if b.holds_pairs:
            row_step = (a_rows[i] + builder.mul(depth, a_step)).as_float32().broadcast()
            steps = (b + builder.mul(depth, integer(width)) + j).as_float32().load()
            total = total.to_float32() * row_step * steps
        return total.converted(c.element)

    def multiply(n_columns: int) -> None:
        offsets = range(0, n_columns, lanes)
        sums = {(i, j): Register(b) for i in range(ROWS) for j in offsets}
        with builder.if_then(accumulate):
            for row, j in itertools.product(c_rows, range(0, n_columns, LINE_BYTES // c.itemsize)):
                (row + j).prefetch(level=1)

        with loop(builder, depth) as k:
            (ahead + builder.mul(k, ahead_step)).prefetch(level=2)
            b_row = b + builder.mul(k, integer(width))
            right = {j: (b_row + j).load() for j in offsets}
            for i, row in enumerate(a_rows):
                left = (row + builder.mul(k, a_step)).broadcast()
                if b.holds_pairs and TILE.vector_bytes == 32 and n_columns == width:
                    # AVX2 needs a register for the product, so one operand must come from memory.
                    builder.fence("seq_cst", "singlethread")  # keeps LLVM from sharing the loads
                    right[offsets[-1]] = (b_row + offsets[-1]).load()
                for j in offsets:
                    sums[i, j].add_product(left, right[j])

        with builder.if_else(accumulate) as (add, overwrite):
            for branch in add, overwrite:
                with branch:
                    for (i, j), register in sums.items():
                        place, total = c_rows[i] + j, result(register.get(), i, j)
                        place.store(place.load(lanes) + total if branch is add else total)

    def narrowest(n_columns: int) -> None:
        if n_columns == width:
            return multiply(width)
        with builder.if_else(builder.icmp_signed("<=", columns, integer(n_columns))) as (yes, no):
            with yes:
                multiply(n_columns)
            with no:
                narrowest(n_columns + slice_width(b.itemsize))

    narrowest(slice_width(b.itemsize))


@emitted
def dot(builder: Builder, left: Pointer, right: Pointer, count: Any) -> Any:
    """For results too narrow to fill a tile. `count` is a multiple of `DOT_PADDING`."""
    sums = [Register(left) for _ in range(_DOT_VECTORS)]
    with loop(builder, count, left.lanes * _DOT_VECTORS) as i:
        for j, register in enumerate(sums):
            offset = j * left.lanes
            register.add_product((left + i + offset).load(), (right + i + offset).load())
    return sum((register.get() for register in sums[1:]), sums[0].get()).total()


def to_panels(matrix: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The b operand: `panels[p, k, j] = matrix[k, p * P + j]`, padded with zeros."""
    width = panel_width(np.dtype(dtype).itemsize)
    depth, columns = matrix.shape
    whole, rest = divmod(columns, width)
    panels = aligned_empty((whole + (rest > 0), depth, width), dtype)
    panels[:whole] = matrix[:, : whole * width].reshape(depth, whole, width).swapaxes(0, 1)
    panels[whole:, :, :rest] = matrix[:, whole * width :]
    panels[whole:, :, rest:] = 0
    return panels
