"""From held-out predictions to probabilities and to intervals."""

import numpy as np

from .inputs.checks import Array

UNCALIBRATED = (4.0, 0.0)  # a binary score of 1/2 + e becomes a probability of 1/2 + 2e
SCORE_FLOOR = 0.02
_LEAST_SLOPE = 1e-3
_MOST_RESIDUALS = 4096
_ENOUGH_SCORES, _ENOUGH_ROWS = 2**16, 1000  # to set two slopes by


def _logs(scores: Array) -> Array:
    """A second rising function of a score, for noisy classes, where scores are shares."""
    return np.log(np.maximum(scores, SCORE_FLOOR))


def _softmax(logits: Array) -> tuple[Array, Array]:
    """The probabilities, with classes on the first axis, and the log of their divisor."""
    highest = logits.max(axis=0)
    odds = np.exp(logits - highest)
    total = odds.sum(axis=0)
    return np.divide(odds, total, out=odds), highest + np.log(total)


def yes_or_no(scores: Array) -> Array:
    """Each label's score as those of two classes, absent and present."""
    return np.stack([1 - scores, scores], axis=-1)


def probabilities(scores: Array, calibration: tuple[float, float]) -> Array:
    """Classes are on the last axis. All get the same rising function, so their order is kept."""
    columns = np.ascontiguousarray(scores.T)  # NumPy is slow along a short last axis
    return _softmax(calibration[0] * columns + calibration[1] * _logs(columns))[0].T.copy()


def calibrate(scores: Array, Y: Array, weights: Array) -> tuple[float, float]:
    """The two slopes with the least log loss, by Newton's method within their bounds."""
    rows = slice(None, None, max(1, min(Y.size // _ENOUGH_SCORES, len(Y) // _ENOUGH_ROWS)))
    scores, Y, shares = scores[rows].T.copy(), Y[rows].T, weights[rows] / weights[rows].sum()
    terms = np.array([scores, _logs(scores)])
    doubt = 1 / (len(shares) + 2)  # Platt's: no mistakes on n rows does not rule them out
    observed = np.tensordot(terms, (Y * (1 - doubt) + doubt / len(Y)) * shares)

    def assess(slopes: Array) -> tuple[float, Array]:
        P, normaliser = _softmax(np.tensordot(slopes, terms, 1))
        return normaliser @ shares - slopes @ observed, P

    slopes, lowest = np.array(UNCALIBRATED), np.array([_LEAST_SLOPE, 0])
    loss, P = assess(slopes)
    for _ in range(30):
        means = np.einsum("tki,ki->ti", terms, P)
        gradient, centred = means @ shares - observed, terms - means[:, None]
        hessian = np.inner((centred * (P * shares)).reshape(2, -1), centred.reshape(2, -1))
        free, step = (slopes > lowest) | (gradient < 0), np.zeros(2)
        step[free] = np.linalg.solve((hessian + 1e-9 * np.eye(2))[free][:, free], gradient[free])
        if step @ gradient < 1e-6:
            break
        for length in 0.5 ** np.arange(20):
            tried = np.maximum(slopes - length * step, lowest)
            if (found := assess(tried))[0] < loss:
                slopes, (loss, P) = tried, found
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
