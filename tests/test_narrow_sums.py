"""Sums in float32 and int16, whichever this CPU would choose, against the exact solution."""

import numpy as np
import pytest

import fastelm
from fastelm import HiddenLayer
from fastelm.kernels.compiling import F32, F64, I16
from fastelm.solvers import ladder, precision
from fastelm.solvers.precision import cheapest_dtype
from fastelm.solvers.problem import Problem

from .support import PROMISE, exact_predictions, gap, plain_layer, rows_of, smooth


def awkward(kind):
    X, y = smooth(8000, 6, 2, noise=0.5)
    rng, options = np.random.default_rng(1), {}
    if kind == "repeated":
        X, y = np.tile(X[:200], (40, 1)), np.tile(y[:200], (40, 1))
    elif kind == "sorted":
        X, y = X[np.argsort(X[:, 0])], y[np.argsort(X[:, 0])]
    elif kind == "heavy tails":
        X, y = X * rng.standard_cauchy((8000, 1)), y * rng.standard_cauchy((8000, 1))
    elif kind == "uneven weights":
        options["sample_weight"] = np.where(np.arange(8000) < 3000, 1, 1e-3) * (X[:, 0] < 1)
    elif kind == "odd start":
        y[:10] += 1e4
        options["sample_weight"] = np.geomspace(1e-12, 1, 8000)
    elif kind == "no intercept":
        options["fit_intercept"] = False
    elif kind == "units":
        y = y * [1e-15, 1e15]
    elif kind == "tiny units":
        y = y * 1e-44
    return X, y, plain_layer(6, 150, "relu" if kind == "heavy tails" else "sigmoid"), options


KINDS = [
    "repeated",
    "sorted",
    "heavy tails",
    "uneven weights",
    "odd start",
    "no intercept",
    "units",
    "tiny units",
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("products", [F32, I16], ids=str)
def test_every_type_keeps_the_promise(monkeypatch, products, dtype, kind):
    monkeypatch.setattr(ladder, "cheapest_dtype", lambda *_: products)
    X, y, layer, options = awkward(kind)
    X, ran = X.astype(dtype), set()
    for alpha in 100, 1, 1e-2, 1e-5:
        model = fastelm.fit(X, y, layer=layer, alpha=alpha, **options)
        expected = exact_predictions(layer, X, y, alpha, **options)
        assert gap(model.predict(X.astype(float)), expected, y) < PROMISE[dtype]
        ran.add(model.report.solver)
    assert (f"cholesky{8 * products.itemsize}" in ran) == (kind != "tiny units")


@pytest.mark.parametrize("alpha", [100, 1, 0.1])
def test_the_estimate_of_integer_noise_is_close(monkeypatch, alpha):
    monkeypatch.setattr(ladder, "cheapest_dtype", lambda *_: I16)
    (X, y), layer = smooth(20_000, 20, noise=0.5), plain_layer(20, 300)
    X = X.astype(F32)
    model = fastelm.fit(X, y, layer=layer, alpha=alpha)
    error = gap(model.predict(X.astype(F64)), exact_predictions(layer, X, y, alpha), y)
    assert model.report.refinements == 0
    assert error < model.report.solve_error < 3 * error


@pytest.mark.parametrize("dtype", [F32, I16], ids=str)
def test_sines_of_inputs_that_outgrow_the_first_rows(monkeypatch, rng, dtype):
    monkeypatch.setattr(ladder, "cheapest_dtype", lambda *_: dtype)
    X = np.column_stack([np.geomspace(1, 1e7, 8000), rng.normal(size=8000)]).astype(F32)
    y, layer = rng.normal(size=8000), plain_layer(2, 200, "sin")
    predicted = fastelm.fit(X, y, layer=layer, alpha=10).predict(X)
    assert gap(predicted, exact_predictions(layer, X, y, 10), y) < PROMISE["float32"]


@pytest.mark.parametrize("dtype", [F32, I16], ids=str)
@pytest.mark.parametrize("alpha", [0.01, 0.3, 3])
def test_the_training_error_of_a_nearly_exact_fit(monkeypatch, rng, dtype, alpha):
    monkeypatch.setattr(ladder, "cheapest_dtype", lambda *_: dtype)
    X, layer = smooth(12_000, 20)[0].astype(F32), plain_layer(20, 200)
    y = layer.transform(X.astype(F64)) @ rng.normal(size=200)
    model = fastelm.fit(X, y, layer=layer, alpha=alpha)
    expected = np.std(model.predict(X.astype(F64)) - y)
    assert model.report.training_error == pytest.approx(expected, rel=0.1)


def test_threads_do_not_change_the_rounding(monkeypatch):
    monkeypatch.setattr(ladder, "cheapest_dtype", lambda *_: I16)
    (X, y), layer = smooth(6000, 5), plain_layer(5, 800)
    one, two = (fastelm.fit(X.astype(F32), y, layer=layer, alpha=9, n_threads=n) for n in (1, 2))
    assert one == two


@pytest.mark.parametrize(
    ("shape", "dtype", "gain", "alpha", "expected"),
    [
        ((300, 8, 100), F32, 2, 1, F64),
        ((50_000, 8, 2000), F64, 2, 10, I16),
        ((50_000, 8, 2000), F64, 1, 10, F32),
        ((50_000, 8, 2000), F32, 2, 1e-5, F64),
        ((50_000, 8, 2000), F64, 2, 1e-2, I16),
        ((20_000, 1500, 1000), F64, 2, 10, F64),
        ((20_000, 600, 2000), F64, 1, 10, F32),
    ],
)
def test_the_type_follows_the_costs(monkeypatch, shape, dtype, gain, alpha, expected):
    monkeypatch.setattr(precision, "INTEGER_GAIN", gain)
    N, d, L = shape
    X, y = smooth(N, d)
    problem = Problem(plain_layer(d, L), rows_of(X.astype(dtype), y))
    assert cheapest_dtype(problem, alpha) == expected


@pytest.mark.parametrize("name", ["casp", "letter", "mnist"])
def test_the_promise_on_real_data_at_the_validated_alpha(data, name):
    X, y = data(name)["X"][:12_000].astype(F32), data(name)["y"][:12_000]
    y = y if y.dtype.kind == "f" else 1.0 * (y[:, None] == np.unique(y)[:3])
    layer = HiddenLayer.random(X, 768, random_state=0)
    validated = fastelm.fit(X, y, layer=layer)
    expected = exact_predictions(layer, X, y, validated.alpha)
    assert gap(validated.predict(X), expected, y) < PROMISE["float32"]
    for rows in X, X.astype(F64):
        predicted = fastelm.fit(rows, y, layer=layer, alpha=validated.alpha).predict(rows)
        assert gap(predicted, expected, y) < PROMISE[rows.dtype.name]


@pytest.mark.parametrize("noise", [0.001, 0.03, 0.3])
def test_narrow_sums_lead_to_the_alpha_that_float64_ones_do(noise):
    X, y = smooth(12_000, 3, noise=noise)
    narrow, wide = (
        fastelm.fit(X, y, n_hidden=500, adapt=1, random_state=0, solver=solver)
        for solver in ("auto", "cholesky")
    )
    assert narrow.alpha == pytest.approx(wide.alpha, rel=1e-3)
    assert gap(narrow.predict(X), exact_predictions(narrow.layer, X, y, narrow.alpha), y) < 1e-6
