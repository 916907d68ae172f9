"""The data that the races run on."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastelm

SHAPES = {
    "iris": (120, 4, 50),
    "small": (2_000, 20, 200),
    "tall": (480_000, 8, 256),
    "medium": (96_000, 54, 1024),
    "wide": (57_600, 784, 2048),
    "big": (48_000, 32, 4096),
}
REAL_WIDTHS = {"casp": 1024, "california": 1024, "shuttle": 512, "letter": 2048, "mnist": 2048}
PROBE_ROWS = 2000


class Problem(NamedTuple):
    """Data, a layer, and for the peers the same layer with its scaling folded in."""

    X: np.ndarray
    y: np.ndarray
    layer: fastelm.HiddenLayer
    W: np.ndarray
    b: np.ndarray
    alpha: float


def made_up(N: int, d: int, dtype: Any = "float64") -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, d), dtype)
    z = X @ (rng.standard_normal((d, 2)) / np.sqrt(d)).astype(dtype)
    return X, np.sin(z[:, 0]) + z[:, 0] * z[:, 1] / 2 + rng.standard_normal(N, dtype) / 10


def posed(X: np.ndarray, y: np.ndarray, L: int, alpha: float | None = None) -> Problem:
    """By default alpha is a thousandth of the centred Gram matrix's mean diagonal."""
    layer = fastelm.HiddenLayer.random(X, L, random_state=0)
    W = layer.weights / layer.scale[:, None]
    if alpha is None:
        alpha = 1e-3 * len(X) * float(layer.transform(X[:PROBE_ROWS]).var(axis=0).mean())
    b = layer.bias - layer.shift @ W
    return Problem(X, y, layer, np.array(W, X.dtype, order="C"), b.astype(X.dtype), alpha)


def problem(shape: str, dtype: str = "float64") -> Problem:
    """One of `SHAPES`, or any other written as NxdxL."""
    N, d, L = SHAPES.get(shape) or map(int, shape.split("x"))
    return posed(*made_up(N, d, dtype), L)


def real_data(name: str) -> Any:
    """A data set from the folder that FASTELM_DATA names."""
    return np.load(Path(os.environ["FASTELM_DATA"]) / f"{name}.npz")


def real_problem(name: str, dtype: str) -> Problem:
    """All of a data set, with classes as 0/1 columns, at the alpha that validation picks."""
    X, y = real_data(name)["X"].astype(dtype), real_data(name)["y"]
    y = y[:, None] == np.unique(y) if y.dtype.kind == "U" else y
    given = posed(X, y.astype(dtype), REAL_WIDTHS[name])
    validated = fastelm.fit(X, given.y, layer=given.layer, fit_intercept=False)
    return given._replace(alpha=validated.alpha)
