import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from fastelm import HiddenLayer, reference
from fastelm.inputs.rows import Rows
from fastelm.inputs.table import Table

ROOT = Path(__file__).parent.parent
PROMISE = {"float64": 1e-6, "float32": 1e-3}


def softsign(z):
    return z / (1 + np.abs(z))


RICH = {
    "mixed": {"activation": ("relu", "sin", "rbf")},
    "rbf": {"activation": "rbf"},
    "links": {"direct_link": True},
    "own": {"activation": softsign},
}


def smooth(N, d, m=None, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((N, d))
    Y = np.sin(X @ rng.standard_normal((d, m or 1)) / np.sqrt(d) * 2)
    Y += noise * rng.standard_normal(Y.shape) + 3
    return X, Y if m else Y[:, 0]


def plain_layer(d, L, activation="sigmoid", seed=1):
    rng = np.random.default_rng(seed)
    return HiddenLayer(rng.normal(size=(d, L)) / np.sqrt(d), rng.normal(size=L), activation)


def rows_of(X, y):
    return Rows(Table(X, "X"), Table(y, "y"))


def exact_hidden(layer, X):
    X = (np.asarray(X, float) - layer.shift) / layer.scale
    X = X if layer.limits is None else X.clip(*layer.limits)

    def of_group(group):
        weights, bias = group.parameters(layer.n_inputs)
        if callable(group.activation):
            return group.activation(X @ weights + bias)
        if group.activation == "rbf":
            return reference.radial(X, weights, bias)
        return reference.transform(X, weights, bias, group.activation)

    return np.hstack([of_group(group) for group in layer.groups])


def exact_predictions(layer, X, y, alpha, fit_intercept=True, sample_weight=None):
    H = exact_hidden(layer, X)
    coef, intercept = reference.solve(
        H, np.asarray(y, float), alpha, fit_intercept, sample_weight, exact=True
    )
    return H @ coef + intercept


def gap(predicted, expected, y):
    """The measure of the accuracy promise."""
    spread = np.std(y, axis=0)
    return np.max(np.sqrt(np.mean((predicted - expected) ** 2, axis=0)) / (spread + (spread == 0)))


def run_python(code, cwd=None, **environment):
    """Run code in a fresh process, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr
