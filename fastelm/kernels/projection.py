"""The fused kernel: scale, project, add the bias and activate while the rows are in cache.

A layer arrives as three arrays:

    scaling   6 x d float64: shift, scale, the lowest and highest scaled value, an origin, and the
              largest magnitude that is accepted after clipping
    panels    `to_panels` of W, with b as row d and, for distance neurons, one for |x - origin|²
    segments  G x 2 int64: where each run of neurons ends, and the address of its activation's loop
"""

from typing import Any

import numpy as np

from .activations import LOOPS, OVERREAD
from .compiling import F64, Array, jitable, kernel, reads, writes
from .host import CACHE_BYTES
from .sizes import ceil_div, round_up
from .tile import PANEL_BYTES, ROWS, dot, multiply_tile, to_panels
from .vector import Builder, Pointer, Register, call_address, emitted, itemsize, over_vectors

_LARGEST_F32, _LARGEST_F64 = (float(np.finfo(kind).max) for kind in (np.float32, np.float64))
_BATCH = 96  # rows that share one trip of W through the cache
_STRIP_BYTES = 16 * 1024  # pre-activations wait in L1
_MOST_DEPTH = CACHE_BYTES // PANEL_BYTES
MOST_DOTS = 3  # beyond this many targets a whole tile is cheaper than a dot product for each


@emitted
def _scale_row(builder: Builder, x: Pointer, scaling: Pointer, d: Any, out: Pointer) -> Any:
    """Returns how far the values exceed those accepted: 0, more, or NaN if one is not finite."""
    excess = Register(x)

    def scale(j: Any, mask: Any) -> None:
        places = [x + j] + [scaling + builder.mul(d, d.type(row)) + j for row in (0, 1, 2, 3, 5)]
        value, shift, scale, low, high, most = (place.load_where(mask, 1.0) for place in places)
        # In float64, or a timestamp would lose its digits before the shift removes them.
        value = (value - shift) / scale
        clipped = value.at_least(low).at_most(high)
        excess.set(value.fma(0, (abs(clipped) - most).at_least(0)) + excess.get())
        (out + j).store_where(mask, clipped.converted(out.element))

    over_vectors(builder, d, x.lanes, scale)
    return excess.get().total()


@jitable
def _scale(X: Array, first: int, count: int, scaling: Array, scaled: Array) -> bool:
    """Fill `scaled` with rows [x, 1, |x - origin|²]. False if a value is not finite or accepted."""
    d, depth, excess = X.shape[1], scaled.shape[1], 0.0
    largest = _LARGEST_F32 if itemsize(scaled) == 4 else _LARGEST_F64
    for i in range(count):
        excess += _scale_row((X, (first + i) * d), (scaling, 0), d, (scaled, i * depth))
        scaled[i, d] = 1
        if depth > d + 1:
            square = 0.0
            for j in range(d):
                square += (scaled[i, j] - scaling[4, j]) * (scaled[i, j] - scaling[4, j])
            scaled[i, d + 1] = square if square < largest else largest
    for i in range(count, round_up(count, ROWS)):  # the last tile's padding
        for j in range(depth):
            scaled[i, j] = 0
    return excess == 0


@jitable
def _activate(
    strip: Array, place: int, n_rows: int, segments: Array, H: Array, top: int, left: int
) -> None:
    """Rows of `strip`, from `place` on, into H with their corner at `top` and `left`."""
    start, stride = left, strip.shape[1]
    for segment in range(len(segments)):
        stop = min(segments[segment, 0], left + stride - OVERREAD)
        for row in range(n_rows if stop > start else 0):
            z, out = (place + row) * stride + start - left, (top + row) * H.shape[1] + start
            call_address((strip, z), (H, out), stop - start, segments[segment, 1])
        start = max(start, stop)


@jitable
def _project(
    X: Array, first: int, count: int, scaling: Array, panels: Array, segments: Array, H: Array
) -> bool:
    """`H[:count, :L]` for the rows `X[first:first + count]`."""
    n_panels, depth = panels.shape[0], panels.shape[1]
    width = PANEL_BYTES // itemsize(panels)
    step = min(depth, _MOST_DEPTH)
    fitting = min(CACHE_BYTES // (step * PANEL_BYTES), _STRIP_BYTES // (ROWS * PANEL_BYTES))
    group = max(1, fitting // 4 * 4 if fitting > 4 else fitting)  # fours fill whole vectors
    stride = group * width + OVERREAD
    scaled = np.empty((min(_BATCH, round_up(count, ROWS)), depth), panels.dtype)
    # Where W is taken in several steps, every row's sums must wait for the last.
    strip = np.empty((ROWS if step == depth else len(scaled), stride), panels.dtype)
    finite = True
    for top in range(0, count, _BATCH):
        height = min(_BATCH, count - top)
        finite &= _scale(X, first + top, height, scaling, scaled)
        for left in range(0, n_panels, group):
            for k in range(0, depth, step):
                size = min(step, depth - k)
                # These tiles each fetch `share` elements a step of the part of W that comes next.
                ahead = (left * depth + k + size + (group - 1) * depth) % (n_panels * depth) * width
                share = ceil_div(width, ceil_div(height, ROWS))
                for i in range(0, height, ROWS):
                    place = i % len(strip)
                    for p in range(left, min(left + group, n_panels)):
                        a, b = (scaled, i * depth + k), (panels, (p * depth + k) * width)
                        c = (strip, place * stride + (p - left) * width)
                        columns, soon = segments[-1, 0] - p * width, (panels, ahead)
                        multiply_tile(a, depth, 1, b, size, c, stride, columns, k > 0, soon, share)
                        ahead += share * size
                    if k + step >= depth:
                        n_rows = min(ROWS, height - i)
                        _activate(strip, place, n_rows, segments, H, top + i, left * width)
    return finite


@kernel(lambda f: (reads(F64, 2), reads(F64, 2), reads(f, 3), reads("i8", 2), writes(f, 2)))
def project(X: Array, scaling: Array, panels: Array, segments: Array, H: Array) -> bool:
    """Fill H. False if X, scaled, is not finite."""
    first = len(X) - len(X)  # a literal 0 would have Numba compile `_project` a second time
    return _project(X, first, len(X), scaling, panels, segments, H)


class PlainProduct:
    """`A @ B` in float64. Unlike BLAS's, each entry's bits depend only on its row and column."""

    def __init__(self, B: Array) -> None:
        d, self.width = B.shape
        scaling = np.repeat([[0.0], [1.0], [-np.inf], [np.inf], [0.0], [np.inf]], d, axis=1)
        segments = np.array([[self.width, LOOPS["linear"][F64].address]])
        self._arguments = scaling, to_panels(np.vstack([B, np.zeros(self.width)]), F64), segments

    def __call__(self, A: Array) -> Array:
        product = np.empty((len(A), self.width))
        project[F64](A, *self._arguments, product)
        return product


@emitted
def _add(builder: Builder, out: Pointer, narrow: Pointer, offsets: Pointer, count: Any) -> None:
    def add(j: Any, mask: Any) -> None:
        values = (narrow + j).load_where(mask, lanes=out.lanes).converted(out.element)
        (out + j).store_where(mask, values + (offsets + j).load_where(mask))

    over_vectors(builder, count, out.lanes, add)


@jitable
def predict_into(
    X: Array,
    scaling: Array,
    panels: Array,
    segments: Array,
    coef: Array,
    intercept: Array,
    out: Array,
) -> bool:
    """`out = H @ coef + intercept`, with only a batch of H in existence at a time.

    `coef` has zero rows up to a multiple of `DOT_PADDING`. It comes as m x L x 1 for up to
    `MOST_DOTS` targets, else as panels. False if X, scaled, is not finite.
    """
    n, m, L = len(X), len(intercept), coef.shape[1]
    width = PANEL_BYTES // itemsize(coef)
    H = np.empty((min(_BATCH, n if m <= MOST_DOTS else round_up(n, ROWS)), L), coef.dtype)
    for i in range(len(H)):  # padding; `np.zeros` would take longer to compile than all of this
        for j in range(segments[-1, 0] if i < n else 0, L):
            H[i, j] = 0
    tile = np.empty((ROWS, width), coef.dtype)
    finite = True
    for top in range(0, n, _BATCH):
        height = min(_BATCH, n - top)
        finite &= _project(X, top, height, scaling, panels, segments, H)
        if m <= MOST_DOTS:
            for i in range(height):
                for j in range(m):
                    out[top + i, j] = dot((H, i * L), (coef, j * L), L) + intercept[j]
            continue
        for left in range(0, m, width):
            for i in range(0, height, ROWS):
                a, b = (H, i * L), (coef, left * L)
                multiply_tile(a, L, 1, b, L, (tile, 0), width, m - left, False, b, 0)
                for row in range(min(ROWS, height - i)):
                    target = out, (top + i + row) * m + left
                    _add(target, (tile, row * width), (intercept, left), min(width, m - left))
    return finite


predict = kernel(
    lambda f: (
        *(reads(F64, 2), reads(F64, 2), reads(f, 3), reads("i8", 2)),
        *(reads(f, 3), reads(F64, 1), writes(F64, 2)),
    )
)(predict_into)
