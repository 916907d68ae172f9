"""What `partial_fit` needs beyond sums: a layer that is drawn when enough is known, and classes."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..calibration import UNCALIBRATED
from ..classifier import Classifier
from ..inputs import checks
from ..inputs.checks import Array, is_auto
from ..inputs.labels import OneHot, class_factors, encode, label_array, places_among
from ..inputs.rows import Block, concatenate, weight_table
from ..layers.drawing import OVERSHOOT, Survey
from ..layers.layer import draw_layer
from ..layers.summary import Summary
from ..model import Model
from ..options import Options
from ..validation.choosing import Chooser
from .accumulator import Accumulator
from .shape import StreamShape, require_summable

_WIDTH = 512
_KEPT_ROWS, _KEPT_BYTES = 40_000, 2**26
_PATIENT_BYTES = 2**27  # while a column is constant, in case it begins to move
_STRAY_SHARE = 0.05


class Learner:
    """A stream that draws its own layer. The first rows are kept, and it is redrawn as they grow.

    Once there are too many to keep, the layer is final: another would lose the earlier rows.
    """

    def __init__(self, options: Options, start: Model | None = None) -> None:
        self.options, source = options, start or options.layer
        self.seed = int(checks.generator(options.recipe.random_state).integers(2**62))
        self.sums = None if source is None else Accumulator(source, options.n_threads)
        self.shape = StreamShape() if source is None else StreamShape.of(source)[1]
        self.d: int | None = None if self.sums is None else self.sums.layer.n_inputs
        self.is_final = source is not None
        self.kept: list[Block] = []
        self.summary: Summary | None = None  # of the kept rows
        self.bounds: Array | None = None  # 2 x d: the inputs that the layer was drawn for
        if start is not None and options.layer is None and start.layer.limits is not None:
            self.bounds = start.layer.shift + start.layer.scale * start.layer.limits
        self.n_rows = self.drawn_at = start.report.n_rows if start and start.report else 0
        self.n_strays = 0
        self.solved: Model | None = None

    def add(self, X: Any, y: Any, sample_weight: Any, n_targets: int | None = None) -> None:
        """`n_targets` may exceed the last batch's, if the new targets were 0 until now."""
        if self.options.solver == "svd":
            raise ValueError("solver='svd' needs all the rows at once: partial_fit cannot use it")
        wider = n_targets if n_targets and n_targets > (self.shape.n_targets or n_targets) else None
        shape = self.shape._replace(n_targets=wider) if wider else self.shape
        rows, shape = shape.open(self.d, X, y, sample_weight)
        block = rows.read()
        require_summable(block, None if self.sums is None else self.sums.layer)
        n_rows, n_strays = self.n_rows + block.size, self.n_strays + self._count_strays(block)
        if self.is_final and n_strays > _STRAY_SHARE * n_rows:
            warnings.warn(
                "many rows lie well outside the range that the layer was drawn for, and will be "
                "fitted poorly: pass layer=HiddenLayer.random(rows that span the range, n_hidden)",
                stacklevel=4,
            )
            self.bounds, n_strays = None, 0  # once is enough
        if wider:
            self.kept = [kept.with_targets(wider) for kept in self.kept]
            if self.sums:
                self.sums.widen(wider)
        if self.sums:
            self.sums.add(block.X, block.Y, block.weights)
        self.shape, self.d, self.solved = shape, rows.X.width, None
        self.n_rows, self.n_strays = n_rows, n_strays
        if block.size and not self.is_final:
            self._keep(block, rows.X.row_bytes + 8 * rows.n_targets + 16)

    def _keep(self, block: Block, row_bytes: int) -> None:
        self.kept.append(Block(*(part.copy() for part in block)))
        summary = Summary.of(block)
        self.summary = summary if self.summary is None else self.summary.merged(summary)
        most = min(_KEPT_ROWS, _KEPT_BYTES // row_bytes)
        if self.n_rows > (most if self.summary.varies.all() else _PATIENT_BYTES // row_bytes):
            self._redraw_if_due()
            self.kept, self.is_final = [], True

    def _count_strays(self, block: Block) -> int:
        if self.bounds is None:
            return 0
        (low, high), X = self.bounds, block.X
        if isinstance(X, np.ndarray):
            return int(((X < low) | (X > high)).any(axis=1).sum())
        outside = (X.data < low[X.indices]) | (X.data > high[X.indices])
        return len(np.unique(np.searchsorted(X.indptr, np.flatnonzero(outside), side="right")))

    def _redraw_if_due(self) -> None:
        if self.summary is None or not (self.n_strays or self.n_rows >= 2 * self.drawn_at):
            return
        block, options = concatenate(self.kept), self.options
        survey = Survey(block.as_rows(), options.recipe, options.n_threads)
        L = _WIDTH if is_auto(options.n_hidden) else options.n_hidden
        layer = draw_layer(survey, L, np.random.default_rng(self.seed))
        self.sums = Accumulator(layer, options.n_threads).add(block.X, block.Y, block.weights)
        low, high = self.summary.low, self.summary.high
        margin = OVERSHOOT * (high - low) + 1e-12 * np.abs(high)
        self.bounds = np.array([low - margin, high + margin])
        self.kept, self.drawn_at, self.n_strays = [block], self.n_rows, 0

    def model(self, classify: bool = False) -> Model:
        if self.solved is None:
            if self.kept:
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
    def options(self) -> Options:
        return self.learner.options

    @options.setter
    def options(self, options: Options) -> None:
        self.learner.options = options

    @property
    def classes(self) -> Array:
        assert self.arrived is not None
        return encode(self.arrived)[0]

    def add(self, X: Any, labels: Any, sample_weight: Any, declared: Any = None) -> None:
        given_labels, labels = labels, label_array(labels)
        if self.kind is not None and (labels.ndim == 1) != (self.kind == "labels"):
            raise ValueError("labels must keep one form: a label per row, or a column per class")
        if labels.ndim == 2:
            if self.class_weight is not None:
                raise ValueError("with a column per class, use sample_weight, not class_weight")
            self.learner.add(X, given_labels, sample_weight)  # with its column names
            one_hot = self.kind != "multi-label" and (labels.sum(axis=1) == 1).all()
            self.arrived = np.arange(labels.shape[1])
            self.kind = "one-hot" if one_hot else "multi-label"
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
        codes = places_among(arrived, present)[codes]
        if self.class_weight is not None:
            given = weight_table(sample_weight, len(codes))
            # Until the classes are declared, a weight may be for one that is still to come.
            known = set(arrived.tolist() if declared is None else self.class_weight)
            mine = {label: weight for label, weight in self.class_weight.items() if label in known}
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
            order, report = np.argsort(ranks), model.report
            assert report is not None
            deviations = tuple(report.target_deviations[j] for j in order)
            model = model._replace(
                coef=model.coef[:, order],
                intercept=np.take(model.intercept, order),
                report=replace(report, target_deviations=deviations),
            )
        return Classifier(model, classes, UNCALIBRATED, self.kind)
