"""Samples chosen by a hash of each row's values.

They depend only on the distinct rows and their summed weights: not on order, repetition or how
the rows were split up. So does everything that is learned from them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .checks import Array
from .keys import input_keys, joint_keys, row_keys
from .rows import Block, Rows, concatenate

_LAST_KEY = np.uint64(2**64 - 1)
_LEAST_ROWS = 64
REPLICATES = 4  # rows per distinct X from which X alone no longer tells rows apart


def _arrays(rows: Rows) -> dict[str, Any]:
    """A block's fields that need not be carried along, since they can be looked up at the end."""
    tables = {"X": rows.X, "Y": rows.y}
    return {name: table for name, table in tables.items() if table and table.is_array}


class Sample(NamedTuple):
    """The distinct rows with the lowest keys, in order of key, each with its total weight.

    Where X or y can be read by position, `block` has none of its columns: see `rows_in`.
    """

    block: Block
    keys: Array
    capacity: int

    @classmethod
    def of(cls, block: Block, keys: Array, capacity: int, bound: np.uint64 = _LAST_KEY) -> Sample:
        order = np.flatnonzero(keys <= bound)
        if len(order) > 4 * capacity:  # find the cut by the fast sort, which carries no indices
            cut = np.unique(np.sort(keys[order])[: 2 * capacity])[capacity - 1 : capacity]
            order = order[keys[order] <= cut[0]] if len(cut) else order
        ranked = order[np.argsort(keys[order])]
        first = np.ones(len(order), bool)
        first[1:] = np.diff(keys[ranked]) != 0
        if not first.all():  # the slower sort, so that a repeated row is known by its first place
            ranked = order[np.argsort(keys[order], kind="stable")]
        order, keys = ranked, keys[ranked]
        weights = np.bincount(first.cumsum() - 1, block.weights[order])[:capacity]
        kept = block.take(order[first][:capacity])._replace(weights=weights)
        return cls(kept, keys[first][:capacity], capacity)

    def rows_in(self, rows: Rows) -> Block:
        """The sample with its values from `rows`, which are those sampled or stand in for them."""
        found = {name: table.take(self.block.position) for name, table in _arrays(rows).items()}
        return self.block._replace(**found)

    @property
    def is_complete(self) -> bool:
        return len(self.keys) < self.capacity

    @property
    def n_distinct(self) -> int:
        """Distinct rows in the whole input: counted, or estimated from how low the keys are."""
        if self.is_complete:
            return len(self.keys)
        return max(self.capacity, int(self.capacity * 2**32 / (int(self.keys[-1] >> 32) + 1)))


def merge_samples(samples: list[Sample]) -> Sample:
    if len(samples) == 1:
        return samples[0]
    keys = np.concatenate([sample.keys for sample in samples])
    return Sample.of(concatenate([sample.block for sample in samples]), keys, samples[0].capacity)


def capacity_for(row_bytes: int, most_rows: int, most_bytes: int) -> int:
    return min(most_rows, max(_LEAST_ROWS, most_bytes // row_bytes))


class Sampler:
    """The two steps of a pass that samples. `merge_samples` then finishes it."""

    def __init__(self, rows: Rows, capacity: int, replicated: bool = False) -> None:
        self._capacity, self._replicated = capacity, replicated
        self._keys_of, self._left_out = input_keys(rows), list(_arrays(rows))
        self._bound = _LAST_KEY  # lets later chunks drop rows early; a stale value only drops fewer

    @classmethod
    def of_inputs(cls, rows: Rows) -> Sampler:
        """For a few distinct rows of X, small enough to be held dense. `rows` has no targets."""
        return cls(rows, capacity_for(8 * rows.X.width, 512, 2**24))

    def pick(self, block: Block) -> list[Sample]:
        keys = joint_keys(block, self._keys_of) if self._replicated else self._keys_of(block)
        if block.Y.size and not self._replicated:
            keys ^= row_keys(block.Y) >> np.uint64(40)
        block = block._replace(**dict.fromkeys(self._left_out, np.empty((block.size, 0))))
        return [Sample.of(block, keys, self._capacity, self._bound)]

    def merge(self, left: list[Sample], right: list[Sample]) -> list[Sample]:
        if sum(len(sample.keys) for sample in left + right) < 1.25 * self._capacity:
            return left + right
        merged = merge_samples(left + right)
        self._bound = _LAST_KEY if merged.is_complete else merged.keys[-1]
        return [merged]

    def run(self, rows: Rows, n_threads: int) -> Sample:
        size = rows.chunk_size(8 * rows.X.row_bytes + 100)
        return merge_samples(rows.map_reduce(self.pick, self.merge, size, n_threads, "sampling"))


def count_distinct_inputs(rows: Rows, n_threads: int) -> int:
    inputs = rows.without_targets()
    return Sampler.of_inputs(inputs).run(inputs, n_threads).n_distinct


def sample_rows(rows: Rows, capacity: int, n_threads: int, replicated: bool) -> Sample:
    """Rows are chosen by X, or by X and y where X is `replicated` too often to spread them."""
    sample = Sampler(rows, capacity, replicated).run(rows, n_threads)
    if not replicated:
        return sample
    # Back into the order of X's keys, which is the same whichever way the rows were chosen.
    X, Y, *_ = sample.rows_in(rows)
    order = np.lexsort((row_keys(Y), row_keys(X)))
    return sample._replace(block=sample.block.take(order))
