"""Every public call beside plain NumPy, over shapes that nothing was tuned to.

Run `python -m asv_benchmarks.sweep [pattern]`. It prints each speed-up, then the losses.
"""

import fnmatch
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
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


def _numpy_fit(given: Problem, y: Any = None, activation: str = "sigmoid") -> Any:
    """It solves the smaller of the two systems, as anyone would."""
    y = given.y if y is None else y
    H = reference.transform(np.asarray(given.X), given.W, given.b, activation)
    if len(H) >= H.shape[1]:
        return reference.solve(H, y, given.alpha)
    H -= H.mean(axis=0)
    return H.T @ np.linalg.solve(H @ H.T + given.alpha * np.eye(len(H)), y - y.mean(axis=0))


def _numpy_folds(given: Problem, alphas: Any) -> None:
    """Five folds, each with one H for all alphas, then the fit to all rows."""
    H = reference.transform(given.X, given.W, given.b)
    for known, new in KFold(5).split(H):
        for alpha in alphas:
            H[new] @ reference.solve(H[known], given.y[known], alpha)[0]
    reference.solve(H, given.y, given.alpha)


def calls(given: Problem) -> Iterator[tuple[str, Calls]]:
    X, y, layer, W, b, alpha = given
    (N, L), plain = (len(X), len(b)), partial(_numpy_fit, given)
    fixed, drawn = {"layer": layer, "alpha": alpha}, {"n_hidden": L, "alpha": alpha}
    model = fastelm.fit(X, y, **fixed)
    yield "transform", (partial(layer.transform, X), partial(reference.transform, X, W, b))
    yield "predict", (partial(model.predict, X), partial(reference.predict, X, W, b, model.coef))
    yield "fit", (partial(fastelm.fit, X, y, **fixed), plain)
    yield "fit, drawing", (partial(fastelm.fit, X, y, **drawn), plain)
    yield "estimator", (partial(fastelm.ELMRegressor(**fixed).fit, X, y), plain)
    for k in (2, 100)[: 1 + (100 <= N <= 10**6)]:
        labels = np.arange(N) % k
        one_hot = lambda labels=labels: plain(1.0 * (labels[:, None] == np.unique(labels)))  # noqa: E731
        yield f"{k} classes", (partial(fastelm.fit_classifier, X, labels, **fixed), one_hot)
    if N < 2 * L or N > 10**6:
        return
    H = layer.transform(X)
    yield "solve", (partial(fastelm.solve, H, y, alpha=alpha), partial(reference.solve, H, y, alpha))

    def stream() -> None:
        sums = fastelm.Accumulator(layer)
        for rows in np.array_split(np.arange(N), 4):
            sums.add(X[rows[0] : rows[-1] + 1], y[rows[0] : rows[-1] + 1])
        sums.solve(alpha)

    folds = partial(_numpy_folds, given, _ALPHAS)
    yield "stream", (stream, plain)
    yield "defaults", (partial(fastelm.fit, X, y, n_hidden=L), folds)
    yield "search", (partial(fastelm.search, X, y, [L], _ALPHAS), folds)
    members = lambda: [plain() for _ in range(_MEMBERS)]  # noqa: E731
    yield "ensemble", (partial(fastelm.fit_ensemble, X, y, _MEMBERS, **drawn), members)
    yield "prune", (partial(fastelm.prune, model, X, y, L // 2), lambda: (plain(), plain()))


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
        layer_as = [a.astype(np.float32 if name == "float32" else float) for a in (W, b, model.coef)]
        as_array = partial(np.asarray, form) if name == "frame" else lambda form=form: form
        theirs = lambda f=as_array, w=layer_as: reference.fit(f(), y.astype(w[0].dtype), *w[:2], alpha)  # noqa: E731
        yield f"fit, {name}", (partial(fit, form, y), theirs)
        predict = lambda f=as_array, w=layer_as: reference.predict(f(), *w)  # noqa: E731
        yield f"predict, {name}", (partial(model.predict, form), predict)
    weights, Y = np.arange(len(X)) % 3 + 0.5, np.outer(y, np.arange(300))
    weighted = lambda: reference.solve(reference.transform(X, W, b), y, alpha, True, weights)  # noqa: E731
    yield "fit, weights", (partial(fit, X, y, sample_weight=weights), weighted)
    yield "fit, 300 targets", (partial(fit, X, Y), partial(_numpy_fit, given, Y))
    many = fit(X, Y)
    theirs = partial(reference.predict, X, W, b, many.coef, many.intercept)
    yield "predict, 300 targets", (partial(many.predict, X), theirs)
    for name in reference.ACTIVATIONS:
        ours = partial(fit, X, y, layer=fastelm.HiddenLayer(W, b, name))
        yield f"fit, {name}", (ours, partial(_numpy_fit, given, None, name))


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
    main(*sys.argv[1:])
