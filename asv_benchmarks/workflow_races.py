"""Races for the default fit, search, ensembles, pruning, and one row at a time."""

import itertools
import warnings
from functools import partial

import numpy as np
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor

import fastelm
from fastelm import reference

from . import peers
from .problems import PROBE_ROWS, made_up, problem
from .races import Race, optional


def defaults() -> Race:
    """NumPy is handed a layer of the widest automatic size, and an alpha."""
    X, y, _, W, b, alpha = problem("8400x16x1920")
    calls = {
        "fastelm": lambda: fastelm.fit(X, y, random_state=0).predict,
        "NumPy": partial(peers.plain_numpy, X, y, W, b, alpha),
        "MLP": lambda: MLPRegressor(random_state=0).fit(X, y).predict,
    }
    return Race(calls, lambda predict: predict(X[:PROBE_ROWS]))


def search() -> Race:
    X, y, _, W, b, _ = problem("20000x20x1024")
    widths, alphas, cv = range(128, 1025, 128), np.logspace(-2, 2.5, 10), KFold(5)

    def refit(width: int, alpha: float, known: np.ndarray, new: np.ndarray) -> float:
        layer = W[:, :width], b[:width]
        predicted = reference.predict(
            X[new], *layer, *reference.fit(X[known], y[known], *layer, alpha)
        )
        return np.sqrt(np.mean((predicted - y[new]) ** 2))

    def loop() -> list[float]:
        candidates = itertools.product(widths, alphas)
        return [np.mean([refit(*both, *split) for split in cv.split(X)]) for both in candidates]

    def ours() -> list[float]:
        return fastelm.search(X, y, widths, alphas, cv=cv, random_state=0).scores["score"]

    return Race({"fastelm": ours, "NumPy": loop}, np.ravel)


def ensemble(step: str) -> Race:
    """Ten bagged members of 256 neurons."""
    X, y, _, W, b, alpha = problem("40000x20x256")

    def ours() -> peers.Predictor:
        return fastelm.fit_ensemble(
            X, y, 10, True, n_hidden=256, alpha=alpha, random_state=0
        ).predict

    def loop() -> peers.Predictor:
        draws = np.random.default_rng(0).integers(len(X), size=(10, len(X)))
        members = [peers.plain_numpy(X[rows], y[rows], W, b, alpha) for rows in draws]
        return lambda X: np.mean([predict(X) for predict in members], axis=0)

    def bagged(name: str) -> peers.Predictor:
        member = peers.AsEstimator(name, W, b, alpha)
        return BaggingRegressor(member, 10, random_state=0).fit(X, y).predict

    fits = {"fastelm": ours, "NumPy": loop}
    fits |= {name: partial(bagged, name) for name in ("hpelm", "scikit-elm", "PyRCN")}
    if step == "fit":
        return Race(fits, lambda predict: predict(X[:PROBE_ROWS]))
    makers = {name: lambda fit=fit: partial(fit(), X) for name, fit in fits.items()}
    return Race(optional(**makers), np.ravel)


def prune() -> Race:
    """1,024 neurons to 128, beside one fit of the 1,024."""
    X, y, layer, W, b, alpha = problem("8400x16x1024")
    fit = partial(fastelm.fit, X, y, layer=layer, alpha=alpha)
    model = fit()
    calls = {
        "fastelm": lambda: fastelm.prune(model, X, y, 128).predict,
        "fit": lambda: fit().predict,
        "NumPy": partial(peers.plain_numpy, X, y, W, b, alpha),
    }
    return Race(calls, lambda predict: predict(X[:PROBE_ROWS]))


def richer(drawing: dict) -> Race:
    """A fit on a richer layer, beside NumPy's on as many sigmoids."""
    X, y, _, W, b, alpha = problem("100000x20x256")
    calls = {
        "fastelm": lambda: (
            fastelm.fit(X, y, n_hidden=256, alpha=alpha, random_state=0, **drawing).predict
        ),
        "NumPy": partial(peers.plain_numpy, X, y, W, b, alpha),
    }
    return Race(calls, lambda predict: predict(X[:PROBE_ROWS]))


def one_row(interface: str) -> Race:
    """A thousand calls, each on one row, with d=20 and L=256."""
    X, y, layer, W, b, alpha = problem("1000x20x256")
    estimator = fastelm.ELMRegressor(layer=layer, alpha=alpha).fit(X, y)
    model, rows = estimator.model_, np.split(X, len(X))
    with warnings.catch_warnings(action="ignore"):
        mlp = MLPRegressor(hidden_layer_sizes=[256], max_iter=20, random_state=0).fit(
            *made_up(1000, 20)
        )
    predictors = {
        "fastelm": model.predict if interface == "core" else estimator.predict,
        "NumPy": lambda row: reference.predict(row, W, b, model.coef, model.intercept),
        "MLP": mlp.predict,
    }
    return Race({name: lambda f=f: list(map(f, rows)) for name, f in predictors.items()}, np.ravel)
