"""Neurons drawn where the data is, and along the directions that matter.

Each neuron's steepest part passes through an anchor, which is a training row. Its direction is one
of four kinds: the line to another row, one input, noise, or an earlier fit's gradient there. Its
weights are then sized so that its argument has a known spread over the rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..inputs.checks import Array
from ..kernels.projection import plain_product
from .summary import robust_scaling

_PAIR_SHARE, _AXIS_SHARE, _GRADIENT_SHARE = 0.45, 0.08, 0.22
_EXTRA_PAIRS, _MANY_INPUTS = 0.3, 200
_STEEPNESS_RANGE = 2.0  # neurons are up to this many times steeper or gentler than the typical one
_BLENDED = 3  # gradients in each noise direction, so that it follows their covariance
_SPREAD_ROWS = 192
_CENTRE_DRIFT, _REACHED = 0.5, 0.1
_WILD = 6.0  # deviations beyond which a value is an outlier, and must not set a neuron's size


class Guide(NamedTuple):
    """All in scaled coordinates, with a row for each anchor."""

    anchors: Array
    steps: Array  # from each anchor to another row
    relevance: Array  # d: how much each input should count
    gradients: Array | None = None

    @classmethod
    def plain(cls, points: Array, varies: Array) -> Guide:
        """What X alone can say. The points are in random order."""
        return cls(points, np.roll(points, 1, axis=0) - points, varies.astype(float))

    @classmethod
    def pooled(cls, guides: list[Guide]) -> Guide:
        anchors, steps, relevance, gradients = zip(*guides, strict=True)
        return cls(
            np.vstack(anchors),
            np.vstack(steps),
            np.mean(relevance, axis=0),
            None if gradients[0] is None else np.vstack(gradients),
        )

    def draw(
        self, L: int, typical: Array, steepness: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """W and b. Numbers are drawn neuron by neuron, so more neurons only extend fewer."""
        # Among hundreds of inputs, only the lines between rows stay close to the data.
        extra = _EXTRA_PAIRS * np.clip(len(self.relevance) / _MANY_INPUTS - 1, 0, 1)
        pair_share, gradient_share = _PAIR_SHARE + extra, _GRADIENT_SHARE - extra / 2
        (n, d), (normal, uniform) = self.anchors.shape, rng.spawn(2)
        noise, draws = normal.standard_normal((L, d + _BLENDED)), uniform.random((L, 3 + _BLENDED))
        kinds, chosen = draws[:, 0], (draws[:, 2:] * n).astype(np.intp)
        own = chosen[:, 0]
        directions, through = noise[:, :d] * self.relevance, self.anchors[own]
        pairs = np.flatnonzero(kinds < pair_share)
        # A trace of noise keeps a direction alive where the step or the gradient is 0.
        directions[pairs] = (
            1e-9 * directions[pairs] + self.steps[own[pairs]].clip(-_WILD, _WILD) * self.relevance
        )
        through[pairs] += self.steps[own[pairs]] / 2
        if self.gradients is not None:
            local = np.flatnonzero(kinds > 1 - gradient_share)
            directions[local] = 1e-9 * directions[local] + self.gradients[own[local]]
            rest = np.flatnonzero((kinds >= pair_share) & (kinds <= 1 - gradient_share))
            for k in range(_BLENDED):
                amounts = noise[rest, d + k, None] / np.sqrt(_BLENDED)
                directions[rest] += amounts * self.gradients[chosen[rest, 1 + k]]

        single = np.flatnonzero((kinds >= pair_share) & (kinds < pair_share + _AXIS_SHARE))
        shares = np.cumsum(self.relevance**2)
        axes = np.searchsorted(shares, draws[single, 3] * shares[-1])
        directions[single] = (np.arange(d) == axes[:, None]) * self.relevance
        # The spare column keeps NumPy summing in row order, which it would not for L = 1.
        values = plain_product(typical, np.vstack([directions, self.relevance]).T)
        spread = np.sqrt(np.square(values).sum(axis=0)[:L] / len(values))
        # Along a rare column, the typical rows may not vary at all.
        least = (
            0.1 * np.sqrt(np.square(directions).sum(axis=1)) * (np.abs(typical).max() or 1) / _WILD
        )
        spread = np.maximum(spread, np.where(least > 0, least, 1))
        directions *= (steepness * _STEEPNESS_RANGE ** (2 * draws[:, 1] - 1) / spread)[:, None]
        # Not exactly through the anchor, where rounding would decide which way a step falls.
        bias = 0.01 * steepness * noise[:, d] - (directions * through).sum(axis=1)
        return np.ascontiguousarray(directions.T), bias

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
        squares = np.sort(squares - 2 * plain_product(points, offsets.T), axis=0)
        reach = squares[min(len(points) - 1, max(2, int(_REACHED * len(points))))]
        sharpness = steepness**2 * _STEEPNESS_RANGE ** (2 * draws[:, 3] - 1)
        return np.ascontiguousarray(centres.T), sharpness / np.where(reach > 0, reach, 1)


def typical_rows(points: Array) -> Array:
    """A few centred rows with their outliers pulled in, to measure a direction's spread on."""
    centre, scale = robust_scaling(points[:_SPREAD_ROWS])
    rows = (points[:_SPREAD_ROWS] - centre).clip(-_WILD * scale, _WILD * scale)
    return rows - rows.mean(axis=0)
