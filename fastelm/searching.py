"""`search`."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .classifier import Classifier
from .fitting import ClassWeight, open_task, train_classifier
from .inputs import checks
from .inputs.checks import Seed, is_auto
from .inputs.rows import with_progress
from .kernels.threads import blas_threads
from .layers.layer import HiddenLayer, draw_layer
from .layers.neurons import describe
from .model import Model
from .solvers.ladder import require_room
from .solvers.problem import Problem
from .training import Options, Training
from .validation.folds import make_folds
from .validation.grid import CLASS_SCORES, LOWER_IS_BETTER, REGRESSION_SCORES, Grid

_PARAMETERS = ("n_hidden", "alpha", "activation", "weight_scale")


@dataclass(frozen=True)
class SearchResult:
    scores: dict[str, list[Any]]
    """A table by columns, with a row for each candidate: its parameters, `score` (the mean over
    the folds), `std`, `fold_0` and so on, and `error`, which says why a score is NaN."""
    scoring: str
    best_params: dict[str, Any]
    best_score: float
    best: Model | Classifier
    """The best candidate, refitted on all rows."""

    def __repr__(self) -> str:
        return f"<SearchResult: {self.scoring} {self.best_score:.4g} with {self.best_params}>"

    def plot(self) -> Any:
        """A Matplotlib figure of the score against alpha, with a line for each width."""
        from .integrations.plots import plot_scores

        return plot_scores(self.scores, self.scoring, self.scoring in LOWER_IS_BETTER)


def _candidates(values: Any, name: str) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        return [values]
    if not (listed := [v.item() if isinstance(v, np.generic) else v for v in values]):
        raise ValueError(f"{name} has no candidates")
    return listed


def _attempt(action: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or the error: one bad candidate must not lose the others."""
    try:
        return action(*arguments)
    except (ValueError, TypeError, MemoryError, ArithmeticError) as error:
        return error


def search(
    X: Any,
    y: Any,
    n_hidden: Any = (32, 64, 128, 256, 512, 1024),
    alpha: Any = "auto",
    activation: Any = "sigmoid",
    weight_scale: Any = "auto",
    cv: Any = 5,
    *,
    scoring: Literal["auto", "rmse", "mae", "r2", "accuracy", "balanced_accuracy"] = "auto",
    init: Literal["auto", "uniform", "normal"] = "auto",
    scaling: Literal["auto", "minmax", "standard"] | None = "auto",
    direct_link: bool = False,
    fit_intercept: bool = True,
    class_weight: ClassWeight = None,
    sample_weight: Any = None,
    random_state: Seed = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> SearchResult:
    """Cross-validate every combination of the candidates, and refit the best on all rows.

    Each layer is the one that `HiddenLayer.random` draws from X with that `random_state`.

    Args:
        n_hidden, alpha, activation, weight_scale: one value or a list of candidates. "auto" for
            alpha is eight powers of ten that suit the layer. A tuple in `activation` is a mixture.
        cv: as for `fit`. "loo" and "gcv" give RMSE only, as one fold.
        scoring: "auto" is accuracy for text or boolean y, else RMSE. Accuracy makes y labels.
    """
    checks.choice(scoring, "scoring", ("auto", *REGRESSION_SCORES, *CLASS_SCORES))
    given = zip((n_hidden, alpha, activation, weight_scale), _PARAMETERS, strict=True)
    widths, alphas, activations, scales = itertools.starmap(_candidates, given)
    base = Options.of(
        cv=cv,
        fit_intercept=fit_intercept,
        n_threads=n_threads,
        init=init,
        scaling=scaling,
        direct_link=direct_link,
    )
    classify: Any = "auto" if is_auto(scoring) else scoring in CLASS_SCORES
    rows, labels = open_task(X, y, classify, class_weight, sample_weight, base)
    measure = ("rmse" if labels is None else "accuracy") if is_auto(scoring) else scoring
    multi_label = labels is not None and labels.kind == "multi-label"
    if multi_label and measure == "balanced_accuracy":
        raise ValueError("balanced_accuracy needs one class for each row")
    training, rng = Training(rows, base, labels is not None), checks.generator(random_state)
    if rng is random_state:  # the caller's own must move on, as in any other call
        rng = rng.spawn(1)[0]
    n_links, spectral = rows.X.width * direct_link, isinstance(cv, str) and cv in ("loo", "gcv")
    if spectral and measure != "rmse":
        if cv == "gcv":
            raise ValueError("cv='gcv' estimates squared error only: use scoring='rmse', or folds")
        everyone = np.arange(rows.X.n_rows)
        training.passes = make_folds(((np.delete(everyone, i), [i]) for i in everyone), rows)
        spectral = False

    def layer_for(activation: Any, scale: Any, width: int) -> HiddenLayer:
        recipe = replace(base.recipe, activation=activation, weight_scale=scale)
        return draw_layer(training.survey.for_drawing(recipe), width, copy.deepcopy(rng))

    def checked_width(width: Any) -> int:
        require_room(rows.totals[0], rows.X.width, checks.count(width, "n_hidden"), rows.n_targets)
        return int(width)

    valid_widths = [_attempt(checked_width, width) for width in widths]
    good_widths = sorted({width for width in valid_widths if isinstance(width, int)})

    def score_layer(activation: Any, scale: Any) -> dict[tuple[float, int], Any]:
        if not good_widths:
            return {}
        problem = Problem(
            layer_for(activation, scale, good_widths[-1]), rows, fit_intercept, base.n_threads
        )
        grid = Grid(problem, [n_links + width for width in good_widths], training.passes)
        own = [_attempt(checks.non_negative, value, "alpha") for value in alphas]
        if is_auto(alpha):
            own = list(10.0 ** (np.round(np.log10(grid.alpha_unit)) + np.arange(-7, 1)))
        good = [float(value) for value in own if isinstance(value, float)]
        if not good:
            return {}
        scores = (
            grid.spectral_scores(good, cv) if spectral else grid.scores(good, measure, multi_label)
        )
        return {(good[a], good_widths[w]): scores[a, w] for a, w in np.ndindex(scores.shape[:2])}

    entries: list[tuple[tuple[Any, ...], Any]] = []
    layers = list(itertools.product(activations, scales))
    with blas_threads(1):
        training.passes  # noqa: B018 (a bad cv is no candidate's fault)
        for pair in with_progress(layers, "searching", " layers", progress):
            found = _attempt(score_layer, *pair)
            tried = (
                list(dict.fromkeys(a for a, _ in found))
                if is_auto(alpha) and isinstance(found, dict) and found
                else alphas
            )
            for (width, valid), value in itertools.product(
                zip(widths, valid_widths, strict=True), tried
            ):
                checked = value if is_auto(value) else _attempt(checks.non_negative, value, "alpha")
                errors = [item for item in (valid, checked, found) if isinstance(item, Exception)]
                entries.append(
                    ((width, value, *pair), errors[0] if errors else found[checked, valid])
                )

    scored = [
        (parameters, result) for parameters, result in entries if isinstance(result, np.ndarray)
    ]
    if not scored:
        raise entries[0][1]
    sign = 1 if measure in LOWER_IS_BETTER else -1
    # Of equal scores, the narrowest and most penalised is the safest.
    parameters, best_scores = min(scored, key=lambda e: (sign * e[1].mean(), e[0][0], -e[0][1]))
    width, best_alpha, *pair_of_best = parameters
    options = replace(
        base, layer=layer_for(pair_of_best[0], pair_of_best[1], width), alpha=best_alpha, drawing={}
    )
    refit = training.sibling(rows, options, labels is not None)
    best = refit.run() if labels is None else train_classifier(refit, labels.classes, labels.kind)
    best_params = dict(zip(_PARAMETERS, parameters, strict=True))
    return SearchResult(
        _table(entries, len(best_scores)), measure, best_params, float(best_scores.mean()), best
    )


def _table(entries: list[tuple[tuple[Any, ...], Any]], n_folds: int) -> dict[str, list[Any]]:
    names = [*_PARAMETERS, "score", "std", *(f"fold_{k}" for k in range(n_folds)), "error"]
    lines = []
    for (width, alpha, activation, scale), result in entries:
        failed = isinstance(result, Exception)
        folds = np.full(n_folds, np.nan) if failed else result
        figures = [float(folds.mean()), float(folds.std()), *folds.tolist()]
        lines.append(
            [width, alpha, describe(activation), scale, *figures, str(result) if failed else None]
        )
    return {
        name: list(column) for name, column in zip(names, zip(*lines, strict=True), strict=True)
    }
