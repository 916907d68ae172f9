import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import fastelm
from fastelm import HiddenLayer, reference

from .support import exact_hidden, smooth

X, Y = smooth(120, 5, 2)
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y[:, 0], [2.4, 3.3])]
WEIGHTS = np.linspace(0.5, 2, 120)
METRICS = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
}


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(2)], ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("scoring", METRICS)
def test_scores_equal_refitting(scoring, cv):
    y = LABELS if "accuracy" in scoring else Y
    classes = np.unique(LABELS)
    targets = 1.0 * (y[:, None] == classes) if y is LABELS else Y
    grid = [8, 20, 300], [0, 1e-3, 1], ["sigmoid", "sin"], [1, 2]
    found = fastelm.search(X, y, *grid, cv, scoring=scoring, sample_weight=WEIGHTS, random_state=0)
    table = pd.DataFrame(found.scores)
    assert len(table) == 36
    for row in table.itertuples():
        drawing = {
            "activation": row.activation,
            "weight_scale": row.weight_scale,
            "random_state": 0,
        }
        H, expected = exact_hidden(HiddenLayer.random(X, row.n_hidden, **drawing), X), []
        for known, new in cv.split(X):
            coef, intercept = reference.solve(
                H[known], targets[known], row.alpha, True, WEIGHTS[known], True
            )
            predicted = H[new] @ coef + intercept
            predicted = classes[predicted.argmax(axis=1)] if y is LABELS else predicted
            expected.append(METRICS[scoring](y[new], predicted, sample_weight=WEIGHTS[new]))
        assert_allclose(
            [row.fold_0, row.fold_1, row.score], [*expected[:2], np.mean(expected)], rtol=1e-6
        )
    assert found.best_score == (
        table.score.min() if scoring in ("rmse", "mae") else table.score.max()
    )
    refit = fastelm.fit(X, targets, sample_weight=WEIGHTS, random_state=0, **found.best_params)
    assert_allclose(
        getattr(found.best, "model", found.best).predict(X), refit.predict(X), atol=1e-7
    )


def test_leave_one_out():
    options = {"n_hidden": [5, 30], "alpha": [0.1, 1], "random_state": 0}
    quick, slow = (fastelm.search(X, Y[:, 0], cv=cv, **options) for cv in ("loo", LeaveOneOut()))
    folds = pd.DataFrame(slow.scores).filter(like="fold_")
    assert_allclose(quick.scores["score"], np.sqrt((folds**2).mean(axis=1)))
    quick, slow = (fastelm.search(X, LABELS, cv=cv, **options) for cv in ("loo", LeaveOneOut()))
    assert quick.scores == slow.scores


def test_bad_candidates_are_reported_and_the_rest_kept():
    found = fastelm.search(X, Y, [0, 10, 10**12], [-1, 1], ["relu", "nope"], random_state=0)
    table = pd.DataFrame(found.scores)
    assert list(table.dropna(subset="score").iloc[0, :3]) == [10, 1, "relu"]
    assert table.score.isna().equals(table.error.notna())
    for cause in "n_hidden must be", "GB of memory", "alpha must be", "unknown activation":
        assert table.error.str.contains(cause).any()
    with pytest.raises(ValueError, match="unknown activation"):
        fastelm.search(X, Y, activation="nope")


def test_plot_and_progress(capsys, tmp_path):
    matplotlib.use("agg")

    def own(z):
        return z * z

    own.__name__ = r"$\broken{$"
    found = fastelm.search(X, LABELS, [5, 20], activation=["relu", own], progress=True)
    assert "searching: 100%" in capsys.readouterr().err
    figure = found.plot()
    figure.savefig(tmp_path / "search.png")
    assert [len(axes.lines) for axes in figure.axes] in ([3, 2], [2, 3])


def test_class_weights_steer_the_fit_but_not_the_score():
    rare = np.arange(120) % 10 == 0
    found = fastelm.search(X, rare, 5, [1e9, "auto"], cv=KFold(3), class_weight={True: 2})
    assert found.best_score == pytest.approx(0.9)
