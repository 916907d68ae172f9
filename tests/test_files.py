import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm

from .support import smooth, softsign

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"
X, Y = smooth(150, 3, 2)
FRAME = pd.DataFrame(X, columns=["a", 'b"\n', "ü"])
LABELS = np.array(["=1+1", "two\nlines", "三"])[np.digitize(Y[:, 0], [2.5, 3.5])]
OWN = {"softsign": softsign}
SMALL = {"n_hidden": 6, "random_state": 0}


def layer():
    mixture = ["sigmoid", "rbf", softsign]
    return fastelm.HiddenLayer.random(FRAME, activation=mixture, direct_link=True, **SMALL)


def accumulator():
    wild = np.vstack([1e9 * Y[:1], Y[1:]])
    sums = fastelm.Accumulator(layer()).add(FRAME, wild)
    sums.settle()
    return sums.add(X[:5], Y[:5]).remove(X[:1], wild[:1])


KINDS = {
    "layer": layer,
    "model": lambda: fastelm.fit(FRAME, Y, alpha_per_target=True, keep_sums=True, **SMALL),
    "classifier": lambda: fastelm.fit_classifier(FRAME, LABELS, **SMALL),
    "object_labels": lambda: fastelm.fit_classifier(X, [1, "one", 2.5] * 50, **SMALL),
    "ensemble": lambda: fastelm.fit_ensemble(X, Y[:, 0], 2, bootstrap=True, **SMALL),
    "vote": lambda: fastelm.fit_ensemble(X, LABELS, 3, vote=True, **SMALL),
    "accumulator": accumulator,
    "online": lambda: fastelm.OnlineELM(layer(), 0.1, 0.9).update(FRAME, Y),
}


def behaviour(obj, X=X[:9], Y=Y[:9]):
    """Numbers that depend on all of an object's state. Streams are moved on by them."""
    if isinstance(obj, fastelm.HiddenLayer):
        return obj.transform(X)
    if isinstance(obj, fastelm.Classifier):
        return obj.predict_proba(X)
    if isinstance(obj, fastelm.Accumulator):
        return obj.add(X, Y).solve().predict(X)
    if isinstance(obj, fastelm.OnlineELM):
        return obj.update(X, Y).predict(X)
    return np.array(obj.predict_interval(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_object_gives_the_same_bits(kind, tmp_path):
    original = KINDS[kind]()
    fastelm.save(original, tmp_path / "saved")
    loaded = fastelm.load(tmp_path / "saved", OWN)
    assert type(loaded) is type(original)
    assert_array_equal(behaviour(loaded), behaviour(original))
    if kind not in ("accumulator", "online"):
        assert loaded == original
        assert getattr(loaded, "report", None) == getattr(original, "report", None)


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_still_open(kind):
    loaded = fastelm.load(FIXTURES / f"{kind}.fastelm", OWN)
    with np.load(FIXTURES / "expected.npz") as expected:
        assert_allclose(behaviour(loaded, expected["X"], expected["Y"]), expected[kind], rtol=1e-9)
    if kind == "classifier":
        assert (set(loaded.classes), loaded.model.columns) == (set(LABELS), tuple(FRAME))


def test_own_activations_are_supplied_at_load():
    with pytest.raises(ValueError, match=r"pass activations={'softsign': function}"):
        fastelm.load(FIXTURES / "layer.fastelm")


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    path, model = tmp_path / "saved", KINDS["model"]()
    fastelm.save(model, path)
    with pytest.raises(ValueError, match="pickle"):  # fails half way through the arrays
        fastelm.save(model._replace(residuals=np.array([None])), path)
    with pytest.raises(TypeError, match="cannot save a dict"):
        fastelm.save({}, path)
    assert list(tmp_path.iterdir()) == [path]
    assert fastelm.load(path) == model


def rewritten(kind, path, change, **options):
    with zipfile.ZipFile(FIXTURES / f"{kind}.fastelm") as source:
        entries = {name: source.read(name) for name in source.namelist()}
    with zipfile.ZipFile(path, "w", **options) as target:
        for name, content in (entries | change(entries)).items():
            target.writestr(name, content)
    return path


def npy(array=None, **header):
    buffer = io.BytesIO()
    if array is None:
        np.lib.format.write_array_header_1_0(buffer, {"fortran_order": False, **header})
    else:
        np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda e: {"fastelm.json": e["fastelm.json"].replace(b'"version": 1', b'"version": 2')},
            "version 2.*upgrade",
        ),
        (lambda e: {"fastelm.json": b"[" * 100_000}, "damaged"),
        (lambda e: {"fastelm.json": b"{}"}, "inconsistent"),
        (lambda e: {"0.npy": npy(descr="<f8", shape=(10**9, 10**9))}, "does not hold"),
        (lambda e: {"0.npy": npy(np.array([None]))}, "does not hold"),
        (lambda e: {"0.npy": npy(np.ones((2, 2)))}, "inconsistent"),
    ],
)
def test_bad_contents_are_refused(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fastelm.load(rewritten("model", tmp_path / "bad", change))


def test_foreign_and_damaged_files_are_refused(tmp_path):
    whole, path = (FIXTURES / "model.fastelm").read_bytes(), tmp_path / "bad"
    np.savez(tmp_path / "other.npz", X=X)
    flipped = whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]
    for content in (
        b"",
        pickle.dumps(X),
        whole[:-30],
        flipped,
        (tmp_path / "other.npz").read_bytes(),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastelm file"):
            fastelm.load(path)
    with pytest.raises(ValueError, match="compressed"):
        fastelm.load(rewritten("model", path, lambda e: {}, compression=zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize("kind", KINDS)
def test_every_array_is_checked_against_the_others(kind, tmp_path):
    with zipfile.ZipFile(FIXTURES / f"{kind}.fastelm") as source:
        arrays = {n: np.load(io.BytesIO(source.read(n))) for n in source.namelist()[1:]}
    for name, array in arrays.items():
        wrong = np.concatenate([array, array], axis=-1) + (
            99 if array.dtype.kind == "i" else array.dtype.type()
        )
        change = {name: npy(wrong)}
        with pytest.raises(ValueError, match="inconsistent"):
            fastelm.load(rewritten(kind, tmp_path / "bad", lambda _, change=change: change), OWN)
