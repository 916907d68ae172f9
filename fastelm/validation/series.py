"""Whether neighbouring rows are so alike that random folds would leak."""

import numpy as np

from ..inputs.checks import Array
from ..inputs.keys import input_keys
from ..inputs.rows import Rows
from ..inputs.table import dense
from ..kernels.sizes import ceil_div

LEAST_ROWS = 200
_WINDOWS, _WINDOW_ROWS, _MOST_COLUMNS = 5, 400, 256
_CORRELATED = 0.5
_GRID_STEPS = 8


def _wanders(values: Array) -> Array:
    """Which columns follow their previous value, other than by being sorted."""
    values = (values - values[0]) / np.ptp(values, axis=0).clip(1e-300)
    steps = np.diff(values, axis=0)
    wanders = np.square(steps).mean(axis=0) < 2 * (1 - _CORRELATED) * values.var(axis=0)
    for j in np.flatnonzero(wanders):
        wanders[j] = np.count_nonzero(np.diff(np.sign(steps[steps[:, j] != 0, j]))) > 2
    return wanders


def is_series(rows: Rows) -> bool:
    """True if a target and at least half of the measured inputs wander.

    Columns that take only a few different steps (grids, calendars, one-hot codes) are not
    measurements, and say nothing either way.
    """
    N, size = rows.X.n_rows, min(_WINDOW_ROWS, max(40, 2**22 // rows.X.row_bytes))
    if N <= _WINDOWS * size:
        windows = [rows.read()]
    else:
        starts = np.linspace(0, N - size, _WINDOWS).astype(int)
        windows = [rows.read(start, start + size) for start in starts]
    keys = np.concatenate(list(map(input_keys(rows), windows)))
    distinct = np.sort(np.unique(keys, return_index=True)[1])
    Y = np.concatenate([window.Y[:, :_MOST_COLUMNS] for window in windows])[distinct]
    if len(Y) < LEAST_ROWS or not _wanders(Y).any():
        return False
    step = ceil_div(rows.X.width, _MOST_COLUMNS)
    X = np.concatenate([dense(window.X[:, ::step]) for window in windows])[distinct]
    steps = np.sort(np.round(np.diff(X, axis=0) / np.ptp(X, axis=0).clip(1e-300), 5), axis=0)
    measured = np.count_nonzero(np.diff(steps, axis=0), axis=0) >= _GRID_STEPS
    return bool(measured.any() and _wanders(X[:, measured]).mean() >= 0.5)
