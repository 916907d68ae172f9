import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm

from .support import plain_layer

RNG = np.random.default_rng(0)
CODES = np.arange(150) % 3
X = 8 * np.eye(3)[CODES] + RNG.normal(size=(150, 3))
QUICK = {"n_hidden": 30, "alpha": 0.01, "random_state": 0}
NAMES = np.array(["b", "=a", "ü"])[CODES]


@pytest.mark.parametrize(
    "labels",
    [
        *(NAMES, NAMES.tolist(), pd.Series(NAMES, dtype="category"), pl.Series(NAMES)),
        *(CODES == 1, CODES * -7, CODES + 0.5, CODES + 2**62, CODES.astype("datetime64[D]")),
        [[1, "one", 2.5][code] for code in CODES],
    ],
    ids=range(10),
)
def test_the_same_labels_come_out(labels):
    assert list(fastelm.fit_classifier(X, labels, **QUICK).predict(X)) == list(labels)


@pytest.mark.parametrize("labels", [np.eye(3)[CODES], np.column_stack([CODES > 0, CODES == 2])])
def test_one_hot_and_multi_label(labels):
    classifier = fastelm.fit_classifier(X, labels, random_state=0)
    assert_array_equal(classifier.predict(X), labels)
    assert_array_equal(classifier.predict_proba(X) > 0.5, labels)


@pytest.mark.parametrize("options", [{"random_state": 0}, QUICK])
def test_probabilities_are_calibrated(rng, options):
    X = rng.normal(size=(6000, 2))
    truth = 1 / (1 + np.exp(-3 * X[:, 0] * X[:, 1]))
    classifier = fastelm.fit_classifier(X, rng.random(6000) < truth, **options)
    P = classifier.predict_proba(X)
    assert_allclose(P.sum(axis=1), 1)
    assert np.abs(P[:, 1] - truth).mean() < 0.04


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_largest_probability_is_the_prediction_even_in_near_ties(dtype):
    model = fastelm.Model(plain_layer(3, 5), 1e-15 * RNG.normal(size=(5, 4)), 0.25)
    classifier, rows = fastelm.Classifier(model, list("abcd"), (1e-3, 0)), X.astype(dtype)
    predicted = classifier.predict(rows)
    assert len(set(predicted)) > 1
    assert_array_equal(classifier.classes[classifier.predict_proba(rows).argmax(axis=1)], predicted)


def test_a_class_with_one_row_and_a_single_class():
    far, labels = np.vstack([X, [-9, -9, -9]]), [*NAMES, "rare"]
    classifier = fastelm.fit_classifier(far, labels, class_weight="balanced", random_state=0)
    assert classifier.predict(far).tolist() == labels
    assert_array_equal(fastelm.fit_classifier(X, ["x"] * 150).predict_proba(X), 1)


def test_class_weights_are_row_weights():
    labels, w = np.where(CODES == 0, "few", "many"), np.where(CODES == 0, 1.5, 0.75)
    expected = fastelm.fit_classifier(X, labels, sample_weight=w, **QUICK)
    for class_weight in "balanced", {"few": 1.5, "many": 0.75}:
        assert fastelm.fit_classifier(X, labels, class_weight, **QUICK) == expected
    with pytest.raises(ValueError, match=r"class_weight names \['fwe'\]"):
        fastelm.fit_classifier(X, labels, {"fwe": 2})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([*NAMES[1:], None], "missing value .* row 149"),
        ([*NAMES[1:].tolist(), np.nan], "missing value .* row 149"),
        (pd.Series([*CODES[1:], None], dtype="Int64"), "missing value.* row 149"),
        (NAMES[1:], "150 rows, but labels has 149"),
        (2 * np.eye(3)[CODES], "must be 0 or 1"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit_classifier(X, labels)
