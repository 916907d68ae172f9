"""A model with one output per class, and the labels that they stand for."""

from typing import Any

from .inputs.checks import Array
from .inputs.outputs import checked_out
from .model import Model
from .values import Value


class Classifier(Value):
    """Predicts the class whose output is highest. It is immutable."""

    _fields = ("model", "classes")
    model: Model
    classes: Array

    def predict(self, X: Any, n_threads: int | None = None) -> Array:
        table = self.model.table(X)
        labels: Array = checked_out(None, table, (table.n_rows,), self.classes.dtype)
        self.model.fill(table, labels, lambda s: self.classes[s.argmax(axis=1)], n_threads)
        return labels
