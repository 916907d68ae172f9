import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastelm
from fastelm import ELMClassifier, ELMFeatures, ELMRegressor

from .support import plain_layer, smooth

ESTIMATORS = [ELMRegressor(), ELMClassifier(), ELMFeatures()]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_checks_of_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency("ELM", estimator)


@pytest.mark.parametrize("options", [{"random_state": 1}, {"layer": plain_layer(3, 9)}])
def test_the_estimator_is_the_core(options):
    X, y = smooth(200, 3)
    estimator = pickle.loads(pickle.dumps(sklearn.clone(ELMRegressor(**options)).fit(X, y)))
    assert_array_equal(
        estimator.predict_interval(X), fastelm.fit(X, y, **options).predict_interval(X)
    )


def test_pipeline_and_grid_search_with_routed_weights():
    X, labels = load_iris(return_X_y=True, as_frame=True)
    with sklearn.config_context(enable_metadata_routing=True):
        last = ELMClassifier(20, alpha=1e-3, random_state=0).set_fit_request(sample_weight=True)
        first = ELMFeatures(10, random_state=0).set_fit_request(sample_weight=False)
        pipeline = make_pipeline(first, last.set_score_request(sample_weight=True))
        search = GridSearchCV(
            pipeline, {"elmclassifier__alpha": [1e6, 1e-2]}, cv=3, error_score="raise"
        )
        search.fit(X, labels, sample_weight=1.0 * (labels != 2))
    assert set(search.predict(X)) == {0, 1}
    assert search.best_score_ > 0.95  # of the two classes that have weight


@pytest.mark.parametrize(("name", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_frames_in_and_out(name, frame):
    X = frame({"a": np.arange(30.0), "b": np.arange(30) % 4})
    features = ELMFeatures(3).set_output(transform=name).fit(X)
    assert list(features.transform(X).columns) == ["elmfeatures0", "elmfeatures1", "elmfeatures2"]
    with pytest.raises(ValueError, match=r"Expected \['a', 'b'\], got \['b', 'a'\]"):
        features.transform(X[["b", "a"]])
    with pytest.raises(ValueError, match="column 'city' of X holds text"):
        ELMRegressor().fit(frame({"a": [1, 2], "city": ["x", "y"]}), [1, 2])
