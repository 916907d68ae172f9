"""Rows that live in Dask partitions. Every pass of a fit becomes a graph with a tree reduction."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..caching import cached_property
from ..inputs.arrays import as_array
from ..inputs.rows import Block, Rows, State, concatenate
from ..kernels.threads import blas_threads
from . import needs_extra

with needs_extra("dask"):
    import dask

_FAN_IN = 4


def once(value: Any) -> Any:
    """One node of the graph, so that a worker receives `value` once for all of its tasks."""
    return dask.delayed(value, traverse=False, pure=False)


def by_rows(collection: Any, name: str) -> Any:
    if not dask.is_dask_collection(collection):
        raise TypeError(
            f"{name} must be a Dask array or data frame; for other input, use fastelm.fit"
        )
    if hasattr(collection, "numblocks") and collection.ndim == 2 and collection.numblocks[1] > 1:
        return collection.rechunk({1: -1})
    return collection


def _pieces(collection: Any) -> tuple[list[Any], list[Any]]:
    """Lazy partitions and their lengths, which are lazy too where they are unknown."""
    if not dask.is_dask_collection(collection):
        collection = collection if hasattr(collection, "shape") else as_array(collection, "y")
        return [collection], [collection.shape[0]]
    collection = by_rows(collection, "y")
    parts = collection.to_delayed()
    if hasattr(collection, "numblocks"):
        parts = list(parts.ravel())
        if not np.isnan(collection.chunks[0]).any():
            return parts, list(collection.chunks[0])
    return parts, [part.shape[0] for part in parts]


def _cut(piece: Any, start: int, stop: int) -> Any:
    return getattr(piece, "iloc", piece)[start:stop]


def _join(*pieces: Any) -> Any:
    if hasattr(pieces[0], "iloc"):
        import pandas

        return pandas.concat(pieces)
    return np.concatenate(pieces)


def _span(parts: list[Any], lengths: list[int], start: int, stop: int) -> Any:
    """Rows `start` to `stop` of the partitions, lazily."""
    edges, pieces = np.cumsum([0, *lengths]), []
    for k in range(np.searchsorted(edges, start, side="right") - 1, np.searchsorted(edges, stop)):
        cut = dask.delayed(_cut) if dask.is_dask_collection(parts[k]) else _cut
        first, last = int(max(start - edges[k], 0)), int(min(stop - edges[k], lengths[k]))
        if last > first:
            pieces.append(parts[k] if last - first == lengths[k] else cut(parts[k], first, last))
    return pieces[0] if len(pieces) == 1 else dask.delayed(_join)(*pieces)


class Partition(NamedTuple):
    start: int
    stop: int
    data: list[Any]  # X, y and the weights, each lazy or None


def aligned(X: Any, **others: Any) -> list[Partition]:
    """X's partitions that have rows, with the same rows of the others, however those are split."""
    given = {"X": by_rows(X, "X"), **others}
    found = {name: _pieces(c) for name, c in given.items() if not (c is None or np.isscalar(c))}
    lengths = dict(
        zip(found, dask.compute(*(lengths for _, lengths in found.values())), strict=True)
    )
    edges = np.cumsum([0, *lengths["X"]]).tolist()
    if not edges[-1]:
        raise ValueError("X has no rows")
    for name, own in lengths.items():
        if sum(own) != edges[-1]:
            raise ValueError(f"X has {edges[-1]} rows, but {name} has {sum(own)}")

    def data(name: str, start: int, stop: int) -> Any:
        return _span(found[name][0], lengths[name], start, stop) if name in found else given[name]

    return [
        Partition(start, stop, [data(name, start, stop) for name in ("X", *others)])
        for start, stop in itertools.pairwise(edges)
        if stop > start
    ]


def _run(
    job: Callable[[Rows, int], Any],
    open_rows: Callable[..., Rows],
    with_y: bool,
    start: int,
    *data: Any,
) -> Any:
    """One thread a task: Dask decides how many run at once."""
    try:
        with blas_threads(1):
            rows = open_rows(*data)
            return job(rows if with_y else rows.without_targets(), start)
    except ValueError as error:
        raise ValueError(
            f"{error} (counting from row {start}, where its partition begins)"
        ) from error


def _merge(merge: Callable[[Any, Any], Any], *states: Any) -> Any:
    present = [state for state in states if state is not None]
    if len(present) < 2:
        return next(iter(present), None)
    # A task may be run again after a worker is lost, so its inputs must stay as they are.
    with blas_threads(1):
        return functools.reduce(merge, present[1:], copy.deepcopy(present[0]))


def _fold(add: Callable[[Any, Block, int], Any], size: int, rows: Rows, start: int) -> Any:
    state = None
    for block in rows.scan(lambda block: block, size, 1, ""):
        state = add(state, block._replace(position=block.position + start), 1)
    return state


def _read(first: int, last: int, rows: Rows, start: int) -> Block:
    block = rows.read(max(0, first - start), last - start)
    return block._replace(position=block.position + start)


@dataclass(frozen=True, kw_only=True)
class PartitionedRows(Rows):
    """X, y and the weights are descriptions only; `open_rows` makes real ones of a partition."""

    partitions: list[Partition]
    open_rows: Callable[..., Rows]
    is_local: ClassVar[bool] = False

    def _tasks(self, job: Callable[[Rows, int], Any], partitions: list[Partition]) -> list[Any]:
        shared, run = (once(job), once(self.open_rows), self.y is not None), dask.delayed(_run)
        return [run(*shared, part.start, *part.data) for part in partitions]

    def _tree(self, job: Callable[[Rows, int], Any], merge: Callable[[Any, Any], Any]) -> Any:
        level, shared = self._tasks(job, self.partitions), once(merge)
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_merge)(shared, *group) for group in groups]
        return level[0].compute()

    @cached_property
    def totals(self) -> tuple[int, float]:
        if self.weights is None:
            return self.X.n_rows, float(self.X.n_rows)
        n_rows, weight = self._tree(lambda rows, _: rows.totals, np.add)
        return int(n_rows), float(weight)

    def read(self, start: int = 0, stop: int | None = None) -> Block:
        stop = self.X.n_rows if stop is None else stop
        touched = [part for part in self.partitions if part.start < stop and part.stop > start]
        return concatenate(
            list(dask.compute(*self._tasks(functools.partial(_read, start, stop), touched)))
        )

    def reduce(
        self,
        add: Callable[[State | None, Block, int], State],
        merge: Callable[[State, State], State],
        size: int,
        n_threads: int,
        task: str,
        shared: bool = False,
    ) -> State:
        return self._tree(functools.partial(_fold, add, size), merge)
