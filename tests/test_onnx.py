import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import reference

from .support import PROMISE, RICH, gap, plain_layer, smooth

X, Y = smooth(300, 3, 2)
X = X * [1, 1e3, 256] + [0, 0, 2.0**31]
CODES = np.digitize(Y[:, 0], [2.5, 3.5])
OPTIONS = {"n_hidden": 30, "alpha": 0.01, "random_state": 0}
DRAWINGS = {name: {"activation": name} for name in reference.ACTIVATIONS} | RICH
del DRAWINGS["own"]


def run(model, X):
    proto = fastelm.to_onnx(model, X.dtype)
    onnx.checker.check_model(proto, full_check=True)
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"X": X})


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("drawing", DRAWINGS.values(), ids=DRAWINGS)
def test_every_built_in_layer(drawing, dtype):
    model, rows = fastelm.fit(X, Y, **OPTIONS, **drawing), (X * [3, 1, 1]).astype(dtype)
    assert gap(run(model, rows)[0], model.predict(rows), Y) < PROMISE[dtype]
    assert_allclose(
        run(model.layer, rows)[0],
        model.layer.transform(rows.astype(float)),
        atol=PROMISE[dtype] / 10,
    )


def test_identity_ensembles_and_huge_coefficients():
    x = np.linspace(-10, 10, 300, dtype="float32")[:, None]
    for model, rows in [
        (fastelm.solve(X, Y[:, 0], alpha=1), X),
        (fastelm.fit_ensemble(X, Y[:, 0], 3, **OPTIONS), X),
        (
            fastelm.fit(
                x, Y[:, 0], n_hidden=20, alpha=0, weight_scale=5, init="uniform", random_state=0
            ),
            x,
        ),
    ]:
        assert_allclose(run(model, rows)[0], model.predict(rows), atol=1e-4, strict=True)
    assert np.abs(model.coef).max() > 1e5


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "ü", "c"])[CODES],
        7 * CODES,
        CODES.astype(object),
        CODES > 0,
        CODES / 3,
        np.eye(3)[CODES],
        Y > 3,
    ],
    ids=range(7),
)
def test_classifiers(labels):
    classifier = fastelm.fit_classifier(X, labels, **OPTIONS)
    predicted, probabilities = run(classifier, X)
    assert_array_equal(predicted, classifier.predict(X))
    assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-9)


def test_what_has_no_onnx_form_is_refused():
    with pytest.raises(ValueError, match="arctan, has no ONNX form"):
        fastelm.to_onnx(plain_layer(3, 2, np.arctan))
    with pytest.raises(ValueError, match="vote=False"):
        fastelm.to_onnx(fastelm.fit_ensemble(X, CODES, 2, vote=True, **OPTIONS))
