"""`prune`."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from .classifier import Classifier
from .fitting import open_task, train_classifier
from .inputs import checks
from .inputs.checks import Array, is_auto
from .kernels.threads import blas_threads
from .model import Model
from .options import Auto, ClassWeight, Options
from .solvers.gathering import gather
from .solvers.problem import Problem
from .solvers.selection import forward_selection
from .solvers.sums import Sums, total_of
from .training import Training
from .validation.curve import LOWEST_STEP, Curve, Pair, alpha_at, target_variance
from .validation.folds import CHEAP_WIDTH, splits_worth_scoring

Fitted = TypeVar("Fitted", bound=Model | Classifier)

_GROWTH = 1.1  # between the widths that "auto" tries
_RELIEF = 0.1  # a few neurons need larger coefficients than many, so they get less of the penalty


def _smallest_width(
    pairs: list[Pair], alpha: float, variance: Array, tolerance: float, options: Options
) -> int:
    """Each split selects its own neurons, so the held-out error includes the cost of selecting."""
    L, fit_intercept = len(pairs[0][0].hh), options.fit_intercept

    def loss(pairs: list[Pair], alphas: list[float]) -> float:
        curve = Curve(lambda: pairs, variance, fit_intercept, options.n_threads)
        curve.score(alphas)
        return curve.loss(curve.best())

    allowed = loss(pairs, [alpha]) * (1 + tolerance) ** 2
    orders = [
        forward_selection(t.system(fit_intercept), _RELIEF * alpha, variance) for t, _ in pairs
    ]
    chosen: list[list[int]] = [[] for _ in pairs]
    width = 1
    while width < L:
        narrow = []
        for order, neurons, (train, test) in zip(orders, chosen, pairs, strict=True):
            neurons += itertools.islice(order, width - len(neurons))
            narrow.append((train.take(np.sort(neurons)), test.take(np.sort(neurons))))
        if loss(narrow, [_RELIEF * alpha, alpha]) <= allowed:
            return width
        width = max(width + 1, int(width * _GROWTH))
    return L


def prune(
    model: Fitted,
    X: Any,
    y: Any,
    n_hidden: int | Auto = "auto",
    *,
    tolerance: float = 0.02,
    class_weight: ClassWeight = None,
    sample_weight: Any = None,
    **refit_options: Any,
) -> Fitted:
    """A model or classifier on only the neurons that matter, refitted to X and y.

    Args:
        n_hidden: how many to keep. "auto" keeps the fewest whose held-out RMSE is within the
            share `tolerance` of the whole layer's.
        class_weight, sample_weight, refit_options: as for `fit` on a given layer.
    """
    if not isinstance(model, Model | Classifier):
        raise TypeError(f"model must be a Model or a Classifier, not {type(model).__name__}")
    wide: Model = model.model if isinstance(model, Classifier) else model
    layer, classify = wide.layer._replace(columns=wide.columns), isinstance(model, Classifier)
    L, tolerance = layer.n_hidden, checks.non_negative(tolerance, "tolerance")
    if not is_auto(n_hidden) and checks.count(n_hidden, "n_hidden") > L:
        raise ValueError(f"n_hidden is {n_hidden}, but the model has only {L} neurons")
    options = Options.of(
        layer=layer, **{"fit_intercept": bool(np.any(wide.intercept)), **refit_options}
    )
    rows, labels = open_task(wide.table(X), y, classify, class_weight, sample_weight, options)
    if rows.n_targets != wide.n_targets:
        what = "classes" if classify else "columns"
        raise ValueError(f"y has {rows.n_targets} {what}, but the model has {wide.n_targets}")

    training = Training(rows, options, classify)
    with blas_threads(1):
        problem = Problem(layer, rows, options.fit_intercept, options.n_threads)
        if is_auto(n_hidden):
            folds = training.passes[0]
            if folds.is_random:
                folds = folds.only(slice(splits_worth_scoring(CHEAP_WIDTH + L, rows.totals[0])))
            parts: list[Sums] = gather(problem, assign=folds.assign, n_parts=folds.n_parts)
        else:
            parts = gather(problem)
        total = total_of(parts)
        system, variance = total.system(options.fit_intercept), target_variance(total, classify)
        known = alpha_at(-4, system.alpha_unit) if wide.alpha is None else float(np.min(wide.alpha))
        penalty = max(known, alpha_at(LOWEST_STEP, system.alpha_unit) / _RELIEF)
        if is_auto(n_hidden):
            width = _smallest_width(list(folds.pairs(parts)), penalty, variance, tolerance, options)
        else:
            width = int(n_hidden)
        chosen = list(
            itertools.islice(forward_selection(system, _RELIEF * penalty, variance), width)
        )
    refit = training.sibling(rows, replace(options, layer=layer.take(np.sort(chosen))), classify)
    return cast(
        Fitted,
        refit.run() if labels is None else train_classifier(refit, labels.classes, labels.kind),
    )
