"""Extreme Learning Machines: a random, fixed hidden layer and one linear solve."""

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
