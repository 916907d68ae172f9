import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import fastelm

from .support import smooth

OPTIONS = {"n_hidden": 40, "random_state": 0}


@pytest.fixture(params=["memmap", "hdf5", "zarr"])
def store(request, tmp_path):
    """Puts an array on disk."""
    with h5py.File(tmp_path / "arrays.h5", "w") as file:

        def put(name, array):
            chunks = (7001, *array.shape[1:])
            if request.param == "hdf5":
                return file.create_dataset(name, data=array, chunks=chunks)
            if request.param == "zarr":
                stored = zarr.create_array(
                    tmp_path / name, shape=array.shape, dtype=array.dtype, chunks=chunks
                )
            else:
                stored = np.memmap(tmp_path / name, array.dtype, "w+", shape=array.shape)
            stored[:] = array
            return stored

        yield put


def test_arrays_on_disk_go_in_and_come_out(store):
    X, y = smooth(50_000, 4)
    stored, expected = store("X", X), fastelm.fit(X, y, **OPTIONS)
    model = fastelm.fit(stored, store("y", y), sample_weight=store("w", 1 + 0 * y), **OPTIONS)
    assert_allclose(
        model.predict(stored, out=store("out", 0 * y))[:], expected.predict(X), atol=1e-6
    )
    H = model.layer.transform(stored, out=store("H", np.zeros((50_000, 40))))
    assert_array_equal(H[:], model.layer.transform(X))
    classifier = fastelm.fit_classifier(stored, store("labels", 1 * (y > 3)), **OPTIONS)
    assert (
        np.mean(classifier.predict(stored, out=store("classes", 0 * (y > 3)))[:] == (y > 3)) > 0.9
    )
    with pytest.raises(ValueError, match="out overlaps X"):
        fastelm.HiddenLayer.identity(4).transform(stored, out=stored)


def test_a_file_is_never_loaded_whole(store):
    X, y = smooth(1_000_000, 20)
    X, y = store("X", X), store("y", y)
    fastelm.fit(X[:50_000], y[:50_000], alpha=100, **OPTIONS)
    tracemalloc.start()
    fastelm.fit(X, y, alpha=100, n_threads=2, **OPTIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # X is 160 MB


def test_progress_only_on_request(capsys):
    X, y = smooth(5000, 4)
    fastelm.fit(X, y, **OPTIONS).predict(X)
    assert capsys.readouterr() == ("", "")
    fastelm.fit(X, y, progress=True, **OPTIONS)
    assert "fitting: 100%" in (shown := capsys.readouterr().err)
    assert "rows/s" in shown


def test_out_may_share_a_file_with_x_but_not_its_bytes(tmp_path):
    X, path = smooth(100, 4)[0], tmp_path / "rows.npy"
    layer = fastelm.HiddenLayer.random(X, 4)
    np.save(path, X)
    source, target = np.load(path, "r"), np.load(path, "r+")
    with pytest.raises(ValueError, match="out overlaps X"):
        layer.transform(source[:50], out=target[49:99])
    layer.transform(source[:50], out=target[50:])
    assert_array_equal(np.load(path), np.vstack([X[:50], layer.transform(X[:50])]))


@pytest.mark.parametrize("labels_on_disk", [False, True])
def test_text_labels_go_to_and_from_hdf5(tmp_path, labels_on_disk):
    X, y = smooth(300, 2)
    labels = np.where(y > 3, "high", "low")
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        stored, out = (file.create_dataset(name, 300, h5py.string_dtype()) for name in "yp")
        stored[:] = labels.tolist()
        classifier = fastelm.fit_classifier(X, stored if labels_on_disk else labels, **OPTIONS)
        fastelm.save(classifier, tmp_path / "classifier")
        fastelm.load(tmp_path / "classifier").predict(X, out=out)
        assert np.mean(out.asstr()[:] == labels) > 0.8
