"""For hosts: compiling ahead of time, predicting from their own compiled code, and exporting."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numba
import numpy as np
from numpy.typing import DTypeLike

from .classifier import Classifier
from .inputs.checks import Array
from .kernels.compiling import KERNELS
from .kernels.projection import predict_into
from .layers.layer import HiddenLayer
from .model import Model

if TYPE_CHECKING:
    from onnx import ModelProto


def warm_up() -> None:
    """Compile every kernel now, or load it from the cache, so that no later call pauses for it."""
    for kernel in KERNELS:
        for dtype in kernel.dtypes:
            kernel[dtype]


def to_onnx(model: HiddenLayer | Model | Classifier, dtype: DTypeLike = "float64") -> ModelProto:
    """An ONNX graph, scaling included, whose input "X" has this dtype.

    Its output is "H" for a layer, "y" for a model, "label" and "probabilities" for a classifier.
    """
    from .integrations.exporting import export

    return export(model, dtype)


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def predict_arrays(X: Array, arrays: tuple[Array, ...]) -> Array:
    """N x m float64 predictions from `model.arrays`, for use inside `numba.njit` functions."""
    scaling, panels, segments, coef, intercept = arrays
    if X.ndim != 2 or X.shape[-1] != scaling.shape[1]:
        raise ValueError("X must be 2-D, with as many columns as the model was trained on")
    out = np.empty((len(X), len(intercept)))
    rows = np.ascontiguousarray(np.asarray(X, np.float64))
    if not predict_into(rows, scaling, panels, segments, coef, intercept, out):
        raise ValueError("X has NaN, inf or a value that overflows when it is scaled")
    return out
