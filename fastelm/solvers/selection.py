"""Forward selection of neurons on the sums: a Cholesky factorisation that pivots on the gain."""

from collections.abc import Iterator

import numpy as np

from ..inputs.checks import Array
from .sums import Sums


def forward_selection(system: Sums, alpha: float, variance: Array) -> Iterator[int]:
    """Neurons in turn, each the one that lowers the penalised error most, given the earlier ones.

    Step k costs O(k L). Targets count in units of `variance`.
    """
    hh, L = system.hh, len(system.hh)
    unexplained, correlation = hh.diagonal() + alpha, system.hy / np.sqrt(variance)
    factor, free = np.empty((L, L)), np.ones(L, bool)
    for k in range(L):
        gains = np.einsum("lm,lm->l", correlation, correlation) / unexplained
        best = int(np.where(free, gains, -1).argmax())
        yield best
        pivot, free[best] = np.sqrt(unexplained[best]), False
        column = np.concatenate([hh[:best, best], hh[best, best:]])
        factor[k] = free * (column - factor[:k, best] @ factor[:k]) / pivot
        correlation -= np.outer(factor[k], correlation[best] / pivot)
        unexplained = np.maximum(unexplained - factor[k] ** 2, alpha)
