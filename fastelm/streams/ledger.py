"""The state of a stream. Every change makes a new ledger, so a failed one changes nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..inputs.checks import Array
from ..inputs.keys import joint_keys
from ..inputs.rows import Block, concatenate
from ..inputs.table import dense
from ..layers.layer import HiddenLayer
from ..solvers.problem import Problem, middle
from ..solvers.sums import Sums, combine
from ..validation.folds import N_FOLDS, hashed_sums

_WAITING_ROWS, _WAITING_BATCHES, _LEAST_BYTES, _MOST_BYTES = 2**16, 2048, 2**23, 2**25
_TYPICAL_ROWS = 64  # it takes this many rows to say what is wild among them
_WILD = 1e3
_MOST_WILD = 256
_CANCELLED = 1e-12


def batch_rows(row_bytes: int, L: int) -> int:
    """Rows that are summed together: enough that work on L x L matrices is lost among them."""
    size = min(_MOST_BYTES, max(_LEAST_BYTES, 32 * L * L))
    return max(_TYPICAL_ROWS, min(_WAITING_ROWS, size // row_bytes))


def _netted(block: Block) -> Block:
    """Equal rows as one, less those that were added and removed again."""
    _, first, which = np.unique(joint_keys(block), return_index=True, return_inverse=True)
    net, gross = np.bincount(which, block.weights), np.bincount(which, np.abs(block.weights))
    left = np.abs(net) > _CANCELLED * gross
    return block.take(first[left])._replace(weights=net[left])


def _wildness(values: Array) -> Array:
    """Each row's greatest distance from a column's median, over that column's usual distance."""
    typical = values[:: max(1, len(values) // _TYPICAL_ROWS)]
    centre = middle(typical)
    usual = np.sort(np.abs(typical - centre), axis=0)[len(typical) * 9 // 10]
    return (np.abs(values - centre) / np.where(usual > 0, usual, np.abs(centre) + 1)).max(axis=1)


@dataclass(frozen=True)
class Ledger:
    """Sums for each hashed fold, and rows that are not in them.

    `waiting` rows are too few to be worth summing yet; a negative weight removes a row. `held`
    rows are so wild that they would take the sums' digits with them when they were removed.
    """

    layer: HiddenLayer
    parts: tuple[Sums, ...] = ()
    held: tuple[Block, ...] = ()
    waiting: tuple[Block, ...] = ()
    n_waiting: int = 0
    weight: float = 0.0

    def plus(self, block: Block, row_bytes: int, n_threads: int) -> Ledger:
        """A row that has to wait is copied, since the caller may refill its arrays."""
        size = self.n_waiting + block.size
        if not (is_due := size >= batch_rows(row_bytes, self.layer.n_hidden)):
            block = block._replace(X=block.X.copy(), Y=block.Y.copy())
        waiting = (*self.waiting, block)
        if len(waiting) > _WAITING_BATCHES:
            waiting = (concatenate(list(waiting)),)
        weight = self.weight + float(block.weights.sum())
        grown = Ledger(self.layer, self.parts, self.held, waiting, size, weight)
        return grown.settled(n_threads) if is_due else grown

    def _summed(self, block: Block, n_threads: int) -> tuple[Sums, ...]:
        terms = [[(1.0, part)] for part in self.parts] or [[] for _ in range(N_FOLDS)]
        for sign in (1.0, -1.0):
            if (chosen := np.flatnonzero(sign * block.weights > 0)).size:
                rows = block if chosen.size == block.size else block.take(chosen)
                rows = rows._replace(weights=sign * rows.weights)
                found = hashed_sums(Problem(self.layer, rows.as_rows(), n_threads=n_threads))
                for fold, sums in zip(terms, found, strict=True):
                    fold.append((sign, sums))
        return tuple(combine(fold) for fold in terms if fold)

    def loose_rows(self) -> Block | None:
        if not (self.held or self.waiting):
            return None
        block = concatenate([*self.held, *self.waiting])
        return _netted(block) if (block.weights < 0).any() else block

    def settled(self, n_threads: int) -> Ledger:
        """The same rows, with all but the wild ones and a last few in the sums."""
        if self.n_waiting < _TYPICAL_ROWS or (block := self.loose_rows()) is None:
            return self
        if block.size < _TYPICAL_ROWS:
            return replace(self, held=(), waiting=(block,), n_waiting=block.size)
        columns = [block.Y, np.sqrt(np.abs(block.weights))[:, None]]
        if not self.layer.is_bounded:
            dense_input = isinstance(block.X, np.ndarray)
            columns.append(
                block.X if dense_input else dense(abs(block.X).max(axis=1)).reshape(-1, 1)
            )
        wildness = np.max([_wildness(values) for values in columns], axis=0) * (block.weights > 0)
        wild = np.flatnonzero(wildness > _WILD)
        wild = wild[np.argsort(wildness[wild])[-_MOST_WILD:]]
        tame = block.take(np.delete(np.arange(block.size), wild)) if wild.size else block
        held = (block.take(wild),) if wild.size else ()
        return Ledger(self.layer, self._summed(tame, n_threads), held, weight=self.weight)

    def folds(self, n_threads: int) -> tuple[Sums, ...]:
        """Each fold's sums of all the rows."""
        block = self.loose_rows()
        return self.parts if block is None else self._summed(block, n_threads)

    def scaled(self, factor: float) -> Ledger:
        def scale(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
            return tuple(block._replace(weights=factor * block.weights) for block in blocks)

        waiting = scale((concatenate(list(self.waiting)),)) if self.waiting else ()
        parts = tuple(combine([(factor, part)]) for part in self.parts)
        return Ledger(
            self.layer, parts, scale(self.held), waiting, self.n_waiting, factor * self.weight
        )

    def joined(self, other: Ledger) -> Ledger:
        parts = self.parts or other.parts
        if self.parts and other.parts:
            parts = tuple(
                combine([(1, a), (1, b)]) for a, b in zip(parts, other.parts, strict=True)
            )
        return Ledger(
            self.layer,
            parts,
            self.held + other.held,
            self.waiting + other.waiting,
            self.n_waiting + other.n_waiting,
            self.weight + other.weight,
        )

    def with_targets(self, m: int) -> Ledger:
        """With more targets, which were 0 in all rows so far."""
        return replace(
            self,
            parts=tuple(part.with_targets(m) for part in self.parts),
            held=tuple(block.with_targets(m) for block in self.held),
            waiting=tuple(block.with_targets(m) for block in self.waiting),
        )
