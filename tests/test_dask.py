import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import fastelm

from .support import plain_layer, smooth

X, Y = smooth(3000, 4, 2)
y, LAYER = Y[:, 0], plain_layer(4, 40)
UNEVEN = da.from_array(X, chunks=((0, 1, 1200, 0, 300, 499, 600, 400), 3))


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {"layer": LAYER, "alpha": 0.1},
        {"layer": LAYER, "alpha": 0, "solver": "svd"},
        {"layer": LAYER, "cv": "loo"},
        {"n_hidden": 60, "random_state": 0},
    ],
)
def test_the_fit_is_the_one_in_memory(options):
    weights = np.arange(3000) % 3
    expected = fastelm.fit(X, Y, sample_weight=weights, **options)
    model = fastelm.dask.fit(UNEVEN, da.from_array(Y, chunks=700), sample_weight=weights, **options)
    lazy = fastelm.dask.predict(model, UNEVEN)
    assert (type(lazy), lazy.shape) == (da.Array, Y.shape)
    assert_allclose(lazy.compute(), expected.predict(X), atol=1e-6)


def test_frames_with_unknown_and_empty_partitions():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, kind=np.digitize(y, [2.5, 3.5]))
    frame = (
        frame.sort_values("kind", ignore_index=True).astype({"kind": str}).assign(row=range(3000))
    )
    lazy = dd.from_pandas(frame, npartitions=6)
    lazy, frame = (f[(f["row"] < 500) | (f["row"] >= 1100)] for f in (lazy, frame))
    inputs, options = list("abcd"), {"layer": LAYER, "cv": 5}
    model = fastelm.dask.fit(lazy[inputs], lazy["y"], **options)
    predicted = fastelm.dask.predict(model, lazy[inputs[::-1]]).compute()
    assert_allclose(
        predicted, fastelm.fit(frame[inputs], frame["y"], **options).predict(frame[inputs])
    )
    assert predicted.index.equals(frame.index)

    classifier = fastelm.dask.fit_classifier(
        lazy[inputs].values, lazy["kind"], "balanced", **options
    )
    expected = fastelm.fit_classifier(frame[inputs], frame["kind"], "balanced", **options)
    assert_array_equal(
        fastelm.dask.predict(classifier, lazy[inputs]).compute(), expected.predict(frame[inputs])
    )
    proba = fastelm.dask.predict(classifier, lazy[inputs].values, proba=True)
    assert_allclose(proba.compute(), expected.predict_proba(frame[inputs]), atol=1e-6)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="X has 3000 rows, but y has 2999"):
        fastelm.dask.fit(UNEVEN, y[1:])
    with pytest.raises(ValueError, match=r"y has NaN .* row 9 \(counting from row 2000"):
        fastelm.dask.fit(UNEVEN, np.where(np.arange(3000) == 2009, np.nan, y), alpha=1)
    with pytest.raises(TypeError, match=r"use fastelm\.dask"):
        fastelm.fit(UNEVEN, y)


def test_workers_start_no_threads_of_ours(client):
    fastelm.dask.fit(
        da.from_array(np.tile(X, (20, 1)), chunks=30_000), np.tile(y, 20), n_hidden=800, alpha=1
    )

    def ours():
        import threading

        return [thread for thread in threading.enumerate() if thread.name == "fastelm"]

    assert not any(client.run(ours).values())


def test_a_worker_is_killed_in_mid_fit(tmp_path):
    def read(k):
        if k == 7 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return X[300 * k : 300 * (k + 1)]

    parts = [da.from_delayed(dask.delayed(read)(k), (300, 4), float) for k in range(10)]
    model = fastelm.dask.fit(da.concatenate(parts), y, layer=LAYER, alpha=0.1)
    assert (tmp_path / "killed").exists()
    assert_allclose(model.predict(X), fastelm.fit(X, y, layer=LAYER, alpha=0.1).predict(X))


def test_files_that_order_their_columns_differently_are_refused(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame[:1000].to_csv(tmp_path / "0.csv", index=False)
    frame[1000:][list("bacd")].to_csv(tmp_path / "1.csv", index=False)
    with pytest.raises(ValueError, match="X's partitions differ in their columns"):
        fastelm.dask.fit(dd.read_csv(tmp_path / "*.csv"), y, n_hidden=20, alpha=1)


def test_one_weight_for_all_rows_and_named_targets_split_otherwise():
    targets = pd.DataFrame(Y, columns=["load", "price"])
    options = {"layer": LAYER, "alpha": 1, "sample_weight": 2.0}
    model = fastelm.dask.fit(UNEVEN, dd.from_pandas(targets, npartitions=7), **options)
    assert model.target_names == ("load", "price")
    assert_allclose(model.coef, fastelm.fit(X, Y, **options).coef, atol=1e-9)
