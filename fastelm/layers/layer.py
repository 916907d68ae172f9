"""The hidden layer, `H = g(((X - shift) / scale) @ W + b)`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from ..caching import cached_property
from ..inputs import checks
from ..inputs.arrays import Names, finite_copy, finite_vector
from ..inputs.checks import Array
from ..inputs.outputs import checked_out, fill_rows
from ..inputs.rows import Block, Rows, weight_table
from ..inputs.table import Matrix, dense, features
from ..kernels.activations import BOUNDED
from ..kernels.compiling import F64
from ..kernels.threads import run_all, stop_if_abandoned, thread_count
from ..values import Value
from .drawing import Drawing, DrawingOptions, Survey
from .guide import Guide
from .neurons import Activation, Group, Link, check_activation, describe, link, neurons
from .packed import Packed

_ACTIVATION_FLOPS = 30  # an activation takes about as long as this many operations of a product
_TASK_ROWS, _THREADED_FLOPS = 192, 3e7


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
        activation: sigmoid, tanh, relu, sin, radbas, tribas, hardlim or linear; a function
            of one array or number; or rbf, with the centres as `weights` and 1 / width² as `bias`.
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
        groups = (neurons(weights, bias, check_activation(activation)),)
        scaling = _checked_scaling(shift, scale, d)
        self.__setstate__({"groups": groups, "limits": None, "columns": None} | scaling)

    @classmethod
    def identity(cls, d: int, shift: Any = None, scale: Any = None) -> HiddenLayer:
        """The layer whose output is its (scaled) input, for features of your own."""
        d = checks.count(d, "d")
        scaling = _checked_scaling(shift, scale, d)
        return cls._from_fields(groups=(link(np.arange(d)),), limits=None, columns=None, **scaling)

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

    def _joined(self, part: int) -> Array:
        arrays = [group.parameters(self.n_inputs)[part] for group in self.groups]
        joined = arrays[0] if len(arrays) == 1 else np.hstack(arrays)
        joined.flags.writeable = False
        return joined

    @property
    def weights(self) -> Array:
        return self._joined(0)

    @property
    def bias(self) -> Array:
        return self._joined(1)

    @property
    def activation(self) -> Activation | tuple[Activation, ...]:
        """The one activation, or the several that are mixed. `groups` says which is where."""
        distinct = tuple(dict.fromkeys(group.activation for group in self.groups))
        return distinct[0] if len(distinct) == 1 else distinct

    def take(self, chosen: Any) -> HiddenLayer:
        """The layer of only these neurons, in this order."""
        starts = np.cumsum([0] + [group.size for group in self.groups])
        chosen = np.arange(self.n_hidden)[chosen]
        if chosen.ndim != 1 or not chosen.size:
            raise ValueError("take needs a list of at least one neuron's number")
        owners = np.searchsorted(starts, chosen, side="right") - 1
        runs = np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(owners)) + 1)
        groups = (self.groups[owners[r[0]]].take(chosen[r] - starts[owners[r]]) for r in runs)
        return self._replace(groups=tuple(groups))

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
        return not (self.is_identity or self.packed(F64).uncompiled)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether H stays moderate for any input."""
        clipped = self.limits is not None and bool(np.isfinite(self.limits).all())
        return clipped or all(group.activation in BOUNDED for group in self.groups)

    @cached_property
    def is_touchy(self) -> bool:
        """Whether rounding a large input can change H as much as the input itself does."""
        return any(callable(g.activation) or g.activation in ("sin", "rbf") for g in self.groups)

    @cached_property
    def _is_unscaled(self) -> bool:
        return self.limits is None and not self.shift.any() and bool((self.scale == 1).all())

    @cached_property
    def row_flops(self) -> int:
        """What a row of H costs, for sizing work."""
        return self.n_hidden * (_ACTIVATION_FLOPS + (0 if self.is_identity else 2 * self.n_inputs))

    def __repr__(self) -> str:
        kind = describe(self.activation)
        return f"<HiddenLayer: {self.n_inputs} inputs, {self.n_hidden} {kind} neurons>"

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
    def _packed(self) -> dict[np.dtype[Any], Packed]:
        return {}

    def packed(self, dtype: np.dtype[Any]) -> Packed:
        if dtype not in self._packed:
            # If threads race here they must agree on one: it keeps compiled code alive.
            self._packed.setdefault(
                dtype, Packed(self.groups, self.shift, self.scale, self.limits, dtype)
            )
        return self._packed[dtype]

    def scaled(self, X: Array) -> Array:
        """What the neurons see of X."""
        if self._is_unscaled:
            return X
        values = (X - self.shift) / self.scale
        return values if self.limits is None else values.clip(*self.limits)

    def hidden(
        self, X: Matrix, dtype: np.dtype[Any] = F64, out: Array | None = None, n_threads: int = 1
    ) -> Array:
        """H for one block. It is `out`, a new array or, for the identity, perhaps X itself."""
        if self.is_identity:
            return self.scaled(dense(X)).astype(dtype, copy=False)
        H = np.empty((X.shape[0], self.n_hidden), dtype) if out is None else out
        packed = self.packed(dtype)
        fill = packed.fill if isinstance(X, np.ndarray) else packed.fill_sparse
        if n_threads > 1 and len(H) * self.row_flops > _THREADED_FLOPS:
            spans = [slice(i, i + _TASK_ROWS) for i in range(0, len(H), _TASK_ROWS)]
            run_all(lambda span: fill(X[span], H[span]), spans, n_threads)
        elif len(H):
            fill(X, H)
        return H

    def blocks(
        self, chunk: Block, size: int, dtype: np.dtype[Any] = F64, n_threads: int = 1
    ) -> Iterator[tuple[Array, Block]]:
        """H and its rows, `size` at a time. Each H is overwritten by the next."""
        scratch = np.empty((min(size, chunk.size), self.n_hidden), dtype)
        for start in range(0, chunk.size, size):
            stop_if_abandoned()
            block = chunk.take(slice(start, start + size))
            yield self.hidden(block.X, dtype, scratch[: block.size], n_threads), block


def draw_layer(
    survey: Survey, L: int, rng: np.random.Generator, guide: Guide | None = None, gain: float = 1.0
) -> HiddenLayer:
    return HiddenLayer._from_fields(groups=survey.neurons(L, rng, guide, gain), **survey.inputs)
