"""The steps of a fit, on rows that have passed the door: draw, adapt, validate, solve."""

from __future__ import annotations

import time
from functools import partial

import numpy as np

from .adapting import Adapter
from .caching import cached_property
from .calibration import residual_quantiles
from .inputs import checks
from .inputs.checks import is_auto
from .inputs.rows import Rows
from .inputs.sampling import REPLICATES, Sample, capacity_for, count_distinct_inputs, sample_rows
from .kernels.sizes import ceil_div
from .kernels.threads import blas_threads
from .layers.drawing import Survey
from .layers.layer import HiddenLayer, draw_layer
from .model import Model, make_model
from .options import Options
from .solvers.gathering import gather
from .solvers.keeping import keeping_h
from .solvers.ladder import require_room, require_squares, solve_problem
from .solvers.problem import Problem, at_each_alpha
from .solvers.sums import Sums, total_of
from .validation.choosing import Choice, Chooser, HeldOut
from .validation.curve import FEWEST_ROWS, UNVALIDATED_STEP
from .validation.folds import (
    CHEAP_WIDTH,
    N_FOLDS,
    WITHOUT_FOLDS,
    Folds,
    hashed_sums,
    make_folds,
    splits_worth_scoring,
)

_SAMPLE_ROWS, _SAMPLE_BYTES = 12_000, 56 * 2**20
_FEWEST_ADAPTING_ROWS, _CALIBRATING_ROWS = 50, 200
_SMALL_SUMS_WIDTH, _SMALL_SUMS_WORK = 512, 1e10
# An automatic width keeps N L² under the first, but not below the second, and d L under the third.
_MOST_WORK, _LEAST_LARGE_WIDTH, _MOST_WEIGHTS = 1e12, 512, 2**24
_WIDEST, _CHEAP_FACTOR_WIDTH = 1920, 256


def automatic_width(n_distinct: int, d: int, validated: bool) -> int:
    """With a validated alpha more neurons only cost time; without one they can overfit."""
    wanted = max(256, n_distinct) if validated else max(16, n_distinct // 4)
    affordable = max(_LEAST_LARGE_WIDTH, np.sqrt(_MOST_WORK / n_distinct))
    return int(max(16, min(wanted, affordable, _WIDEST, max(64, _MOST_WEIGHTS // d)) // 16 * 16))


class Training:
    """One fit. Each thing that takes a pass over the rows is found once, and only if needed."""

    def __init__(self, rows: Rows, options: Options, classify: bool = False) -> None:
        self.rows, self.options, self.classify = rows, options, classify
        self.n_threads: int = options.n_threads
        self.held_out: HeldOut | None = None
        self._started = time.perf_counter()
        self._honest_split: int | None = None  # the one split that the layer has not learned from
        self._start_step: int | None = None
        self._rounds_kept = 0
        layer = options.layer
        L = options.n_hidden if layer is None else layer.n_hidden
        if not is_auto(L):
            d = 0 if layer is not None and layer.is_identity else rows.X.width
            require_room(rows.X.n_rows, d, L, rows.n_targets)
        rows.require_weight()

    def sibling(self, rows: Rows, options: Options, classify: bool) -> Training:
        """Another fit to the same X, which shares what has been learned of the rows."""
        other = Training(rows, options, classify)
        if options.layer is None:
            other.survey = self.survey.for_drawing(options.recipe)
        known = ["n_distinct_inputs", "passes"] + ["sample"] * (rows is self.rows)
        vars(other).update({name: vars(self)[name] for name in known if name in vars(self)})
        return other

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.rows, self.options.recipe, self.n_threads)

    @cached_property
    def n_distinct_inputs(self) -> int:
        if self.options.layer is None:
            return self.survey.sample.n_distinct
        return count_distinct_inputs(self.rows, self.n_threads)

    @cached_property
    def sample(self) -> Sample:
        rows = self.rows
        capacity = capacity_for(rows.X.row_bytes + 8 * rows.n_targets, _SAMPLE_ROWS, _SAMPLE_BYTES)
        replicated = rows.totals[0] >= REPLICATES * self.n_distinct_inputs
        return sample_rows(rows, capacity, self.n_threads, replicated)

    @cached_property
    def replicated(self) -> bool:
        """Whether inputs recur with new targets, so that new rows will bring familiar inputs."""
        return self.sample.n_distinct >= REPLICATES * self.n_distinct_inputs

    @cached_property
    def n_distinct(self) -> int:
        """Rows that validation can tell apart."""
        return self.sample.n_distinct if self.replicated else self.n_distinct_inputs

    @cached_property
    def passes(self) -> list[Folds]:
        cv = self.options.cv
        return make_folds("auto" if cv is None else cv, self.rows, self.replicated)

    def _width(self) -> int:
        options = self.options
        if not is_auto(options.n_hidden):
            return options.n_hidden
        return automatic_width(self.n_distinct_inputs, self.rows.X.width, not options.fixed_alpha)

    def draw(self) -> HiddenLayer:
        options = self.options
        if options.layer is not None:
            return options.layer
        L, rng = self._width(), checks.generator(options.recipe.random_state)
        if options.rounds == 0 or self.n_distinct < _FEWEST_ADAPTING_ROWS:
            return draw_layer(self.survey, L, rng)
        sample = self.sample
        adapter = Adapter(
            self.survey,
            sample.rows_in(self.rows),
            self.passes[0],
            L,
            self.classify,
            rng,
            self.n_threads,
        )
        if not adapter.splits:
            return draw_layer(self.survey, L, rng)
        trial, self._rounds_kept = adapter.run(options.rounds)
        if is_auto(options.n_hidden) and sample.is_complete and not adapter.gains_from_width(trial):
            L = min(L, 2 * adapter.width)
        # A narrow pilot hardly needs a penalty, so a low alpha says little of a wider layer's.
        self._start_step = trial.step if L == adapter.width else max(trial.step, UNVALIDATED_STEP)
        if self._rounds_kept:
            self.held_out = adapter.held_out(trial)
            self._honest_split = adapter.splits[0] if len(adapter.splits) == 1 else None
        return adapter.widen(trial, L)

    def _keeps_sums(self, problem: Problem) -> bool:
        N, L, _ = problem.shape
        if is_auto(self.options.keep_sums):
            return L <= _SMALL_SUMS_WIDTH and N * L * L <= _SMALL_SUMS_WORK
        return bool(self.options.keep_sums)

    def _splits_to_score(self, problem: Problem) -> list[Folds]:
        """All of `passes`, unless they are our own hashed folds and fewer will do."""
        options, folds, (N, L, _) = self.options, self.passes[0], problem.shape
        if not (is_auto(options.cv) and folds.is_random):
            return self.passes
        if self._honest_split is not None:
            return [folds.only([self._honest_split])]
        wanted = splits_worth_scoring(L, N)
        if self._start_step is not None:  # the pilot's splits have done the coarse work
            wanted = min(wanted, 1 + int((CHEAP_WIDTH / L) ** 3))
        if options.fixed_alpha and (L > _CHEAP_FACTOR_WIDTH or options.alphas == [0]):
            # Splits only calibrate. At alpha 0 each is a whole fit, else a factorisation.
            affordable = 0 if options.alphas == [0] else N // (4 * L)
            wanted = min(wanted, max(affordable, ceil_div(N_FOLDS * _CALIBRATING_ROWS, N)))
        return self.passes if wanted == N_FOLDS else [folds.only(slice(wanted))]

    @property
    def _wants_validation(self) -> bool:
        options = self.options
        is_needless = is_auto(options.cv) and options.fixed_alpha and not self.classify
        return not (options.cv is None or is_needless)

    def _validate(self, problem: Problem, chooser: Chooser) -> Choice | None:
        cv, split = self.options.cv, self._honest_split
        if not self._wants_validation or (is_auto(cv) and self.n_distinct < FEWEST_ROWS):
            return None
        sample = self.sample.rows_in(problem.rows)
        if isinstance(cv, str) and cv in WITHOUT_FOLDS:
            choice, split = chooser.validate(problem, cv, sample), None
        else:
            passes = self._splits_to_score(problem)
            choice = chooser.validate(problem, passes, sample)
            if split is not None and passes is not self.passes:
                split = 0  # it was the only one
        if split is not None:
            self.held_out = choice.held_out[split]
        elif self.held_out is None:
            self.held_out = HeldOut.joined(list(choice.held_out.values()))
        return choice

    def _sums_to_keep(self, problem: Problem, choice: Choice | None) -> tuple[Sums, ...]:
        """Those of each fold as a stream would hash them, which validation may have gathered."""
        if choice and choice.sums and is_auto(self.options.cv) and not self.replicated:
            (folds,) = choice.passes
            if folds.is_random and len(folds.test) == N_FOLDS:
                return tuple(choice.parts)
        require_squares(8, problem.layer.n_hidden)
        return tuple(hashed_sums(problem))

    def run(self) -> Model:
        options, rows = self.options, self.rows
        with blas_threads(1):
            layer = self.draw()
            problem = Problem(layer, rows, options.fit_intercept, self.n_threads)
            problem = keeping_h(problem) if self._wants_validation else problem
            keep = self._keeps_sums(problem)
            chooser = Chooser(
                options.alphas,
                options.alpha_per_target,
                self.classify,
                self._start_step,
                may_narrow=options.solver == "auto" and not keep,
            )
            choice = self._validate(problem, chooser)
            kept = self._sums_to_keep(problem, choice) if keep else None
            sums = (choice and choice.sums) or (total_of(kept) if kept else None)
            if choice:
                alpha = choice.alpha
            elif options.alphas and options.fixed_alpha:
                alpha = options.alphas[0]
            else:
                sums = sums or gather(problem)[0]
                alpha = chooser.without_validation(sums.system(options.fit_intercept).alpha_unit)
            solve = partial(solve_problem, problem, solver=options.solver, sums=sums)
            solution = at_each_alpha(solve, alpha)
        residuals, facts = None, {} if choice is None else choice.curve.facts(alpha)
        if self.held_out is not None and len(self.held_out.Y):
            if self._rounds_kept:  # the curve's other rows helped to shape the layer
                facts["validation_error"] = self.held_out.error
            Y, predicted, weights = self.held_out
            residuals = None if self.classify else residual_quantiles(Y - predicted, weights)
        assert rows.y is not None
        return make_model(
            layer,
            solution,
            alpha,
            flat=rows.y.flat,
            columns=rows.X.columns,
            residuals=residuals,
            kept=kept,
            target_names=rows.y.columns,
            n_rows=rows.totals[0],
            seconds=time.perf_counter() - self._started,
            rounds=self._rounds_kept,
            **facts,
        )
