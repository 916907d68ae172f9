"""With more inputs than neurons, H and the rows' keys are kept. That must change no result."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm.inputs import keys
from fastelm.solvers.keeping import keeping_h
from fastelm.solvers.problem import Problem

from .support import PROMISE, exact_hidden, exact_predictions, gap, plain_layer, rows_of, smooth

X, y = smooth(3000, 60)
WEIGHTS, LAYER = np.arange(3000) % 3, plain_layer(60, 24)
FORMS = {
    "array": X,
    "float32": np.asfortranarray(X, "float32"),
    "frame": pd.DataFrame(X),
    "sparse": scipy.sparse.csr_array(np.hstack([X, np.zeros((3000, 1500))])),
    "repeated": X[np.arange(3000) % 100],
}


def test_h_is_kept_only_where_it_is_the_smaller():
    assert_allclose(keeping_h(Problem(LAYER, rows_of(X, y))).rows.X.data, exact_hidden(LAYER, X))
    wider = Problem(plain_layer(60, 61), rows_of(X, y))
    assert keeping_h(wider) is wider


def workflows(X):
    weighted = {"sample_weight": WEIGHTS}
    model = fastelm.fit(X, y, n_hidden=24, random_state=0, keep_sums=True, **weighted)
    layer = plain_layer(X.shape[1], 24)
    classifier = fastelm.fit_classifier(X, y > 3, layer=layer, **weighted)
    found = fastelm.search(X, y, [8, 24], [0, 1], random_state=0, **weighted)
    bagged = fastelm.fit_ensemble(X, y, 2, True, n_hidden=24, adapt=0, random_state=0, **weighted)
    streamed = fastelm.Accumulator(layer).add(X, y, WEIGHTS).solve()
    return [
        *model.predict_interval(X),
        [part.weight for part in model.kept],
        classifier.predict_proba(X),
        found.scores["score"],
        fastelm.prune(model, X, y, 8, **weighted).coef,
        bagged.coef,
        streamed.report.validation_curve,
    ]


@pytest.mark.parametrize("form", FORMS)
def test_workflows_agree_with_projecting_and_hashing_anew(form, monkeypatch):
    kept = workflows(FORMS[form])
    monkeypatch.setattr(keys, "_MOST_REMEMBERED", 0)
    for ours, anew in zip(kept, workflows(FORMS[form]), strict=True):
        assert_allclose(ours, anew, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("dtype", PROMISE)
def test_a_large_fit_on_kept_h_keeps_the_promise(dtype):
    X, y = smooth(9000, 320)
    X, layer = X.astype(dtype), plain_layer(320, 300)
    model = fastelm.fit(X, y, layer=layer)
    assert model.layer == layer
    assert gap(model.predict(X), exact_predictions(layer, X, y, model.alpha), y) < PROMISE[dtype]


def test_a_bad_value_is_named_though_later_passes_do_not_look():
    bad = X.copy()
    bad[2997, 7] = np.nan  # in a row of weight 0
    with pytest.raises(ValueError, match="row 2997, column 7"):
        fastelm.fit(bad, y, layer=LAYER, sample_weight=WEIGHTS)


@pytest.mark.parametrize("n_rows", [10, 17_000, 18_000, 40_000])
def test_a_stream_does_not_rely_on_the_callers_arrays(n_rows):
    X, y = smooth(n_rows, 60)
    y[3] = 1e7  # held outside the sums
    expected = fastelm.Accumulator(LAYER).add(X.copy(), y.copy()).solve(1.0)
    sums = fastelm.Accumulator(LAYER).add(X, y)
    X[:], y[:] = 0, 0
    assert_array_equal(sums.solve(1.0).coef, expected.coef)


@pytest.mark.parametrize("L", [1, 25, 49])
def test_a_wider_layer_begins_with_the_narrower_however_neurons_are_batched(L):
    X = smooth(40, 9000)[0]
    narrow, wide = (fastelm.HiddenLayer.random(X, n, random_state=1) for n in (L, 60))
    assert narrow == wide.take(np.arange(L))
