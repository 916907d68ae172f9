"""The hidden layer, `H = g(((X - shift) / scale) @ W + b)`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from ..inputs import checks
from ..inputs.arrays import Names, finite_copy, finite_vector
from ..inputs.checks import Array
from ..inputs.outputs import checked_out, fill_rows
from ..inputs.rows import Block, Rows, weight_table
from ..inputs.table import Matrix, dense, features
from ..kernels import projection
from ..kernels.activations import CODES
from ..kernels.compiling import F64
from ..kernels.threads import run_all, thread_count
from ..kernels.tile import to_panels
from ..values import Value
from .drawing import Drawing, DrawingOptions, Survey
from .guide import Guide
from .neurons import BOUNDED, Activation, Group, Link, Projection, check_activation

_ACTIVATION_FLOPS = 30  # an activation takes about as long as this many operations of a product
_TASK_ROWS = 192


class Overflow(ValueError):
    """A scaled input does not fit the type that H is computed in."""


def _checked_scaling(shift: Any, scale: Any, d: int) -> dict[str, Array]:
    shift = finite_vector(0 if shift is None else shift, "shift", d, "column of X")
    scale = finite_vector(1 if scale is None else scale, "scale", d, "column of X")
    if not scale.all():
        raise ValueError(f"scale is 0 for column {np.argmin(scale != 0)}: use 1 for a constant one")
    return {"shift": shift, "scale": scale}


class HiddenLayer(Value):
    """A fixed layer of L neurons on d inputs. It is immutable, and copies what it is given.

    Args:
        weights: W, d x L.
        bias: b, L values.
        activation: sigmoid, tanh, relu, sin, radbas, tribas, hardlim or linear.
        shift, scale: d values each, or one for all. The layer sees `(X - shift) / scale`.
    """

    _fields = ("groups", "shift", "scale", "limits", "columns")
    groups: tuple[Group, ...]
    shift: Array
    scale: Array
    limits: Array | None  # 2 x d: scaled inputs are clipped to these
    columns: Names

    def __init__(
        self,
        weights: Any,
        bias: Any,
        activation: Activation = "sigmoid",
        shift: Any = None,
        scale: Any = None,
    ) -> None:
        weights = finite_copy(weights, "weights")
        if weights.ndim != 2 or weights.size == 0:
            raise ValueError(f"weights must be d x L and not empty; its shape is {weights.shape}")
        d, L = weights.shape
        bias = finite_vector(bias, "bias", L, "column of weights, which is d x L")
        groups = (Projection.of(weights, bias, check_activation(activation)),)
        scaling = _checked_scaling(shift, scale, d)
        self.__setstate__({"groups": groups, "limits": None, "columns": None} | scaling)

    @classmethod
    def identity(cls, d: int, shift: Any = None, scale: Any = None) -> HiddenLayer:
        """The layer whose output is its (scaled) input, for features of your own."""
        d = checks.count(d, "d")
        scaling = _checked_scaling(shift, scale, d)
        return cls._from_fields(
            groups=(Link.of(np.arange(d)),), limits=None, columns=None, **scaling
        )

    @classmethod
    def random(
        cls,
        X: Any,
        n_hidden: int,
        *,
        sample_weight: Any = None,
        n_threads: int | None = None,
        **drawing: Unpack[DrawingOptions],
    ) -> HiddenLayer:
        """Draw `n_hidden` neurons, with the scaling learned from X."""
        table = features(X)
        rows = Rows(table, None, weight_table(sample_weight, table.n_rows))
        rows.require_weight()
        L, recipe = checks.count(n_hidden, "n_hidden"), Drawing(**drawing)
        survey = Survey(rows, recipe, thread_count(n_threads))
        return draw_layer(survey, L, checks.generator(recipe.random_state))

    @property
    def n_inputs(self) -> int:
        return len(self.shift)

    @cached_property
    def n_hidden(self) -> int:
        return sum(group.size for group in self.groups)

    @cached_property
    def _matrix(self) -> Array:
        parts = [np.vstack(group.as_projection(self.n_inputs)) for group in self.groups]
        matrix = parts[0] if len(parts) == 1 else np.hstack(parts)
        matrix.flags.writeable = False
        return matrix

    @property
    def weights(self) -> Array:
        return self._matrix[: self.n_inputs]

    @property
    def bias(self) -> Array:
        return np.asarray(self._matrix[self.n_inputs])

    @property
    def activation(self) -> Activation:
        return self.groups[0].activation

    @cached_property
    def is_identity(self) -> bool:
        first = self.groups[0]
        return (
            len(self.groups) == 1
            and isinstance(first, Link)
            and np.array_equal(first.inputs, np.arange(self.n_inputs))
        )

    @cached_property
    def is_compiled(self) -> bool:
        """Whether the projection kernel alone computes H."""
        return not self.is_identity

    @cached_property
    def is_bounded(self) -> bool:
        """Whether H stays moderate for any input."""
        return self.limits is not None or all(group.activation in BOUNDED for group in self.groups)

    @cached_property
    def _is_unscaled(self) -> bool:
        return self.limits is None and not self.shift.any() and bool((self.scale == 1).all())

    @property
    def row_flops(self) -> int:
        """What a row of H costs, for sizing work."""
        return self.n_hidden * (_ACTIVATION_FLOPS + (0 if self.is_identity else 2 * self.n_inputs))

    def __repr__(self) -> str:
        return f"<HiddenLayer: {self.n_inputs} inputs, {self.n_hidden} {self.activation} neurons>"

    def transform(
        self, X: Any, out: Any = None, n_threads: int | None = None, *, progress: bool = False
    ) -> Array:
        """H, N x L: float32 for float32 X, else float64. `out` may be an array on disk."""
        table, n_threads = features(X, self.n_inputs, self.columns), thread_count(n_threads)
        rows = Rows(table, progress=progress)
        plain = type(X) is np.ndarray and X.dtype == table.dtype
        if plain and out is None and self.is_identity and self._is_unscaled:
            list(rows.scan(len, rows.chunk_size(self.row_flops), n_threads, "checking"))
            return np.broadcast_to(X, X.shape)  # a read-only view
        result: Array = checked_out(out, table, (table.n_rows, self.n_hidden), table.dtype)

        def compute(X: Matrix, place: Array | None) -> Array:
            return self.hidden(X, table.dtype, place)

        fill_rows(rows, result, compute, self.row_flops, n_threads)
        return result

    # The rest serves the other floors, on rows that have passed the door.

    @cached_property
    def _packed(self) -> dict[np.dtype[Any], tuple[Array, Array, Array]]:
        return {}

    def kernel_arguments(self, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
        """The scaling, panels and segments that `kernels.projection` describes."""
        if dtype not in self._packed:
            scaling = np.empty((4, self.n_inputs))
            scaling[0], scaling[1] = self.shift, self.scale
            scaling[2:] = ((-np.inf,), (np.inf,)) if self.limits is None else self.limits
            segments = np.array([(group.size, CODES[group.activation]) for group in self.groups])
            segments[:, 0] = segments[:, 0].cumsum()
            self._packed[dtype] = scaling, to_panels(self._matrix, dtype), segments
        return self._packed[dtype]

    def scaled(self, X: Array, inputs: Any = slice(None)) -> Array:
        """What the neurons see of X, whose last axis holds the chosen `inputs`."""
        if self._is_unscaled:
            return X
        values: Array = (X - self.shift[inputs]) / self.scale[inputs]
        return values if self.limits is None else values.clip(*self.limits[:, inputs])

    def hidden(
        self, X: Matrix, dtype: np.dtype[Any] = F64, out: Array | None = None, n_threads: int = 1
    ) -> Array:
        """H for one block. It is `out`, a new array or, for the identity, perhaps X itself."""
        if self.is_identity:
            return self.scaled(dense(X)).astype(dtype, copy=False)
        H = np.empty((X.shape[0], self.n_hidden), dtype) if out is None else out
        if n_threads > 1:
            spans = [slice(i, i + _TASK_ROWS) for i in range(0, len(H), _TASK_ROWS)]
            run_all(lambda span: self.hidden(X[span], dtype, H[span]), spans, n_threads)
        elif not isinstance(X, np.ndarray):
            Z = self._project_sparse(X).astype(dtype, copy=False)
            projection.activate_rows[dtype](Z, self.kernel_arguments(dtype)[2], H)
        elif not projection.project[dtype](X, *self.kernel_arguments(dtype), H):
            raise Overflow(f"X has a value so large that, scaled, it overflows {dtype}")
        return H

    @cached_property
    def _at_zero(self) -> tuple[Array, Array]:
        """The scaled inputs and the pre-activations of a row of zeros."""
        inputs = self.scaled(np.zeros(self.n_inputs))
        return inputs, np.einsum("d,dl", inputs, self.weights) + self.bias

    def _project_sparse(self, X: Matrix) -> Array:
        """Only stored values move a row away from the row of zeros, so only they cost anything."""
        (inputs, outputs), change = self._at_zero, X.copy()
        change.data = self.scaled(X.data, X.indices) - inputs[X.indices]
        return np.asarray(change @ self.weights + outputs)

    def gradients(self, X: Array, coef: Array) -> Array:
        """For each row, the gradient of `H @ coef[row]` with respect to the scaled inputs.

        A wide central difference gives every activation a slope, even a step.
        """
        scaling, panels, segments = self.kernel_arguments(F64)
        moved, sides = panels.copy(), np.empty((2, len(X), self.n_hidden))
        for side, step in zip(sides, (0.25, -0.25), strict=True):
            moved[:, self.n_inputs] = panels[:, self.n_inputs] + step
            projection.project[F64](X, scaling, moved, segments, side)
        return 2 * (sides[0] - sides[1]) * coef @ self.weights.T

    def blocks(
        self, chunk: Block, size: int, dtype: np.dtype[Any] = F64, n_threads: int = 1
    ) -> Iterator[tuple[Array, Block]]:
        """H and its rows, `size` at a time. Each H is overwritten by the next."""
        scratch = np.empty((min(size, chunk.size), self.n_hidden), dtype)
        for start in range(0, chunk.size, size):
            block = chunk.take(slice(start, start + size))
            yield self.hidden(block.X, dtype, scratch[: block.size], n_threads), block


def draw_layer(
    survey: Survey, L: int, rng: np.random.Generator, guide: Guide | None = None, gain: float = 1.0
) -> HiddenLayer:
    return HiddenLayer._from_fields(groups=survey.neurons(L, rng, guide, gain), **survey.inputs)
