import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import fastelm
from fastelm import reference
from fastelm.solvers.gathering import gather
from fastelm.solvers.problem import Problem
from fastelm.solvers.selection import forward_selection

from .support import exact_hidden, plain_layer, rows_of, smooth

(X, X_NEW), (Y, Y_NEW) = (np.split(array, 2) for array in smooth(2000, 4, 2))
LABELS, LABELS_NEW = (
    np.array(["a", "b", "c"])[np.digitize(v[:, 0], [2.5, 3.5])] for v in (Y, Y_NEW)
)
QUICK = {"n_hidden": 40, "alpha": 0.01}


@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["two", "one"])
def test_an_ensemble_is_its_members_mean(y):
    ensemble = fastelm.fit_ensemble(X, y, 4, random_state=0, **QUICK)
    each = [member.predict(X) for member in ensemble.members]
    assert ensemble.layer.n_hidden == 160
    assert_allclose(ensemble.predict(X), np.mean(each, axis=0))
    assert_allclose(ensemble.predict_spread(X), np.std(each, axis=0))
    assert_allclose(
        each[2], fastelm.fit(X, y, layer=ensemble.members[2].layer, alpha=0.01).predict(X)
    )


def test_ten_members_halve_the_spread_across_seeds():
    def spread(n_members):
        fits = [fastelm.fit_ensemble(X, Y, n_members, random_state=s, **QUICK) for s in range(8)]
        return np.std([ensemble.predict(X_NEW) for ensemble in fits], axis=0).mean()

    assert spread(10) < 0.5 * spread(1)


def test_the_out_of_bag_score_foretells_the_test_score():
    bagged = fastelm.fit_ensemble(X, Y, 20, bootstrap=True, random_state=0, **QUICK)
    assert bagged.oob_score == pytest.approx(r2_score(Y_NEW, bagged.predict(X_NEW)), abs=0.04)
    low, high = bagged.predict_interval(X_NEW)
    assert np.mean((low <= Y_NEW) & (Y_NEW <= high)) == pytest.approx(0.9, abs=0.03)
    noise = fastelm.fit_ensemble(X[:60], Y_NEW[:60], 20, bootstrap=True, random_state=0, **QUICK)
    assert noise.oob_score < 0


@pytest.mark.parametrize("vote", [False, True])
def test_classifiers_average_or_vote(vote):
    classifier = fastelm.fit_ensemble(X, LABELS, 5, True, vote=vote, random_state=0, **QUICK)
    scores = np.array([member.predict(X_NEW) for member in classifier.model.members])
    votes = (scores.argmax(axis=2)[:, :, None] == np.arange(3)).sum(axis=0)
    predicted = classifier.predict(X_NEW)
    assert_array_equal(
        predicted, classifier.classes[(100 * vote * votes + scores.mean(axis=0)).argmax(axis=1)]
    )
    assert_array_equal(
        predicted, classifier.classes[classifier.predict_proba(X_NEW).argmax(axis=1)]
    )
    assert classifier.model.oob_score == pytest.approx(np.mean(predicted == LABELS_NEW), abs=0.07)


def test_forward_selection_is_the_greedy_choice():
    layer, chosen = plain_layer(4, 15), []
    H, sums = exact_hidden(layer, X), gather(Problem(layer, rows_of(X, Y)))[0]

    def objective(neurons):
        coef, intercept = reference.solve(H[:, neurons], Y, 0.5)
        return np.sum((H[:, neurons] @ coef + intercept - Y) ** 2) + 0.5 * np.sum(coef**2)

    while len(chosen) < 15:
        chosen.append(min(set(range(15)) - set(chosen), key=lambda j: objective([*chosen, j])))
    assert list(forward_selection(sums, 0.5, np.ones(2))) == chosen


def test_pruning_finds_planted_neurons(rng):
    layer = plain_layer(30, 100, "relu")
    X = rng.normal(size=(2000, 30))
    y = layer.transform(X)[:, [3, 50, 77]] @ [1, -2, 3] + rng.normal(size=2000) / 100
    small = fastelm.prune(fastelm.fit(X, y, layer=layer), X, y)
    assert small.layer == layer.take([3, 50, 77])
    assert_allclose(small.coef, [1, -2, 3], atol=0.01)


def test_pruned_neurons_beat_as_many_random_ones():
    wide, narrow = (
        fastelm.fit_classifier(X, LABELS, n_hidden=L, adapt=0, random_state=0) for L in (500, 15)
    )
    pruned = fastelm.prune(wide, X, LABELS, 15)
    assert pruned.model.layer.weights.shape == (4, 15)
    assert np.mean(pruned.predict(X_NEW) != LABELS_NEW) < 0.85 * np.mean(
        narrow.predict(X_NEW) != LABELS_NEW
    )
    with pytest.raises(ValueError, match="only 15 neurons"):
        fastelm.prune(pruned, X, LABELS, 16)


def test_the_estimators_take_members_and_pruning():
    regressor = fastelm.ELMRegressor(n_members=3, random_state=0, **QUICK).fit(X, Y)
    assert regressor.model_ == fastelm.fit_ensemble(X, Y, 3, random_state=0, **QUICK)
    classifier = fastelm.ELMClassifier(n_members=3, prune=25, **QUICK).fit(X, LABELS == "a")
    assert classifier.model_.model.layer.n_hidden == 25
    assert classifier.score(X_NEW, LABELS_NEW == "a") > 0.85


def test_an_ensembles_report_is_of_all_rows_and_its_out_of_bag_error():
    X, y = smooth(2000, 3)
    ensemble = fastelm.fit_ensemble(X, y, 20, True, n_hidden=30, alpha=0.1, random_state=0)
    assert ensemble.report.n_rows == 2000
    expected = y.std() * np.sqrt(1 - ensemble.oob_score)
    assert ensemble.report.validation_error == pytest.approx(expected, rel=1e-3)
