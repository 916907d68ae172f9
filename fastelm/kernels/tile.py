"""The micro-kernel under the projection, the read-out and the Gram matrix.

Contract: with R = `TILE.rows` and P the panel width, for i < R and j < P,

    c[i * c_row + j]  (= or +=)  sum over k < depth of  a[i * a_row + k * a_step] * b[k * P + j]

The sum runs in order of k, in the type of a and b; c may be wider. The whole tile is always read
and written, so callers pad.

Where a and b are int32, an element is a pair of int16, and both products count. The elements at
k = depth are then float32 steps, by which row i and column j of the sums are multiplied.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .host import LINE_BYTES, TILE, aligned_empty, panel_width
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
    accumulate: Any,
) -> None:
    lanes, width = b.lanes, b.lanes * TILE.vectors
    a_rows = [a + builder.mul(a_row, a_row.type(i)) for i in range(ROWS)]
    c_rows = [c + builder.mul(c_row, c_row.type(i)) for i in range(ROWS)]
    sums = [[Register(b) for _ in range(TILE.vectors)] for _ in range(ROWS)]

    with builder.if_then(accumulate):
        for row in c_rows:
            for column in (*range(0, width, LINE_BYTES // c.itemsize), width - 1):
                (row + column).prefetch()

    with loop(builder, depth) as k:
        b_row = b + builder.mul(k, k.type(width))
        right = [(b_row + j * lanes).load() for j in range(TILE.vectors)]
        for row, registers in zip(a_rows, sums, strict=True):
            left = (row + builder.mul(k, a_step)).broadcast()
            if b.holds_pairs and TILE.vector_bytes == 32:
                # AVX2 needs a register for the product, so one operand must come from memory.
                builder.fence("seq_cst", "singlethread")  # keeps LLVM from sharing the loads
                right[-1] = (b_row + (width - lanes)).load()
            for register, vector in zip(registers, right, strict=True):
                register.add_product(left, vector)

    def result(i: int, j: int) -> Vector:
        total = sums[i][j].get()
        if b.holds_pairs:
            row_step = (a_rows[i] + builder.mul(depth, a_step)).as_float32().broadcast()
            steps = (b + builder.mul(depth, depth.type(width)) + j * lanes).as_float32().load()
            total = total.to_float32() * row_step * steps
        return total.widened(c.element)

    with builder.if_else(accumulate) as (add, overwrite):
        for branch in add, overwrite:
            with branch:
                for i, j in itertools.product(range(ROWS), range(TILE.vectors)):
                    place = c_rows[i] + j * lanes
                    place.store(place.load(lanes) + result(i, j) if branch is add else result(i, j))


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
