"""The mergeable sums that stand for any number of rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..inputs.checks import Array
from .lapack import add_outer, call, symmetric_product


@dataclass(frozen=True)
class Sums:
    """Weighted means of H and Y, and the sums of products of their deviations from those means.

    Centred sums keep their digits where raw ones would cancel. They are never changed in place.
    """

    n_rows: int
    weight: float
    mean_h: Array  # L
    mean_y: Array  # m
    hh: Array  # L x L; only the upper triangle has meaning
    hy: Array  # L x m
    yy: Array  # m
    # The sums of squares that rounding errors are proportional to. Removing rows adds to them.
    magnitude_h: Array
    magnitude_y: Array
    is_narrow: bool = False  # whether H and its products were computed in float32

    @classmethod
    def from_gram(
        cls, gram: Array, yy: Array, n_rows: int, centre_h: Array, centre_y: Array
    ) -> Sums:
        """From `[H - centre_h, 1]ᵀ W [H - centre_h, 1, Y - centre_y]`, which it takes over."""
        L, m = len(centre_h), len(centre_y)
        weight, hh = float(gram[L, L]), gram[:L, :L]
        offset_h, offset_y = gram[:L, L] / (weight or 1), gram[L, L + 1 : L + 1 + m] / (weight or 1)
        magnitude_h = hh.diagonal().copy()
        add_outer(hh, -weight, offset_h)
        hy = gram[:L, L + 1 : L + 1 + m] - weight * offset_h[:, None] * offset_y
        means = centre_h + offset_h, centre_y + offset_y
        centred_yy, is_narrow = yy - weight * offset_y**2, centre_h.itemsize == 4
        return cls(n_rows, weight, *means, hh, hy, centred_yy, magnitude_h, yy, is_narrow)

    def about_zero(self) -> Sums:
        """The sums for a fit without intercept: products of H and Y themselves."""
        hh, weight, mean_h, mean_y = self.hh.copy(), self.weight, self.mean_h, self.mean_y
        add_outer(hh, weight, mean_h)
        return Sums(
            *(self.n_rows, weight, np.zeros_like(mean_h), np.zeros_like(mean_y), hh),
            self.hy + weight * mean_h[:, None] * mean_y,
            self.yy + weight * mean_y**2,
            self.magnitude_h + weight * mean_h**2,
            self.magnitude_y + weight * mean_y**2,
            self.is_narrow,
        )

    def system(self, fit_intercept: bool) -> Sums:
        return self if fit_intercept else self.about_zero()

    def intercept(self, coef: Array) -> Array:
        return np.asarray(self.mean_y - self.mean_h[: len(coef)] @ coef)

    def squared_errors(self, coef: Array, intercept: Array) -> Array:
        """Each target's weighted sum of squared residuals, on the first `len(coef)` neurons."""
        L = len(coef)
        slope = symmetric_product(self.hh[:L, :L], coef) - 2 * self.hy[:L]
        bias = self.intercept(coef) - intercept
        return np.maximum(self.yy + (coef * slope).sum(axis=0), 0) + self.weight * bias**2

    @property
    def spread(self) -> Array:
        """What errors are measured against: a target's scatter, or its size if it is constant."""
        scatter = np.where(self.yy > 0, self.yy, self.weight * self.mean_y**2)
        return np.where(scatter > 0, scatter, 1.0)

    @property
    def alpha_unit(self) -> float:
        """The mean diagonal of the Gram matrix, which alpha is large or small against."""
        return max(float(self.hh.diagonal().mean()), 0.0) or 1.0


def combine(terms: Iterable[tuple[float, Sums]]) -> Sums:
    """The sums of all the terms' rows, each with its weights times its factor. -1 removes rows."""
    terms = list(terms)
    present = [(float(factor), sums) for factor, sums in terms if factor and sums.weight]
    present = present or terms[:1]
    (factor, first), others = present[0], present[1:]
    if factor == 1 and not others:
        return first
    weights = np.array([factor * sums.weight for factor, sums in present])
    weight = float(weights.sum())
    gaps_h = np.array([sums.mean_h - first.mean_h for _, sums in present])
    gaps_y = np.array([sums.mean_y - first.mean_y for _, sums in present])
    move_h, move_y = weights @ gaps_h / (weight or 1), weights @ gaps_y / (weight or 1)
    gaps_h, gaps_y = gaps_h - move_h, gaps_y - move_y

    hh, L = first.hh * factor, len(first.hh)
    for factor, sums in others:
        hh += sums.hh if factor == 1 else factor * sums.hh
    weighted = weights[:, None] * gaps_h
    call("dsyr2k", "L", "N", L, len(weights), 0.5, weighted, gaps_h, 1.0, hh)

    def total(name: str, signed: bool = True) -> Array:
        return np.asarray(sum((f if signed else abs(f)) * getattr(s, name) for f, s in present))

    return Sums(
        sum(int(np.sign(factor)) * sums.n_rows for factor, sums in present),
        *(weight, first.mean_h + move_h, first.mean_y + move_y, hh),
        total("hy") + weighted.T @ gaps_y,
        total("yy") + weights @ gaps_y**2,
        total("magnitude_h", signed=False) + np.abs(weights) @ gaps_h**2,
        total("magnitude_y", signed=False) + np.abs(weights) @ gaps_y**2,
        first.is_narrow,
    )
