"""Extreme Learning Machines: a random, fixed hidden layer and one linear solve."""

import importlib
from typing import TYPE_CHECKING, Any

from . import reference
from .bagging import fit_ensemble
from .classifier import Classifier
from .embedding import predict_arrays, to_onnx, warm_up
from .ensemble import Ensemble
from .files import load, save
from .fitting import fit, fit_classifier, solve
from .layers.layer import HiddenLayer
from .model import Model, Report
from .pruning import prune
from .searching import SearchResult, search
from .streams.accumulator import Accumulator
from .streams.online import OnlineELM

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "Classifier",
    "Ensemble",
    "HiddenLayer",
    "Model",
    "OnlineELM",
    "Report",
    "SearchResult",
    "fit",
    "fit_classifier",
    "fit_ensemble",
    "load",
    "predict_arrays",
    "prune",
    "reference",
    "save",
    "search",
    "solve",
    "to_onnx",
    "warm_up",
]

# These need an optional dependency, so they load on first use and stay out of `import *`.
if TYPE_CHECKING:
    from . import dask as dask
    from .integrations.estimators import ELMClassifier as ELMClassifier
    from .integrations.estimators import ELMFeatures as ELMFeatures
    from .integrations.estimators import ELMRegressor as ELMRegressor
else:

    def __getattr__(name: str) -> Any:
        if name == "dask":
            return importlib.import_module(".dask", __name__)
        if name in ("ELMClassifier", "ELMFeatures", "ELMRegressor"):
            return getattr(importlib.import_module(".integrations.estimators", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
