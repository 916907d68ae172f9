"""`fit`, `solve` and `fit_classifier`."""

from dataclasses import replace
from typing import Any, Unpack

from .calibration import UNCALIBRATED, calibrate, yes_or_no
from .classifier import Classifier
from .inputs import checks
from .inputs.checks import is_auto
from .inputs.labels import Labels, looks_like_labels
from .inputs.rows import Rows, weight_table
from .inputs.table import Table, features
from .layers.layer import HiddenLayer
from .model import Model
from .options import Auto, ClassWeight, FitOptions, Options
from .shortcut import fit_at_once
from .training import Training
from .validation.choosing import HeldOut


def open_rows(X: Any, targets: Any, sample_weight: Any, options: Options) -> Rows:
    layer = options.layer
    table = features(X) if layer is None else features(X, layer.n_inputs, layer.columns)
    return Rows(table, targets, weight_table(sample_weight, table.n_rows), options.progress)


def fit(X: Any, y: Any, *, sample_weight: Any = None, **options: Unpack[FitOptions]) -> Model:
    """Minimise `Σ wᵢ ‖hᵢ·coef + intercept − yᵢ‖² + alpha ‖coef‖²` for X, N x d, and y, N or N x m.

    Args:
        sample_weight: N weights, w. A weight of 2 equals a repeated row.
        layer: use this layer as it is. By default one is drawn, as by `HiddenLayer.random`, whose
            activation, direct_link, init, weight_scale, scaling and random_state go here too.
        n_hidden: L. "auto" follows the number of distinct rows, up to 1,920.
        alpha: the penalty, as in scikit-learn's Ridge; 0 gives the pseudo-inverse. "auto" or a
            list is chosen from by validation.
        alpha_per_target: choose an alpha for each column of y.
        cv: "auto", a number of folds, "blocks", "loo", "gcv", a label for each row, a splitter, or
            (train, test) index pairs. At one given alpha, "auto" does not validate.
        adapt: rounds in which the layer is redrawn from the last fit. "auto" keeps those that gain.
        solver: "auto", "cholesky" or "svd".
        fit_intercept: True by default. The intercept is not penalised.
        keep_sums: keep the float64 sums, for `Accumulator(model)` or `OnlineELM(model, ...)` to go
            on from. "auto" keeps them if they are small.
        n_threads: at most this many threads. By default, all that the process may use.
        progress: show a bar for each pass over the rows.
    """
    if sample_weight is None and (model := fit_at_once(X, y, options)):
        return model
    checked = Options.of(**options)
    return Training(open_rows(X, Table(y, "y"), sample_weight, checked), checked).run()


def solve(H: Any, y: Any, *, sample_weight: Any = None, **options: Unpack[FitOptions]) -> Model:
    """Output weights for features of your own: `fit` with the identity layer."""
    if "layer" in options:
        raise ValueError("solve uses the identity layer: call fit to use another")
    table = features(Table(H, "H"))
    options["layer"] = HiddenLayer.identity(table.width)
    return fit(table, y, sample_weight=sample_weight, **options)


def open_task(
    X: Any,
    y: Any,
    classify: bool | Auto,
    class_weight: ClassWeight,
    sample_weight: Any,
    options: Options,
) -> tuple[Rows, Labels | None]:
    """The rows and, if y is taken as class labels, what they are."""
    if is_auto(classify):
        classify = class_weight is not None or looks_like_labels(y)
    if not checks.flag(classify, "classify"):
        if class_weight is not None:
            raise ValueError("class_weight needs y to be class labels")
        return open_rows(X, Table(y, "y"), sample_weight, options), None
    labels = Labels.of(y)
    rows = open_rows(X, labels.targets, sample_weight, options)
    if class_weight is not None:
        rows.require_weight()
        labels, weights = labels.weighted(rows.all_weights(), class_weight)
        rows = replace(rows, weights=Table(weights, "sample_weight"))
    return rows, labels


def calibration_from(held_out: HeldOut | None, kind: str) -> tuple[float, float]:
    if held_out is None or not len(held_out.Y):
        return UNCALIBRATED
    Y, scores, weights = held_out
    if kind == "multi-label":
        weights = weights.repeat(Y.shape[1])
        Y, scores = yes_or_no(Y.ravel()), yes_or_no(scores.ravel())
    return calibrate(scores, Y, weights)


def train_classifier(training: Training, classes: Any, kind: str) -> Classifier:
    model = training.run()
    return Classifier(model, classes, calibration_from(training.held_out, kind), kind)


def fit_classifier(
    X: Any,
    labels: Any,
    class_weight: ClassWeight = None,
    *,
    sample_weight: Any = None,
    **options: Unpack[FitOptions],
) -> Classifier:
    """`fit` to one 0/1 column for each class, with probabilities calibrated on held-out scores.

    Args:
        labels: N labels of any kind, or N x k of 0 and 1 (one-hot or multi-label).
        class_weight: a weight for each label, or "balanced" to give classes equal total weight.
        options: as for `fit`. `cv=None` skips the calibration.
    """
    checked = Options.of(**options)
    rows, coded = open_task(X, labels, True, class_weight, sample_weight, checked)
    assert coded is not None
    return train_classifier(Training(rows, checked, classify=True), coded.classes, coded.kind)
