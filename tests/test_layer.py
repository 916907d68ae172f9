import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import HiddenLayer

from .support import exact_hidden, plain_layer, smooth


@pytest.mark.parametrize("init", ["auto", "uniform", "normal"])
def test_a_seed_fixes_the_layer_and_a_wider_one_begins_with_it(init):
    X = smooth(300, 5)[0].astype("float32")
    narrow, wide = (HiddenLayer.random(X, L, init=init, random_state=3) for L in (20, 333))
    assert narrow == HiddenLayer.random(X.astype(float), 20, init=init, random_state=3)
    assert narrow != HiddenLayer.random(X, 20, init=init, random_state=4)
    assert_array_equal(wide.transform(X)[:, :20], narrow.transform(X))


@pytest.mark.parametrize("init", ["auto", "uniform"])
def test_rounding_x_to_float32_barely_moves_the_layer(init):
    X = smooth(3000, 5)[0]
    wide, narrow = (HiddenLayer.random(X.astype(t), 50, init=init, random_state=3) for t in "df")
    assert_allclose(narrow.transform(X), wide.transform(X), atol=1e-5)


def test_the_classic_recipe():
    X = smooth(50, 40)[0]
    layer = HiddenLayer.random(X, 500, init="uniform", random_state=0)
    for values in layer.weights, layer.bias:
        assert -1 <= values.min() < -0.98
        assert 0.98 < values.max() <= 1
    tripled = HiddenLayer.random(X, 500, init="uniform", weight_scale=3, random_state=0)
    assert_allclose(tripled.weights, 3 * layer.weights)
    normal = HiddenLayer.random(X, 500, init="normal", random_state=0)
    assert normal.weights.std() == pytest.approx(1, abs=0.02)


def test_scaling_is_learned_from_the_weighted_rows(rng):
    X, w = rng.normal(5, 3, (200_000, 3)), rng.integers(0, 3, 200_000)
    repeated = X.repeat(w, axis=0)
    standard, minmax, none = (
        HiddenLayer.random(X, 4, scaling=name, sample_weight=w)
        for name in ("standard", "minmax", None)
    )
    assert_allclose([standard.shift, standard.scale], [repeated.mean(0), repeated.std(0)])
    assert_allclose([minmax.shift, minmax.scale], [repeated.min(0), np.ptp(repeated, axis=0)])
    assert_array_equal([none.shift, none.scale], [[0] * 3, [1] * 3])


@pytest.mark.parametrize("scaling", ["auto", "minmax", "standard"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_timestamps_and_constant_columns_are_harmless(rng, scaling, dtype):
    steps = rng.integers(0, 1000, 2000)
    X = np.column_stack([2.0**31 + 256 * steps, np.full(2000, 0.1)]).astype(dtype)
    y = np.sin(steps / 200)
    model = fastelm.fit(X, y, n_hidden=40, alpha=1e-6, scaling=scaling, random_state=0)
    assert_allclose(model.layer.transform(X), exact_hidden(model.layer, X), atol=1e-5)
    assert np.std(model.predict(X) - y) < 0.02
    assert_array_equal(model.predict(X + np.array([0, 1e6], dtype)), model.predict(X))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_are_harmless(unit):
    X, y = smooth(500, 2)
    model = fastelm.fit(X * unit, y, n_hidden=60, alpha=1e-4, random_state=0)
    assert np.std(model.predict(X * unit) - y) < 0.15


def test_identity_passes_features_through():
    X = smooth(20, 3)[0]
    assert np.shares_memory(HiddenLayer.identity(3).transform(X), X)
    assert_allclose(
        HiddenLayer.identity(3, shift=[1, 2, 3], scale=2).transform(X), (X - [1, 2, 3]) / 2
    )


def test_layers_and_models_are_immutable_values():
    W = np.ones((2, 3))
    layer = HiddenLayer(W, np.zeros(3))
    W[0, 0] = 9
    model = pickle.loads(pickle.dumps(fastelm.Model(layer, [1, 2, 3])))
    assert model.layer == layer == HiddenLayer(np.ones((2, 3)), 0)
    assert len({layer, model.layer}) == 1
    for array in model.layer.weights, model.layer.bias, model.layer.shift, model.coef:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
    with pytest.raises(AttributeError, match="immutable"):
        model.coef = np.zeros(3)


def test_out_may_have_any_layout():
    X, layer = smooth(5000, 3)[0], plain_layer(3, 200)
    out = np.empty((5000, 200), order="F")
    assert layer.transform(X, out=out) is out
    assert_array_equal(out, layer.transform(X, n_threads=1))
