"""Extreme Learning Machines: a random, fixed hidden layer and one linear solve."""

import importlib
from typing import TYPE_CHECKING, Any

from . import reference
from .classifier import Classifier
from .fitting import fit, fit_classifier, solve
from .layers.layer import HiddenLayer
from .model import Model, Report

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "HiddenLayer",
    "Model",
    "Report",
    "fit",
    "fit_classifier",
    "reference",
    "solve",
]

# These need an optional dependency, so they load on first use and stay out of `import *`.
if TYPE_CHECKING:
    from .integrations.estimators import ELMClassifier as ELMClassifier
    from .integrations.estimators import ELMFeatures as ELMFeatures
    from .integrations.estimators import ELMRegressor as ELMRegressor
else:

    def __getattr__(name: str) -> Any:
        if name in ("ELMClassifier", "ELMFeatures", "ELMRegressor"):
            return getattr(importlib.import_module(".integrations.estimators", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
