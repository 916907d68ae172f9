"""The accuracy suite: `fit` with no options against scikit-learn's MLP and linear ridge.

Run `python -m asv_benchmarks.accuracy`, with FASTELM_DATA naming a folder of NAME.npz files that
hold X, y and task.
"""

import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastelm

from .problems import real_data


def suite() -> list[str]:
    return sorted(path.stem for path in Path(os.environ["FASTELM_DATA"]).glob("*.npz"))


def split(name: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    found = real_data(name)
    X, y = found["X"].astype(float), found["y"]
    order = np.random.default_rng(seed).permutation(len(X))[:12_000]
    known, new = np.split(order, [int(0.7 * len(order))])
    return X[known], y[known], X[new], y[new]


def error(predicted: np.ndarray, y: np.ndarray) -> float:
    """The misclassified share, or RMSE over the targets' deviation."""
    if y.dtype.kind == "U":
        return float(np.mean(predicted != y))
    return float(np.sqrt(np.mean((predicted - y) ** 2)) / y.std())


def geometric_mean(values: np.ndarray) -> float:
    return float(np.exp(np.mean(np.log(values))))


def _measure(name: str, seed: int) -> Iterator[tuple[float, float, float]]:
    """For fastelm, the MLP and ridge: the error, the seconds, and the log loss or coverage."""
    X, y, X_new, y_new = split(name, seed)
    classify = y.dtype.kind == "U"
    if classify:
        ours, peers = fastelm.ELMClassifier, [MLPClassifier(random_state=seed), RidgeClassifier()]
    else:
        ours, peers = fastelm.ELMRegressor, [MLPRegressor(random_state=seed), Ridge()]
        peers = [TransformedTargetRegressor(peer, transformer=StandardScaler()) for peer in peers]
    for model in ours(random_state=seed), *(make_pipeline(StandardScaler(), p) for p in peers):
        time.sleep(0.15)
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, y)
        seconds, extra = time.perf_counter() - started, np.nan
        if hasattr(model, "predict_proba"):
            seen = np.isin(y_new, model.classes_)
            extra = log_loss(y_new[seen], model.predict_proba(X_new[seen]), labels=model.classes_)
        elif hasattr(model, "predict_interval"):
            low, high = model.predict_interval(X_new)
            extra = np.mean((low <= y_new) & (y_new <= high))
        yield error(model.predict(X_new), y_new), seconds, extra


def day_ahead() -> tuple[float, float, float]:
    """On half-hourly load: RMSE, that of "same as last week", and 90 % intervals' coverage."""
    values, week = real_data("series/elecdemand")["values"], 7 * 48
    t = np.arange(week - 48, len(values) - 48)
    angle = 2 * np.pi * (t % 48) / 48
    lags = values[t[:, None] - np.arange(48)]
    X = np.column_stack([lags, values[t + 48 - week], np.sin(angle), np.cos(angle)])
    y, figures = values[t + 48], []
    for start in range(0, len(t) - 1648, 1200):
        known, new = slice(start, start + 1000), slice(start + 1048, start + 1648)
        model = fastelm.fit(X[known], y[known], random_state=start)
        low, high = model.predict_interval(X[new])
        errors = [np.sqrt(np.mean((p - y[new]) ** 2)) for p in (model.predict(X[new]), X[new, 48])]
        figures.append([*errors, np.mean((low <= y[new]) & (y[new] <= high))])
    return tuple(np.mean(figures, axis=0))


def main() -> None:
    fastelm.fit(*split("california", 0)[:2])  # compiles
    print(
        "| set | error | MLP's | ridge's | seconds | MLP's | log loss | MLP's | in 90 % interval |"
    )
    print("|---" * 9 + "|")
    table = []
    for name in suite():
        ours, mlp, ridge = row = np.mean([list(_measure(name, seed)) for seed in range(3)], axis=0)
        last = f"| | {ours[2]:.1%}" if np.isnan(mlp[2]) else f"{ours[2]:.3f} | {mlp[2]:.3f} |"
        errors = f"{ours[0]:.4f} | {mlp[0]:.4f} | {ridge[0]:.4f}"
        print(f"| {name} | {errors} | {ours[1]:.2f} | {mlp[1]:.2f} | {last} |", flush=True)
        table.append(row)
    errors, seconds, losses = np.transpose(table)
    print(f"error over the MLP's: {geometric_mean((errors[0] + 0.01) / (errors[1] + 0.01)):.3f}")
    print(f"time over the MLP's: {seconds[0].sum() / seconds[1].sum():.3f}")
    print(f"worst error over ridge's: {np.max(errors[0] / errors[2]):.3f}")
    print(f"log loss over the MLP's: {geometric_mean((losses[0] / losses[1])[losses[1] > 0]):.3f}")
    print("day-ahead load: RMSE {:.3f}, last week's {:.3f}, coverage {:.1%}".format(*day_ahead()))
    mnist = real_data("mnist")
    (X, X_new), (y, y_new) = (np.split(mnist[key], [int(mnist["n_train"])]) for key in "Xy")
    classifier = fastelm.fit_classifier(X, y, n_hidden=4096, random_state=0)
    accuracy, seconds = 1 - error(classifier.predict(X_new), y_new), classifier.model.report.seconds
    print(f"mnist, all rows, 4,096 neurons: {accuracy:.2%} in {seconds:.1f} s")


if __name__ == "__main__":
    main()
