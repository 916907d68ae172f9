"""Results from the literature, with the papers' recipe: sigmoid, pseudo-inverse, no intercept.

Huang, Zhu and Siew, Neurocomputing 70:489-501; Liang et al., IEEE Trans. Neural Networks 17(6).
"""

import numpy as np
import pytest
from sklearn.datasets import load_iris

import fastelm

TRIALS = 50
RECIPE = {"alpha": 0, "fit_intercept": False}


def classic_layer(rng, X, L, lowest_input, lowest_bias):
    shift = scale = None
    if lowest_input is not None:
        scale = np.ptp(X, axis=0).clip(1e-300) / (1 - lowest_input)
        shift = X.min(axis=0) - lowest_input * scale
    weights, bias = rng.uniform(-1, 1, (X.shape[1], L)), rng.uniform(lowest_bias, 1, L)
    return fastelm.HiddenLayer(weights, bias, shift=shift, scale=scale)


def test_sinc(rng):
    errors = []
    for _ in range(TRIALS):
        X, X_test = rng.uniform(-10, 10, (2, 5000, 1))
        y = np.sinc(X / np.pi) + rng.uniform(-0.2, 0.2, X.shape)
        model = fastelm.fit(X, y, layer=classic_layer(rng, X, 20, None, 0), **RECIPE)
        errors.append(np.sqrt(np.mean((model.predict(X_test) - np.sinc(X_test / np.pi)) ** 2)))
    print("sinc", np.mean(errors))
    assert np.mean(errors) <= 0.0097 + 0.0028


PAPERS = {  # training rows, L, lowest input, lowest bias, the worst figure allowed
    "pima": (576, 20, 0, 0, 0.7757 - 0.0285),
    "abalone": (3000, 25, 0, -1, 0.0771 * 1.02),
    "california": (8000, 50, 0, -1, 0.1333 * 1.02),
    "segment": (1500, 180, -1, -1, 0.9507 * 0.98),
    "satellite": (4435, 400, -1, -1, 0.8897 * 0.98),
}


def published_figure(rng, found, name, train, trials=TRIALS):
    """Mean test RMSE or accuracy, where `train(X, targets, layer)` gives a predictor."""
    n_train, L, lowest_input, lowest_bias, _ = PAPERS[name]
    X, y, classify = found["X"], found["y"], found["task"] == "classification"
    y = np.where(y[:, None] == np.unique(y), 1.0, -1.0) if classify else (y - y.min()) / np.ptp(y)
    figures = []
    for _ in range(trials):
        order = np.arange(len(X)) if "n_train" in found else rng.permutation(len(X))
        known, new = order[:n_train], order[n_train:]
        layer = classic_layer(rng, X, L, lowest_input, lowest_bias)
        predicted = train(X[known], y[known], layer).predict(X[new])
        if classify:
            figures.append(np.mean(predicted.argmax(axis=1) == y[new].argmax(axis=1)))
        else:
            figures.append(np.sqrt(np.mean((predicted - y[new]) ** 2)))
    print(name, np.mean(figures))
    return np.mean(figures), classify


@pytest.mark.parametrize("name", PAPERS)
def test_batch(rng, data, name):
    figure, classify = published_figure(
        rng, data(name), name, lambda X, y, layer: fastelm.fit(X, y, layer=layer, **RECIPE)
    )
    assert figure >= PAPERS[name][-1] if classify else figure <= PAPERS[name][-1]


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, 0.95), ({"alpha": 0, "init": "uniform"}, 0.88)],
    ids=["auto", "pinv"],
)
def test_iris(options, least):
    X, labels = load_iris(return_X_y=True)
    scores = []
    for seed in range(TRIALS):
        known, new = np.split(np.random.default_rng(seed).permutation(150), [120])
        classifier = fastelm.fit_classifier(
            X[known], labels[known], n_hidden=50, scaling="minmax", random_state=seed, **options
        )
        scores.append(np.mean(classifier.predict(X[new]) == labels[new]))
    print("iris", options, np.mean(scores))
    assert np.mean(scores) >= least
