"""A trained model: a layer and its output weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .caching import cached_property
from .inputs import checks
from .inputs.arrays import Names, finite_copy, finite_vector
from .inputs.checks import Array
from .inputs.outputs import checked_out, fill_rows
from .inputs.rows import Rows
from .inputs.table import Matrix, Table, features
from .kernels import projection
from .kernels.compiling import F32, F64
from .kernels.sizes import round_up
from .kernels.threads import blas_threads, thread_count
from .kernels.tile import DOT_PADDING, to_panels
from .layers.layer import HiddenLayer
from .solvers.accuracy import PROMISE
from .solvers.gathering import block_size
from .solvers.problem import Solution
from .solvers.sums import Sums
from .values import Value

_FEW_ROWS, _FEW_FLOPS = 256, 2**25
_TRIAL_ROWS = 48
_TRIAL_SPOTS, _MOST_ROOM = 4, 1e4
_LEAST_NARROW_ROWS = 16 * _TRIAL_ROWS  # fewer would not repay the trial


@dataclass(frozen=True)
class Report:
    """What a fit did."""

    solver: str
    """What ran: "cholesky", "cholesky32" or "cholesky16" (narrow sums), "dual" or "svd"."""
    rank: int
    """The numerical rank of H for the SVD; otherwise the most that it can be."""
    n_rows: int
    seconds: float
    solve_error: float
    """Estimated RMS distance from the exact solution's predictions, over the targets' deviation."""
    refinements: int
    """Extra passes over the rows that corrected rounding."""
    training_error: float
    """RMSE on the training rows, over all targets."""
    validation_error: float | None = None
    """The RMSE to expect on new rows, over all targets, if the fit was validated."""
    alphas: tuple[float, ...] = ()
    """The alphas that were validated, in rising order."""
    validation_curve: tuple[float, ...] = ()
    """Held-out RMSE at each of `alphas`, with each target in units of its deviation."""
    rounds: int = 0
    """How often the layer that was kept had been redrawn."""
    target_deviations: tuple[float, ...] = ()
    """Each target's weighted standard deviation. The SVD does not find them."""


def require_layer(layer: Any) -> HiddenLayer:
    if not isinstance(layer, HiddenLayer):
        raise TypeError(f"layer must be a HiddenLayer, not {type(layer).__name__}")
    return layer


class Model(Value):
    """`predict(X) = layer.transform(X) @ coef + intercept`. It is immutable.

    Args:
        layer: the hidden layer, of L neurons.
        coef: L values, or L x m for m targets.
        intercept: one value, or m.
    """

    _fields: ClassVar[tuple[str, ...]] = (
        "layer",
        "coef",
        "intercept",
        "alpha",
        "report",
        "columns",
        "target_names",
        "residuals",
        "kept",
    )
    _incidental = ("report", "kept")
    layer: HiddenLayer
    coef: Array
    intercept: float | Array
    alpha: float | Array | None
    report: Report | None
    columns: Names
    target_names: Names
    residuals: Array | None  # n x m: quantiles of the absolute held-out residuals
    kept: tuple[Sums, ...] | None  # of each hashed fold, for a stream to go on from

    def __init__(self, layer: HiddenLayer, coef: Any, intercept: Any = 0) -> None:
        L, coef = require_layer(layer).n_hidden, finite_copy(coef, "coef")
        if coef.ndim > 2 or len(coef) != L or coef.size == 0:
            raise ValueError(f"coef needs {L} rows, one per neuron; its shape is {coef.shape}")
        intercept = finite_vector(intercept, "intercept", coef.size // L, "target")
        self.__setstate__(
            {"layer": layer, "coef": coef, "columns": layer.columns, "alpha": None, "report": None}
            | {
                "target_names": None,
                "residuals": None,
                "kept": None,
                "intercept": float(intercept[0]) if coef.ndim == 1 else intercept,
            }
        )

    def __repr__(self) -> str:
        return f"<Model: {self.n_targets} target(s) on {self.layer!r}>"

    @property
    def n_targets(self) -> int:
        return 1 if self.coef.ndim == 1 else self.coef.shape[1]

    def predict(
        self, X: Any, out: Any = None, n_threads: int | None = None, *, progress: bool = False
    ) -> Array:
        """N values where y was 1-D, else N x m. They are float32 for float32 X, else float64."""
        if type(X) is np.ndarray and out is None and not progress and (call := self._row_call):
            kernel, arguments, shapes, m, flat = call
            if n_threads is not None:
                thread_count(n_threads)  # only checks it
            if X.shape in shapes and X.dtype is F64 and X.flags.c_contiguous:
                few = np.empty((len(X), m))
                if kernel(X, *arguments, few):
                    return few.ravel() if flat else few
        table = self.table(X)
        result: Array = checked_out(out, table, (table.n_rows, *self.coef.shape[1:]), table.dtype)
        self.fill(table, result, None, n_threads, progress)
        return result

    def predict_interval(
        self, X: Any, coverage: float = 0.9, n_threads: int | None = None
    ) -> tuple[Array, Array]:
        """`(low, high)`, which hold the share `coverage` of new targets like the held-out ones."""
        if checks.positive(coverage, "coverage", most=1) == 1:
            raise ValueError("coverage must be below 1")
        if self.residuals is None:
            raise ValueError(
                "this model has no held-out residuals: get one from fastelm.fit with "
                "alpha='auto' or with cv=5, on more than 16 distinct rows"
            )
        n, predicted = len(self.residuals), self.predict(X, n_threads=n_threads)
        margin = self.residuals[min(n, int(np.ceil((n + 1) * coverage))) - 1].astype(
            predicted.dtype
        )
        return predicted - margin, predicted + margin

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The model as `fastelm.predict_arrays` takes it. They hold for this process only."""
        if self.layer.packed(F64).uncompiled:
            raise ValueError("Numba cannot compile this model's activation")
        return self.kernel_arguments(F64)

    @cached_property
    def _row_call(self) -> tuple[Any, ...] | None:
        """For a few rows, the door and Numba's dispatch would take longer than the arithmetic."""
        if not self.layer.is_compiled:
            return None
        most = min(_FEW_ROWS, 1 + _FEW_FLOPS // (self.layer.row_flops + 2 * self.coef.size))
        shapes = frozenset((n, self.layer.n_inputs) for n in range(1, most + 1))
        return (
            projection.predict.unchecked(F64),
            self.arrays,
            shapes,
            self.n_targets,
            self.coef.ndim == 1,
        )

    # The rest serves the other floors.

    def table(self, X: Any) -> Table:
        return features(X, self.layer.n_inputs, self.columns)

    def fill(
        self,
        table: Table,
        out: Any,
        finish: Callable[[Array], Array] | None,
        n_threads: int | None,
        progress: bool = False,
    ) -> None:
        """Write predictions to `out`, each block passed through `finish` first."""
        n_threads = thread_count(n_threads)
        reach = self._narrow_reach(table)
        dtype = F32 if reach else F64

        def compute(X: Matrix, place: Array | None) -> Array:
            if finish is None and place is not None and place.dtype == F64:
                self.outputs(X, dtype, place.reshape(len(place), -1), reach)
                return place
            outputs = self.outputs(X, dtype, reach=reach)
            return outputs if finish is None else finish(outputs)

        row_flops = self.layer.row_flops + 2 * self.coef.size
        if self._is_fused(table.sparse):
            fill_rows(Rows(table, progress=progress), out, compute, row_flops, n_threads)
            return
        with blas_threads(1):
            fill_rows(Rows(table, progress=progress), out, compute, row_flops, n_threads)

    def _is_fused(self, sparse: bool) -> bool:
        return self.layer.is_compiled and not sparse

    def _narrow_reach(self, table: Table) -> float:
        long_enough = table.n_rows >= _LEAST_NARROW_ROWS
        if table.dtype != F32 or not long_enough or not self._is_fused(table.sparse):
            return 0
        size, spacing = _TRIAL_ROWS // _TRIAL_SPOTS, table.n_rows // _TRIAL_SPOTS
        try:
            spots = [table.read(i * spacing, i * spacing + size) for i in range(_TRIAL_SPOTS)]
            return self.float32_reach(np.vstack(spots))
        except ValueError:  # the pass itself reports the first bad row
            return 0

    def float32_reach(self, X: Array) -> float:
        """The scaled inputs' size up to which float32 keeps the promise, or 0 if it does not.

        Large coefficients turn its rounding into noise, so both types are tried on a few rows.
        """
        with np.errstate(all="ignore"):
            exact, narrow = self.outputs(X), self.outputs(X, F32)
        # The median deviation, so that one wild row cannot make the allowance generous.
        deviation = np.median(np.abs(exact - np.median(exact, axis=0)), axis=0)
        # Without an intercept, or with uneven weights, predictions can scatter far more than y.
        if self.report and self.report.target_deviations:
            deviation = np.minimum(deviation, self.report.target_deviations)
        elif (self.report or self.alpha is not None) and not np.any(self.intercept):
            return 0
        error = np.sqrt(np.mean(np.square(narrow - exact), axis=0))
        if not np.all(error <= PROMISE[F32] / 8 * deviation):
            return 0
        # Rounding grows at most in proportion to the inputs.
        room = np.min(PROMISE[F32] * deviation[error > 0] / error[error > 0], initial=_MOST_ROOM)
        size = np.sqrt(np.square(self.layer.scaled(X)).max(axis=1).mean())
        return min(float(room * (1 + size)), float(np.finfo(F32).max))

    @cached_property
    def _packed(self) -> dict[np.dtype[Any], tuple[Array, ...]]:
        return {}

    def kernel_arguments(self, dtype: np.dtype[Any]) -> tuple[Array, ...]:
        """What `kernels.projection.predict` takes between X and out."""
        if dtype not in self._packed:
            L, m = len(self.coef), self.n_targets
            coef = np.zeros((round_up(L, DOT_PADDING), m), dtype)
            coef[:L] = self.coef.reshape(L, m)
            coef = (
                coef.T[:, :, None].copy() if m <= projection.MOST_DOTS else to_panels(coef, dtype)
            )
            intercept = np.array(self.intercept, ndmin=1)
            self._packed[dtype] = (*self.layer.packed(dtype).arguments, coef, intercept)
        return self._packed[dtype]

    def outputs(
        self, X: Matrix, dtype: np.dtype[Any] = F64, out: Array | None = None, reach: float = 0
    ) -> Array:
        """Float64 predictions, n x m, for one checked block.

        They are computed in `dtype`, unless a scaled input is beyond its range or a given `reach`.
        """
        out = np.empty((X.shape[0], self.n_targets)) if out is None else out
        if (
            self._is_fused(not isinstance(X, np.ndarray))
            and not self.layer.packed(dtype).uncompiled
        ):
            scaling, *others = self.kernel_arguments(dtype)
            if reach:
                scaling = scaling.copy()
                scaling[-1] = reach
            if projection.predict[dtype](X, scaling, *others, out):
                return out
        if dtype != F64:
            return self.outputs(X, F64, out)
        coef, size = self.coef.reshape(len(self.coef), -1), block_size(len(self.coef))
        for i in range(0, len(out), size):
            out[i : i + size] = self.layer.hidden(X[i : i + size]) @ coef + self.intercept
        return out


def make_model(
    layer: HiddenLayer,
    solution: Solution,
    alpha: float | Array,
    flat: bool,
    columns: Names,
    target_names: Names = None,
    residuals: Array | None = None,
    kept: tuple[Sums, ...] | None = None,
    **facts: Any,
) -> Model:
    """The model of a solution. `facts` are the fields of its report that the solver lacks."""
    coef, intercept = np.ascontiguousarray(solution.coef), solution.intercept
    variance = solution.variance
    report = Report(
        solver=solution.solver,
        rank=solution.rank,
        solve_error=solution.error,
        refinements=solution.refinements,
        training_error=math.sqrt(sum(solution.training_mse.tolist()) / len(intercept)),
        target_deviations=() if variance is None else tuple(map(math.sqrt, variance.tolist())),
        **facts,
    )
    return Model._from_fields(
        layer=layer,
        coef=coef[:, 0] if flat else coef,
        intercept=float(intercept[0]) if flat else intercept,
        alpha=alpha if isinstance(alpha, np.ndarray) and not flat else float(np.squeeze(alpha)),
        report=report,
        columns=layer.columns or columns,
        target_names=target_names,
        residuals=residuals,
        kept=kept,
    )
