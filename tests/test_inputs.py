import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import HiddenLayer, Model

from .support import plain_layer, smooth

X = np.random.default_rng(0).integers(0, 9, (60, 3)).astype(float)
y = X @ [1.0, 2.0, 3.0]
OPTIONS = {"n_hidden": 12, "alpha": 0.1, "random_state": 0}
NAMED = dict(zip("abc", X.T.copy(), strict=True))

FORMS = {
    "list": X.tolist(),
    "int": X.astype("int16"),
    "object": X.astype(object),
    "big-endian": X.astype(">f8"),
    "fortran": np.asfortranarray(X),
    "strided": X.repeat(2, axis=1)[:, ::2],
    "reversed": X[::-1].copy()[::-1],
    "read-only": np.broadcast_to(X, X.shape),
    "unmasked": np.ma.array(X),
    "pandas": pd.DataFrame(NAMED),
    "nullable": pd.DataFrame(NAMED).astype({"a": "Int64", "b": "Float64", "c": object}),
    "categorical": pd.DataFrame(NAMED).astype({"a": "category"}),
    "polars": pl.DataFrame(NAMED).cast({"a": pl.Int8}),
    "arrow": pa.table(NAMED),
    "csr": scipy.sparse.csr_matrix(X),
    "coo": scipy.sparse.coo_array(X),
}


def spoiled(array, index, value):
    array = np.array(array, dtype=object if isinstance(value, str | None) else None)
    array[index] = value
    return array


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_bits(form):
    expected = fastelm.fit(X, y, **OPTIONS).predict(X)
    assert_array_equal(fastelm.fit(FORMS[form], y, **OPTIONS).predict(FORMS[form]), expected)


@pytest.mark.parametrize(
    "form", [list, pd.Series, pl.Series, lambda v: pd.Series(v, dtype="Int64")]
)
def test_every_form_of_y_and_weights(form):
    expected = fastelm.fit(X, y, sample_weight=y, **OPTIONS)
    assert fastelm.fit(X, form(y), sample_weight=form(y), **OPTIONS) == expected


def test_booleans_count_as_float64():
    assert_array_equal(
        plain_layer(3, 4).transform(X > 4), plain_layer(3, 4).transform(1.0 * (X > 4))
    )


def test_very_sparse_input_matches_dense():
    A = scipy.sparse.random_array((400, 300), density=0.01, rng=0, format="lil")
    A[:, 0] = 1e6 + np.arange(400)[:, None]
    target = np.sin(A @ np.arange(300.0) * 1e-2)
    sparse, dense = (fastelm.fit(form, target, **OPTIONS) for form in (A, A.toarray()))
    assert_allclose(sparse.predict(A), dense.predict(A.toarray()), atol=1e-8)
    A[7, 5] = np.nan
    with pytest.raises(ValueError, match="row 7, column 5"):
        sparse.predict(A)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("options", [OPTIONS, {"layer": plain_layer(3, 5), "alpha": 1}])
def test_columns_are_matched_by_name(frame, options):
    model = fastelm.fit(frame(NAMED), y, **options)
    assert_array_equal(model.predict(frame(NAMED)[["c", "a", "b"]]), model.predict(X))
    with pytest.raises(ValueError, match=r"missing \['c'\], unexpected \['z'\]"):
        model.predict(frame(dict(zip("abz", X.T, strict=True))))


BAD_X = [
    (spoiled(X, (7, 2), np.nan), r"X has NaN .* row 7, column 2"),
    (spoiled(X, (59, 0), -np.inf), "X has -inf at row 59, column 0"),
    (spoiled(X, (3, 1), None), r"X has NaN .* row 3, column 1"),
    (spoiled(X, (3, 1), "1.5"), "X has text at row 3, column 1"),
    (X.astype(str), "X holds text"),
    (X + 1j, "X has complex"),
    (
        np.ma.masked_array(X, spoiled(X < 0, (4, 1), True)),
        "X has a masked value at row 4, column 1",
    ),
    (X[:0], "X has no rows"),
    (X[:, :0], "X has no columns"),
    (X[:, 0], "X is 1-D"),
    (X[None], "X must be a table"),
    ([[1, 2, 3], [1]], "X has rows of different lengths"),
    (pd.DataFrame(NAMED).assign(b="x"), "column 'b' of X holds text"),
    (pd.DataFrame(NAMED).assign(b=pd.Timestamp(0)), "column 'b' of X"),
    (pl.DataFrame(NAMED).with_columns(b=pl.lit("x")), "column 'b' of X holds text"),
    (pd.DataFrame(NAMED, dtype="Int64").shift(), r"missing value\) at row 0, column 0 \('a'\)"),
    (pl.DataFrame(NAMED).shift(-1), r"missing value\) at row 59, column 0 \('a'\)"),
]


@pytest.mark.parametrize(("bad", "message"), BAD_X, ids=[message for _, message in BAD_X])
def test_bad_x_is_named_at_every_door(bad, message):
    model = fastelm.fit(X, y, **OPTIONS)
    doors = model.predict, model.layer.transform, lambda X: fastelm.fit(X, y)
    for door in (*doors, lambda X: HiddenLayer.random(X, 3)):
        with pytest.raises(ValueError, match=message):
            door(bad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": spoiled(y, 5, np.nan)}, "y has NaN .* row 5"),
        ({"y": y[1:]}, "X has 60 rows, but y has 59"),
        ({"y": y.astype(str)}, "y holds text.*fit_classifier"),
        ({"sample_weight": spoiled(y, 9, np.inf)}, "sample_weight has inf at row 9"),
        ({"sample_weight": spoiled(y, 9, -1)}, "sample_weight is negative at row 9"),
        ({"sample_weight": y[1:]}, "sample_weight has 59"),
        ({"sample_weight": 0 * y}, "sample_weight is zero"),
        ({"alpha": -1}, "alpha must be finite and not negative"),
        ({"alpha": np.nan}, "alpha must be finite"),
        ({"alpha": "best"}, "alpha"),
        ({"n_hidden": 0}, "n_hidden must be at least 1"),
        ({"n_threads": 0}, "n_threads must be at least 1"),
        ({"weight_scale": 0}, "weight_scale must be above 0"),
        ({"random_state": -1}, "random_state"),
        *[
            ({name: "x"}, f"unknown {name} 'x'")
            for name in ("activation", "init", "scaling", "solver")
        ],
        ({"layer": plain_layer(3, 2), "random_state": 0}, "given layer.*random_state"),
        ({"layer": plain_layer(3, 2), "n_hidden": 2}, "given layer.*n_hidden"),
        ({"layer": plain_layer(4, 2)}, "X has 3 columns, but the layer takes 4"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fastelm.fit(**{"X": X, "y": y} | options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: HiddenLayer(spoiled(X, (1, 2), np.nan), 0), "weights has NaN .* row 1, column 2"),
        (lambda: HiddenLayer(X, [0, 0]), "bias needs 3 values"),
        (lambda: HiddenLayer(X.T, 0, scale=[1, 0, 1]), "scale is 0 for column 1"),
        (lambda: Model(plain_layer(3, 2), [1, 2, 3]), "coef needs 2 rows"),
        (lambda: Model(plain_layer(3, 2), [1, 2], np.inf), "intercept has inf"),
        (lambda: HiddenLayer(X.T, 0, scale=1e-300).transform(X * 1e300), "overflows"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_first_nan_is_the_one_reported_whatever_the_threads():
    long, target = smooth(200_000, 3)
    long[[150_000, 99_999, 100_001], 1] = np.nan
    with pytest.raises(ValueError, match="row 99999, column 1"):
        fastelm.fit(long, target, layer=plain_layer(3, 50), alpha=1)


def test_a_wrong_out_is_refused():
    square, model = X.copy(), Model(plain_layer(3, 3), np.eye(3))
    for call in model.predict, model.layer.transform:
        for out, message in [
            (np.empty((60, 4)), "shape"),
            (np.empty((60, 3), "float32"), "dtype"),
            (np.broadcast_to(0.0, (60, 3)), "read-only"),
            (square[::-1], "overlaps X"),
        ]:
            with pytest.raises(ValueError, match=f"out .*{message}"):
                call(square, out=out)
        with pytest.raises(TypeError, match="out must be"):
            call(square, out=[])
    assert_array_equal(square, X)


@pytest.mark.parametrize("N", [2, 60])
@pytest.mark.parametrize("solver", ["cholesky", "svd"])
def test_no_input_is_modified(N, solver):
    arrays = X[:N].copy(), y[:N].copy(), y[:N] + 1
    fastelm.solve(*arrays[:2], sample_weight=arrays[2], alpha=1, solver=solver).predict(arrays[0])
    for found, original in zip(arrays, (X[:N], y[:N], y[:N] + 1), strict=True):
        assert_array_equal(found, original)
        assert found.flags.writeable


def test_a_size_that_cannot_fit_is_refused_with_the_estimate():
    endless = np.broadcast_to(1.0, (10**10, 2))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        fastelm.fit(endless, endless, n_hidden=10**6, alpha=1)
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        fastelm.fit(endless, endless, layer=plain_layer(2, 10**6), alpha=1)
    with pytest.raises(MemoryError, match=r"needs about 80,000\.0 GB"):
        plain_layer(2, 1000).transform(endless)
