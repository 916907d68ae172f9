"""The plain NumPy twin of fastelm: slow, obvious, and shared by the tests and the benchmarks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": lambda z: 1 / (1 + np.exp(-np.clip(z, -50, 50))),
    "sin": np.sin,
    "radbas": lambda z: np.exp(-np.square(np.clip(z, -50, 50))),
    "hardlim": lambda z: (z >= 0).astype(z.dtype),
    "tribas": lambda z: np.maximum(1 - np.abs(z), 0),
    "linear": lambda z: z,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
}


def transform(
    X: Array,
    weights: Array,
    bias: Array,
    activation: str = "sigmoid",
    shift: Array | None = None,
    scale: Array | None = None,
) -> Array:
    """H = g(((X - shift) / scale) @ W + b), in the type that NumPy gives its arguments."""
    X = X if shift is None else X - shift
    X = X if scale is None else X / scale
    return ACTIVATIONS[activation](X @ weights + bias)


def radial(X: Array, centres: Array, sharpness: Array) -> Array:
    """H for RBF neurons, with the centres as columns."""
    return np.exp(-sharpness * np.square(X[:, :, None] - centres).sum(axis=1))


def solve(
    H: Array,
    y: Array,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    sample_weight: Array | None = None,
    exact: bool = False,
) -> tuple[Array, Array]:
    """coef and intercept: by the normal equations, or by the SVD if `exact` or `alpha` is 0."""
    mean_h, mean_y = np.zeros_like(H[0]), np.zeros_like(y[0])
    if fit_intercept:
        mean_h, mean_y = np.average(H, 0, sample_weight), np.average(y, 0, sample_weight)
        H, y = H - mean_h, y - mean_y
    if sample_weight is not None:
        H, y = (H.T * np.sqrt(sample_weight)).T, (y.T * np.sqrt(sample_weight)).T
    if alpha > 0 and not exact:
        coef = np.linalg.solve(H.T @ H + alpha * np.eye(H.shape[1], dtype=H.dtype), H.T @ y)
    else:
        U, sigma, Vt = np.linalg.svd(H, full_matrices=False)
        keep = sigma > (0 if alpha else max(H.shape) * np.spacing(sigma[0]))
        coef = (Vt[keep].T * (sigma[keep] / (sigma[keep] ** 2 + alpha))) @ (U[:, keep].T @ y)
    return coef, mean_y - mean_h @ coef


def fit(
    X: Array, y: Array, weights: Array, bias: Array, alpha: float = 0.0, activation: str = "sigmoid"
) -> tuple[Array, Array]:
    """coef and intercept for a given layer."""
    return solve(transform(X, weights, bias, activation), y, alpha)


def predict(
    X: Array,
    weights: Array,
    bias: Array,
    coef: Array,
    intercept: Array | float = 0.0,
    activation: str = "sigmoid",
) -> Array:
    return np.asarray(transform(X, weights, bias, activation) @ coef + intercept)
