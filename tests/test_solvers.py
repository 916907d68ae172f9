import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import fastelm
from fastelm import HiddenLayer
from fastelm.solvers import svd
from fastelm.solvers.cholesky import Cholesky

from .support import PROMISE, exact_hidden, exact_predictions, gap, plain_layer, smooth


@given(
    shape=st.sampled_from(
        [(1, 1, 1), (1, 3, 9), (2, 1, 1), (40, 6, 39), (40, 6, 40), (40, 6, 41), (257, 3, 13)]
    ),
    m=st.sampled_from([None, 1, 5]),
    alpha=st.sampled_from([0, 1e-9, 1e-3, 10]),
    solver=st.sampled_from(["auto", "svd"]),
    dtype=st.sampled_from(["float64", "float32"]),
    fit_intercept=st.booleans(),
    weighted=st.booleans(),
)
def test_the_promise_on_ragged_shapes(shape, m, alpha, solver, dtype, fit_intercept, weighted):
    N, d, L = shape
    (X, y), layer = smooth(N, d, m), plain_layer(d, L)
    X, w = X.astype(dtype), np.linspace(0.2, 3, N) if weighted else None
    options = {"fit_intercept": fit_intercept, "sample_weight": w}
    predicted = fastelm.fit(X, y, layer=layer, alpha=alpha, solver=solver, **options).predict(X)
    assert (predicted.shape, predicted.dtype) == (y.shape, dtype)
    assert gap(predicted, exact_predictions(layer, X, y, alpha, **options), y) < PROMISE[dtype]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("alpha", [10, 1e-2, 1e-5, 1e-9, 1e-13])
@pytest.mark.parametrize("shape", [(9000, 2, 300), (3000, 4, 800), (900, 3, 1000)], ids=str)
def test_the_promise_on_badly_conditioned_layers(shape, alpha, dtype):
    N, d, L = shape
    (X, y), layer = smooth(N, d), plain_layer(d, L)
    X = X.astype(dtype)
    predicted = fastelm.fit(X, y, layer=layer, alpha=alpha).predict(X)
    assert gap(predicted, exact_predictions(layer, X, y, alpha), y) < PROMISE[dtype]


@given(
    L=st.sampled_from([1, 7, 8, 9, 22, 23, 24, 47, 100]),
    m=st.sampled_from([None, 1, 26]),
    N=st.sampled_from([101, 256, 257]),
    dtype=st.sampled_from(["float64", "float32", "int64"]),
    fit_intercept=st.booleans(),
)
def test_a_tiny_fit_is_the_same_past_the_door_as_through_it(L, m, N, dtype, fit_intercept):
    (X, y), layer = smooth(N, 3, m), plain_layer(3, L)
    X, options = X.astype(dtype, order="F"), {"layer": layer, "fit_intercept": fit_intercept}
    model = fastelm.fit(X, y, alpha=0.1, **options)
    assert model == fastelm.fit(X, y, alpha=0.1, n_threads=1, **options)
    exact = fastelm.fit(X, y, alpha=0.1, solver="svd", **options)
    assert_allclose(model.coef, exact.coef, atol=1e-9)
    assert_allclose(model.intercept, exact.intercept, atol=1e-9)
    assert model.report.training_error == pytest.approx(exact.report.training_error)


@pytest.mark.parametrize("bad", ["X has NaN", "y has NaN", "alpha must be finite"])
def test_a_tiny_fit_names_bad_input(bad):
    X, y = smooth(50, 2)
    X[3, 1], y[4] = np.nan if "X" in bad else 0, np.nan if "y" in bad else 0
    with pytest.raises(ValueError, match=bad):
        fastelm.fit(X, y, layer=plain_layer(2, 5), alpha=np.inf if "alpha" in bad else 1)


def conditioned(rng, condition, N=2000, L=30):
    U, V = (np.linalg.qr(rng.normal(size=shape))[0] for shape in [(N, L), (L, L)])
    return U * np.geomspace(1, 1 / condition, L) @ V, U @ rng.normal(size=L) + rng.normal(
        size=N
    ) / 99


@pytest.mark.parametrize(
    ("condition", "solver", "refined"),
    [(1e2, "cholesky", False), (1e6, "cholesky", True), (1e9, "svd", False)],
)
def test_auto_climbs_to_a_safer_path_as_the_condition_grows(rng, condition, solver, refined):
    H, y = conditioned(rng, condition)
    model = fastelm.solve(H, y, alpha=0, fit_intercept=False)
    assert (model.report.solver, model.report.refinements > 0) == (solver, refined)
    assert gap(model.predict(H), H @ (np.linalg.pinv(H) @ y), y) < 1e-6


def test_cholesky_refuses_what_it_cannot_solve(rng):
    with pytest.raises(ValueError, match="badly conditioned"):
        fastelm.solve(*conditioned(rng, 1e10), alpha=0, solver="cholesky")


def test_beyond_condition_1e9_the_residual_matches(rng):
    X = rng.uniform(-10, 10, (5000, 1))
    y, layer = np.sinc(X[:, 0] / np.pi) + rng.uniform(-0.2, 0.2, 5000), plain_layer(1, 100)
    model = fastelm.fit(X, y, layer=layer, alpha=0)
    expected = np.std(exact_predictions(layer, X, y, 0) - y)
    assert np.std(model.predict(X) - y) == pytest.approx(expected, rel=0.01)
    assert model.report.training_error == pytest.approx(expected, rel=0.01)
    assert model.report.rank < 100


@pytest.mark.parametrize("N", [8, 500])
def test_alpha_0_is_the_minimum_norm_solution(rng, N):
    H = rng.normal(size=(N, 6)) @ rng.normal(size=(6, 20))
    y = rng.normal(size=N)
    model = fastelm.solve(H, y, alpha=0, fit_intercept=False)
    assert_allclose(model.coef, np.linalg.pinv(H, rcond=1e-10) @ y, atol=1e-10)
    assert model.report.rank == 6


def test_alpha_0_drops_a_column_below_the_cut_off(rng):
    H, y = rng.normal(size=(100, 3)) * [1, 1, 1e-16], rng.normal(size=100)
    assert abs(fastelm.solve(H, y, alpha=0).coef[2]) < 1e-6


@pytest.mark.parametrize("solver", ["cholesky", "svd"])
@pytest.mark.parametrize("N", [15, 300])
def test_alpha_and_weights_mean_what_they_do_in_scikit_learn(rng, N, solver):
    (H, y), w = smooth(N, 20, 3), rng.integers(0, 4, N)
    theirs = Ridge(alpha=2.5).fit(H.repeat(w, axis=0), y.repeat(w, axis=0))
    ours = fastelm.solve(H, y, alpha=2.5, sample_weight=w, solver=solver)
    assert_allclose(ours.coef, theirs.coef_.T, atol=1e-11)
    assert_allclose(ours.intercept, theirs.intercept_)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("N", [5, 100])
def test_constant_features_predict_the_mean(alpha, N):
    model = fastelm.fit(np.full((N, 2), 0.1), np.arange(N), layer=plain_layer(2, 9), alpha=alpha)
    assert_allclose(model.predict([[0.1, 0.1], [5, 5]]), (N - 1) / 2)


def test_large_offsets_cost_no_digits(rng):
    H, y = smooth(5000, 4)
    moved = fastelm.solve(H + 1e7, y + 1e7, alpha=1e-3)
    assert_allclose(moved.coef, fastelm.solve(H, y, alpha=1e-3).coef, atol=1e-8)


@pytest.mark.parametrize("L", [100, 800])
def test_threads_do_not_change_a_bit(L):
    X, y = smooth(12_000, 5)
    one, two = (fastelm.fit(X, y, n_hidden=L, alpha=1, random_state=0, n_threads=n) for n in (1, 2))
    assert one == two
    assert_array_equal(one.predict(X, n_threads=1), one.predict(X, n_threads=2))


def test_qr_on_one_shared_triangle(monkeypatch):
    monkeypatch.setattr(svd, "_SHARED_WIDTH", 10)
    (X, y), layer = smooth(30_000, 5, 2), plain_layer(5, 50)
    model = fastelm.fit(X, y, layer=layer, alpha=0, solver="svd")
    assert gap(model.predict(X), exact_predictions(layer, X, y, 0), y) < 1e-9


def test_tiled_cholesky(rng):
    A = rng.normal(size=(1100, 1025))
    expected = np.linalg.cholesky(A.T @ A + np.eye(1025)).T
    assert_allclose(np.triu(Cholesky(np.triu(A.T @ A), 1.0, n_threads=3).R), expected, atol=1e-11)


def test_float32_prediction_survives_huge_coefficients(rng):
    X = rng.uniform(-10, 10, (5000, 1)).astype("float32")
    y = np.sinc(X[:, 0] / np.pi) + rng.uniform(-0.2, 0.2, 5000)
    model = fastelm.fit(X, y, layer=plain_layer(1, 30), alpha=0)
    assert np.abs(model.coef).max() > 1e5
    assert_allclose(
        model.predict(X), exact_hidden(model.layer, X) @ model.coef + model.intercept, atol=1e-5
    )


@pytest.mark.parametrize("options", [{"alpha": 1.0}, {"alpha": 0, "solver": "svd"}])
def test_working_memory_does_not_grow_with_the_rows(options):
    X, y = smooth(1_500_000, 4)
    layer = HiddenLayer.random(X[:100], 48, random_state=0)
    fastelm.fit(X[:100], y[:100], layer=layer, **options)
    tracemalloc.start()
    fastelm.fit(X, y, layer=layer, n_threads=2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # H would be 576 MB


@pytest.mark.parametrize("options", [{"direct_link": True}, {"activation": "linear"}], ids=str)
def test_float32_prediction_survives_wild_rows_that_its_trial_misses(rng, options):
    X = rng.normal(size=(12_000, 4)).astype("float32")
    X[[500, 7000, 11_000], :2] = 9_999_999
    y = X[:, 0].astype(float) - X[:, 1]
    model = fastelm.fit(X, y, n_hidden=50, alpha=1, random_state=0, **options)
    assert gap(model.predict(X), model.predict(X.astype(float)), y) < PROMISE["float32"]


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("n_rows", [8, 500, 30_000])
def test_float32_prediction_allows_for_a_target_that_varies_less_than_it(rng, n_rows, solver):
    X = rng.normal(size=(30_000, 4)).astype("float32")
    y = 1e4 + 0.1 * np.sin(X[:n_rows, 0].astype(float))
    options = {"layer": plain_layer(4, 10), "alpha": 10, "fit_intercept": False, "solver": solver}
    model = fastelm.fit(X[:n_rows], y, **options)
    assert model.report.target_deviations == pytest.approx(() if solver == "svd" else (y.std(),))
    assert gap(model.predict(X), model.predict(X.astype(float)).astype("float32"), y) < 1e-3


@pytest.mark.parametrize("L", [10, 200, 1000])
def test_a_constant_target_has_no_deviation_whichever_solver_runs(L):
    model = fastelm.fit(smooth(900, 3)[0], np.full(900, 5.0), layer=plain_layer(3, L), alpha=1)
    assert model.report.target_deviations == (0,)


def test_float32_prediction_allows_for_weights_that_shrink_the_targets_deviation():
    X, y = smooth(2000, 4)
    X, weights = X.astype("float32"), np.where(np.arange(2000) == 9, 1e12, 1)
    model = fastelm.fit(X, y - y[9], layer=plain_layer(4, 20), alpha=1, sample_weight=weights)
    error = model.predict(X)[9] - model.predict(X.astype(float))[9]
    assert abs(error) < 1e-3 * np.sqrt(np.cov(y, aweights=weights, bias=True))
