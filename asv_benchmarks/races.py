"""Races for fitting, transforming and predicting in one batch."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fastelm
from fastelm import reference

from . import peers
from .problems import PROBE_ROWS, Problem, problem, real_problem


class Race(NamedTuple):
    """Calls that do the same job, and how to turn each one's result into comparable numbers."""

    calls: dict[str, Callable[[], Any]]
    answer: Callable[[Any], np.ndarray]


def optional(**makers: Callable[[], Any]) -> dict[str, Any]:
    """The contenders whose libraries are installed."""
    made = {}
    for name, make in makers.items():
        with contextlib.suppress(ImportError):
            made[name] = make()
    return made


def fitting(given: Problem, fitters: dict[str, Any] = peers.FITTERS) -> Race:
    """fastelm also draws its layer and learns its scaling; the peers are handed theirs."""
    X, y, layer, W, b, alpha = given

    def ours(**options: Any) -> peers.Predictor:
        options |= {"n_hidden": layer.n_hidden, "fit_intercept": False, "random_state": 0}
        return fastelm.fit(X, y, alpha=alpha, **options).predict

    calls = {"fastelm": ours, "one thread": partial(ours, n_threads=1)}
    calls["given layer"] = lambda: (
        fastelm.fit(X, y, layer=layer, alpha=alpha, fit_intercept=False).predict
    )
    calls |= {name: partial(fitter, X, y, W, b, alpha) for name, fitter in fitters.items()}
    return Race(calls, lambda predict: predict(X[:PROBE_ROWS]))


def fit(shape: str, dtype: str = "float64") -> Race:
    return fitting(problem(shape, dtype))


def real(name: str, dtype: str) -> Race:
    return fitting(real_problem(name, dtype))


def unregularised(shape: str) -> Race:
    return fitting(problem(shape)._replace(alpha=0.0), {"NumPy": peers.pinv, "lstsq": peers.lstsq})


def transform(shape: str, dtype: str = "float64") -> Race:
    X, _, layer, W, b, _ = problem(shape, dtype)
    calls = {
        "fastelm": lambda: layer.transform(X),
        "NumPy": lambda: reference.transform(X, W, b),
        "bare X @ W": lambda: X @ W,
    }
    return Race(calls, lambda H: H[:PROBE_ROWS].copy())


def predict(shape: str, dtype: str = "float64") -> Race:
    X, y, layer, W, b, alpha = problem(shape, dtype)
    model = fastelm.fit(X, y, layer=layer, alpha=alpha, fit_intercept=False)
    coef = model.coef.astype(dtype)
    calls = {
        "fastelm": partial(model.predict, X),
        "NumPy": partial(reference.predict, X, W, b, coef),
        "tuned NumPy": partial(peers.tuned_numpy_predictor(W, b, coef), X),
    }
    makers = {
        "tuned PyTorch": lambda: partial(peers.tuned_torch_predictor(W, b, coef), X),
        "onnxruntime": lambda: partial(peers.onnxruntime_predictor(model, dtype), X),
    }
    calls |= optional(**makers)
    return Race(calls, np.ravel)
