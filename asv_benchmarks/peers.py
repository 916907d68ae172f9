"""What a user could run instead of fastelm, each at its best settings.

A fitter takes X, y, W, b and alpha, and returns a function that predicts. A peer whose library is
not installed raises ImportError, and is left out of the race.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.base import BaseEstimator, RegressorMixin

import fastelm
from fastelm import reference

Array = np.ndarray
Predictor = Callable[[Array], Array]


def _block_rows(L: int, for_gram: bool) -> int:
    """In cache for predicting; long enough for BLAS to reach its peak for HᵀH."""
    return 4096 if for_gram else max(256, 2**18 // L)


def _sigmoid_block(X: Array, minus_W: Array, minus_b: Array, scratch: Array) -> Array:
    H = np.matmul(X, minus_W, out=scratch[: len(X)])
    H += minus_b
    np.clip(H, -50, 50, out=H)
    np.exp(H, out=H)
    H += 1
    return np.reciprocal(H, out=H)


def plain_numpy(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    coef, _ = reference.solve(reference.transform(X, W, b), y, alpha, fit_intercept=False)
    return lambda X: reference.predict(X, W, b, coef)


def pinv(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    coef = np.linalg.pinv(reference.transform(X, W, b)) @ y
    return lambda X: reference.predict(X, W, b, coef)


def lstsq(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    coef = np.linalg.lstsq(reference.transform(X, W, b), y)[0]
    return lambda X: reference.predict(X, W, b, coef)


def tuned_numpy(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    L, size, minus = len(b), _block_rows(len(b), True), (-W, -b)
    scratch, product = np.empty((min(size, len(X)), L), X.dtype), np.empty((L, L), X.dtype)
    gram, moment = alpha * np.eye(L, dtype=X.dtype), np.zeros((L, *y.shape[1:]), X.dtype)
    for i in range(0, len(X), size):
        H = _sigmoid_block(X[i : i + size], *minus, scratch)
        gram += np.matmul(H.T, H, out=product)  # NumPy sees the symmetry and calls syrk
        moment += H.T @ y[i : i + size]
    lower = np.linalg.cholesky(gram)
    coef = scipy.linalg.cho_solve((lower.T, False), moment, check_finite=False)
    return tuned_numpy_predictor(W, b, coef)


def tuned_numpy_predictor(W: Array, b: Array, coef: Array) -> Predictor:
    def predict(X: Array) -> Array:
        size, minus = _block_rows(len(b), False), (-W, -b)
        scratch = np.empty((size, len(b)), X.dtype)
        blocks = (X[i : i + size] for i in range(0, len(X), size))
        return np.concatenate([_sigmoid_block(block, *minus, scratch) @ coef for block in blocks])

    return predict


def tuned_torch(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    import torch

    inputs, targets, weights, bias = map(torch.from_numpy, (X, y.reshape(len(y), -1), W, b))
    size = _block_rows(len(b), True)
    gram = alpha * torch.eye(len(b), dtype=inputs.dtype)
    moment = torch.zeros(len(b), targets.shape[1], dtype=inputs.dtype)
    scratch = torch.empty(min(size, len(X)), len(b), dtype=inputs.dtype)
    for block, wanted in zip(inputs.split(size), targets.split(size), strict=True):
        H = torch.addmm(bias, block, weights, out=scratch[: len(block)]).sigmoid_()
        gram.addmm_(H.T, H)
        moment.addmm_(H.T, wanted)
    coef = torch.cholesky_solve(moment, torch.linalg.cholesky(gram)).numpy()
    return tuned_torch_predictor(W, b, coef.reshape(-1, *y.shape[1:]))


def tuned_torch_predictor(W: Array, b: Array, coef: Array) -> Predictor:
    import torch

    weights, bias, output = map(torch.tensor, (W, b, coef))

    def predict(X: Array) -> Array:
        size = _block_rows(len(b), False)
        scratch = torch.empty(size, len(b), dtype=weights.dtype)
        return torch.cat(
            [
                torch.addmm(bias, block, weights, out=scratch[: len(block)]).sigmoid_() @ output
                for block in torch.from_numpy(X).split(size)
            ]
        ).numpy()

    return predict


def onnxruntime_predictor(model: fastelm.Model, dtype: str) -> Predictor:
    import onnxruntime

    session = onnxruntime.InferenceSession(fastelm.to_onnx(model, dtype).SerializeToString())
    size = 2 * _block_rows(len(model.coef), False)
    return lambda X: np.concatenate(
        [session.run(None, {"X": X[i : i + size]})[0] for i in range(0, len(X), size)]
    )


def hpelm_model(kind: str, W: Array, b: Array, alpha: float, m: int = 1) -> Any:
    with warnings.catch_warnings(action="ignore"):
        import hpelm

    precision = "single" if W.dtype == np.float32 else "double"
    model = getattr(hpelm, kind)(
        len(W), m, batch=16384, precision=precision, norm=alpha, tprint=1e9
    )
    model.add_neurons(len(b), "sigm", -W, -b)  # its sigmoid is 1 / (1 + exp(+z))
    return model


def hpelm(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    model = hpelm_model("ELM", W, b, alpha, y.size // len(y))
    model.train(X, y.reshape(len(y), -1))
    return lambda X: model.predict(X).reshape(-1, *y.shape[1:])


def scikit_elm(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    from skelm import ELMRegressor

    model = ELMRegressor(alpha, batch_size=2000, n_neurons=len(b), ufunc="sigm", random_state=0)
    return model.fit(X, y).predict


def pyrcn(X: Array, y: Array, W: Array, b: Array, alpha: float) -> Predictor:
    from pyrcn.base.blocks import InputToNode
    from pyrcn.extreme_learning_machine import ELMRegressor
    from pyrcn.linear_model import IncrementalRegression

    layer = InputToNode(
        hidden_layer_size=len(b),
        input_activation="logistic",
        predefined_input_weights=W,
        predefined_bias_weights=b[:, None],
    )
    solver = IncrementalRegression(alpha=alpha, fit_intercept=False)
    return ELMRegressor(input_to_node=layer, regressor=solver, chunk_size=8192).fit(X, y).predict


FITTERS = {
    "NumPy": plain_numpy,
    "tuned NumPy": tuned_numpy,
    "tuned PyTorch": tuned_torch,
    "hpelm": hpelm,
    "scikit-elm": scikit_elm,
    "PyRCN": pyrcn,
}


class AsEstimator(RegressorMixin, BaseEstimator):
    """One of `FITTERS`, for scikit-learn's Bagging."""

    def __init__(self, name: str, W: Array, b: Array, alpha: float) -> None:
        self.name, self.W, self.b, self.alpha = name, W, b, alpha

    def fit(self, X: Array, y: Array) -> "AsEstimator":
        self.predict_ = FITTERS[self.name](X, y, self.W, self.b, self.alpha)
        return self

    def predict(self, X: Array) -> Array:
        return self.predict_(X)
