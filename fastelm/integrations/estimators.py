"""scikit-learn estimators. They speak its conventions, and leave the work to the core."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..bagging import fit_ensemble
from ..classifier import Classifier
from ..fitting import fit, fit_classifier
from ..inputs.arrays import as_array
from ..inputs.checks import Array, Seed
from ..inputs.table import is_sparse, is_stored
from ..layers.layer import HiddenLayer
from ..model import Model
from ..options import Options
from ..pruning import prune
from ..streams.learner import ClassLearner, Learner
from . import needs_extra

with needs_extra("sklearn"):
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, column_or_1d, validate_data

_DRAWING = {
    "activation": "sigmoid",
    "direct_link": False,
    "init": "auto",
    "weight_scale": "auto",
    "scaling": "auto",
    "random_state": None,
}
_AFTER_FIT = {"n_members": 1, "bootstrap": False, "prune": None}
_PRUNING = (
    "alpha",
    "alpha_per_target",
    "solver",
    "cv",
    "class_weight",
    "sample_weight",
    "keep_sums",
    "n_threads",
)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    n_features_in_: int
    n_threads: int | None
    _fitted: Any

    def _store(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    def _require_fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    def _shaped(self, X: Any) -> Any:
        """X with scikit-learn's checks of shape. The core checks values, and names the place."""
        if hasattr(X, "columns") or is_stored(X) or is_sparse(X):
            return X
        X = as_array(X, "X")
        if X.ndim != 2 or X.size == 0:
            check_array(X, dtype=None, ensure_all_finite=False, input_name="X", estimator=self)
        return X

    def _learn_columns(self, X: Any) -> None:
        validate_data(self, X, skip_check_array=True)

    def _known(self, X: Any) -> Any:
        """X, if its columns are those of the fit."""
        self._require_fitted()
        names = self.__dict__.get("feature_names_in_")
        if type(X) is np.ndarray and X.shape[1:] == (self.n_features_in_,) and names is None:
            return X
        X = self._shaped(X)
        try:
            return validate_data(self, X, reset=False, skip_check_array=True)
        except ValueError as error:
            if names is None or not hasattr(X, "columns"):
                raise
            raise ValueError(f"{error}Expected {list(names)}, got {list(X.columns)}") from None


class _Predictor(_Estimator):
    _train: Any  # the core's function

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        alpha: Any = "auto",
        activation: Any = "sigmoid",
        direct_link: bool = False,
        init: str = "auto",
        weight_scale: float | str = "auto",
        scaling: str | None = "auto",
        layer: HiddenLayer | None = None,
        solver: str = "auto",
        fit_intercept: bool = True,
        cv: Any = "auto",
        adapt: int | str = "auto",
        keep_sums: bool | str = "auto",
        n_members: int = 1,
        bootstrap: bool = False,
        prune: int | str | None = None,
        alpha_per_target: bool = False,
        n_threads: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.get_params(deep=False)
        if options["layer"] is not None:
            del options["random_state"]  # scikit-learn's tools set it on every estimator
            return {k: v for k, v in options.items() if k not in _DRAWING or v != _DRAWING[k]}
        return options

    def _targets(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return y

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = self._shaped(X)
        y, options = self._targets(y), self._options() | {"sample_weight": sample_weight}
        if isinstance(options["cv"], Iterator):  # pruning needs the splits a second time
            options["cv"] = list(options["cv"])
        n_members, bootstrap, width = (options.pop(name) for name in _AFTER_FIT)
        if n_members == 1 and not bootstrap:
            fitted = self._train(X, y, **options)
        else:
            classify = isinstance(self, ClassifierMixin)
            fitted = fit_ensemble(X, y, n_members, bootstrap, classify=classify, **options)
        if width is not None:
            fitted = prune(fitted, X, y, width, **{k: options[k] for k in _PRUNING if k in options})
        self._learn_columns(X)
        self._fitted = fitted
        return self

    def _result(self) -> Any:
        fitted = self._require_fitted()
        return fitted if isinstance(fitted, Model | Classifier) else fitted.model()

    def _new_stream(self, options: dict[str, Any], start: Any) -> Any:
        return Learner(Options.of(**options), start)

    def _feed(self, X: Any, y: Any, *more: Any) -> Self:
        stream: Any = self.__dict__.get("_fitted")
        first = stream is None
        X = self._shaped(X) if first else self._known(X)
        options = self._options()
        if {name: options.pop(name) for name in _AFTER_FIT} != _AFTER_FIT and first:
            raise ValueError("partial_fit cannot start with n_members, bootstrap or prune")
        if first or isinstance(stream, Model | Classifier):
            stream = self._new_stream(options, stream)
        else:  # `set_params` may have changed how to solve
            stream.options = Options.of(**{k: v for k, v in options.items() if k != "class_weight"})
        stream.add(X, self._targets(y), *more)
        if first:
            self._learn_columns(X)
        self._fitted = stream
        return self

    def predict(self, X: Any) -> Array:
        X = self._known(X)
        return self._result().predict(X, n_threads=self.n_threads)


class ELMRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """`fastelm.fit` as an estimator, with the same options. `model_` is the `Model`."""

    _train = staticmethod(fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def model_(self) -> Model:
        return self._result()

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of any size. Nothing is solved until a result is asked for."""
        return self._feed(X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        return self.model_.predict_interval(self._known(X), coverage, self.n_threads)


class ELMClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """`fastelm.fit_classifier` as an estimator. `model_` is the `Classifier`."""

    _train = staticmethod(fit_classifier)

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        alpha: Any = "auto",
        class_weight: Any = None,
        activation: Any = "sigmoid",
        direct_link: bool = False,
        init: str = "auto",
        weight_scale: float | str = "auto",
        scaling: str | None = "auto",
        layer: HiddenLayer | None = None,
        solver: str = "auto",
        fit_intercept: bool = True,
        cv: Any = "auto",
        adapt: int | str = "auto",
        keep_sums: bool | str = "auto",
        n_members: int = 1,
        bootstrap: bool = False,
        prune: int | str | None = None,
        n_threads: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _targets(self, y: Any) -> Any:
        y = super()._targets(y)
        if len(getattr(y, "columns", ())) > 1:  # the core matches them by name
            return y
        y = y if is_sparse(y) else as_array(y, "y")
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f" and np.isfinite(y.sum()):
            check_classification_targets(y)
        return y

    @property
    def model_(self) -> Classifier:
        return self._result()

    @property
    def classes_(self) -> Array:
        return self._require_fitted().classes

    def _new_stream(self, options: dict[str, Any], start: Any) -> Any:
        class_weight = options.pop("class_weight")
        return ClassLearner(Options.of(**options), class_weight, start)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size. `classes` is optional: a new class is learned when it appears.

        From here on, probabilities are not calibrated.
        """
        return self._feed(X, y, sample_weight, classes)

    def predict_proba(self, X: Any) -> Array:
        return self.model_.predict_proba(self._known(X), n_threads=self.n_threads)

    def decision_function(self, X: Any) -> Array:
        """A score for each class; for two classes or for multi-label, positive means yes."""
        scores = self.model_.model.predict(self._known(X), n_threads=self.n_threads)
        if self.model_.kind == "multi-label":
            return scores - 0.5
        binary = self.model_.kind == "labels" and scores.shape[1] == 2
        return scores[:, 1] - scores[:, 0] if binary else scores


class ELMFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """`HiddenLayer.random` as a transformer. `model_` is the `HiddenLayer`."""

    def __init__(
        self,
        n_hidden: int = 256,
        *,
        activation: Any = "sigmoid",
        direct_link: bool = False,
        init: str = "auto",
        weight_scale: float | str = "auto",
        scaling: str | None = "auto",
        n_threads: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = self._shaped(X)
        layer = HiddenLayer.random(X, sample_weight=sample_weight, **self.get_params(deep=False))
        self._learn_columns(X)
        self._fitted = layer
        return self

    @property
    def model_(self) -> HiddenLayer:
        return self._require_fitted()

    @property
    def _n_features_out(self) -> int:
        return self.model_.n_hidden

    def transform(self, X: Any) -> Array:
        return self.model_.transform(self._known(X), n_threads=self.n_threads)
