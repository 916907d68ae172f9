import copy

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastelm
from fastelm import OnlineELM

from .support import exact_predictions, gap, plain_layer, smooth
from .test_published import PAPERS, published_figure

LAYER = plain_layer(3, 33)


@pytest.mark.parametrize("m", [None, 2])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("forgetting", [1, 0.95])
def test_every_step_equals_the_batch_fit(m, fit_intercept, forgetting):
    (X, y), online = smooth(60, 3, m), OnlineELM(LAYER, 0.1, forgetting, fit_intercept)
    for n in range(1, 61):
        forms = [
            (X[n - 1], y[n - 1]),
            (X[n - 1 : n], y[n - 1 : n]),
            (list(X[n - 1]), y[n - 1].tolist()),
        ]
        online.update(*forms[n % 3])
        weights = forgetting ** np.arange(n)[::-1]
        expected = exact_predictions(
            LAYER, X[:n], y[:n], 0.1 * forgetting**n, fit_intercept, weights
        )
        assert_allclose(online.predict(X[:n]), expected, rtol=1e-9)
        assert_allclose(online.predict(X[0]), expected[:1], rtol=1e-9)
    chunked = (
        OnlineELM(LAYER, 0.1, forgetting, fit_intercept).update(X[:7], y[:7]).update(X[7:], y[7:])
    )
    assert (chunked.model, chunked.n_rows) == (online.model, 60)


def test_a_million_updates_stay_exact():
    X, y = smooth(1_000_000, 3)
    online, batch = (
        OnlineELM(LAYER, 1e-6).update(X, y),
        fastelm.fit(X, y, layer=LAYER, alpha=1e-6, solver="svd"),
    )
    assert gap(online.predict(X), batch.predict(X), y) < 1e-9


def test_forgetting_survives_a_long_constant_stretch():
    (X, y), online = smooth(1500, 3), OnlineELM(LAYER, 1.0, forgetting=0.99)
    online.update(X, -y).update(np.ones((200_000, 3)), np.full(200_000, 3.0))
    assert_allclose(online.predict(X), 3, atol=1e-6)
    assert np.std(online.update(X, y).predict(X) - y) < 0.5 * y.std()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_it_starts_from_kept_sums(fit_intercept):
    X, y = smooth(300, 3)
    model = fastelm.fit(X[:200], y[:200], layer=LAYER, alpha=1, keep_sums=True)
    online = OnlineELM(model, 0.01, fit_intercept=fit_intercept).update(X[200:], y[200:])
    assert online.n_rows == 300
    assert gap(online.predict(X), exact_predictions(LAYER, X, y, 0.01, fit_intercept), y) < 1e-9


def test_bad_rows_and_copies_change_nothing():
    X, y = smooth(3000, 3)
    online = OnlineELM(LAYER, 1.0).update(X, y)
    before = online.model
    copy.copy(online).update(X[0], 9.0)
    for bad in (X[0], np.nan), (X[0] * np.inf, 1.0), (X, np.append(y[1:], np.nan)), (X[0], y[:2]):
        with pytest.raises(ValueError, match=r"^(X|y) has"):
            online.update(*bad)
    assert (online.model, online.n_rows) == (before, 3000)
    with pytest.raises(ValueError, match="no rows"):
        OnlineELM(LAYER, 1.0).predict(X)


ONE_BY_ONE = {"abalone": 0.0777, "california": 0.1332, "segment": 0.9488, "satellite": 0.8893}


@pytest.mark.parametrize("name", ONE_BY_ONE)
def test_published_results_one_by_one(rng, data, name):
    def train(X, y, layer):
        return OnlineELM(layer, 1e-12, fit_intercept=False).update(X, y)

    assert name in PAPERS
    figure, classify = published_figure(rng, data(name), name, train)
    assert figure >= 0.98 * ONE_BY_ONE[name] if classify else figure <= 1.02 * ONE_BY_ONE[name]


def test_a_learner_mapped_read_only_from_a_file_goes_on(tmp_path):
    X, y = smooth(50, 3)
    online = OnlineELM(plain_layer(3, 20), 0.1).update(X[:49], y[:49])
    joblib.dump(online, tmp_path / "online")
    loaded = joblib.load(tmp_path / "online", mmap_mode="r")
    assert loaded.update(X[49], y[49]).model == online.update(X[49], y[49]).model
