"""Threads of our own, and a limit on BLAS's while they run.

Numba's parallel layers abort under concurrent callers or after a fork, so kernels release the GIL
and run on these instead. An idle OpenBLAS thread spins for a tenth of a second and would take a
core from them, so BLAS calls are single-threaded and spread over the same threads.
"""

import functools
import itertools
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAITING = 3  # jobs for each thread, so that none runs dry while the caller does one


def thread_count(n_threads: int | None) -> int:
    """The least of `n_threads`, the CPUs this process may use, and `NUMBA_NUM_THREADS`."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    most = min(cpus, int(os.environ.get("NUMBA_NUM_THREADS") or cpus))
    if n_threads is None:
        return most
    if not hasattr(n_threads, "__index__"):
        raise TypeError(f"n_threads must be an integer or None, not {n_threads!r}")
    if n_threads < 1:
        raise ValueError(f"n_threads must be at least 1, or None for all cores, not {n_threads}")
    return min(most, operator.index(n_threads))


class _Pool:
    """Unlike `ThreadPoolExecutor`, still works after the host's main thread has ended."""

    def __init__(self, size: int) -> None:
        self.jobs: SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any]] = SimpleQueue()
        for _ in range(size):
            threading.Thread(target=self._serve, name="fastelm", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._run(*self.jobs.get())

    @staticmethod
    def _run(future: Future[Any], work: Callable[[Any], Any], item: Any) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(item))
            except BaseException as error:
                future.set_exception(error)


class _BlasLimit:
    """BLAS limits are process-wide: the strictest caller sets it, and the last one restores it."""

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self.lock = threading.Lock()
        self.wishes: dict[int, int] = {}
        self.original: list[int] = []

    def wish(self, limit: int | None) -> None:
        with self.lock:
            if not self.wishes:
                self.original = [library.num_threads for library in self.libraries]
            if limit is None:
                self.wishes.pop(threading.get_ident(), None)
            else:
                self.wishes[threading.get_ident()] = limit
            self.apply()

    def apply(self) -> None:
        for library, original in zip(self.libraries, self.original, strict=False):
            # From version 3.8, threadpoolctl's own setter obeys only the first thread to use it.
            # Whichever caller ends last must restore the limit, and the host must stay in charge.
            setter = getattr(library, "_real_set_num_threads", library.set_num_threads)
            setter(min([original, *self.wishes.values()]))


_running = threading.local()
_pool = functools.cache(_Pool)
_blas: list[_BlasLimit] = []


def _renew_after_fork() -> None:
    _pool.cache_clear()
    for limit in _blas:
        limit.lock = threading.Lock()
        if limit.wishes:
            limit.wishes.clear()
            limit.apply()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_after_fork)


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Hold BLAS to `limit` threads. An inner block overrides an outer one on the same thread."""
    if not _blas:
        _blas.append(_BlasLimit())  # if threads race here, all of them go on to use the first
    outer = _blas[0].wishes.get(threading.get_ident())
    if outer == limit:
        yield
        return
    try:
        _blas[0].wish(limit)
        yield
    finally:
        _blas[0].wish(outer)


def stop_if_abandoned() -> None:
    """For long work on our threads, which Ctrl-C does not reach."""
    if hasattr(_running, "abandoned") and _running.abandoned.is_set():
        raise CancelledError


def _take_over(pending: deque[tuple[Future[Result], Item]], work: Callable[[Item], Result]) -> bool:
    """Do the first job that no thread has begun, if there is one."""
    for k, (future, item) in enumerate(pending):
        if future.cancel():
            own: Future[Result] = Future()
            try:
                own.set_result(work(item))
            except Exception as error:
                own.set_exception(error)
            pending[k] = own, item
            return True
    return False


def in_order(
    work: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> Iterator[Result]:
    """`map(work, items)` on threads, with only a few results waiting at a time.

    The caller is one of them, since waking a thread takes as long as a small job does. The earliest
    item's error is the one raised, and no work outlives the iteration.
    """
    if n_threads == 1 or len(items) < 2 or hasattr(_running, "abandoned"):  # on the pool already
        yield from map(work, items)
        return
    jobs, remaining = _pool(n_threads - 1).jobs, iter(items)
    pending: deque[tuple[Future[Result], Item]] = deque()
    abandoned = threading.Event()

    def watched(item: Item) -> Result:
        _running.abandoned = abandoned
        return work(item)

    try:
        while True:
            for item in itertools.islice(remaining, _WAITING * n_threads - len(pending)):
                pending.append((Future(), item))
                jobs.put((pending[-1][0], watched, item))
            if not pending:
                return
            if pending[0][0].done() or not _take_over(pending, work):
                yield pending[0][0].result()
                pending.popleft()
    finally:
        abandoned.set()
        wait([future for future, _ in pending if not future.cancel()])


def run_all(work: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    return list(in_order(work, items, n_threads))
