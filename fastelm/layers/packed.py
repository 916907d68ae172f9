"""A layer's groups in the form that the projection kernel takes, for this process and one dtype."""

from typing import Any

import numpy as np

from ..caching import cached_property
from ..inputs.checks import Array
from ..inputs.table import Matrix
from ..kernels import projection
from ..kernels.activations import LOOPS, OVERREAD
from ..kernels.custom import call_loop, compiled_loop, in_python
from ..kernels.tile import to_panels
from .neurons import Distance, Group


class Overflow(ValueError):
    """A value does not fit the type that it is computed in."""


def origin_of(groups: tuple[Group, ...]) -> Array | None:
    """A centre. Distances are expanded about it, so that a large offset costs few digits."""
    return next((group.weights[:, 0] for group in groups if isinstance(group, Distance)), None)


def term_matrix(groups: tuple[Group, ...], d: int) -> Array:
    """W over b, and over the factors of `|x - origin|²` if there are distance neurons."""
    origin = origin_of(groups)
    matrix, start = np.empty((d + 2, sum(group.size for group in groups))), 0
    for group in groups:
        span = slice(start, start := start + group.size)
        terms = group.terms(np.zeros(d) if origin is None else origin)
        matrix[:d, span], matrix[d, span], matrix[d + 1, span] = terms
    return matrix[:-1] if origin is None else matrix


class Packed:
    def __init__(
        self,
        groups: tuple[Group, ...],
        shift: Array,
        scale: Array,
        limits: Array | None,
        dtype: np.dtype[Any],
    ) -> None:
        self.d, self.dtype, origin = len(shift), dtype, origin_of(groups)
        self.matrix, self.scaling = term_matrix(groups, self.d), np.empty((6, self.d))
        self.scaling[0], self.scaling[1] = shift, scale
        self.scaling[2:4] = ((-np.inf,), (np.inf,)) if limits is None else limits
        self.scaling[4] = 0 if origin is None else origin
        self.scaling[5] = np.finfo(dtype).max
        self.loops = {  # held, so that their addresses stay valid
            g: LOOPS[g][dtype] if isinstance(g, str) else compiled_loop(g, dtype)
            for g in {group.activation for group in groups}
        }
        self.spans, start = [], 0
        for group in groups:
            self.spans.append((slice(start, start := start + group.size), group.activation))
        self.uncompiled = [(span, g) for span, g in self.spans if self.loops[g] is None]
        segments = [
            (s.stop, (self.loops[g] or LOOPS["linear"][dtype]).address) for s, g in self.spans
        ]
        self.arguments = self.scaling, to_panels(self.matrix, dtype), np.array(segments, np.int64)

    def fill(self, X: Array, H: Array, panels: Array | None = None) -> None:
        scaling, own, segments = self.arguments
        if not projection.project[self.dtype](
            X, scaling, own if panels is None else panels, segments, H
        ):
            raise Overflow(f"X has a value so large that, scaled, it overflows {self.dtype}")
        for span, function in self.uncompiled:
            H[:, span] = in_python(function, H[:, span])  # type: ignore[arg-type]

    @cached_property
    def _row_of_zeros(self) -> tuple[Array, Array]:
        """Scaled, and as the neurons' arguments."""
        shift, scale, low, high = self.scaling[:4]
        scaled = (-shift / scale).clip(low, high)
        return scaled, np.einsum("d,dl", scaled, self.matrix[: self.d]) + self.matrix[self.d]

    def fill_sparse(self, X: Matrix, H: Array) -> None:
        """Only stored values move a row away from the row of zeros, so only they cost anything."""
        (shift, scale, low, high, origin), d, j = self.scaling[:5], self.d, X.indices
        (at_zero, arguments_at_zero), change = self._row_of_zeros, X.copy()
        values = ((X.data - shift[j]) / scale[j]).clip(low[j], high[j])
        change.data = values - at_zero[j]
        Z = change @ self.matrix[:d] + arguments_at_zero
        if len(self.matrix) > d + 1:
            change.data *= values + at_zero[j] - 2 * origin[j]
            Z += np.outer(change.sum(axis=1) + np.square(at_zero - origin).sum(), self.matrix[-1])
        if not np.isfinite(Z).all():
            raise Overflow("X has a value so large that, scaled, it overflows")
        for span, activation in self.spans:
            if (loop := self.loops[activation]) is None:
                H[:, span] = in_python(activation, Z[:, span])  # type: ignore[arg-type]
            else:
                padded = np.zeros(Z[:, span].size + OVERREAD, self.dtype)
                padded[:-OVERREAD] = Z[:, span].ravel()
                call_loop(loop, padded, padded[:-OVERREAD])
                H[:, span] = padded[:-OVERREAD].reshape(len(H), -1)

    def gradients(self, X: Array, scaled: Array, coef: Array) -> Array:
        """For each row, the gradient of `H @ coef[row]` with respect to the scaled inputs.

        A wide central difference gives every activation a slope, even a step.
        """
        d, panels = self.d, self.arguments[1]
        moved, sides = panels.copy(), np.empty((2, *coef.shape), self.dtype)
        for side, step in zip(sides, (0.25, -0.25), strict=True):
            moved[:, d] = panels[:, d] + step
            self.fill(X, side, moved)
        terms = (2 * (sides[0] - sides[1]) * coef).astype(self.dtype) @ self.matrix.T.astype(
            self.dtype
        )
        return terms[:, :d] + 2 * terms[:, d + 1 :].sum(axis=1)[:, None] * (
            scaled - self.scaling[4]
        )
