"""From held-out predictions to probabilities and to intervals."""

import numpy as np

from .inputs.checks import Array

UNCALIBRATED = (4.0, 0.0)  # a binary score of 1/2 + e becomes a probability of 1/2 + 2e
SCORE_FLOOR = 0.02
_LEAST_SLOPE = 1e-3
_MOST_RESIDUALS = 4096


def _terms(scores: Array) -> Array:
    """Two rising functions of a score. The second suits noisy classes, where scores are shares."""
    return np.stack([scores, np.log(np.maximum(scores, SCORE_FLOOR))], axis=-1)


def _softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def yes_or_no(scores: Array) -> Array:
    """Each label's score as those of two classes, absent and present."""
    return np.stack([1 - scores, scores], axis=-1)


def probabilities(scores: Array, calibration: tuple[float, float]) -> Array:
    """Classes are on the last axis. All get the same rising function, so their order is kept."""
    return _softmax(_terms(scores) @ calibration)


def calibrate(scores: Array, Y: Array, weights: Array) -> tuple[float, float]:
    """The two slopes with the least log loss, by Newton's method within their bounds."""
    terms, shares = _terms(scores), weights / weights.sum()
    doubt = 1 / (len(Y) + 2)  # Platt's: no mistakes on n rows does not make mistakes impossible
    Y = Y * (1 - doubt) + doubt / Y.shape[1]

    def loss(slopes: Array) -> float:
        return float(-shares @ (Y * np.log(_softmax(terms @ slopes).clip(1e-300))).sum(axis=1))

    slopes, lowest = np.array(UNCALIBRATED), np.array([_LEAST_SLOPE, 0])
    current = loss(slopes)
    for _ in range(30):
        P = _softmax(terms @ slopes)
        centred = (terms - np.einsum("ik,ikt->it", P, terms)[:, None]).reshape(-1, 2)
        gradient = -(shares[:, None] * Y).ravel() @ centred
        hessian = centred.T * (shares[:, None] * P).ravel() @ centred + 1e-9 * np.eye(2)
        free, step = (slopes > lowest) | (gradient < 0), np.zeros(2)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if step @ gradient < 1e-6:
            break
        for length in 0.5 ** np.arange(20):
            tried = np.maximum(slopes - length * step, lowest)
            if (found := loss(tried)) < current:
                slopes, current = tried, found
                break
        else:
            break
    return float(slopes[0]), float(slopes[1])


def residual_quantiles(residuals: Array, weights: Array) -> Array:
    """Absolute residuals in rising order, each standing for an equal share of the weight."""
    sizes, n = np.abs(residuals), min(len(weights), _MOST_RESIDUALS)
    levels, columns = (np.arange(1, n + 1) / n - 1e-9) * weights.sum(), []
    for column in sizes.T:
        order = np.argsort(column)
        columns.append(column[order[np.searchsorted(weights[order].cumsum(), levels)]])
    return np.stack(columns, axis=1)
