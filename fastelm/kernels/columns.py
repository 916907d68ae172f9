"""One pass over X before the layer exists: column statistics and a hash of each row."""

from typing import Any

import numpy as np

from .compiling import F64, Array, jitable, kernel, reads, writes


@kernel(lambda _: (reads(F64, 2), reads(F64, 1), writes(F64, 2)))
def summarise(X: Array, weights: Array, out: Array) -> None:
    """Rows of `out`: minimum, maximum, and the weighted sums of `X - X[0]` and of its square."""
    for j in range(X.shape[1]):
        out[0, j] = out[1, j] = X[0, j]
        out[2, j] = out[3, j] = 0.0
    for i in range(len(X)):
        weight = weights[i]
        for j in range(X.shape[1]):
            out[0, j] = X[i, j] if X[i, j] < out[0, j] else out[0, j]
        for j in range(X.shape[1]):
            out[1, j] = X[i, j] if X[i, j] > out[1, j] else out[1, j]
        for j in range(X.shape[1]):
            offset = X[i, j] - X[0, j]
            out[2, j] += weight * offset
            out[3, j] += weight * offset * offset


@jitable
def _mix(bits: Any) -> Any:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jitable
def _terms(bits: Any, column: Any) -> tuple[Any, Any]:
    """What one value adds to the upper and the lower half of its row's key."""
    one, dropped = np.uint64(1), np.uint64(29)
    salt = (np.uint64(column) + one) * np.uint64(0x9E3779B97F4A7C15)
    rounded = (bits + np.uint64(0x0FFFFFFF) + (bits >> dropped & one)) >> dropped
    mask = np.uint64(0) - np.uint64(bits << one != 0)
    term = _mix(rounded + salt)
    return term & mask, (term | one) * (bits ^ bits >> np.uint64(32)) & mask


@kernel(lambda _: (reads("u8", 1), reads("i8", 1), reads("i8", 1), writes("u8", 1)))
def hash_rows(values: Array, starts: Array, columns: Array, keys: Array) -> None:
    """A key for each row of float64 bit patterns in CSR form. Dense rows share one `columns`.

    Zeros add nothing, so sparse and dense rows agree. The upper half of a key sees only float32's
    digits, so keys sort alike whether or not the rows were rounded to float32.
    """
    one, half, is_shared = np.uint64(1), np.uint64(32), len(columns) < len(values)
    for i in range(len(keys)):
        coarse = fine = np.uint64(0)
        # Unsigned indices need no test for wrapping round, which lets the loop vectorise.
        start, first_column = np.uint64(starts[i]), np.uint64(0 if is_shared else starts[i])
        for k in range(np.uint64(starts[i + 1] - starts[i])):
            upper, lower = _terms(values[start + k], columns[first_column + k])
            coarse += upper
            fine += lower
        keys[i] = _mix(coarse + one) >> half << half | _mix(fine + one) >> half
