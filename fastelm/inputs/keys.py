"""A hash of each row's values, by which rows are sampled and dealt into folds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..kernels.columns import hash_rows
from ..kernels.compiling import F64
from .checks import Array
from .rows import Block, Rows
from .table import Matrix

KeysOf = Callable[[Block], Array]

_MOST_REMEMBERED = 2**21


def row_keys(X: Matrix) -> Array:
    keys = np.empty(X.shape[0], np.uint64)
    if isinstance(X, np.ndarray):
        starts = np.arange(len(X) + 1) * X.shape[1]
        hash_rows[F64](X.ravel().view(np.uint64), starts, np.arange(X.shape[1]), keys)
    else:
        starts, columns = X.indptr.astype(np.int64), X.indices.astype(np.int64)
        hash_rows[F64](X.data.view(np.uint64), starts, columns, keys)
    return keys


def fresh_keys(block: Block) -> Array:
    return row_keys(block.X)


def joint_keys(block: Block, keys_of: KeysOf = fresh_keys) -> Array:
    """Of X and Y together."""
    return keys_of(block) + row_keys(block.Y) * np.uint64(3)


def _remembered(keys: Array, is_known: Array, block: Block) -> Array:
    if not is_known[block.position].all():
        keys[block.position] = row_keys(block.X)
        is_known[block.position] = True
    return keys[block.position]


def remembers_keys(rows: Rows) -> bool:
    return rows.is_local and rows.X.n_rows <= _MOST_REMEMBERED


def input_keys(rows: Rows) -> KeysOf:
    """X's keys for blocks of these rows. If it `remembers_keys`, each row is hashed only once."""
    if not remembers_keys(rows):
        return fresh_keys
    if rows.X.keys is None:
        rows.X.keys = np.empty(rows.X.n_rows, np.uint64), np.zeros(rows.X.n_rows, bool)
    return partial(_remembered, *rows.X.keys)
