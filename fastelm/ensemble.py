"""The average of several models, held as one wide model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .caching import cached_property
from .inputs.checks import Array
from .inputs.table import Matrix
from .kernels.compiling import F64
from .model import Model
from .values import same


class Ensemble(Model):
    """A `Model` whose layer is its members' layers side by side. See `fit_ensemble`."""

    _fields = (*Model._fields, "sizes", "intercepts", "oob_score")
    sizes: tuple[int, ...]  # each member's neurons
    intercepts: Array
    oob_score: float | None  # R², or accuracy for a classifier

    @classmethod
    def of(cls, members: list[Model], **fields: Any) -> Self:
        """The members' layers must share their scaling."""
        groups = tuple(group for member in members for group in member.layer.groups)
        intercepts, first = np.array([member.intercept for member in members]), members[0]
        limits = first.layer.limits
        if not all(same(member.layer.limits, limits) for member in members):
            # Adapting draws each one's limits in, but never into the training range.
            limits = np.mean([np.asarray(member.layer.limits) for member in members], axis=0)
        own = {
            "layer": first.layer._replace(groups=groups, limits=limits),
            "coef": np.concatenate([member.coef for member in members]) / len(members),
            "intercept": intercepts.mean(axis=0),
            "sizes": tuple(len(member.coef) for member in members),
            "intercepts": intercepts,
            "alpha": first.alpha if all(same(m.alpha, first.alpha) for m in members) else None,
            "kept": None,
        }
        return cls._from_fields(**first.__getstate__() | own | fields)

    @cached_property
    def members(self) -> tuple[Model, ...]:
        neurons = np.split(np.arange(len(self.coef)), np.cumsum(self.sizes)[:-1])
        return tuple(
            Model(self.layer.take(own), self.coef[own] * len(neurons), intercept)._replace(
                columns=self.columns
            )
            for own, intercept in zip(neurons, self.intercepts, strict=True)
        )

    def predict_spread(self, X: Any, n_threads: int | None = None) -> Array:
        """The standard deviation of the members' predictions, in the shape of `predict`'s."""
        table = self.table(X)
        mean = scatter = np.zeros((), table.dtype)
        for count, member in enumerate(self.members, 1):
            gap = member.predict(table, n_threads=n_threads) - mean
            mean, scatter = mean + gap / count, scatter + gap**2 * (1 - 1 / count)
        return np.sqrt(scatter / len(self.members))


class Vote(Ensemble):
    """An ensemble whose output for each class is the share of members that choose it."""

    _TIE_BREAK = 1e-6  # the mean score decides between equal votes

    @property
    def arrays(self) -> tuple[Array, ...]:
        raise ValueError("a vote is not one model's output: use the arrays of its members")

    @cached_property
    def _row_call(self) -> None:
        return None

    def outputs(
        self, X: Matrix, dtype: np.dtype[Any] = F64, out: Array | None = None, reach: float = 0
    ) -> Array:
        out = np.empty((X.shape[0], self.n_targets)) if out is None else out
        out[:] = 0
        for member in self.members:
            scores = member.outputs(X, dtype, reach=reach)
            out += self._TIE_BREAK * scores.clip(-1, 2)
            out[np.arange(len(out)), scores.argmax(axis=1)] += 1
        out /= len(self.members)
        return out
