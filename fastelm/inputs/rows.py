"""The one loop over rows: chunks are read, checked and worked on, in parallel and in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ..caching import cached_property
from ..kernels.sizes import ceil_div, round_up
from ..kernels.threads import in_order
from .checks import Array
from .labels import OneHot
from .table import Matrix, Table

Result = TypeVar("Result")
State = TypeVar("State")

# A chunk is worth a hand-over to a thread, yet short enough to balance the load and heed Ctrl-C.
_LEAST_FLOPS, _MOST_FLOPS = 3e7, 3e9
_CHUNK_BYTES = 2**22
_CHUNKS = 16


class Block(NamedTuple):
    """Rows in memory. `position` is their row number in the input."""

    X: Matrix
    Y: Array
    weights: Array
    position: Array

    @property
    def size(self) -> int:
        return len(self.position)

    def take(self, rows: Array | slice) -> Block:
        """`rows` are numbers or a slice, never a mask."""
        if isinstance(rows, np.ndarray) and isinstance(self.X, np.ndarray):
            return Block(*(array.take(rows, axis=0) for array in self))  # faster than indexing
        return Block(self.X[rows], self.Y[rows], self.weights[rows], self.position[rows])

    def with_targets(self, m: int) -> Block:
        return self._replace(Y=np.pad(self.Y, ((0, 0), (0, m - self.Y.shape[1]))))

    def as_rows(self) -> Rows:
        table = Table.of_checked
        return Rows(table(self.X, "X"), table(self.Y, "y"), table(self.weights, "sample_weight"))


def concatenate(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    inputs, *others = zip(*blocks, strict=True)
    if all(isinstance(X, np.ndarray) for X in inputs):
        return Block(np.concatenate(inputs), *map(np.concatenate, others))
    from scipy.sparse import csr_array, vstack

    return Block(vstack([csr_array(X) for X in inputs], "csr"), *map(np.concatenate, others))


def weight_table(sample_weight: Any, n_rows: int) -> Table | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.broadcast_to(sample_weight, n_rows)
    return Table(sample_weight, "sample_weight")


@dataclass(frozen=True)
class Rows:
    """X with its targets and weights. Rows of weight 0 are checked, then left out."""

    X: Table
    y: Table | OneHot | None = None
    weights: Table | None = None
    progress: bool = False
    is_local: ClassVar[bool] = True  # read by this process, so any row may be looked at

    def __post_init__(self) -> None:
        for name, other in ("y", self.y), ("sample_weight", self.weights):
            if other is not None and other.n_rows != self.X.n_rows:
                name = "labels" if isinstance(other, OneHot) else name
                raise ValueError(f"X has {self.X.n_rows} rows, but {name} has {other.n_rows}")
        if self.weights is not None and self.weights.width != 1:
            raise ValueError("sample_weight must have one value per row, not several columns")

    @property
    def n_targets(self) -> int:
        return 0 if self.y is None else self.y.width

    @cached_property
    def totals(self) -> tuple[int, float]:
        """The number of rows that count, and their weight."""
        if self.weights is None:
            return self.X.n_rows, float(self.X.n_rows)
        step = _CHUNK_BYTES // 8
        n_rows, weight = 0, 0.0
        for start in range(0, self.X.n_rows, step):
            weights = self._read_weights(start, start + step)
            n_rows, weight = n_rows + int(np.count_nonzero(weights)), weight + weights.sum()
        return n_rows, weight

    def all_weights(self) -> Array:
        return self._read_weights(0, self.X.n_rows)

    def require_weight(self) -> None:
        if self.totals[0] == 0:
            raise ValueError("sample_weight is zero for every row, so there is nothing to fit")

    def _read_weights(self, start: int, stop: int) -> Array:
        if self.weights is None:
            return np.ones(stop - start)
        weights: Array = self.weights.read(start, stop)[:, 0]
        for row in np.flatnonzero(weights < 0)[:1]:
            raise ValueError(f"sample_weight is negative at row {start + row}: {weights[row]}")
        return weights

    def read(self, start: int = 0, stop: int | None = None) -> Block:
        stop = self.X.n_rows if stop is None else min(stop, self.X.n_rows)
        block = Block(
            self.X.read(start, stop),
            np.empty((stop - start, 0)) if self.y is None else self.y.read(start, stop),
            self._read_weights(start, stop),
            np.arange(start, stop),
        )
        if self.weights is None or block.weights.all():
            return block
        return block.take(np.flatnonzero(block.weights))

    def head(self, size: int) -> Block:
        """Up to `size` of the first rows that count."""
        start, step = 0, size
        while (block := self.read(start, start + step)).size == 0 and start + step < self.X.n_rows:
            start, step = start + step, min(2 * step, size + _CHUNK_BYTES // self.X.row_bytes)
        return block.take(slice(size))

    def chunk_size(self, row_flops: float, least: int = 1, extra_bytes: int = 0) -> int:
        """Rows in a chunk. The thread count plays no part, so it cannot change a result."""
        n_rows, row_bytes = self.X.n_rows, self.X.row_bytes + 8 * self.n_targets + extra_bytes + 16
        size = min(max(n_rows / _CHUNKS, _LEAST_FLOPS / row_flops), _MOST_FLOPS / row_flops)
        size = max(min(size, _CHUNK_BYTES / row_bytes), min(least, 4 * _CHUNK_BYTES / row_bytes), 1)
        if n_rows <= size:
            return n_rows
        even = ceil_div(n_rows, 2 * int(np.ceil(n_rows / size / 2)))
        return round_up(even, self.X.step)

    def scan(
        self, work: Callable[[Block], Result], size: int, n_threads: int, task: str
    ) -> Iterator[Result]:
        """`work` on each chunk of `size` rows that has any that count. X then `is_checked`."""

        def run(start: int) -> list[Result]:
            block = self.read(start, start + size)
            return [work(block)] if block.size else []

        starts = range(0, self.X.n_rows, size)
        with progress_bar(self.X.n_rows, task, " rows") if self.progress else nullcontext() as bar:
            for results in in_order(run, starts, n_threads):
                if bar is not None:
                    bar.update(min(size, self.X.n_rows - bar.n))
                yield from results
        self.X.is_checked = True

    def reduce(
        self,
        add: Callable[[State | None, Block, int], State],
        merge: Callable[[State, State], State],
        size: int,
        n_threads: int,
        task: str,
        shared: bool = False,
    ) -> State:
        """Fold all rows into one state. `add` and `merge` may reuse their first argument.

        Each chunk starts a state of its own (from None) and they merge in order. Where states are
        too large for that, one is `shared`, and `add` gets the threads as its last argument.
        """
        if not shared:
            states = self.scan(lambda chunk: add(None, chunk, 1), size, n_threads, task)
            return functools.reduce(merge, states)
        state = None
        for chunk in self.scan(lambda chunk: chunk, size, min(2, n_threads), task):  # reads ahead
            state = add(state, chunk, n_threads)
        assert state is not None
        return state

    def map_reduce(
        self,
        work: Callable[[Block], State],
        merge: Callable[[State, State], State],
        size: int,
        n_threads: int,
        task: str,
    ) -> State:
        def add(state: State | None, chunk: Block, _: int) -> State:
            return work(chunk) if state is None else merge(state, work(chunk))

        return self.reduce(add, merge, size, n_threads, task)

    def without_targets(self) -> Rows:
        return replace(self, y=None)


def progress_bar(total: int, task: str, unit: str) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=task, unit=unit, unit_scale=total > 999)


def with_progress(items: list[Result], task: str, unit: str, show: bool) -> Iterator[Result]:
    if not show:
        yield from items
        return
    with progress_bar(len(items), task, unit) as bar:
        for item in items:
            yield item
            bar.update()
