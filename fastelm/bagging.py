"""`fit_ensemble`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from .calibration import residual_quantiles
from .classifier import Classifier
from .ensemble import Ensemble, Vote
from .fitting import calibration_from, open_task
from .inputs import checks
from .inputs.checks import Array, is_auto
from .inputs.table import Table
from .options import Auto, ClassWeight, FitOptions, Options
from .training import Training
from .validation.choosing import HeldOut

_VOTE_SHARES = (1e-3, 1.0)  # the calibration under which probabilities are the shares of the vote


def _score(held_out: HeldOut, kind: str | None) -> float:
    """R² for numbers, accuracy for classes."""
    Y, predicted, weights = held_out
    if kind is None:
        scatter = weights @ np.square(Y - np.average(Y, 0, weights))
        return float(
            np.mean(1 - weights @ np.square(Y - predicted) / np.where(scatter, scatter, 1))
        )
    if kind == "multi-label":
        return float(np.average(((predicted > 0.5) == Y).all(axis=1), weights=weights))
    return float(np.average(predicted.argmax(axis=1) == Y.argmax(axis=1), weights=weights))


def fit_ensemble(
    X: Any,
    y: Any,
    n_members: int = 10,
    bootstrap: bool = False,
    *,
    classify: bool | Auto = "auto",
    vote: bool = False,
    class_weight: ClassWeight = None,
    sample_weight: Any = None,
    **options: Unpack[FitOptions],
) -> Ensemble | Classifier:
    """Fit members with different seeds, and average them into one wide model.

    Args:
        bootstrap: give each member a resample of the rows, as integer weights. The ensemble's
            `oob_score` is then measured on the rows that members left out.
        classify: return a `Classifier`, whose `model` is the ensemble. "auto" does so for text or
            boolean y, and with `vote` or `class_weight`.
        vote: members vote for a class, instead of averaging their scores.
        options: as for `fit`, for each member.
    """
    started, checked = time.perf_counter(), Options.of(**options)
    n_members = checks.count(n_members, "n_members")
    if checked.keep_sums is True:
        raise ValueError("an ensemble cannot keep sums: each member has its own")
    if not checks.flag(bootstrap, "bootstrap") and checked.layer is not None:
        raise ValueError("members on one given layer would all be the same: use bootstrap=True")
    classify = True if checks.flag(vote, "vote") and is_auto(classify) else classify
    rows, labels = open_task(X, y, classify, class_weight, sample_weight, checked)
    kind = None if labels is None else labels.kind
    if vote and kind in (None, "multi-label"):
        raise ValueError("vote needs one class for each row")

    N, base = rows.X.n_rows, Training(rows, checked)
    rng = checks.generator(checked.recipe.random_state)
    members, held_out = [], []
    if bootstrap:
        weights = rows.all_weights()
        counted = np.flatnonzero(weights)
        left_out, times = np.zeros((N, rows.n_targets)), np.zeros(N)
    for number in range(n_members):
        own_rows, drawing = rows, {**checked.drawing, "random_state": int(rng.integers(2**62))}
        if bootstrap:
            draws: Array = np.bincount(rng.choice(counted, len(counted)), minlength=N)
            own_rows = replace(rows, weights=Table(weights * draws, "sample_weight"))
        # At a given alpha, validation only feeds the calibration, and one member's is enough.
        unneeded = checked.fixed_alpha and is_auto(checked.cv) and (number > 0 or bootstrap)
        own = replace(checked, keep_sums=False, cv=None if unneeded else checked.cv)
        own = own if checked.layer else replace(own, drawing=drawing)
        training = base.sibling(own_rows, own, classify=labels is not None)
        members.append(training.run())
        held_out += [training.held_out] if training.held_out else []
        if not bootstrap:
            base = training  # which has now learned more of these rows
        else:
            predicted = members[-1].predict(rows.X, n_threads=checked.n_threads).reshape(N, -1)
            left_out += (draws == 0)[:, None] * predicted
            times += draws == 0

    unseen, oob_score = HeldOut.joined(held_out) if held_out else None, None
    if bootstrap and (judged := np.flatnonzero(times * weights)).size:
        assert rows.y is not None
        unseen = HeldOut(
            rows.y.read(0, N)[judged], left_out[judged] / times[judged, None], weights[judged]
        )
        oob_score = _score(unseen, kind)
    residuals = None
    if unseen and labels is None:
        residuals = residual_quantiles(unseen.Y - unseen.predicted, unseen.weights)
    reports = [member.report for member in members if member.report]
    report = replace(
        reports[0],
        n_rows=rows.totals[0],
        seconds=time.perf_counter() - started,
        solve_error=max(own.solve_error for own in reports),
        training_error=float(np.mean([own.training_error for own in reports])),
        validation_error=unseen.error if unseen and len(unseen.Y) else None,
    )
    fields = {"residuals": residuals, "oob_score": oob_score, "report": report}
    ensemble = (Vote if vote else Ensemble).of(members, **fields)
    if labels is None:
        return ensemble
    calibration = _VOTE_SHARES if vote else calibration_from(unseen, labels.kind)
    return Classifier(ensemble, labels.classes, calibration, labels.kind)
