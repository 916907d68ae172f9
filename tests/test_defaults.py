"""`fit(X, y)` with no options, on the data that wrecks a careless ELM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

import fastelm
from asv_benchmarks import accuracy

from .support import smooth


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_adapting_finds_the_relevant_inputs():
    X, y = make_friedman1(3000, 25, noise=1, random_state=0)
    adapted, classic = (
        fastelm.fit(X[:1500], y[:1500], adapt=a, random_state=0) for a in ("auto", 0)
    )
    assert (adapted.report.rounds > 0, classic.report.rounds) == (True, 0)
    assert rmse(adapted, X[1500:], y[1500:]) < 0.7 * rmse(classic, X[1500:], y[1500:])
    assert adapted.report.validation_error == pytest.approx(
        rmse(adapted, X[1500:], y[1500:]), rel=0.15
    )
    assert fastelm.fit(X, y, n_hidden=50, alpha=1, adapt=2).report.rounds == 2


def test_one_given_alpha_neither_adapts_nor_validates():
    X, y = smooth(500, 3)
    model = fastelm.fit(X, y, n_hidden=30, alpha=1, random_state=0)
    assert model.layer == fastelm.HiddenLayer.random(X, 30, random_state=0)
    with pytest.raises(ValueError, match=r"no held-out residuals.*cv=5"):
        model.predict_interval(X)
    low, high = fastelm.fit(X, y, n_hidden=30, alpha=1, cv=5).predict_interval(X)
    assert (low < high).all()


def test_noise_is_not_learned(rng):
    X, y = rng.normal(size=(1300, 50)), rng.normal(size=1300)
    model = fastelm.fit(X[:300], y[:300], random_state=0)
    assert rmse(model, X[300:], y[300:]) < 1.05
    assert model.report.validation_error > 0.85


def test_weights_order_and_repeats_are_all_one(rng):
    (X, y), w = smooth(400, 4), rng.integers(0, 4, 400)
    order = rng.permutation(w.sum())
    repeated = fastelm.fit(X.repeat(w, axis=0)[order], y.repeat(w)[order], random_state=0)
    weighted = fastelm.fit(X, y, sample_weight=w, random_state=0)
    assert weighted.layer == repeated.layer
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), rtol=1e-7)


def test_threads_do_not_change_a_default_fit():
    X, y = smooth(4000, 4)
    assert fastelm.fit(X, y, random_state=0, n_threads=1) == fastelm.fit(X, y, random_state=0)


@pytest.mark.parametrize("trouble", ["outliers", "skew", "rare", "stuck", "jitter"])
def test_awkward_columns_do_not_wreck_a_prediction(rng, trouble):
    X, y = smooth(2000, 3)
    known, new = np.arange(2000) < 1000, np.arange(2000) >= 1000
    if trouble == "outliers":
        X[:20, 0] = 1e9
    elif trouble == "skew":
        X = np.exp(X)
    elif trouble == "rare":
        X = np.column_stack([X, rng.random((2000, 20)) < 0.002])
    else:
        sensor = (
            7 + (trouble == "jitter") * 1e-6 * rng.normal(size=2000) + new * rng.normal(0, 50, 2000)
        )
        X = np.column_stack([X, sensor])
    assert rmse(fastelm.fit(X[known], y[known], random_state=0), X[new], y[new]) < 0.4 * y.std()


def test_a_few_inputs_with_many_replicates_are_each_learned(rng):
    cells, means = rng.integers(0, 30, 6000), rng.normal(size=30)
    X, y = np.eye(30)[cells], means[cells] + rng.normal(size=6000) / 2
    model = fastelm.fit(X, y, random_state=0)
    assert rmse(model, np.eye(30), means) < 0.1
    low, high = model.predict_interval(X)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.02)


def test_a_truth_table_is_learned():
    X = np.tile(np.indices((2, 2, 2)).reshape(3, -1).T, (20, 1))
    parity = X.sum(axis=1) % 2
    assert_array_equal(fastelm.fit_classifier(X, parity, random_state=0).predict(X), parity)


def test_a_sorted_noise_free_curve_is_fitted_closely():
    x = np.linspace(-10, 10, 1000)[:, None]
    assert (
        rmse(fastelm.fit(x, np.sin(x), random_state=0), x[1:] - 0.01, np.sin(x[1:] - 0.01)) < 2e-3
    )


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_what_they_say(rng, coverage):
    X, Y = smooth(8000, 3, 2)
    Y += rng.standard_t(3, Y.shape) * [0.1, 1]
    low, high = fastelm.fit(X[:4000], Y[:4000], random_state=0).predict_interval(X[4000:], coverage)
    assert_allclose(np.mean((low <= Y[4000:]) & (Y[4000:] <= high), axis=0), coverage, atol=0.04)


def test_heavy_tails_and_repeated_rows(data):
    X, y, X_new, y_new = accuracy.split("casp", 0)
    assert (
        accuracy.error(fastelm.fit(X, y, n_hidden=768, random_state=0).predict(X_new), y_new) < 0.78
    )
    X, y, X_new, y_new = accuracy.split("abalone", 0)
    tripled = fastelm.fit(np.tile(X[:300], (3, 1)), np.tile(y[:300], 3), random_state=0)
    assert accuracy.error(tripled.predict(X_new), y_new) < 0.72


def test_day_ahead_load(data):
    ours, last_week, coverage = accuracy.day_ahead()
    print(ours, last_week, coverage)
    assert ours < last_week
    assert coverage >= 0.72


def test_equal_first_rows_change_nothing():
    X, y = smooth(6000, 3)
    X[:20] = X[0]
    first, last = (fastelm.fit(X[::k], y[::k], n_hidden=400, random_state=0) for k in (1, -1))
    assert first.report.validation_error == pytest.approx(last.report.validation_error, rel=0.02)


def test_repeated_rows_leave_no_neuron_without_a_direction(rng):
    X = 1.0 * (rng.random((5000, 6)) < 0.02)
    model = fastelm.fit(X, X.sum(axis=1) + rng.normal(0, 0.1, 5000), adapt=2, random_state=0)
    assert model.layer.weights.any(axis=0).all()
