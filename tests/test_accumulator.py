import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import Accumulator

from .support import exact_predictions, gap, plain_layer, smooth

X, Y = smooth(600, 3, 2)
LAYER = plain_layer(3, 25)


def assert_is_the_batch_fit(sums, X, y, alpha=1e-3, **options):
    model = sums.solve(alpha, options.get("fit_intercept", True))
    assert gap(model.predict(X), exact_predictions(sums.layer, X, y, alpha, **options), y) < 1e-6


@given(
    st.lists(st.tuples(st.sampled_from("aardmsp"), st.integers(0, 599), st.integers(0, 200))),
    st.booleans(),
)
def test_any_history_equals_the_weighted_batch_fit(history, fit_intercept):
    sums, weights = Accumulator(LAYER).add(X, Y), np.ones(600)
    for action, start, size in history:
        rows = slice(start, start + size)
        if action == "a":
            sums.add(X[rows], Y[rows], 2.0)
            weights[rows] += 2
        elif action == "r":
            sums.remove(X[rows], Y[rows], weights[rows] / 2)
            weights[rows] /= 2
        elif action == "d":
            sums.decay(0.7)
            weights *= 0.7
        elif action == "m":
            sums.merge(Accumulator(LAYER).add(X[rows], Y[rows]))
            weights[rows] += 1
        elif action == "s":
            sums.solve(1.0)
        else:
            sums = pickle.loads(pickle.dumps(sums))
    assert sums.weight == pytest.approx(weights.sum())
    assert_is_the_batch_fit(sums, X, Y, sample_weight=weights, fit_intercept=fit_intercept)


def test_automatic_alpha_is_the_batch_fits():
    sums, batch = Accumulator(LAYER), fastelm.fit(X, Y[:, 0], layer=LAYER)
    row = np.empty((1, 3))  # one buffer, refilled
    for i in range(600):
        row[:] = X[i]
        sums.add(row, Y[i, :1])
    assert sums.solve().alpha == pytest.approx(batch.alpha)
    assert_allclose(sums.solve().predict(X), batch.predict(X), atol=1e-8)


@pytest.mark.parametrize("options", [{"alpha": 1}, {"layer": LAYER}, {"n_hidden": 700}])
def test_a_stream_goes_on_from_kept_sums(options):
    model = fastelm.fit(X[:400], Y[:400], keep_sums=True, **options)
    for _ in range(2):  # the model's own sums stay as they are
        assert_is_the_batch_fit(Accumulator(model).add(X[400:], Y[400:]), X, Y, alpha=0.1)
    with pytest.raises(ValueError, match="keep_sums=True"):
        Accumulator(fastelm.fit(X, Y, alpha=1))


class FailingReader:
    chunks, dtype, shape = None, X.dtype, (200_000, 3)

    def __init__(self, error):
        self.error = error

    def __getitem__(self, rows):
        if rows.start > 100_000:
            raise self.error
        return np.ones((rows.stop - rows.start, 3))


def test_a_failed_batch_changes_nothing():
    sums = Accumulator(LAYER).add(X, Y)
    before, long_y = sums.solve(1.0), np.zeros((200_000, 2))
    for error, batch in [
        (ValueError, (np.vstack([np.ones((199_999, 3)), [0, np.nan, 0]]), long_y)),
        (ValueError, (X[:, :2], Y)),
        (ValueError, (X, Y[:, 0])),
        (ValueError, (X, Y * 1e200)),
        (OSError, (FailingReader(OSError), long_y)),
        (KeyboardInterrupt, (FailingReader(KeyboardInterrupt), long_y)),
    ]:
        with pytest.raises(error):
            sums.add(*batch)
    with pytest.raises(ValueError, match="cannot remove a weight of 1200: the sums hold 600"):
        sums.remove(X, Y, 2)
    with pytest.raises(ValueError, match="different layers"):
        sums.merge(Accumulator(plain_layer(3, 25, seed=2)))
    assert sums.solve(1.0) == before


def test_a_window_slides_over_millions_of_rows():
    (X, y), sums = smooth(2_000_000, 3), Accumulator(LAYER)
    X[:, 0] += np.linspace(-2, 2, len(X))
    for start in range(0, len(X), 1000):
        sums.add(X[start : start + 1000], y[start : start + 1000])
        if start >= 2000:
            sums.remove(X[start - 2000 : start - 1000], y[start - 2000 : start - 1000])
        sums.settle()  # as a solve after each step would
    assert_is_the_batch_fit(sums, X[-2000:], y[-2000:])


@pytest.mark.parametrize("where", [0, 300])
@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
def test_a_window_slides_over_a_wild_reading(activation, where):
    wild_X, wild_Y, sums = X.copy(), Y.copy(), Accumulator(plain_layer(3, 25, activation))
    wild_X[where, 1], wild_Y[where + 5, 0] = 1e9, -1e12
    for i in range(600):
        sums.add(wild_X[i : i + 1], wild_Y[i : i + 1]).settle()
        if i >= 200:
            sums.remove(wild_X[i - 200 : i - 199], wild_Y[i - 200 : i - 199])
    assert_is_the_batch_fit(sums, X[400:], Y[400:])


@pytest.mark.parametrize("alpha", ["auto", 1.0])
def test_lost_precision_is_reported(alpha):
    sums = Accumulator(plain_layer(3, 25, "relu")).add(1e9 * X, Y)
    sums.settle()
    with pytest.raises(ValueError, match="lost their precision"):
        sums.add(X, Y).remove(1e9 * X, Y).solve(alpha)


def test_an_alpha_too_small_is_refused_with_one_that_works():
    sums = Accumulator(plain_layer(3, 400)).add(X, Y)
    with pytest.raises(ValueError, match="too small") as refusal:
        sums.solve(0)
    assert_is_the_batch_fit(sums, X, Y, float(re.search(r"use alpha=(\S+)", str(refusal.value))[1]))


def test_emptied_sums_start_afresh():
    for empty in lambda sums: sums.remove(X, 1e9 * Y), lambda sums: sums.decay(0):
        sums = empty(Accumulator(LAYER).add(X, 1e9 * Y))
        with pytest.raises(ValueError, match="no rows"):
            sums.solve()
        assert_is_the_batch_fit(sums.add(X[:1], Y[:1]).add(X[1:], Y[1:]), X, Y)


def test_columns_are_matched_by_name_from_batch_to_batch():
    frame, targets = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=["u", "v"])
    sums = Accumulator(LAYER).add(X[:9], Y[:9]).add(frame[9:300], targets[9:300])
    sums.add(frame[300:][["c", "b", "a"]], targets[300:][["v", "u"]])
    assert_is_the_batch_fit(sums, X, Y)
    assert_array_equal(sums.solve(1).predict(frame[["b", "a", "c"]]), sums.solve(1).predict(X))


def test_a_target_may_fall_to_zero():
    night = Y * np.where(np.arange(600)[:, None] < 400, 1, [0, 1])
    sums = Accumulator(LAYER).add(X, night)
    sums.settle()
    assert_is_the_batch_fit(sums.remove(X[:400], night[:400]), X[400:], night[400:])


def test_a_heavy_row_comes_and_goes():
    sums = Accumulator(LAYER).add(X, Y).add(X[:1] / 2, Y[:1], 1e15).remove(X[:1] / 2, Y[:1], 1e15)
    assert_is_the_batch_fit(sums, X, Y)


def test_alphas_too_small_are_left_out_of_a_list():
    sums = Accumulator(plain_layer(1, 50)).add(X[:, :1], np.sin(X[:, 0]))
    assert 1e-14 < sums.solve(np.logspace(-14, 2, 17)).alpha < 1e-4
