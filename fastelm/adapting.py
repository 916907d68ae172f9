"""Redrawing the layer, shaped by what the last fit found relevant. No weight is ever trained.

Rounds run on a narrow pilot layer and a sample of the rows. Each split of the folds has a chain of
layers that never sees its test rows, so a gain on them is a real one.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from .inputs.checks import Array, is_auto
from .inputs.rows import Block
from .inputs.sampling import capacity_for
from .inputs.table import dense
from .kernels.compiling import F32, F64
from .kernels.threads import run_all
from .layers.drawing import OVERSHOOT, Survey
from .layers.guide import Guide
from .layers.layer import HiddenLayer, draw_layer
from .solvers.gathering import gather
from .solvers.precision import unrefined_dtype
from .solvers.problem import Problem
from .solvers.sums import Sums, total_of
from .validation.choosing import HeldOut, predict_block
from .validation.curve import (
    LOWEST_NARROW_STEP,
    Curve,
    Pair,
    Readout,
    alpha_at,
    steady_factor,
    target_variance,
)
from .validation.folds import N_FOLDS, Folds

PILOT_WIDTH = 384
_MOST_ROUNDS, _PATIENCE = 7, 2
_LEAST_GAIN = 0.008  # of the mean squared error
_ANCHORS, _ANCHOR_BYTES = 1024, 2**24
_PARTNERS = 6
_LEAST_RELEVANCE = 0.02  # of the mean; no input is ever ruled out
_EVEN = 0.2  # share of the mean error that every row gets, so that anchors stay spread out
_NEARLY_LINEAR = 0.004  # so gentle that no allowed alpha lets a fit use the neurons' curvature
_FEW_ROWS = 1000
_SEARCHING_STEP = -4
_ENOUGH_TEST_ROWS = 400
_ROUGH_STEP = -3  # an alpha below this says that the layer is smoother than the target


class Trial(NamedTuple):
    """One pilot layer for each chain, and how they did."""

    guides: list[Guide]
    gain: float
    seed: int
    layers: list[HiddenLayer]
    pairs: list[Pair]
    readouts: list[Readout]
    step: int
    loss: float


def _partners(X: Array, Y: Array, rng: np.random.Generator) -> Array:
    """For each row, the one of a few others towards which Y changes most steeply."""
    partners = np.array([rng.permutation(len(X)) for _ in range(_PARTNERS)])
    slopes = np.empty(partners.shape)
    for others, slope in zip(partners, slopes, strict=True):
        run, rise = (np.einsum("ij,ij->i", *[A[others] - A] * 2) for A in (X, Y))
        slope[:] = rise / np.where(run > 0, run, np.inf)
    return partners[slopes.argmax(axis=0), np.arange(len(X))]


class Adapter:
    """`sample` holds distinct rows with their summed weights."""

    def __init__(
        self,
        survey: Survey,
        sample: Block,
        folds: Folds,
        width: int,
        classify: bool,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.survey, self.sample, self.classify = survey, sample, classify
        self.seed = int(rng.integers(2**62))
        self.width = min(width, PILOT_WIDTH, max(64, sample.size))
        parts = folds.assign(sample)
        sides = [
            (train[parts] > 0, test[parts] > 0)
            for train, test in zip(folds.train, folds.test, strict=True)
        ]
        usable = [s for s, (train, test) in enumerate(sides) if train.any() and test.any()]
        n_tested = np.cumsum([sides[s][1].sum() for s in usable])
        enough = np.searchsorted(n_tested, _ENOUGH_TEST_ROWS) + 1 if folds.is_random else N_FOLDS
        self.splits = usable[: min(N_FOLDS, enough)]
        self.sides = [sides[s] for s in self.splits]
        self.n_threads, self.is_random = n_threads, folds.is_random
        self.inner_threads = n_threads if len(self.sides) == 1 else 1
        self.outer_threads = n_threads // self.inner_threads

    def _trial(self, guides: list[Guide], gain: float, start: int | None, seed: int) -> Trial:
        rows = self.sample.as_rows()

        def fit_chain(chain: int) -> tuple[HiddenLayer, Pair]:
            rng, (train, test) = np.random.default_rng([seed, chain]), self.sides[chain]
            layer = draw_layer(self.survey, self.width, rng, guides[chain], gain)
            side = np.where(test, 1, np.where(train, 0, -1))
            problem = Problem(layer, rows, True, self.inner_threads)
            usable = start is not None and start > LOWEST_NARROW_STEP
            dtype = unrefined_dtype(problem) if usable else F64
            known, new = gather(problem, dtype, lambda block: side[block.position], 2)
            return layer, (known, new)

        results = run_all(fit_chain, range(len(guides)), self.outer_threads)
        layers, pairs = [layer for layer, _ in results], [pair for _, pair in results]
        total = total_of(pairs[0])
        self.variance = target_variance(total, self.classify)
        curve = Curve(lambda: pairs, self.variance, True, self.n_threads)
        step = curve.descend(total.alpha_unit, start, total.is_narrow)
        readouts = [readout for readout in curve.readouts[curve.best()] if readout]
        return Trial(guides, gain, seed, layers, pairs, readouts, step, curve.loss(curve.best()))

    def _learn(self, trial: Trial, chain: int) -> Guide:
        """Anchors where the fit is still wrong, with its gradient and a contrasting row at each."""
        rng, sample = np.random.default_rng([trial.seed, chain, 1]), self.sample
        layer, readout, train = trial.layers[chain], trial.readouts[chain], self.sides[chain][0]
        dtype = F32 if trial.pairs[chain][0].is_narrow else F64
        Y, predicted, weights = predict_block(layer, readout, sample, self.inner_threads, dtype)
        deviation = np.sqrt(self.variance)
        errors = (Y - predicted) / deviation
        if self.classify:  # a score beyond its 0 or 1 is no mistake
            errors = np.where(Y > 0.5, errors.clip(min=0), errors.clip(max=0))
        need = np.linalg.norm(errors, axis=1)
        need = (need + _EVEN * (need[train].mean() or 1)) * weights * train
        n = min(2 * train.sum(), capacity_for(8 * layer.n_inputs, _ANCHORS, _ANCHOR_BYTES))
        chosen = rng.choice(sample.size, n, p=need / need.sum())
        X, Y = dense(sample.X[chosen]), Y[chosen]
        anchors = layer.scaled(X)

        if self.classify and (Y.sum(axis=1) == 1).all():  # the own class against its nearest rival
            rival = np.where(Y > 0, -np.inf, predicted[chosen]).argmax(axis=1)
            contrast = Y - (rival[:, None] == np.arange(Y.shape[1]))
        else:
            signs = rng.choice([-1.0, 1.0], Y.shape) if Y.shape[1] > 1 else np.ones_like(Y)
            contrast = signs / deviation
        known = trial.pairs[chain][0]
        coef = readout[0]
        if trial.step > _SEARCHING_STEP and known.n_rows > 4 * self.width:
            # The best alpha hides an effect too weak to predict by, though enough to steer by.
            coef = steady_factor(known, alpha_at(_SEARCHING_STEP, known.alpha_unit)).solve(known.hy)
        gradients = layer.packed(dtype).gradients(X, anchors, contrast @ coef.T)
        energy = np.square(gradients).mean(axis=0)
        typical = energy.mean() or 1.0
        relevance = np.sqrt(energy / typical + _LEAST_RELEVANCE) * self.survey.varies

        partners = _partners(anchors * relevance, Y / deviation, rng)
        return Guide(anchors, partners, relevance, gradients / np.sqrt(typical))

    def _beats(self, new: Trial, old: Trial) -> bool:
        """Blocks of a series differ so much that only a gain on all of them is likely to last."""
        if self.is_random:
            return new.loss < old.loss * (1 - _LEAST_GAIN)
        return all(
            self._error(a[1], new_readout) < self._error(b[1], old_readout)
            for a, b, new_readout, old_readout in zip(
                new.pairs, old.pairs, new.readouts, old.readouts, strict=True
            )
        )

    def _error(self, test: Sums, readout: Readout) -> float:
        return float(np.mean(test.squared_errors(*readout) / self.variance))

    def run(self, rounds: int | None) -> tuple[Trial, int]:
        """The trial to keep, and its round. None goes on for as long as validation gains."""
        chains, plain = range(len(self.sides)), [self.survey.plain_guide for _ in self.sides]
        current = best = self._trial(plain, 1.0, None, self.seed)
        kept = 0
        tries = 2 if is_auto(self.survey.drawing.weight_scale) else 0  # steeper and gentler
        if tries and (not self.is_random or self.sample.size < _FEW_ROWS):
            nearly_linear = self._trial(plain, _NEARLY_LINEAR, current.step, self.seed)
            best = current if self._beats(current, nearly_linear) else nearly_linear
        factor, history = 2.0 if current.step < _ROUGH_STEP else 0.5, [plain]
        for number in range(1, 1 + (_MOST_ROUNDS if rounds is None else rounds)):
            guides = run_all(partial(self._learn, current), chains, self.outer_threads)
            history.append(guides)
            current = self._trial(guides, current.gain, current.step, self.seed + number)
            if tries:  # keep to a direction of steepness while it gains, then try the other
                step = current.step - 2 if factor < 1 else current.step  # gentler needs less alpha
                other = self._trial(guides, current.gain * factor, step, current.seed)
                if self._beats(other, current):
                    current, tries = other, 1  # the other direction would only lead back
                else:
                    factor, tries = 1 / factor, tries - 1
            if rounds is not None or self._beats(current, best):
                best, kept = current, number
            elif number - kept >= _PATIENCE + (kept == 0):
                break
        # Later rounds did no better alone, but their guides average out the kept one's luck.
        guides = [guide for guides in history[kept:] for guide in guides] if kept else best.guides
        return best._replace(guides=guides), kept

    def gains_from_width(self, trial: Trial) -> bool:
        """Whether the pilot layers do clearly better than their first halves."""
        half, errors = max(1, self.width // 2), np.zeros(2)
        for (train, test), readout in zip(trial.pairs, trial.readouts, strict=True):
            factor = steady_factor(train, alpha_at(trial.step, train.alpha_unit) / 2)
            coef = factor.solve(train.hy[:half])
            for k, candidate in enumerate([(coef, train.intercept(coef)), readout]):
                errors[k] += self._error(test, candidate)
        return bool(errors[1] < errors[0] * (1 - 3 * _LEAST_GAIN))

    def widen(self, trial: Trial, L: int) -> HiddenLayer:
        rng = np.random.default_rng([trial.seed, 0])
        guide = Guide.pooled(trial.guides)
        layer = draw_layer(self.survey, L, rng, guide, trial.gain)
        if guide.gradients is None or layer.limits is None or not np.isfinite(layer.limits).all():
            return layer
        # Beyond its training range, an input that hardly matters can only do harm.
        low, high = layer.limits
        overshoot = (high - low) * OVERSHOOT / (1 + 2 * OVERSHOOT)
        inwards = overshoot * (1 - guide.relevance.clip(max=1) ** 2)
        return layer._replace(limits=np.array([low + 0.99 * inwards, high - 0.99 * inwards]))

    def held_out(self, trial: Trial) -> HeldOut:
        chains = zip(trial.layers, trial.readouts, self.sides, strict=True)
        return HeldOut.joined(
            [
                predict_block(
                    layer, readout, self.sample.take(np.flatnonzero(test)), self.n_threads
                )
                for layer, readout, (_, test) in chains
            ]
        )
