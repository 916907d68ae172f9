"""Every public call beside plain NumPy, over shapes that nothing was tuned to.

Run `python -m asv_benchmarks.sweep [pattern]`. It prints each speed-up, then the losses.
"""

import fnmatch
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.linear_model import OrthogonalMatchingPursuit
from sklearn.model_selection import KFold

import fastelm
from fastelm import reference

from .problems import Problem, made_up, posed
from .timing import side_by_side

Calls = tuple[Callable[[], Any], Callable[[], Any]]  # fastelm's and NumPy's

SHAPES = [
    *[(1, 3, 10), (1, 5000, 1000), (30, 7, 3000), (300, 5000, 100), (500, 12, 10_000)],
    *[(700, 1, 150), (1000, 30, 900), (1500, 300, 40), (3000, 9, 77), (5000, 2500, 333)],
    *[(9000, 40, 10), (20_000, 100, 600), (300_000, 3, 30), (100_000, 250, 20)],
    (10_000_000, 1, 10),
]
FORM_SHAPES = [(3000, 9, 77), (20_000, 100, 300)]
_ALPHAS, _MEMBERS = np.logspace(-2, 2, 5), 5


def _ridge(H: np.ndarray, y: np.ndarray, alpha: float) -> np.ndarray:
    """By the smaller of the two systems, as anyone would."""
    if len(H) >= H.shape[1]:
        return reference.solve(H, y, alpha)[0]
    H = H - H.mean(axis=0)
    return H.T @ np.linalg.solve(H @ H.T + alpha * np.eye(len(H)), y - y.mean(axis=0))


def _fit(given: Problem, activation: str = "sigmoid", **changes: Any) -> np.ndarray:
    X, y, _, W, b, alpha = given._replace(**changes)
    return _ridge(reference.transform(_unframed(X), W, b, activation), y, alpha)


def _predict(X: Any, *model: Any) -> np.ndarray:
    return reference.predict(_unframed(X), *model)


def _unframed(X: Any) -> Any:
    return X.to_numpy() if isinstance(X, pd.DataFrame) else X


def _draw(given: Problem) -> Problem:
    """The classic recipe: standardised inputs and normal weights."""
    X, rng = given.X, np.random.default_rng(0)
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)
    return given._replace(X=X, W=rng.normal(size=given.W.shape), b=rng.normal(size=given.b.shape))


def _validate(H: np.ndarray, y: np.ndarray, alphas: Any) -> None:
    """Five folds on one H, then the fit to all rows."""
    for known, new in KFold(5).split(H):
        for alpha in alphas:
            H[new] @ _ridge(H[known], y[known], alpha)
    _ridge(H, y, alphas[0])


def _hidden(given: Problem) -> np.ndarray:
    return reference.transform(given.X, given.W, given.b)


def _classify(given: Problem, labels: np.ndarray, calibrated: bool) -> None:
    """To calibrate, NumPy only has to come up with held-out scores."""
    H, Y = _hidden(given), 1.0 * (labels[:, None] == np.unique(labels))
    _validate(H, Y, [given.alpha]) if calibrated else _ridge(H, Y, given.alpha)


def _prune(given: Problem, width: int) -> None:
    H = _hidden(given)
    pursuit = OrthogonalMatchingPursuit(n_nonzero_coefs=width, precompute=True).fit(H, given.y)
    _validate(H[:, pursuit.coef_ != 0], given.y, _ALPHAS)


def _stream(given: Problem) -> None:
    sums = fastelm.Accumulator(given.layer)
    for X, y in zip(np.array_split(given.X, 4), np.array_split(given.y, 4), strict=True):
        sums.add(X, y)
    sums.solve(given.alpha)


def calls(given: Problem) -> Iterator[tuple[str, Calls]]:
    X, y, layer, W, b, alpha = given
    (N, L), plain = (len(X), len(b)), partial(_fit, given)
    fixed, drawn = {"layer": layer, "alpha": alpha}, {"n_hidden": L, "alpha": alpha}
    model = fastelm.fit(X, y, **fixed)
    yield "transform", (partial(layer.transform, X), partial(_hidden, given))
    yield "predict", (partial(model.predict, X), partial(_predict, X, W, b, model.coef))
    yield "fit", (partial(fastelm.fit, X, y, **fixed), plain)
    yield "fit, drawing", (partial(fastelm.fit, X, y, **drawn), lambda: _fit(_draw(given)))
    yield "estimator", (partial(fastelm.ELMRegressor(**fixed).fit, X, y), plain)
    for k in (2, 100)[: (N >= 5) + (100 <= N <= 10**6)]:
        labels = np.arange(N) % k
        ours = partial(fastelm.fit_classifier, X, labels, **fixed)
        yield f"{k} classes", (ours, partial(_classify, given, labels, True))
        yield (
            f"{k} classes, cv=None",
            (partial(ours, cv=None), partial(_classify, given, labels, False)),
        )
    if N < 2 * L or N > 10**6:
        return
    H = layer.transform(X)
    yield "solve", (partial(fastelm.solve, H, y, alpha=alpha), partial(_ridge, H, y, alpha))
    yield "stream", (partial(_stream, given), plain)
    yield "prune", (partial(fastelm.prune, model, X, y, L // 2), partial(_prune, given, L // 2))

    def tuned() -> None:
        _validate(_hidden(_draw(given)), y, _ALPHAS)

    yield "defaults", (partial(fastelm.fit, X, y, n_hidden=L), tuned)
    yield "defaults, adapt=0", (partial(fastelm.fit, X, y, n_hidden=L, adapt=0), tuned)
    yield "search", (partial(fastelm.search, X, y, [L], _ALPHAS), tuned)

    def members() -> None:
        scaled = _draw(given)
        for _ in range(_MEMBERS):
            _fit(scaled)

    yield "ensemble", (partial(fastelm.fit_ensemble, X, y, _MEMBERS, **drawn), members)


def forms(given: Problem) -> Iterator[tuple[str, Calls]]:
    X, y, layer, W, b, alpha = given
    fit, model = partial(fastelm.fit, layer=layer, alpha=alpha), fastelm.fit(X, y, layer=layer)
    inputs = {
        "Fortran": np.asfortranarray(X),
        "frame": pd.DataFrame(X),
        "float32": X.astype(np.float32),
        "sparse": scipy.sparse.csr_array(X * (np.abs(X) > 2.5)),
    }
    for name, form in inputs.items():
        dtype = np.float32 if name == "float32" else np.float64
        targets, weights, bias, coef = (array.astype(dtype) for array in (y, W, b, model.coef))
        theirs = partial(_fit, given, X=form, y=targets, W=weights, b=bias)
        yield f"fit, {name}", (partial(fit, form, y), theirs)
        theirs = partial(_predict, form, weights, bias, coef)
        yield f"predict, {name}", (partial(model.predict, form), theirs)
    w, Y = np.arange(len(X)) % 3 + 0.5, np.outer(y, np.arange(300))
    ours, many = partial(fit, X, y, sample_weight=w), fit(X, Y)
    yield "fit, weights", (ours, lambda: reference.solve(_hidden(given), y, alpha, True, w))
    yield "fit, 300 targets", (partial(fit, X, Y), partial(_fit, given, y=Y))
    theirs = partial(_predict, X, W, b, many.coef, many.intercept)
    yield "predict, 300 targets", (partial(many.predict, X), theirs)
    for name in reference.ACTIVATIONS:
        ours = partial(fit, X, y, layer=fastelm.HiddenLayer(W, b, name))
        yield f"fit, {name}", (ours, partial(_fit, given, name))


def growth() -> float:
    """The time for ten times the rows, over the time for the rows."""
    X, y = made_up(2_000_000, 10)
    fit = partial(fastelm.fit, n_hidden=200, random_state=0)
    fits = {"all": partial(fit, X, y), "tenth": partial(fit, X[:200_000], y[:200_000])}
    times = side_by_side(fits, rounds=2)
    return times["all"] / times["tenth"]


def main(pattern: str = "*") -> None:
    losses, speed_ups = [], []
    for make, shapes in (calls, SHAPES), (forms, FORM_SHAPES):
        for N, d, L in shapes:
            given = posed(*made_up(N, d), L, alpha=1e-4 * N)
            for call, (ours, theirs) in make(given):
                if not fnmatch.fnmatch(name := f"{N}x{d}x{L} {call}", pattern):
                    continue
                ours()
                seconds, others = side_by_side({"ours": ours, "NumPy": theirs}, rounds=1).values()
                line = f"{name:<36}{seconds * 1e3:10.2f} ms {others / seconds:7.2f}×"
                print(line, flush=True)
                speed_ups.append(others / seconds)
                losses += [line] * (seconds > others > 1e-3)
    print(f"\nMedian speed-up of {len(speed_ups)} calls: {np.median(speed_ups):.1f}×")
    print(f"Ten times the rows take {growth():.1f} times as long")
    print("Slower than NumPy, where that takes over 1 ms:", *losses, sep="\n")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Orthogonal matching")
    main(*sys.argv[1:])
