import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import ELMClassifier, ELMRegressor

from .support import plain_layer, smooth


def feed(estimator, X, y, size):
    for start in range(0, len(X), size):
        estimator.partial_fit(X[start : start + size], y[start : start + size])
    return estimator


@pytest.mark.parametrize(("N", "size"), [(300, 1), (100_000, 7000)])
def test_a_stream_equals_the_batch_fit_on_its_layer(N, size):
    X, y = smooth(N, 3)
    estimator = ELMRegressor(40, alpha=0.1).partial_fit(X[:1], y[:1])
    assert_allclose(estimator.predict(X[:5]), y[0])
    feed(estimator, X[1:], y[1:], size)
    batch = fastelm.fit(X, y, layer=estimator.model_.layer, alpha=0.1)
    assert_allclose(estimator.predict(X), batch.predict(X), atol=1e-6)
    assert estimator.model_.layer.scale == pytest.approx(X.std(axis=0), rel=0.2)


@pytest.mark.parametrize("uniform_rows", [50, 60_000])
def test_a_uniform_start_does_not_spoil_the_model(uniform_rows):
    X, _ = smooth(uniform_rows + 5000, 2)
    X[:uniform_rows, 0] = 0
    y, estimator = np.sin(2 * X[:, 0]) + X[:, 1], ELMRegressor(100, random_state=0)
    feed(estimator, X[:uniform_rows], y[:uniform_rows], 500).predict(X)
    assert feed(estimator, X[uniform_rows:], y[uniform_rows:], 500).score(X, y) > 0.99


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_late_class_is_learned(rng, start):
    codes = np.concatenate([rng.integers(1, 3, 200), rng.integers(0, 3, 200)])
    X, labels = (
        4 * np.eye(3)[codes] + rng.normal(size=(400, 3)) / 2,
        np.array(["a long name", "b", "c"])[codes],
    )
    estimator = getattr(ELMClassifier(50, alpha=0.1, random_state=0), start)(
        X[:200], labels[:200].astype("U1")
    )
    feed(estimator, X[200:], labels[200:], 1)
    batch = fastelm.fit_classifier(X, labels, layer=estimator.model_.model.layer, alpha=0.1)
    assert_array_equal(estimator.classes_, batch.classes)
    assert_allclose(estimator.decision_function(X), batch.model.predict(X), atol=1e-8)
    assert estimator.score(X, labels) > 0.98


def test_partial_fit_after_fit_never_forgets():
    X, y = smooth(300, 3)
    with pytest.raises(ValueError, match="keep_sums"):
        ELMRegressor(600, alpha=1).fit(X, y).partial_fit(X, y)
    estimator = ELMRegressor(600, alpha=1, keep_sums=True).fit(X[:299], y[:299])
    batch = fastelm.fit(X, y, layer=estimator.model_.layer, alpha=1)
    assert_allclose(estimator.partial_fit(X[299:], y[299:]).predict(X), batch.predict(X))


def test_a_refused_batch_adds_no_class():
    estimator = ELMClassifier().partial_fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="NaN"):
        estimator.partial_fit([[np.nan]], ["c"])
    assert estimator.predict_proba([[0]]).shape == (1, 2)


def test_rows_that_outgrow_a_final_layer_are_warned_of():
    X, y = smooth(300, 3)
    with pytest.warns(UserWarning, match="outside the range"):
        ELMRegressor().fit(X[:1], y[:1]).partial_fit(X, y)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_one_hot_columns_are_matched_by_name(start):
    X, y = smooth(300, 3)
    labels, options = (
        pd.get_dummies(np.digitize(y, [2.5, 3.5])),
        {"layer": plain_layer(3, 9), "alpha": 1},
    )
    estimator = ELMClassifier(**options | {"alpha": 99})
    getattr(estimator, start)(X[:50], labels[:50]).partial_fit(X[50:99], labels[50:99][[2, 1, 0]])
    estimator.set_params(alpha=1).partial_fit(X[99:], labels[99:])
    assert_allclose(estimator.decision_function(X), fastelm.fit(X, labels, **options).predict(X))
