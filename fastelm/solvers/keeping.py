"""Keeping H between passes, where it is smaller than X and so quicker to read than to make."""

from dataclasses import replace

import numpy as np

from ..inputs.keys import input_keys, remembers_keys
from ..inputs.rows import Block
from ..inputs.table import Table
from ..layers.layer import HiddenLayer
from .problem import Problem

_MOST_BYTES = 64 * 2**20


def keeping_h(problem: Problem) -> Problem:
    """The same problem, perhaps with H as its X. Folds and samples of the old rows fit the new."""
    layer, rows = problem.layer, problem.rows
    shape = rows.X.n_rows, layer.n_hidden
    is_small = 8 * shape[1] <= rows.X.row_bytes and 8 * shape[0] * shape[1] <= _MOST_BYTES
    if layer.is_identity or not (is_small and remembers_keys(rows)):
        return problem
    H, keys_of = np.zeros(shape), input_keys(rows)

    def project(block: Block) -> None:
        keys_of(block)  # now, since later blocks will not have X
        H[block.position] = layer.hidden(block.X)

    size = rows.chunk_size(layer.row_flops + 4 * rows.X.row_bytes, 96, 8 * layer.n_hidden)
    list(rows.without_targets().scan(project, size, problem.n_threads, "projecting"))
    table = Table.of_checked(H, "H")
    table.dtype, table.keys = rows.X.dtype, rows.X.keys  # the promise and the folds stay X's
    return replace(problem, layer=HiddenLayer.identity(layer.n_hidden), rows=replace(rows, X=table))
