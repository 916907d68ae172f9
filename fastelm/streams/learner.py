"""What `partial_fit` needs beyond sums: a layer that is drawn when enough is known, and classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..calibration import UNCALIBRATED
from ..classifier import Classifier
from ..inputs import checks
from ..inputs.checks import Array, is_auto
from ..inputs.labels import OneHot, class_factors, encode, label_array
from ..inputs.rows import Block, concatenate, weight_table
from ..inputs.sampling import Sample, capacity_for, joint_keys
from ..layers.drawing import Survey
from ..layers.layer import draw_layer
from ..layers.summary import Summary
from ..model import Model
from ..training import Options
from ..validation.choosing import Chooser
from .accumulator import Accumulator
from .shape import StreamShape, require_summable

_WIDTH = 512
_KEPT_ROWS, _KEPT_BYTES = 20_000, 2**25
_STRAY_SHARE = 0.02


class Learner:
    """A stream with no layer yet. It is drawn from the rows, and again if they outgrow it.

    Rows are kept until there are too many, and from then on a sample of them. While all are kept a
    redraw is exact. Later, one happens only if many rows leave the range that the layer was drawn
    for; the sample then stands in for the earlier rows.
    """

    def __init__(self, options: Options, start: Model | None = None) -> None:
        if options.solver == "svd":
            raise ValueError(
                "solver='svd' needs all the rows at once, so partial_fit cannot use it"
            )
        self.options, source = options, start or options.layer
        self.seed = int(checks.generator(options.recipe.random_state).integers(2**62))
        self.sums = None if source is None else Accumulator(source, options.n_threads)
        self.is_fixed = source is not None
        self.shape = StreamShape() if source is None else StreamShape.of(source)[1]
        self.blocks: list[Block] = []
        self.is_whole = True  # whether `blocks` still holds every row
        self.bounds: tuple[Array, Array] | None = None
        self.d: int | None = None if self.sums is None else self.sums.layer.n_inputs
        self.n_kept = self.n_rows = self.n_strays = self.drawn_at = 0
        self.weight, self.capacity = 0.0, _KEPT_ROWS
        self.solved: Model | None = None

    def add(self, X: Any, y: Any, sample_weight: Any, n_targets: int | None = None) -> None:
        """`n_targets` may exceed the last batch's, if the new targets were 0 until now."""
        known = self.shape.n_targets
        wider = n_targets is not None and known is not None and n_targets > known
        shape = self.shape._replace(n_targets=n_targets) if wider else self.shape
        rows, shape = shape.open(self.d, X, y, sample_weight)
        if self.is_fixed and self.sums and not wider:
            self.sums.add(rows.X, y, sample_weight)
        else:
            block = rows.read()
            require_summable(block, None if self.sums is None else self.sums.layer)
            if wider and n_targets:
                self.blocks = [block.with_targets(n_targets) for block in self.blocks]
                if self.sums:
                    self.sums.widen(n_targets)
            if self.sums:
                self.sums.add(block.X, block.Y, block.weights)
            if block.size and not self.is_fixed:
                self._keep(block, rows.X.row_bytes + 8 * rows.n_targets)
        self.shape, self.d, self.solved = shape, rows.X.width, None

    def _keep(self, block: Block, row_bytes: int) -> None:
        self.blocks.append(
            block._replace(X=block.X.copy(), Y=block.Y.copy(), weights=block.weights.copy())
        )
        self.n_kept, self.n_rows = self.n_kept + block.size, self.n_rows + block.size
        self.weight += float(block.weights.sum())
        self.n_strays += self._count_strays(block)
        capacity = capacity_for(row_bytes, _KEPT_ROWS, _KEPT_BYTES)
        if self.n_kept > 2 * capacity:
            rows = concatenate(self.blocks)
            sample = Sample.of(rows, joint_keys(rows), capacity)
            if not sample.is_complete:
                self._redraw_if_due()
            self.blocks, self.n_kept = [sample.block], sample.block.size
            self.is_whole &= sample.is_complete
            self.capacity = capacity

    def _count_strays(self, block: Block) -> int:
        if self.bounds is None:
            return 0
        (low, high), X = self.bounds, block.X
        if isinstance(X, np.ndarray):
            return int(((X < low) | (X > high)).any(axis=1).sum())
        outside = (X.data < low[X.indices]) | (X.data > high[X.indices])
        return len(np.unique(np.searchsorted(X.indptr, np.flatnonzero(outside), side="right")))

    def _redraw_if_due(self) -> None:
        outgrown = self.n_strays > _STRAY_SHARE * self.n_rows
        if not (outgrown or (self.is_whole and self.n_rows >= 2 * self.drawn_at)):
            return
        block, options = concatenate(self.blocks), self.options
        if not self.is_whole:
            block = Sample.of(block, joint_keys(block), self.capacity).block
            block = block._replace(weights=block.weights * (self.weight / block.weights.sum()))
        survey = Survey(block.as_rows(), options.recipe, options.n_threads)
        L = _WIDTH if is_auto(options.n_hidden) else options.n_hidden
        sums = Accumulator(
            draw_layer(survey, L, np.random.default_rng(self.seed)), options.n_threads
        )
        self.sums = sums.add(block.X, block.Y, block.weights)
        summary = Summary.of(block)
        margin = (summary.high - summary.low) / 2 + 1e-12 * np.abs(summary.high)
        self.bounds = summary.low - margin, summary.high + margin
        self.drawn_at, self.n_strays = self.n_rows, 0

    def model(self, classify: bool = False) -> Model:
        if self.solved is None:
            if self.blocks:
                self._redraw_if_due()
            if self.sums is None:
                raise ValueError("no row with a weight above 0 has been seen yet")
            options = self.options
            chooser = Chooser(options.alphas, options.alpha_per_target, classify)
            model = self.sums.solve_with(chooser, options.fit_intercept)
            if self.shape.flat and model.coef.ndim == 2:
                model = model._replace(
                    coef=model.coef[:, 0], intercept=float(np.squeeze(model.intercept))
                )
            self.solved = model._replace(columns=self.shape.columns)
        return self.solved


class ClassLearner:
    """A `Learner` whose targets are the classes, in the order of their arrival."""

    def __init__(
        self, options: Options, class_weight: Any, start: Classifier | None = None
    ) -> None:
        if isinstance(class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all the labels at once: give partial_fit a dict, "
                "such as one from sklearn.utils.class_weight.compute_class_weight"
            )
        self.learner = Learner(options, None if start is None else start.model)
        self.class_weight, self.kind = class_weight, None if start is None else start.kind
        self.arrived: Array | None = None if start is None else start.classes

    @property
    def classes(self) -> Array:
        assert self.arrived is not None
        return encode(self.arrived)[0]

    def add(self, X: Any, labels: Any, sample_weight: Any, declared: Any = None) -> None:
        labels = label_array(labels)
        if self.kind is not None and (labels.ndim == 1) != (self.kind == "labels"):
            raise ValueError("labels must keep one form: a label per row, or a column per class")
        if labels.ndim == 2:
            if self.class_weight is not None:
                raise ValueError("with a column per class, use sample_weight, not class_weight")
            self.learner.add(X, labels, sample_weight)
            one_hot = self.kind != "multi-label" and (labels.sum(axis=1) == 1).all()
            self.arrived, self.kind = (
                np.arange(labels.shape[1]),
                "one-hot" if one_hot else "multi-label",
            )
            return
        present, codes = encode(labels)
        arrived = present[:0] if self.arrived is None else self.arrived
        for named in [present] if declared is None else [present, encode(label_array(declared))[0]]:
            known = set(arrived.tolist())
            new = named[[label not in known for label in named.tolist()]]
            if (
                len(new)
                and len(arrived)
                and (new.dtype.kind in "US") != (arrived.dtype.kind in "US")
            ):
                arrived = arrived.astype(object)  # or NumPy would turn the numbers into text
            arrived = np.concatenate([arrived, new]) if len(new) else arrived
        position = {label: code for code, label in enumerate(arrived.tolist())}
        codes = np.array([position[label] for label in present.tolist()], np.intp)[codes]
        if self.class_weight is not None:
            given = weight_table(sample_weight, len(codes))
            mine = {label: self.class_weight.get(label, 1) for label in position}
            factors = class_factors(mine, arrived, np.ones(len(arrived)))[codes]
            sample_weight = (
                factors if given is None else factors * given.read(0, given.n_rows)[:, 0]
            )
        targets = OneHot(codes, len(arrived)).read(0, len(codes))
        self.learner.add(X, targets, sample_weight, len(arrived))
        self.arrived, self.kind = arrived, "labels"

    def model(self) -> Classifier:
        assert self.arrived is not None
        assert self.kind is not None
        model, (classes, ranks) = self.learner.model(classify=True), encode(self.arrived)
        if (np.diff(ranks) < 0).any():
            order = np.argsort(ranks)
            model = model._replace(
                coef=model.coef[:, order], intercept=np.take(model.intercept, order)
            )
        return Classifier(model, classes, UNCALIBRATED, self.kind)
