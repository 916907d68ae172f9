"""Races for rows that arrive in pieces: one by one, in batches, from a file, and on Dask."""

import atexit
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import fastelm
from fastelm import reference

from . import peers
from .problems import PROBE_ROWS, Problem, problem
from .races import Race, optional

_ONLINE_ROWS = 100


def _whole(given: Problem, X: object, y: object) -> peers.Predictor:
    options = {"layer": given.layer, "alpha": given.alpha, "fit_intercept": False}
    return fastelm.fit(X, y, keep_sums=True, **options).predict


def _against_one_fit(given: Problem, ours: object, **others: object) -> Race:
    X, y, _, W, b, alpha = given
    calls = {"fastelm": ours, "fit": partial(_whole, given, X, y), **others}
    calls["NumPy"] = partial(peers.tuned_numpy, X, y, W, b, alpha)
    return Race(calls, lambda predict: predict(X[:PROBE_ROWS]))


def online(predict_every: int) -> Race:
    """A hundred one-row updates at L=256, with a prediction after every so many."""
    X, y, layer, W, b, _ = problem("1000x20x256")
    learner = fastelm.OnlineELM(layer, 1.0, fit_intercept=False)
    P, coef = np.eye(256), np.zeros(256)

    def steps(update: Callable[..., object], predict: Callable[..., np.ndarray]) -> list[object]:
        predictions = []
        for i in range(_ONLINE_ROWS):
            update(X[i : i + 1], y[i : i + 1])
            if (i + 1) % predict_every == 0:
                predictions.append(predict(X[i + 1 : i + 2]))
        return predictions

    def textbook(row: np.ndarray, target: np.ndarray) -> None:
        nonlocal P, coef
        h = reference.transform(row[0], W, b)
        direction = P @ h
        gain = direction / (1 + h @ direction)
        coef += gain * (target[0] - h @ coef)
        P -= np.outer(gain, direction)

    def pyoselm() -> object:
        from pyoselm import OSELMRegressor

        theirs = OSELMRegressor(256, use_woodbury=True).fit(X[200:], y[200:])
        return partial(steps, theirs.partial_fit, theirs.predict)

    calls = {
        "fastelm": partial(steps, learner.update, learner.predict),
        "NumPy": partial(steps, textbook, lambda row: reference.predict(row, W, b, coef)),
    }
    return Race(calls | optional(pyoselm=pyoselm), np.ravel)


def batches(shape: str) -> Race:
    given = problem(shape)

    def ours() -> peers.Predictor:
        sums = fastelm.Accumulator(given.layer)
        for start in range(0, len(given.X), 1000):
            sums.add(given.X[start : start + 1000], given.y[start : start + 1000])
        return sums.solve(given.alpha, fit_intercept=False).predict

    return _against_one_fit(given, ours)


def hdf5() -> Race:
    import h5py

    given, folder = problem("480000x54x256"), tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    paths = [str(Path(folder.name) / name) for name in ("X.h5", "y.h5")]
    for path, array in zip(paths, (given.X, given.y[:, None]), strict=True):
        with h5py.File(path, "w") as file:
            file["data"] = array

    def ours() -> peers.Predictor:
        with h5py.File(paths[0]) as X, h5py.File(paths[1]) as y:
            predict = _whole(given, X["data"], y["data"])
        return lambda X: predict(X)[:, 0]

    def hpelm() -> peers.Predictor:
        model = peers.hpelm_model("HPELM", given.W, given.b, given.alpha)
        model.train(*paths)
        return lambda X: reference.predict(X, given.W, given.b, model.nnet.B[:, 0])

    return _against_one_fit(given, ours, hpelm=hpelm)


def on_dask() -> Race:
    """The medium shape with ten times the rows, on two workers of one thread."""
    import dask.array
    from distributed import Client, wait

    given = problem("960000x54x1024")
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(client.shutdown)

    def spread(array: np.ndarray) -> object:
        pieces = np.split(array, 16)
        parts = zip(client.scatter(pieces), pieces, strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(f, p.shape, p.dtype) for f, p in parts]
        )

    X, y = client.persist([spread(given.X), spread(given.y)])
    wait([X, y])
    options = {"layer": given.layer, "alpha": given.alpha, "fit_intercept": False}
    return _against_one_fit(
        given, lambda: fastelm.dask.fit(X, y, keep_sums=True, **options).predict
    )
