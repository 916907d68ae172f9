"""The mergeable sums that stand for any number of rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..inputs.checks import Array
from ..kernels.compiling import F64
from ..kernels.gram import Gram
from .lapack import add_outer, call, symmetric_product

_CANCELLED = 1e-13  # of the weight that was removed: what is left is rounding, not rows


@dataclass(frozen=True)
class Sums:
    """Weighted means of H and Y, and the sums of products of their deviations from those means.

    Centred sums keep their digits where raw ones would cancel. Only `overwrite` changes them.
    """

    n_rows: int
    weight: float
    mean_h: Array  # L
    mean_y: Array  # m
    hh: Array  # L x L; only the upper triangle has meaning
    hy: Array  # L x m
    yy: Array  # m
    # What rounding errors are proportional to: sums of squares that no removal has lowered.
    magnitude_h: Array
    magnitude_y: Array
    dtype: np.dtype[Any] = F64  # of the products
    coarseness: float = 0.0  # if H was rounded to int16, the sum of its columns' squared steps

    @classmethod
    def from_gram(
        cls, raw: Gram, moments: Array, n_rows: int, centre_h: Array, centre_y: Array
    ) -> Sums:
        """From `[H - centre_h, 1]ᵀ W [H - centre_h, 1, Y - centre_y]`, which it takes over.

        `moments` are the sums of w, w y and w y² about that centre. The targets' spread comes from
        them, since it would be lost in a narrow matrix if the centre were far off.
        """
        gram, L, m = raw.matrix, len(centre_h), len(centre_y)
        weight, hh = float(gram[L, L]), gram[:L, :L]
        offset_h, offset_y = gram[:L, L] / (weight or 1), gram[L, L + 1 : L + 1 + m] / (weight or 1)
        magnitude_h = hh.diagonal().copy()
        add_outer(hh, -weight, offset_h)
        hy = gram[:L, L + 1 : L + 1 + m] - weight * offset_h[:, None] * offset_y
        return cls(
            n_rows,
            weight,
            mean_h=centre_h + offset_h,
            mean_y=centre_y + offset_y,
            hh=hh,
            hy=hy,
            yy=moments[2] - moments[1] * (moments[1] / (moments[0, 0] or 1)),
            magnitude_h=magnitude_h,
            magnitude_y=moments[2],
            dtype=raw.dtype,
            coarseness=float(np.square(raw.steps[:L], dtype=F64).sum()),
        )

    @classmethod
    def of_no_rows(cls, L: int, m: int) -> Sums:
        h, y = np.zeros(L), np.zeros(m)
        return cls(0, 0.0, h, y, np.zeros((L, L)), np.zeros((L, m)), y, h, y)

    @property
    def is_narrow(self) -> bool:
        return self.dtype != F64

    def about_zero(self, overwrite: bool = False) -> Sums:
        """The sums for a fit without intercept: products of H and Y themselves."""
        hh = self.hh if overwrite else self.hh.copy()
        weight, mean_h, mean_y = self.weight, self.mean_h, self.mean_y
        add_outer(hh, weight, mean_h)
        return replace(
            self,
            mean_h=np.zeros_like(mean_h),
            mean_y=np.zeros_like(mean_y),
            hh=hh,
            hy=self.hy + weight * mean_h[:, None] * mean_y,
            yy=self.yy + weight * mean_y**2,
            magnitude_h=self.magnitude_h + weight * mean_h**2,
            magnitude_y=self.magnitude_y + weight * mean_y**2,
        )

    def with_targets(self, m: int) -> Sums:
        """With more targets, which are 0 in every row."""
        more = (0, m - len(self.yy))
        vectors: dict[str, Any] = {
            name: np.pad(getattr(self, name), more) for name in ("mean_y", "yy", "magnitude_y")
        }
        return replace(self, hy=np.pad(self.hy, ((0, 0), more)), **vectors)

    def take(self, neurons: Array) -> Sums:
        """The sums of these neurons only. They must be in rising order."""
        vectors: dict[str, Any] = {
            name: getattr(self, name)[neurons] for name in ("mean_h", "hy", "magnitude_h")
        }
        return replace(self, hh=self.hh[np.ix_(neurons, neurons)], **vectors)

    def without_residue(self) -> Sums:
        """A target that removals have left constant, but for rounding, made exactly so."""
        noise = _CANCELLED * np.sqrt(self.magnitude_h[:, None]) * np.sqrt(self.magnitude_y)
        varies = (np.abs(self.yy) > _CANCELLED * self.magnitude_y) | (np.abs(self.hy) > noise).any(
            axis=0
        )
        if varies.all():
            return self
        is_zero = ~varies & (self.weight * self.mean_y**2 <= _CANCELLED**2 * self.magnitude_y)
        kept: dict[str, Any] = {
            name: getattr(self, name) * varies for name in ("hy", "yy", "magnitude_y")
        }
        return replace(self, mean_y=self.mean_y * ~is_zero, **kept)

    def system(self, fit_intercept: bool, overwrite: bool = False) -> Sums:
        return self if fit_intercept else self.about_zero(overwrite)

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
    if abs(weight) < _CANCELLED * np.abs(weights).max():
        return Sums.of_no_rows(*first.hy.shape)
    gaps_h = np.array([sums.mean_h - first.mean_h for _, sums in present])
    gaps_y = np.array([sums.mean_y - first.mean_y for _, sums in present])
    move_h, move_y = weights @ gaps_h / (weight or 1), weights @ gaps_y / (weight or 1)
    gaps_h, gaps_y = gaps_h - move_h, gaps_y - move_y

    hh, L = first.hh * factor, len(first.hh)
    for factor, sums in others:
        hh += sums.hh if factor == 1 else factor * sums.hh
    weighted = weights[:, None] * gaps_h
    call("dsyr2k", "L", "N", L, len(weights), 0.5, weighted, gaps_h, 1.0, hh)
    hy = sum(factor * sums.hy for factor, sums in present) + weighted.T @ gaps_y
    yy = sum(factor * sums.yy for factor, sums in present) + weights @ gaps_y**2

    def magnitude(name: str, gaps: Array, result: Array) -> Array:
        """Independent rounding errors add in quadrature, and this addition makes one more."""
        errors = [factor * getattr(sums, name) for factor, sums in present]
        errors += [np.abs(weights) @ gaps**2, result / 4 * bool(others)]
        return np.maximum(np.hypot.reduce(errors), result)

    return Sums(
        n_rows=sum(int(np.sign(factor)) * sums.n_rows for factor, sums in present),
        weight=weight,
        mean_h=first.mean_h + move_h,
        mean_y=first.mean_y + move_y,
        hh=hh,
        hy=hy,
        yy=yy,
        magnitude_h=magnitude("magnitude_h", gaps_h, hh.diagonal()),
        magnitude_y=magnitude("magnitude_y", gaps_y, yy),
        dtype=first.dtype,
        coarseness=max(abs(factor) * sums.coarseness for factor, sums in present),
    )


def total_of(parts: Iterable[Sums]) -> Sums:
    return combine((1, part) for part in parts)
