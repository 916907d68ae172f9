"""One pass over X before the layer exists: column statistics and a hash of each row."""

from typing import Any

from numpy.typing import NDArray

from .compiling import F64, kernel, reads, writes

Array = NDArray[Any]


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
