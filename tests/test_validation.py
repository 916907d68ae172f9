"""The shortcuts of validation against refitting by brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
)

import fastelm
from fastelm import reference
from fastelm.inputs.keys import row_keys
from fastelm.solvers.dual import square_root
from fastelm.validation.series import is_series

from .support import exact_hidden, exact_predictions, gap, plain_layer, rows_of, smooth

ALPHAS = [1e-3, 0.1, 10]
X, Y = smooth(90, 4, 2)
WEIGHTS = np.linspace(0.5, 2, 90)
GROUPS = np.arange(90) % 7


def by_label(labels):
    return list(LeaveOneGroupOut().split(X, groups=labels))


SCHEMES = {
    "auto": ("auto", by_label(row_keys(X) % 5)),
    "three": (3, by_label(row_keys(X) % 3)),
    "thirty": (30, by_label(row_keys(X) % 30)),
    "blocks": ("blocks", list(KFold(5).split(X))),
    "loo": ("loo", list(LeaveOneOut().split(X))),
    "labels": (GROUPS.astype(str), by_label(GROUPS)),
    "pairs": 2 * (list(GroupKFold(3).split(X, groups=GROUPS)),),
    "bootstrap": 2 * ([(np.arange(100) % 60, np.arange(60, 90))],),
    **{
        type(cv).__name__: (cv, list(cv.split(X)))
        for cv in (TimeSeriesSplit(4), ShuffleSplit(8, random_state=0), LeaveOneOut())
    },
}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("L", "fit_intercept"), [(20, True), (20, False), (200, True)])
def test_the_curve_equals_refitting(scheme, L, fit_intercept):
    (cv, splits), layer = SCHEMES[scheme], plain_layer(4, L)
    H, expected = exact_hidden(layer, X), []
    for alpha in ALPHAS:
        total = weight = 0
        for known, new in splits:
            coef, intercept = reference.solve(
                H[known], Y[known], alpha, fit_intercept, WEIGHTS[known]
            )
            total += WEIGHTS[new] @ (H[new] @ coef + intercept - Y[new]) ** 2
            weight += WEIGHTS[new].sum()
        expected.append(
            np.sqrt(np.mean(total / weight / np.cov(Y.T, aweights=WEIGHTS, ddof=0).diagonal()))
        )
    options = {"fit_intercept": fit_intercept, "sample_weight": WEIGHTS}
    model = fastelm.fit(X, Y, layer=layer, alpha=ALPHAS, cv=cv, **options)
    assert_allclose(model.report.validation_curve, expected, rtol=1e-7)
    assert model.alpha == ALPHAS[np.argmin(expected)]
    assert gap(model.predict(X), exact_predictions(layer, X, Y, model.alpha, **options), Y) < 1e-6


def test_gcv_is_its_formula():
    H, y = X - X.mean(axis=0), Y[:, 0] - Y[:, 0].mean()
    hat = H @ np.linalg.solve(H.T @ H + 10 * np.eye(4), H.T)
    expected = np.std(y - hat @ y) / (1 - (np.trace(hat) + 1) / 90)
    report = fastelm.solve(X, Y[:, 0], alpha=10, cv="gcv").report
    assert report.validation_error == pytest.approx(expected)


def test_alpha_per_target_is_ridgecvs(rng):
    H, targets = (
        exact_hidden(plain_layer(4, 30), X),
        np.column_stack([Y[:, 0], rng.normal(size=90)]),
    )
    theirs = RidgeCV(ALPHAS, alpha_per_target=True).fit(H, targets)
    ours = fastelm.solve(H, targets, alpha=ALPHAS, cv="loo", alpha_per_target=True)
    assert len(set(ours.alpha)) == 2
    assert_allclose(ours.alpha, theirs.alpha_)
    assert_allclose(ours.predict(H), theirs.predict(H))
    automatic = fastelm.solve(H, targets, alpha_per_target=True)
    assert automatic.alpha[1] > 10 * automatic.alpha[0]


def test_the_targets_units_decide_nothing():
    X, Y = smooth(600, 3, 2)
    plain, stretched = (fastelm.fit(X, Y * unit, random_state=0) for unit in (1, [1e6, 1e-3]))
    assert_allclose(stretched.predict(X) / [1e6, 1e-3], plain.predict(X), atol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_the_search_finds_the_grids_best_alpha(noise):
    (X, y), layer = smooth(9000, 3, noise=noise), plain_layer(3, 300)
    found = fastelm.fit(X, y, layer=layer)
    unit = len(X) * exact_hidden(layer, X).var(axis=0).mean()
    whole = fastelm.fit(X, y, layer=layer, alpha=unit * 10 ** np.arange(-7, 3.1, 0.5), cv=5)
    assert found.alpha >= 0.999e-7 * unit
    assert found.report.validation_error == pytest.approx(whole.report.validation_error, rel=2e-3)
    assert gap(found.predict(X), exact_predictions(layer, X, y, found.alpha), y) < 1e-6


def test_only_series_count_as_series(rng):
    def verdict(X, y):
        return is_series(rows_of(X, y))

    wave = np.sin(np.arange(3000) / 9) + rng.normal(size=3000).cumsum() / 30
    lags = np.lib.stride_tricks.sliding_window_view(wave, 6)
    line, grid = np.linspace(-3, 3, 900), np.indices((30, 30, 3)).reshape(3, -1).T
    classes = np.repeat([0, 1, 2], 300)
    assert verdict(lags[:, :5], lags[:, 5])
    assert not verdict(lags[:150, :5], lags[:150, 5])
    assert not verdict(*np.hsplit(rng.permutation(lags).repeat(3, axis=0), [5]))
    assert not verdict(np.column_stack([line, line**2]), np.sin(5 * line))
    assert not verdict(grid, np.sin(grid.sum(axis=1) / 5))
    assert not verdict(5 * classes[:, None] + rng.normal(size=(900, 3)), np.eye(3)[classes])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 91}, "91 folds of 90 rows"),
        ({"cv": "x"}, "unknown cv"),
        ({"cv": [1, 2]}, "cv needs a label for each of 90 rows"),
        ({"cv": np.zeros(90)}, "two different labels"),
        ({"cv": [([0], [90])]}, "row numbers from 0 to 89"),
        ({"cv": GroupKFold()}, "pass the group labels as cv"),
        ({"cv": None}, "alpha must be one number"),
        ({"alpha": []}, "alpha is an empty list"),
        ({"alpha": [1, -1]}, "alpha must be finite and not negative"),
        ({"adapt": 2, "init": "uniform"}, "adapt redraws the layer"),
    ],
)
def test_bad_validation_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit(X, Y, **options)


def test_alpha_0_is_validated_on_the_rows(rng):
    x = rng.uniform(-10, 10, (400, 1))
    y, layer = (
        np.sinc(x[:, 0] / np.pi),
        fastelm.HiddenLayer.random(x, 20, init="uniform", random_state=0),
    )
    errors = [
        fastelm.fit(x[known], y[known], layer=layer, alpha=0).predict(x[new]) - y[new]
        for known, new in KFold(5).split(x)
    ]
    report = fastelm.fit(x, y, layer=layer, alpha=0, cv=KFold(5)).report
    assert report.validation_error == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.01)
    with pytest.raises(ValueError, match="too small for cv='loo'"):
        fastelm.fit(x, y, layer=layer, alpha=0, cv="loo")


@pytest.mark.parametrize("alphas", [None, [0.0]], ids=["by Cholesky", "by QR"])
def test_a_wide_layer_is_reduced_to_features_with_the_same_inner_products(rng, alphas):
    H = rng.normal(size=(150, 40)) @ rng.normal(size=(40, 3000))
    reduced = square_root(H, alphas, n_threads=2)
    assert reduced.shape == (150, 150)
    assert np.abs(reduced @ reduced.T - H @ H.T).max() < 1e-12 * np.square(H).sum(axis=1).max()
    assert (np.linalg.matrix_rank(reduced) == 40) == (alphas is not None)


def test_a_split_whose_test_rows_have_no_weight_is_passed_over():
    X, y = smooth(3000, 3)
    y, rows = y + np.sin(3 * X[:, 0]), np.arange(3000)
    cv = [(rows[500:], rows[:500]), (rows[:2000], rows[2000:])]
    model = fastelm.fit(
        X, y, sample_weight=rows >= 500, cv=cv, n_hidden=100, adapt=1, random_state=0
    )
    low, high = model.predict_interval(X[:500])
    assert 0.8 < np.mean((low < y[:500]) & (y[:500] < high)) < 0.97
