"""`search`."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .classifier import Classifier
from .fitting import open_task, train_classifier
from .inputs import checks
from .inputs.checks import Array, Seed, is_auto
from .inputs.labels import Labels
from .inputs.rows import with_progress
from .kernels.threads import blas_threads
from .layers.layer import HiddenLayer, draw_layer
from .layers.neurons import describe
from .model import Model
from .options import ClassWeight, Options
from .solvers.keeping import keeping_h
from .solvers.ladder import require_room
from .solvers.problem import Problem
from .training import Training
from .validation.folds import WITHOUT_FOLDS, make_folds
from .validation.grid import CLASS_SCORES, LOWER_IS_BETTER, REGRESSION_SCORES, Grid
from .validation.spectrum import TOO_SMALL

_PARAMETERS = ("n_hidden", "alpha", "activation", "weight_scale")
Entry = tuple[tuple[Any, ...], Any]  # the parameters, and each fold's score or an error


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


class _Scorer:
    def __init__(
        self, training: Training, labels: Labels | None, measure: str, rng: np.random.Generator
    ) -> None:
        self.training, self.labels, self.measure, self.rng = training, labels, measure, rng
        self.rows, self.options, cv = training.rows, training.options, training.options.cv
        self.multi_label = labels is not None and labels.kind == "multi-label"
        if self.multi_label and measure == "balanced_accuracy":
            raise ValueError("balanced_accuracy needs one class for each row")
        self.spectral = isinstance(cv, str) and cv in WITHOUT_FOLDS
        if self.spectral and measure != "rmse":
            if cv == "gcv":
                raise ValueError("cv='gcv' estimates squared error only: use scoring='rmse'")
            everyone, self.spectral = np.arange(self.rows.X.n_rows), False
            training.passes = make_folds(
                ((np.delete(everyone, i), [i]) for i in everyone), self.rows
            )
        self.passes = training.passes

    def _layer(self, width: int, activation: Any, scale: Any) -> HiddenLayer:
        recipe = replace(self.options.recipe, activation=activation, weight_scale=scale)
        return draw_layer(self.training.survey.for_drawing(recipe), width, copy.deepcopy(self.rng))

    def _checked_width(self, width: Any) -> int:
        rows = self.rows
        require_room(rows.totals[0], rows.X.width, checks.count(width, "n_hidden"), rows.n_targets)
        return int(width)

    def _scores(
        self, widths: list[int], alphas: list[float] | None, activation: Any, scale: Any
    ) -> dict[float, dict[int, Array]]:
        options, n_links = self.options, self.rows.X.width * self.options.recipe.direct_link
        layer = self._layer(widths[-1], activation, scale)
        problem = keeping_h(Problem(layer, self.rows, options.fit_intercept, options.n_threads))
        grid = Grid(problem, [n_links + width for width in widths], self.passes)
        alphas = (
            alphas or (10.0 ** (np.round(np.log10(grid.alpha_unit)) + np.arange(-7, 1))).tolist()
        )
        if self.spectral:
            scores = grid.spectral_scores(alphas, options.cv)
        else:
            factors = 1.0 if self.labels is None else self.labels.factors
            scores = grid.scores(alphas, self.measure, self.multi_label, factors)
        return {
            a: dict(zip(widths, row, strict=True)) for a, row in zip(alphas, scores, strict=True)
        }

    def entries(self, widths: list[Any], alphas: list[Any] | None, *layer: Any) -> Iterator[Entry]:
        """Each candidate on one activation and scale. No `alphas` means the automatic ones."""
        valid_widths = [_attempt(self._checked_width, width) for width in widths]
        valid_alphas = [_attempt(checks.non_negative, alpha, "alpha") for alpha in alphas or []]
        good_widths = sorted({width for width in valid_widths if isinstance(width, int)})
        good_alphas = sorted({alpha for alpha in valid_alphas if isinstance(alpha, float)})
        found: Any = {}
        if good_widths and (good_alphas or not alphas):
            found = _attempt(self._scores, good_widths, good_alphas, *layer)
        if not alphas:
            alphas = valid_alphas = list(found) if isinstance(found, dict) and found else ["auto"]
        for width, valid_width in zip(widths, valid_widths, strict=True):
            for alpha, valid_alpha in zip(alphas, valid_alphas, strict=True):
                errors = [e for e in (valid_width, valid_alpha, found) if isinstance(e, Exception)]
                result: Any = errors[0] if errors else found[valid_alpha][valid_width]
                if self.spectral and not errors and np.isinf(result).any():
                    result = ValueError(TOO_SMALL)
                yield (width, alpha, *layer), result

    def refit(self, width: int, alpha: float, activation: Any, scale: Any) -> Model | Classifier:
        layer, labels = self._layer(width, activation, scale), self.labels
        options = replace(self.options, layer=layer, alpha=alpha, drawing={})
        refit = self.training.sibling(self.rows, options, labels is not None)
        return train_classifier(refit, labels.classes, labels.kind) if labels else refit.run()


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
        cv: as for `fit`. With RMSE, "loo" and "gcv" give one pooled score.
        scoring: "auto" is accuracy for text or boolean y, else RMSE. Accuracy makes y labels.
    """
    checks.choice(scoring, "scoring", ("auto", *REGRESSION_SCORES, *CLASS_SCORES))
    drawing = {"init": init, "scaling": scaling, "direct_link": direct_link}
    options = Options.of(cv=cv, fit_intercept=fit_intercept, n_threads=n_threads, **drawing)
    classify: Any = "auto" if is_auto(scoring) else scoring in CLASS_SCORES
    rows, labels = open_task(X, y, classify, class_weight, sample_weight, options)
    measure = ("rmse" if labels is None else "accuracy") if is_auto(scoring) else scoring
    rng = checks.generator(random_state)
    rng = rng.spawn(1)[0] if rng is random_state else rng  # the caller's own must move on
    widths, alphas = _candidates(n_hidden, "n_hidden"), _candidates(alpha, "alpha")
    layers = itertools.product(
        _candidates(activation, "activation"), _candidates(weight_scale, "weight_scale")
    )
    with blas_threads(1):
        scorer = _Scorer(Training(rows, options), labels, measure, rng)
        entries = [
            entry
            for layer in with_progress(list(layers), "searching", " layers", progress)
            for entry in scorer.entries(widths, None if is_auto(alpha) else alphas, *layer)
        ]
    scored = [entry for entry in entries if isinstance(entry[1], np.ndarray)]
    if not scored:
        raise entries[0][1]
    sign = 1 if measure in LOWER_IS_BETTER else -1
    # Of equal scores, the narrowest and most penalised is the safest.
    best, folds = min(scored, key=lambda e: (sign * e[1].mean(), e[0][0], -e[0][1]))
    parameters = dict(zip(_PARAMETERS, best, strict=True))
    return SearchResult(
        _table(entries, len(folds)), measure, parameters, float(folds.mean()), scorer.refit(*best)
    )


def _table(entries: list[Entry], n_folds: int) -> dict[str, list[Any]]:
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
