"""A model with one output per class, the labels that they stand for, and a calibration."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .calibration import UNCALIBRATED, probabilities, yes_or_no
from .inputs import checks
from .inputs.checks import Array
from .inputs.outputs import checked_out
from .model import Model
from .values import Value

KINDS = ("labels", "one-hot", "multi-label")


class Classifier(Value):
    """Predicts the class whose score is highest. It is immutable.

    Args:
        model: has one output for each class, trained towards 1 for it and 0 for the others.
        classes: the label of each output.
        calibration: the slopes that `predict_proba` gives a score and its logarithm.
        kind: "labels"; or "one-hot" or "multi-label", for which `predict` gives 0/1 columns.
    """

    _fields = ("model", "classes", "calibration", "kind")
    model: Model
    classes: Array
    calibration: tuple[float, float]
    kind: str

    def __init__(
        self,
        model: Model,
        classes: Any,
        calibration: tuple[float, float] = UNCALIBRATED,
        kind: str = "labels",
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not {type(model).__name__}")
        classes, (linear, logarithmic) = np.array(classes), calibration
        if classes.shape != (model.n_targets,):
            raise ValueError(f"classes needs {model.n_targets} labels, one per output of the model")
        slopes = (
            checks.positive(linear, "calibration"),
            checks.non_negative(logarithmic, "calibration"),
        )
        kind = checks.choice(kind, "kind", KINDS)
        self.__setstate__({"model": model, "classes": classes, "calibration": slopes, "kind": kind})

    def __repr__(self) -> str:
        return f"<Classifier: {len(self.classes)} classes on {self.model.layer!r}>"

    def predict(
        self, X: Any, out: Any = None, n_threads: int | None = None, *, progress: bool = False
    ) -> Array:
        """Labels in the form that training had them: N of them, or N x k of 0 and 1."""
        plain = self.kind == "labels"
        tail, dtype = ((), self.classes.dtype) if plain else (self.classes.shape, np.dtype(int))
        return self._fill(X, out, tail, dtype, self.decide, n_threads, progress)

    def predict_proba(
        self, X: Any, out: Any = None, n_threads: int | None = None, *, progress: bool = False
    ) -> Array:
        """N x k probabilities, in the order of `classes`. The largest is `predict`'s answer."""
        table = self.model.table(X)

        def finish(scores: Array) -> Array:
            return self.probabilities(scores, table.dtype)

        return self._fill(table, out, self.classes.shape, table.dtype, finish, n_threads, progress)

    def _fill(
        self,
        X: Any,
        out: Any,
        tail: tuple[int, ...],
        dtype: np.dtype[Any],
        finish: Callable[[Array], Array],
        n_threads: int | None,
        progress: bool,
    ) -> Array:
        table = self.model.table(X)
        result = checked_out(out, table, (table.n_rows, *tail), dtype)
        self.model.fill(table, result, finish, n_threads, progress)
        return result

    def decide(self, scores: Array) -> Array:
        if self.kind == "multi-label":
            return scores > 0.5
        best = scores.argmax(axis=1)
        return self.classes[best] if self.kind == "labels" else best[:, None] == self.classes

    def probabilities(self, scores: Array, dtype: np.dtype[Any]) -> Array:
        several = self.kind == "multi-label"
        scores = yes_or_no(scores).reshape(-1, 2) if several else scores
        P = probabilities(scores, self.calibration).astype(dtype, copy=False)
        # Rounding can tie two probabilities whose scores differ.
        best = scores.argmax(axis=1)
        tied = np.flatnonzero(P.argmax(axis=1) != best)
        P[tied, best[tied]] = np.nextafter(P[tied].max(axis=1), dtype.type(2))
        return P[:, 1].reshape(-1, len(self.classes)) if several else P
