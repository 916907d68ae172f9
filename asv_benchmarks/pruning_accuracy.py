"""1,024 neurons pruned to 128 against 128 random ones, on the accuracy suite's larger sets.

Run `python -m asv_benchmarks.pruning_accuracy`, with FASTELM_DATA set.
"""

import time

import numpy as np

import fastelm

from .accuracy import error, geometric_mean, split, suite


def measure(X: np.ndarray, y: np.ndarray, X_new: np.ndarray, y_new: np.ndarray) -> list[float]:
    """The errors of the pruned and the random model, and the seconds to fit and to prune."""
    fit = fastelm.fit_classifier if y.dtype.kind == "U" else fastelm.fit
    started = time.perf_counter()
    wide = fit(X, y, n_hidden=1024, adapt=0, random_state=0)
    fitted = time.perf_counter()
    pruned = fastelm.prune(wide, X, y, 128)
    seconds = [fitted - started, time.perf_counter() - fitted]
    narrow = fit(X, y, n_hidden=128, adapt=0, random_state=0)
    return [error(model.predict(X_new), y_new) for model in (pruned, narrow)] + seconds


if __name__ == "__main__":
    splits = (split(name, 0) for name in suite())
    pruned, narrow, fitting, pruning = np.transpose(
        [measure(*s) for s in splits if len(s[0]) > 2000]
    )
    gain = geometric_mean((pruned + 0.01) / (narrow + 0.01))
    print(f"error over that of random neurons: {gain:.3f}")
    print(f"the same without the suite's offset of 0.01: {geometric_mean(pruned / narrow):.3f}")
    print(f"time over that of the wide fit: {pruning.sum() / fitting.sum():.2f}")
