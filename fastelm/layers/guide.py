"""Neurons drawn where the data is, and along the directions that matter.

Each neuron's steepest part passes through an anchor, which is a training row. Its direction is one
of four kinds: the line to another row, one input, noise, or an earlier fit's gradient there. Its
weights are then sized so that its argument has a known spread over the rows.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..inputs.checks import Array
from ..kernels.projection import PlainProduct
from ..kernels.threads import run_all

_PAIR_SHARE, _AXIS_SHARE, _GRADIENT_SHARE = 0.45, 0.08, 0.22
_EXTRA_PAIRS, _MANY_INPUTS = 0.3, 200
_STEEPNESS_RANGE = 2.0  # neurons are up to this many times steeper or gentler than the typical one
_BLENDED = 3  # gradients in each noise direction, so that it follows their covariance
_SPREAD_ROWS, _NUDGE = 192, 0.02
_BATCH_VALUES, _LEAST_BATCH = 2**16, 24  # weights that are drawn together stay in cache
_CENTRE_DRIFT, _REACHED = 0.5, 0.1
_WILD = 6.0  # deviations beyond which a value is an outlier, and must not set a neuron's size


def _dots(A: Array, B: Array) -> Array:
    """Unlike `einsum`'s, each row's bits do not depend on the number of rows."""
    return (A * B).sum(axis=1)


class Spread:
    """Measures how much the rows vary along directions, on a few with their outliers pulled in."""

    def __init__(self, points: Array, centre: Array, deviation: Array) -> None:
        rows = points[:_SPREAD_ROWS] - centre
        rows.clip(-_WILD * deviation, _WILD * deviation, out=rows)
        rows -= rows.mean(axis=0)
        self._along = PlainProduct(rows.T)
        # Along a rare column, these rows may not vary at all.
        self._least = 0.1 * (max(rows.max(), -rows.min()) or 1) / _WILD

    def __call__(self, directions: Array) -> Array:
        values = self._along(directions)
        least = self._least * np.sqrt(_dots(directions, directions))
        spread = np.sqrt(_dots(values, values) / values.shape[1])
        return np.maximum(spread, np.where(least > 0, least, 1))


class Guide(NamedTuple):
    """All in scaled coordinates, with a row for each anchor."""

    anchors: Array
    partners: Array  # for each anchor, the number of another
    relevance: Array  # d: how much each input should count
    gradients: Array | None = None

    @classmethod
    def plain(cls, points: Array, varies: Array) -> Guide:
        """What X alone can say. The points are in random order."""
        return cls(points, (np.arange(len(points)) - 1) % len(points), varies.astype(float))

    @classmethod
    def pooled(cls, guides: list[Guide]) -> Guide:
        anchors, partners, relevance, gradients = zip(*guides, strict=True)
        starts = np.cumsum([0, *map(len, anchors)])
        return cls(
            np.vstack(anchors),
            np.concatenate([own + start for own, start in zip(partners, starts, strict=False)]),
            np.mean(relevance, axis=0),
            None if gradients[0] is None else np.vstack(gradients),
        )

    def draw(
        self, L: int, spread: Spread, steepness: float, rng: np.random.Generator, n_threads: int
    ) -> tuple[Array, Array]:
        """W and b. Numbers are drawn neuron by neuron, so more neurons only extend fewer."""
        d = len(self.relevance)
        size = max(_LEAST_BATCH, _BATCH_VALUES // d)
        weights, bias = np.empty((d, L)), np.empty(L)

        def draw_batch(batch: tuple[int, list[int]]) -> None:
            start, seeds = batch
            uniform, normal = map(np.random.default_rng, seeds)
            draws = uniform.random((min(size, L - start), 4 + _BLENDED))
            directions, through = self._directions(draws[:, 2:], normal)
            slopes = steepness * _STEEPNESS_RANGE ** (2 * draws[:, 0] - 1) / spread(directions)
            directions *= slopes[:, None]
            weights[:, start : start + size] = directions.T
            # Not exactly through the anchor, where rounding would decide which way a step falls.
            nudge = _NUDGE * steepness * (2 * draws[:, 1] - 1)
            bias[start : start + size] = nudge - _dots(directions, through)

        starts = range(0, L, size)
        seeds = rng.integers(2**62, size=(len(starts), 2)).tolist()
        run_all(draw_batch, list(zip(starts, seeds, strict=True)), n_threads)
        return weights, bias

    def _directions(self, draws: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each row of uniform numbers, a direction and a point to pass through."""
        (n, d), kinds = self.anchors.shape, draws[:, 0]
        # Among hundreds of inputs, only the lines between rows stay close to the data.
        extra = _EXTRA_PAIRS * min(max(d / _MANY_INPUTS - 1, 0), 1)
        pair_share, gradient_share = _PAIR_SHARE + extra, _GRADIENT_SHARE - extra / 2
        pairs, single, noisy = (
            np.flatnonzero((kinds >= low) & (kinds < high))
            for low, high in pairwise([0, pair_share, pair_share + _AXIS_SHARE, 1])
        )
        chosen = (draws[:, 1:] * n).astype(np.intp)
        directions, through = np.zeros((len(draws), d)), self.anchors[chosen[:, 0]]

        steps = self.anchors[self.partners[chosen[pairs, 0]]] - through[pairs]
        through[pairs] += steps / 2
        directions[pairs] = steps.clip(-_WILD, _WILD, out=steps)
        noisy = np.sort(np.append(noisy, pairs[~steps.any(axis=1)]))  # equal rows make no line
        shares = np.cumsum(self.relevance**2)
        directions[single, np.searchsorted(shares, draws[single, 2] * shares[-1])] = 1
        noise = rng.standard_normal((len(noisy), d + _BLENDED))
        directions[noisy] = noise[:, :d]
        directions *= self.relevance
        if self.gradients is not None:
            is_local = kinds[noisy] > 1 - gradient_share
            local, rest = noisy[is_local], noisy[~is_local]
            # A trace of noise keeps a direction alive where the gradient is 0.
            directions[local] = 1e-9 * directions[local] + self.gradients[chosen[local, 0]]
            for k, amounts in enumerate(noise[~is_local, d:].T / np.sqrt(_BLENDED), 1):
                directions[rest] += amounts[:, None] * self.gradients[chosen[rest, k]]
        return directions, through

    def draw_centres(
        self, L: int, points: Array, steepness: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Centres near anchors, and 1 / width². A width reaches a set share of the points.

        That suits any dimension: it is local in two, and spans the data in hundreds, where all
        distances are alike.
        """
        draws, points = rng.random((L, 4)), points[:_SPREAD_ROWS]
        own, other = (draws[:, :2] * len(self.anchors)).astype(np.intp).T
        towards = draws[:, 2:3] * _CENTRE_DRIFT * (self.anchors[other] - self.anchors[own])
        centres = self.anchors[own] + towards
        offsets, points = centres - points[0], points - points[0]
        squares = np.square(offsets).sum(axis=1) + np.square(points).sum(axis=1)[:, None]
        squares = np.sort(squares - 2 * PlainProduct(points.T)(offsets).T, axis=0)
        reach = squares[min(len(points) - 1, max(2, int(_REACHED * len(points))))]
        sharpness = steepness**2 * _STEEPNESS_RANGE ** (2 * draws[:, 3] - 1)
        return np.ascontiguousarray(centres.T), sharpness / np.where(reach > 0, reach, 1)
