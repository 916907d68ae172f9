"""What a host inherits from fastelm, shown in fresh processes."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm.kernels.threads import run_all

from .support import ROOT, plain_layer, rows_of, run_python, smooth

PRELUDE = """
        import os, sys, threading, time
        import numpy as np, fastelm
        X = np.random.default_rng(0).normal(size=(20_000, 5))
        def job(_=None, **options):
            model = fastelm.fit(X, X[:, 0], n_hidden=200, alpha=1e-4, random_state=0, **options)
            return model.predict(X, n_threads=options.get("n_threads")).tobytes()
        def our_threads():
            return sum(thread.name == "fastelm" for thread in threading.enumerate())
"""
TINY = """
        import numpy as np, fastelm
        layer = fastelm.HiddenLayer([[1.0]], [0], "relu")
        print(fastelm.__file__, layer.transform([[-2], [2]]).sum())
"""


def test_import_is_quiet():
    code = """
        import sys, threading, warnings
        import numba, numpy, scipy.linalg
        from numba.core import event
        filters = list(warnings.filters)
        with event.install_recorder("numba:compile") as compiles:
            import fastelm
        optional = {"sklearn", "pandas", "polars", "dask", "onnx", "matplotlib", "tqdm", "h5py"}
        assert not optional & set(sys.modules)
        assert (compiles.buffer, threading.active_count(), warnings.filters) == ([], 1, filters)
    """
    assert run_python(code) == ""


def test_no_global_state_changes_and_threads_agree():
    code = """
        import random, warnings, numba, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        def state():
            blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
            seeds = random.getstate(), np.random.get_state()[1].tobytes()
            return blas, seeds, list(warnings.filters), np.geterr(), dict(os.environ)
        before = state()
        results = set(ThreadPoolExecutor(8).map(job, range(24)))
        fastelm.fit(X[:300], X[:300, 0]), job(solver="svd")
        assert results == {job()}
        assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
        assert not numba.np.ufunc.parallel._is_initialized
    """
    assert run_python(PRELUDE + code) == ""


def test_forked_and_spawned_children_and_joblib():
    code = """
        import multiprocessing, joblib, warnings
        from functools import partial
        warnings.simplefilter("ignore", DeprecationWarning)
        expected, stop = job(), threading.Event()
        def keep_busy():
            while not stop.is_set():
                job()
        threading.Thread(target=keep_busy).start()
        for _ in range(3):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert set(pool.map(job, range(2))) == {expected}
        stop.set()
        fit = partial(fastelm.fit, X, n_hidden=200, alpha=1, random_state=0)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(fit, [X[:, 0]]) == fit(X[:, 0])
        calls = [joblib.delayed(lambda: (job(), our_threads()))() for _ in range(2)]
        assert set(joblib.Parallel(joblib.cpu_count())(calls)) == {(expected, 0)}
    """
    assert run_python(PRELUDE + code) == ""


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_beside_a_hosts_parallel_code(layer):
    code = """
        import numba
        from concurrent.futures import ThreadPoolExecutor
        if sys.platform == "linux" and os.environ["NUMBA_THREADING_LAYER"] == "tbb":
            import ctypes, glob
            for library in glob.glob(sys.prefix + "/lib/libtbb.so.12"):
                ctypes.CDLL(library)
        @numba.njit(parallel=True)
        def host(X, arrays):
            out = np.empty(len(X))
            for i in numba.prange(len(X)):
                out[i] = fastelm.predict_arrays(X[i : i + 1], arrays)[0, 0]
            return out
        model = fastelm.fit(X, X[:, 0], n_hidden=20, alpha=1)
        try:
            host(X, model.arrays)
        except ValueError as error:
            assert "No threading layer" in str(error)
            sys.exit(print("missing"))
        jobs = ThreadPoolExecutor(3).map(job, range(6))
        assert all((host(X, model.arrays) == model.predict(X)).all() for _ in range(20))
        assert len(set(jobs)) == 1
        print(numba.threading_layer())
    """
    if "missing" in (printed := run_python(PRELUDE + code, NUMBA_THREADING_LAYER=layer)):
        pytest.skip(f"Numba's {layer} layer is not installed")
    assert printed == layer + "\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_are_bounded_and_outlive_the_main_thread():
    code = """
        job(n_threads=1)
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cpus)])
        expected = job(n_threads=8)
        assert our_threads() == 0
        os.sched_setaffinity(0, cpus)
        def late():
            threading.main_thread().join()
            print(job() == expected)
        threading.Thread(target=late).start()
    """
    assert run_python(PRELUDE + code) == "True\n"


@pytest.mark.parametrize("L", [100, 2000])
def test_ctrl_c_stops_a_fit_that_would_take_days(L):
    code = f"""
        import signal, threadpoolctl
        expected, before = job(), threadpoolctl.threadpool_info()
        endless, layer = np.broadcast_to(X[0], (10**11, 5)), fastelm.HiddenLayer.random(X, {L})
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            fastelm.fit(endless, endless[:, 0], layer=layer, alpha=1)
        except KeyboardInterrupt:
            print(job() == expected, threadpoolctl.threadpool_info() == before)
    """
    assert run_python(PRELUDE + code) == "True True\n"


def test_long_work_on_our_threads_stops_once_its_result_is_not_wanted():
    layer, steps = plain_layer(1, 1), []
    rows = rows_of(np.zeros((10**6, 1)), np.zeros(10**6)).read()
    started = threading.Event()

    def work(item):
        if item == "fails":
            started.wait()
            raise KeyboardInterrupt
        for _ in layer.blocks(rows, 1):
            steps.append(started.set())

    with pytest.raises(KeyboardInterrupt):
        run_all(work, ["fails", "goes on"], 2)
    assert 0 < len(steps) < 10**6


@pytest.fixture
def install(tmp_path):
    shutil.copytree(
        ROOT / "fastelm", tmp_path / "fastelm", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


def test_nowhere_to_write(install):
    (blocked := install / "fastelm/kernels/__pycache__").touch()  # a file stops even root
    places = {name: str(blocked) for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    assert run_python(TINY, install, **places) == f"{install}/fastelm/__init__.py 2.0\n"


def test_the_cache_is_shared_and_never_stale(install):
    cache = install / "cache"

    def answer(_=None, **environment):
        return run_python(TINY, install, NUMBA_CACHE_DIR=str(cache), **environment).split()[-1]

    def entries():
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}

    assert list(ThreadPoolExecutor(2).map(answer, range(2))) == ["2.0", "2.0"]
    filled = entries()
    assert (answer(), entries()) == ("2.0", filled)
    assert (answer(NUMBA_CPU_NAME="generic"), len(entries())) == ("2.0", 2 * len(filled))
    for path in filled:
        path.write_bytes(path.read_bytes()[:99])
    assert answer() == "2.0"
    helper = install / "fastelm/kernels/vector.py"  # no kernel's own file; make it triple W
    helper.write_text(
        helper.read_text().replace("add(right, self.get())", "add(right * 3, self.get())")
    )
    assert answer() == "6.0"


def test_nothing_compiles_after_warm_up():
    code = """
        from numba.core import event
        fastelm.warm_up()
        with event.install_recorder("numba:compiler_lock") as compiles:
            for rows in X, X.astype("float32"):
                model = fastelm.fit(rows, X[:, 0], n_hidden=400, activation=["sin", "rbf"])
                model.predict(rows), model.predict(rows[:1]), model.layer.transform(rows)
                fastelm.OnlineELM(model.layer, 1).update(rows[:3], X[:3, 0]).predict(rows)
        assert compiles.buffer == []
    """
    assert run_python(PRELUDE + code) == ""


def test_a_missing_extra_is_named():
    code = """
        import sys, fastelm
        sys.modules.update(dict.fromkeys(["sklearn", "dask", "onnx"]))
        for use in "ELMRegressor", "dask", "to_onnx(None)":
            try:
                eval("fastelm." + use)
            except ImportError as error:
                print(str(error).split()[-1])
    """
    assert run_python(code).split() == ["fastelm[sklearn]", "fastelm[dask]", "fastelm[onnx]"]


def test_a_hosts_compiled_code_can_predict():
    X, Y = smooth(50, 3, 5)
    model = fastelm.fit(X, Y, alpha=1, activation=["relu", "rbf"], direct_link=True)
    host = numba.njit(lambda X, arrays: fastelm.predict_arrays(X, arrays))
    assert_array_equal(host(np.asfortranarray(X), model.arrays), model.predict(X))
    for bad, message in (X[:, :2], "columns"), (X * np.nan, "NaN"):
        with pytest.raises(ValueError, match=message):
            host(np.asfortranarray(bad), model.arrays)


def test_one_row_gives_the_bits_of_many():
    X, y = smooth(300, 7)
    model = fastelm.fit(X, y, n_hidden=100, alpha=1)
    assert_array_equal([model.predict(row[None])[0] for row in X], model.predict(X))
    with pytest.raises(ValueError, match=r"NaN .*row 0, column 0"):
        model.predict(X[:1] * np.nan)


@pytest.mark.skipif("FASTELM_HUGE" not in os.environ, reason="takes minutes and 12 GB")
@pytest.mark.parametrize("N", [17_500, 16_999])
def test_17000_neurons(N):
    X, y = smooth(N, 5)
    model = fastelm.fit(X, y, n_hidden=17_000, alpha=1.0, solver="cholesky", random_state=0)
    # At the optimum, each neuron's product with the residuals is alpha times its coefficient.
    some, residuals = np.arange(0, 17_000, 37), y - model.predict(X)
    assert_allclose(residuals @ model.layer.take(some).transform(X), model.coef[some], atol=1e-6)
