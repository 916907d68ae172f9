"""A way round the door for tiny fits on a given layer, where it would take most of the time."""

import time
from typing import Any

import numpy as np

from .kernels.compiling import F64
from .kernels.projection import project
from .layers.layer import HiddenLayer
from .model import Model, make_model
from .solvers.tiny import is_tiny, solve_tiny


def _are_plain_options(
    layer: Any = None, alpha: Any = None, fit_intercept: Any = True, **others: Any
) -> bool:
    is_penalty = type(alpha) in (float, int, np.float64) and 0 < alpha < np.inf
    return type(layer) is HiddenLayer and is_penalty and type(fit_intercept) is bool and not others


def _is_plain_table(data: Any) -> bool:
    is_real = type(data) is np.ndarray and data.dtype.kind in "fi"
    return is_real and data.ndim in (1, 2) and data.size > 0


def fit_at_once(X: Any, y: Any, options: Any) -> Model | None:
    """None for any other fit, and for bad input, so that the door can name the cause."""
    started = time.perf_counter()
    if not (_are_plain_options(**options) and _is_plain_table(X) and _is_plain_table(y)):
        return None
    layer, alpha, N = options["layer"], options["alpha"], len(y)
    if not (
        X.shape == (N, layer.n_inputs) and is_tiny(layer, N, y.size // N) and layer.is_compiled
    ):
        return None
    H = np.empty((N, layer.n_hidden))
    if not project.unchecked(F64)(np.array(X, F64, order="C"), *layer.packed(F64).arguments, H):
        return None
    Y = np.array(y, F64, order="C").reshape(N, -1)
    if not (solution := solve_tiny(H, Y, np.ones(N), alpha, options.get("fit_intercept", True))):
        return None
    seconds = time.perf_counter() - started
    return make_model(layer, solution, alpha, y.ndim == 1, None, n_rows=N, seconds=seconds)
