"""From `cv` to parts of the rows, and the splits that are made of those parts."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..inputs import checks
from ..inputs.arrays import as_array
from ..inputs.checks import Array
from ..inputs.keys import KeysOf, fresh_keys, input_keys, joint_keys
from ..inputs.labels import OneHot, encode
from ..inputs.rows import Block, Rows
from ..kernels.sizes import ceil_div
from ..solvers.gathering import gather
from ..solvers.keeping import keeping_h
from ..solvers.problem import Problem
from ..solvers.sums import Sums, combine
from .series import is_series

N_FOLDS = 5
WITHOUT_FOLDS = ("loo", "gcv")
CHEAP_WIDTH = 1100
_ENOUGH_TEST_ROWS = 3000
_MOST_PARTS = 20  # each part holds an L x L matrix


class Folds(NamedTuple):
    """Each row is in one part. `train[s, p]` and `test[s, p]` count part p's use in split s."""

    assign: Callable[[Block], Array]
    train: Array
    test: Array
    is_random: bool = False

    @classmethod
    def rotating(cls, assign: Callable[[Block], Array], k: int) -> Folds:
        return cls(assign, 1 - np.eye(k, dtype=int), np.eye(k, dtype=int))

    @property
    def n_parts(self) -> int:
        return int(self.train.shape[1])

    def only(self, splits: Any) -> Folds:
        """These splits, with the parts that they do not tell apart joined."""
        train, test = self.train[splits], self.test[splits]
        roles, joined = np.unique(np.vstack([train, test]), axis=1, return_inverse=True)
        assign = partial(_relabelled, self.assign, joined.ravel())
        return Folds(assign, roles[: len(train)], roles[len(train) :], self.is_random)

    def first(self, n_splits: int) -> Folds:
        return self._replace(train=self.train[:n_splits], test=self.test[:n_splits])

    def pairs(self, parts: list[Sums]) -> Iterator[tuple[Sums, Sums]]:
        """Each split's training and test sums."""
        for train, test in zip(self.train, self.test, strict=True):
            yield _weighted(train, parts), _weighted(test, parts)


def _weighted(counts: Array, parts: list[Sums]) -> Sums:
    return combine(zip(counts, parts, strict=True))


def _relabelled(assign: Callable[[Block], Array], labels: Array, block: Block) -> Array:
    return labels[assign(block)]


def _by_hash(k: int, keys_of: KeysOf, block: Block) -> Array:
    return (keys_of(block) % np.uint64(k)).astype(np.intp)


def by_position(parts: Array, block: Block) -> Array:
    return parts[block.position]


def _by_stretch(n_rows: int, block: Block) -> Array:
    return N_FOLDS - 1 - block.position * N_FOLDS // n_rows  # the latest rows are tested first


def hashed(k: int = N_FOLDS, keys_of: KeysOf = fresh_keys) -> Folds:
    """Equal rows share a fold, wherever and whenever they arrive."""
    return Folds.rotating(partial(_by_hash, k, keys_of), k)._replace(is_random=True)


def hashed_sums(problem: Problem) -> list[Sums]:
    """Those of each fold as streams keep them."""
    folds = hashed(N_FOLDS, input_keys(problem.rows))
    return gather(keeping_h(problem), assign=folds.assign, n_parts=N_FOLDS)


def splits_worth_scoring(L: int, n_rows: int) -> int:
    """Random folds are all alike, so where factoring is dear a few thousand test rows will do."""
    return (
        N_FOLDS if L <= CHEAP_WIDTH else min(N_FOLDS, ceil_div(N_FOLDS * _ENOUGH_TEST_ROWS, n_rows))
    )


def _from_labels(labels: Array, n_rows: int) -> Folds:
    if labels.shape != (n_rows,):
        raise ValueError(f"cv needs a label for each of {n_rows} rows; its shape is {labels.shape}")
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ValueError(f"cv has NaN at row {np.isnan(labels).argmax()}")
    groups, codes = encode(labels, "cv")
    if len(groups) < 2:
        raise ValueError("cv needs at least two different labels")
    k = len(groups) if len(groups) <= _MOST_PARTS else N_FOLDS
    return Folds.rotating(partial(by_position, codes % k), k)


def _row_counts(indices: Any, n_rows: int) -> Array:
    indices = np.asarray(indices)
    if indices.dtype == bool and indices.shape == (n_rows,):
        return indices.astype(np.int32)
    whole = indices.dtype.kind in "iu" and indices.ndim == 1 and len(indices)
    if not whole or indices.min() < 0 or indices.max() >= n_rows:
        raise ValueError(f"cv's train and test indices must be row numbers from 0 to {n_rows - 1}")
    return np.bincount(indices, minlength=n_rows).astype(np.int32)


def _from_pairs(pairs: Any, n_rows: int) -> list[Folds]:
    """Rows that play the same roles form a part. A new pass begins when parts get too many."""
    passes: list[Folds] = []
    parts, roles = np.zeros(n_rows, np.intp), np.zeros((0, 1), int)

    def close() -> None:
        passes.append(Folds(partial(by_position, parts.astype(np.int16)), roles[::2], roles[1::2]))

    for train, test in pairs:
        counts = np.array([_row_counts(train, n_rows), _row_counts(test, n_rows)])
        role = counts[0].astype(np.intp) * (counts[1].max() + 1) + counts[1]
        _, first, finer = np.unique(parts * (role.max() + 1) + role, True, True)
        if len(first) > _MOST_PARTS and len(roles):
            close()
            parts, roles = np.zeros(n_rows, np.intp), np.zeros((0, 1), int)
            _, first, finer = np.unique(role, True, True)
        parts, roles = finer, np.vstack([roles[:, parts[first]], counts[:, first]])
    if not len(roles):
        raise ValueError("cv has no splits")
    close()
    return passes


def make_folds(cv: Any, rows: Rows, replicated: bool = False) -> list[Folds]:
    """The passes over the rows that `cv` needs: one, unless its splits overlap in many ways."""
    N, keys_of = rows.X.n_rows, input_keys(rows)
    keys_of = partial(joint_keys, keys_of=keys_of) if replicated else keys_of
    if isinstance(cv, str):
        checks.choice(cv, "cv", ("auto", "blocks", *WITHOUT_FOLDS))
        if cv == "blocks" or (rows.is_local and is_series(rows)):
            return [Folds.rotating(partial(_by_stretch, N), N_FOLDS)]
        return [hashed(N_FOLDS, keys_of)]
    if isinstance(cv, numbers.Number):
        k = checks.count(cv, "cv", least=2)
        if k > N:
            raise ValueError(f"cv asks for {k} folds of {N} rows")
        folds = hashed(k, keys_of)
        step = k if k <= _MOST_PARTS else _MOST_PARTS - 1
        return [folds if step == k else folds.only(slice(i, i + step)) for i in range(0, k, step)]
    if hasattr(cv, "split"):
        assert rows.y is not None
        y = rows.y.codes if isinstance(rows.y, OneHot) else rows.y.data
        try:
            pairs = list(cv.split(np.broadcast_to(0.0, (N, 1)), y))
        except ValueError as error:
            raise ValueError(
                f"cv cannot split the rows: {error} "
                "(for groups, pass the group labels as cv, or list(cv.split(X, y, groups)))"
            ) from error
        return _from_pairs(pairs, N)
    cv = list(cv) if isinstance(cv, Iterator) else cv
    if isinstance(cv, list | tuple) and (not cv or isinstance(cv[0], list | tuple)):
        return _from_pairs(cv, N)
    return [_from_labels(as_array(cv, "cv"), N)]
