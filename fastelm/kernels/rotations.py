"""Recursive least squares on a triangular factor, by Givens rotations.

`R` holds the factor of [1, H] and, to its right, the rotated targets. It is zero below the diagonal
and padded to a multiple of `DOT_PADDING` columns, so loops run over whole vectors. Rotations are
orthogonal, so errors do not build up as they do in the textbook's inverse covariance.
"""

import math
from typing import Any

import numpy as np

from .compiling import F64, NUMBER, Array, jitable, kernel, reads, writes
from .host import aligned_empty, aligned_zeros
from .sizes import round_up
from .tile import DOT_PADDING, dot
from .vector import Builder, Pointer, emitted, loop, splat

_ALIGNMENT = 8
LARGEST = 1e100  # squares of larger values would leave no room in float64
_TOP_UP = 8.0  # a faded penalty is raised to between this many floors and twice as many


@emitted
def _rotate(builder: Builder, row: Pointer, new: Pointer, count: Any, *matrix: Any) -> None:
    a, b, c, d = (splat(builder, entry, row.lanes) for entry in matrix)
    with loop(builder, count, row.lanes) as j:
        top, bottom = (row + j).load(), (new + j).load()
        (row + j).store(top.fma(a, bottom * b))
        (new + j).store(top.fma(c, bottom * d))


@jitable
def _take_in(R: Array, new: Array, first: int, keep: float) -> None:
    """Scale R's rows from `first` on by `keep`, and rotate the row `new` into them."""
    (n, width), used = R.shape, len(new)
    for k in range(first, n):
        pivot, entry = keep * R[k, k], new[k]
        length = math.sqrt(pivot * pivot + entry * entry)
        cos, sin = (pivot / length, entry / length) if length > 0 else (1.0, 0.0)
        left = k - k % _ALIGNMENT
        _rotate((R, k * width + left), (new, left), used - left, keep * cos, sin, -keep * sin, cos)
        new[k] = 0.0  # exactly, or rounding would settle below the diagonal


@kernel(
    lambda _: (
        *(writes(F64, 2), writes(F64, 1), writes(F64, 1)),
        *(reads(F64, 2), reads(F64, 2), reads(F64, 1), NUMBER, NUMBER, NUMBER),
    )
)
def update(
    R: Array,
    penalty: Array,
    new: Array,
    H: Array,
    Y: Array,
    weights: Array,
    intercept: float,
    forgetting: float,
    floor: float,
) -> bool:
    """Take in rows, in order. If a value is not finite or is huge, do nothing and return False.

    `penalty` tracks each neuron's share of the diagonal, and `new` is from `new_row`.
    """
    L, m = H.shape[1], Y.shape[1]
    tame = True
    for i in range(len(H)):
        for j in range(L):
            tame &= abs(H[i, j]) < LARGEST
        for j in range(m):
            tame &= abs(Y[i, j]) < LARGEST
    for i in range(len(H) * tame):
        root = math.sqrt(weights[i])
        for j in range(len(new)):
            new[j] = 0.0
        new[0] = root * intercept
        for j in range(L):
            new[1 + j] = root * H[i, j]
        for j in range(m):
            new[1 + L + j] = root * Y[i, j]
        _take_in(R, new, 0, math.sqrt(forgetting))
        for k in range(L if forgetting < 1 else 0):
            penalty[k] *= forgetting
            if penalty[k] < floor:
                raised = floor * _TOP_UP * (1 + k / L)  # unequal, so that neurons fall due apart
                for j in range(len(new)):
                    new[j] = 0.0
                new[1 + k], penalty[k] = math.sqrt(raised - penalty[k]), raised
                _take_in(R, new, 1 + k, 1.0)
    return tame


@kernel(lambda _: (reads(F64, 2), writes(F64, 2)))
def back_substitute(R: Array, solution: Array) -> None:
    """Each row of `solution`, zero at first, becomes a target's [intercept, coef]."""
    (n, width), rest = R.shape, np.empty(_ALIGNMENT)
    for target in range(len(solution)):
        x, waiting = target * width, n  # rows from `waiting` on are solved
        while waiting > 0:
            # A few rows' long products at once, since each would otherwise wait for the last.
            top = (waiting - 1) // _ALIGNMENT * _ALIGNMENT
            left = waiting // DOT_PADDING * DOT_PADDING
            for k in range(top, waiting):
                known = dot((R, k * width + left), (solution, x + left), width - left)
                rest[k - top] = R[k, n + target] - known
            for k in range(waiting - 1, top - 1, -1):
                solution[target, k] = value = rest[k - top] * (1 / R[k, k] if R[k, k] > 0 else 0.0)
                for i in range(top, k):
                    rest[i - top] -= R[i, k] * value
            waiting = top


def new_factor(L: int, m: int, alpha: float) -> Array:
    R = aligned_zeros((1 + L, round_up(1 + L + m, DOT_PADDING)), F64)
    np.fill_diagonal(R[1:, 1:], math.sqrt(alpha))
    return R


def new_row(L: int, m: int) -> Array:
    return aligned_empty((round_up(1 + L + m, _ALIGNMENT),), F64)


def copy_factor(R: Array) -> Array:
    twin = aligned_empty(R.shape, F64)
    twin[:] = R
    return twin
