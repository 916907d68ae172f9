"""Recursive least squares: a fresh model after every row."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..inputs import checks
from ..inputs.checks import Array, require_memory
from ..kernels import projection, rotations
from ..kernels.compiling import F64
from ..kernels.threads import blas_threads
from ..layers.layer import HiddenLayer
from ..model import Model
from ..solvers.without_rows import require_ridge
from .accumulator import Accumulator
from .shape import StreamShape, require_summable

PENALTY_FLOOR = 1e-3  # of alpha
_ONE = np.ones(1)
_STEP_FLOPS = 2**27  # rows are taken in for about this long between chances to interrupt


class _OneRow:
    """Buffers and bare kernels, since checks and dispatch would take longer than one row does."""

    def __init__(self, layer: HiddenLayer, m: int) -> None:
        d, L = layer.n_inputs, layer.n_hidden
        self.layer, self.shapes = layer.packed(F64).arguments, ((d,), (1, d))
        self.x, self.y, self.one_and_h = np.empty((1, d)), np.empty((1, m)), np.ones(1 + L)
        self.h, self.new = self.one_and_h[None, 1:], rotations.new_row(L, m)
        self.project = projection.project.unchecked(F64)
        self.update = rotations.update.unchecked(F64)

    def takes(self, y: Any) -> bool:
        if isinstance(y, float):
            return self.y.size == 1
        return (
            type(y) is np.ndarray and y.dtype is F64 and y.shape in (self.y.shape, (self.y.size,))
        )


class OnlineELM:
    """Ridge regression that is brought up to date in O(L²) a row. Threads need one each.

    Args:
        layer: a `HiddenLayer`; or, to go on from, an `Accumulator` or a model with kept sums.
        alpha: the penalty, above 0.
        forgetting: each new row multiplies the weight of all earlier ones by this. The penalty
            fades with them, but never below a thousandth of alpha.
        fit_intercept: as for `fit`.
    """

    def __init__(
        self,
        layer: HiddenLayer | Model | Accumulator,
        alpha: float,
        forgetting: float = 1.0,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = checks.positive(alpha, "alpha")
        self.forgetting = checks.positive(forgetting, "forgetting", most=1)
        self.fit_intercept = checks.flag(fit_intercept, "fit_intercept")
        sums = Accumulator(layer) if isinstance(layer, Model) else layer
        if isinstance(sums, Accumulator):
            self.layer, self._shape = sums.layer, sums.settle()[0]
        else:
            self.layer, self._shape = StreamShape.of(sums)
        L = self.layer.n_hidden
        require_memory(16 * L * L, f"an OnlineELM of {L:,} neurons", "use a narrower layer")
        self.n_rows, self._penalty = 0, np.full(L, self.alpha)
        self._R: Array | None = None
        self._solved: Array | None = None
        self._one_row: _OneRow | None = None
        if isinstance(sums, Accumulator) and sums.weight:
            self._start_from(sums)

    def _start_from(self, accumulator: Accumulator) -> None:
        sums = accumulator.sums()[1]
        with blas_threads(1):
            ridge = require_ridge(sums, self.alpha, self.fit_intercept, 1)
            rotated = ridge.factor.forward(ridge.system.hy)
        L, m = sums.hy.shape
        R = rotations.new_factor(L, m, self.alpha)
        R[1:, 1 : 1 + L + m] = np.hstack([np.triu(ridge.factor.R), rotated])
        if self.fit_intercept:
            R[0, : 1 + L + m] = np.sqrt(sums.weight) * np.concatenate(
                [[1], sums.mean_h, sums.mean_y]
            )
        self._R, self.n_rows = R, sums.n_rows

    def __repr__(self) -> str:
        return f"<OnlineELM: {self.n_rows:,} rows on {self.layer!r}>"

    def __getstate__(self) -> dict[str, Any]:
        settings = ("layer", "alpha", "forgetting", "fit_intercept", "n_rows")
        used = 1 + self.layer.n_hidden + (self._shape.n_targets or 0)
        return {name: getattr(self, name) for name in settings} | {
            "shape": self._shape,
            "penalty": self._penalty,
            "factor": None if self._R is None else self._R[:, :used],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copies what updates write to: it may be another learner's, or mapped read-only."""
        settings = (state[name] for name in ("layer", "alpha", "forgetting", "fit_intercept"))
        OnlineELM.__init__(self, *settings)
        self.n_rows, self._shape = state["n_rows"], state["shape"]
        self._penalty[:] = state["penalty"]
        if (factor := state["factor"]) is not None:
            self._R = rotations.new_factor(self.layer.n_hidden, self._shape.n_targets or 1, 0.0)
            self._R[:, : factor.shape[1]] = factor

    def _settings(self) -> tuple[float, float, float]:
        return float(self.fit_intercept), self.forgetting, PENALTY_FLOOR * self.alpha

    def _project_one(self, X: Any) -> _OneRow | None:
        """If X is one finite float64 row, the short path with its H filled in."""
        if type(X) is not np.ndarray or X.dtype is not F64 or self._R is None:
            return None
        if (path := self._one_row) is None:
            if not self.layer.is_compiled:
                return None
            path = self._one_row = _OneRow(self.layer, self._shape.n_targets or 1)
        if X.shape not in path.shapes:
            return None
        path.x[:] = X
        return path if path.project(path.x, *path.layer, path.h) else None

    def _as_rows(self, X: Any) -> tuple[Any, bool]:
        one_row = np.ndim(X) == 1 and len(X) == self.layer.n_inputs
        if one_row and hasattr(X, "to_frame") and hasattr(X, "iloc"):  # a row of a frame
            return X.to_frame().T, True
        return (np.asanyarray(X)[None], True) if one_row else (X, False)

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> OnlineELM:
        """Learn from a chunk of rows, in order, or from one row given as d values."""
        if sample_weight is None and (path := self._project_one(X)) and path.takes(y):
            self._solved, path.y[:] = None, y
            if path.update(
                self._R, self._penalty, path.new, path.h, path.y, _ONE, *self._settings()
            ):
                self.n_rows += 1
                return self
        return self._update_rows(X, y, sample_weight)

    def _update_rows(self, X: Any, y: Any, sample_weight: Any) -> OnlineELM:
        X, one_row = self._as_rows(X)
        if np.ndim(y) == 0 or (one_row and np.ndim(y) == 1 and len(y) > 1):
            y = np.asanyarray(y)[None]
        rows, shape = self._shape.open(self.layer.n_inputs, X, y, sample_weight)
        L, n_rows = self.layer.n_hidden, self.n_rows
        # On copies, so that a bad row or an interrupt leaves the model as it was.
        R = (
            rotations.new_factor(L, rows.n_targets, self.alpha)
            if self._R is None
            else rotations.copy_factor(self._R)
        )
        penalty, size = self._penalty.copy(), min(1024, 1 + _STEP_FLOPS // L**2)
        new = rotations.new_row(L, rows.n_targets)
        for chunk in rows.scan(lambda chunk: chunk, max(size, rows.X.step), 1, "updating"):
            require_summable(chunk, self.layer)
            for H, block in self.layer.blocks(chunk, size):
                if not rotations.update[F64](
                    R, penalty, new, H, block.Y, block.weights, *self._settings()
                ):
                    raise ValueError("X has a value so large that H cannot be summed")
            n_rows += chunk.size
        self.__dict__.update(_R=R, _penalty=penalty, _solved=None, _shape=shape, n_rows=n_rows)
        return self

    def _solution(self) -> Array:
        """m x (1 + L): each target's intercept and coefficients."""
        if self._solved is None:
            if self._R is None or not self.n_rows:
                raise ValueError("this OnlineELM has seen no rows: call update first")
            solved = np.zeros((self._shape.n_targets or 1, self._R.shape[1]))
            rotations.back_substitute[F64](self._R, solved)
            self._solved = solved[:, : len(self._R)]
        return self._solved

    @property
    def model(self) -> Model:
        """The model so far. Later updates do not change it."""
        solution = self._solution()[0] if self._shape.flat else self._solution().T
        model = Model(self.layer, solution[1:], solution[0])
        shape = self._shape
        return model._replace(
            alpha=self.alpha, columns=shape.columns, target_names=shape.target_names
        )

    def predict(self, X: Any) -> Array:
        """As `model.predict`. One row given as d values counts as a chunk of one."""
        if (path := self._project_one(X)) is not None:
            predicted = self._solution().dot(path.one_and_h)
            return predicted if self._shape.flat else predicted[None]
        return self.model.predict(self._as_rows(X)[0])
