import math

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_moons

import fastelm
from fastelm import HiddenLayer, reference
from fastelm.kernels.compiling import F64

from .support import RICH, exact_hidden, exact_predictions, gap, plain_layer, smooth

X, y = smooth(400, 3)


@pytest.mark.parametrize("drawing", RICH.values(), ids=RICH)
class TestEveryKind:
    @pytest.mark.parametrize("dtype", ["float64", "float32"])
    def test_matches_the_reference(self, drawing, dtype):
        layer = HiddenLayer.random(X, 301, random_state=0, **drawing)
        H = layer.transform(X.astype(dtype))
        assert_allclose(H, exact_hidden(layer, X.astype(dtype)), atol=500 * np.finfo(dtype).eps)
        narrow = HiddenLayer.random(X, 37, random_state=0, **drawing).transform(X.astype(dtype))
        assert_array_equal(H[:, : narrow.shape[1]], narrow)

    def test_works_in_every_workflow(self, drawing):
        options = {"random_state": 0, "n_hidden": 50} | drawing
        model = fastelm.fit(X, y, adapt=1, **options)
        expected = exact_predictions(model.layer, X, y, 0.1)
        assert (
            gap(fastelm.Accumulator(model.layer).add(X, y).solve(0.1).predict(X), expected, y)
            < 1e-6
        )
        online = fastelm.OnlineELM(model.layer, 0.1).update(X[1:], y[1:]).update(X[0], y[0])
        assert gap(online.predict(X), expected, y) < 1e-6
        found = fastelm.search(
            X, y, **options | {"activation": [options.get("activation", "sigmoid")]}
        )
        ensemble = fastelm.fit_ensemble(X, y, 2, alpha=0.01, **options)
        for fitted in model, found.best, ensemble, fastelm.prune(model, X, y, 30):
            assert_allclose(
                fitted.predict(X), exact_hidden(fitted.layer, X) @ fitted.coef + fitted.intercept
            )
            assert np.std(fitted.predict(X) - y) < 0.6 * y.std()

    def test_takes_sparse_rows(self, drawing):
        A = scipy.sparse.random_array((200, 100), density=0.02, rng=0)
        layer = HiddenLayer.random(A, 20, random_state=0, **drawing)
        assert_allclose(layer.transform(A), exact_hidden(layer, A.toarray()), atol=1e-11)

    def test_ignores_a_stuck_sensor(self, drawing):
        layer = HiddenLayer.random(X * [1, 1, 0], 20, scaling="standard", **drawing)
        assert_array_equal(layer.transform(X), layer.transform(X * [1, 1, 0]))


def test_rbf_keeps_its_digits_far_from_the_origin():
    layer = HiddenLayer(X[:9].T + 1e6, np.ones(9), "rbf")
    assert_allclose(layer.transform(X + 1e6), reference.radial(X, X[:9].T, 1), atol=1e-8)


def test_rbf_suits_few_inputs_and_many():
    digits, labels = load_digits(return_X_y=True)
    for X, y in make_moons(1500, noise=0.15, random_state=0), (digits.repeat(12, axis=1), labels):
        classifier = fastelm.fit_classifier(
            X[::2], y[::2], activation="rbf", adapt=0, random_state=0
        )
        assert np.mean(classifier.predict(X[1::2]) == y[1::2]) > 0.97


def test_direct_links_extrapolate():
    model = fastelm.fit(X, X @ [1, 2, 3], n_hidden=5, alpha=1e-8, direct_link=True, random_state=0)
    assert_allclose(model.predict(100 * X), 100 * X @ [1, 2, 3], atol=1e-4)


def in_place(z):
    z[z < 0] *= 0.1
    return z


@pytest.mark.parametrize(
    ("function", "twin", "fused"),
    [
        (lambda z: np.where(z > 0, z, 0.1 * z), lambda z: np.maximum(z, 0.1 * z), True),
        (lambda z: z if z > 0 else 0.1 * z, lambda z: np.maximum(z, 0.1 * z), True),
        (in_place, lambda z: np.maximum(z, 0.1 * z), True),
        (np.arctan, np.arctan, True),
        (lambda z: scipy.special.erf(z), scipy.special.erf, False),
        (math.erf, scipy.special.erf, False),
    ],
    ids=range(6),
)
def test_own_activations(function, twin, fused):
    linear, layer = plain_layer(3, 40, "linear"), plain_layer(3, 40, function)
    expected = twin(linear.transform(X))
    assert (not layer.packed(F64).uncompiled) == fused
    assert_allclose(layer.transform(X), expected)
    assert_allclose(fastelm.Model(layer, np.ones(40)).predict(X), expected.sum(axis=1))


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda z: z - np.mean(z), "each element by itself"), (lambda a, b: a, "must map a number")],
)
def test_bad_activations_are_named(function, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit(X, y, activation=function)
