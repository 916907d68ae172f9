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
