"""Float32 panels rounded to int16, whose products are up to twice as fast.

Each column of a panel gets a step of its own: the finest at which its norm keeps sums of products
within int32. Values round up or down at random, in proportion, so the errors have no bias and are
independent even where rows repeat.
"""

import functools
from typing import Any

import numpy as np

from .compiling import F32, INDEX, Array, kernel, reads, writes
from .host import TILE, aligned_empty, panel_width
from .packing import fill_pack, row_types
from .sizes import ceil_div
from .vector import Builder, Pointer, Register, Vector, emitted, loop

PAIRS = np.dtype(np.int32)  # two rows' values, side by side
NOISE = 6**-0.5  # the deviation of a rounding error, in steps
MOST_NORM, _MOST_VALUE = 46_000.0, 32_000.0  # √2³¹ and 2¹⁵, less room for rounding
_WIDTH, _DITHER_BITS = panel_width(4), 12
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64


@functools.cache
def _dither() -> Array:
    """Evenly spread over (-½, ½) in random order, and repeated so that a run can start anywhere."""
    n = 2**_DITHER_BITS
    return np.resize((np.random.default_rng(0).permutation(n) + 0.5) / n - 0.5, 2 * n).astype(F32)


@emitted
def _round_panel(
    builder: Builder,
    floats: Pointer,
    depth: Any,
    dither: Pointer,
    seed: Any,
    pairs: Pointer,
    steps: Pointer,
) -> None:
    """`2 * depth` rows of floats into `depth` rows of pairs and a row of steps."""
    columns, integer = range(0, _WIDTH, floats.lanes), depth.type
    size = builder.mul(depth, integer(_WIDTH))

    def vectors(row: Pointer) -> list[Vector]:
        return [(row + j).load() for j in columns]

    largest, squares = ([Register(floats) for _ in range(TILE.vectors)] for _ in range(2))
    with loop(builder, builder.add(size, size), _WIDTH) as k:
        for register, x in zip(largest, vectors(floats + k), strict=True):
            register.set(abs(x).at_least(register.get()))
    units = [register.get().at_least(1e-30) for register in largest]  # so no square underflows
    inverses = [1 / unit for unit in units]
    with loop(builder, builder.add(size, size), _WIDTH) as k:
        for register, x, inverse in zip(squares, vectors(floats + k), inverses, strict=True):
            register.add_product(x * inverse, x * inverse)

    factors = []
    for j, unit, register in zip(columns, units, squares, strict=True):
        norm = register.get().call("sqrt")
        # The sum with 0 keeps a NaN, which comparisons would drop.
        step = unit * ((norm / MOST_NORM).at_least(1 / _MOST_VALUE) + norm * 0)
        (pairs + size + j).store(step)
        (steps + j).store(step.at_least((steps + j).load()))
        factors.append(1 / step)

    with loop(builder, size, _WIDTH) as k:
        bits = builder.mul(builder.add(seed, k), integer(_GOLDEN))
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, integer(32))), integer(_GOLDEN))
        noise = dither + builder.lshr(bits, integer(64 - _DITHER_BITS))
        for j, factor in zip(columns, factors, strict=True):
            even, odd = (
                (floats + k + k + i).load().fma(factor, (noise + i).load()) for i in (j, j + _WIDTH)
            )
            (pairs + k + j).store(even.paired(odd))


@kernel(
    lambda f: (*row_types(f), writes(f, 4), reads(f, 1), INDEX, writes(PAIRS, 4), writes(f, 1)), F32
)
def _pack_rounded(
    H: Array,
    centre: Array,
    Y: Array,
    roots: Array,
    floats: Array,
    dither: Array,
    seed: int,
    pairs: Array,
    steps: Array,
) -> None:
    """As `pack_rows`, by way of one pack of `floats`. `steps` keeps each column's coarsest."""
    _, n_panels, size, _ = floats.shape
    for n in range(ceil_div(len(H), size)):
        fill_pack(H, centre, Y, roots, n * size, floats, 0)
        height = min(size, len(H) - n * size)
        for p in range(n_panels):
            for j in range(_WIDTH * (height % 2)):
                floats[0, p, height, j] = 0
            start = (n * n_panels + p) * _WIDTH
            source, target = (floats, p * _WIDTH * size), (pairs, start * pairs.shape[2])
            own_seed = seed * n_panels * _WIDTH + start * size
            _round_panel(
                source, (height + 1) // 2, (dither, 0), own_seed, target, (steps, p * _WIDTH)
            )


class Rounder:
    """One thread's packer, for packs of `size` rows. `steps` are the coarsest that it has used."""

    def __init__(self, n_panels: int, size: int) -> None:
        self._floats = aligned_empty((1, n_panels, size, _WIDTH), F32)
        self.steps = np.zeros(n_panels * _WIDTH, F32)

    def pack(self, rows: tuple[Array, ...], seed: int, pairs: Array) -> None:
        _pack_rounded[F32](*rows, self._floats, _dither(), seed, pairs, self.steps)
