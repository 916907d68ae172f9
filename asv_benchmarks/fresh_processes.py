"""What only a new process can show: import time, compile pauses and peak memory.

asv tracks these; `python -m asv_benchmarks.fresh_processes` prints them.
"""

import os
import subprocess
import sys
import tempfile

_IMPORT = """
import time, numpy, numba, scipy.linalg
started = time.perf_counter()
import fastelm
print(time.perf_counter() - started)
"""
_FIRST_FIT = """
import time, numpy, fastelm
X = numpy.random.default_rng(0).normal(size=({rows}, 10))
started = time.perf_counter()
fastelm.fit(X, X[:, 0] * X[:, 1], {options}).predict(X)
print(time.perf_counter() - started)
"""
_MEMORY = """
import resource, numpy, fastelm
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
"""
_IN_MEMORY = """
X = numpy.random.default_rng(0).normal(size=(5_000_000, 8))
before = peak()
predicted = fastelm.fit(X, X[:, 0], n_hidden=256, alpha=100.0).predict(X)
print(peak() - before - predicted.nbytes / 1e6)
"""
_ON_DISK = """
import h5py
with h5py.File({folder!r} + "/rows.h5", "w") as file:
    X, y = (file.create_dataset(name, ({rows}, d), float) for name, d in [("X", 50), ("y", 1)])
    for start in range(0, len(X), 20_000):
        X[start : start + 20_000] = block = numpy.random.default_rng(start).random((20_000, 50))
        y[start : start + 20_000] = block[:, :1]
    fastelm.fit(X, y, n_hidden=256, alpha=100.0, keep_sums=True)
print(peak())
"""


def _figure(code: str, **environment: str) -> float:
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    )


def track_import_seconds() -> float:
    return min(_figure(_IMPORT) for _ in range(3))


def track_first_fit_seconds(fit: str, cache: str) -> float:
    options = "" if fit == "defaults" else "n_hidden=200, alpha=1.0"
    code = _FIRST_FIT.format(rows=500 if fit == "defaults" else 2000, options=options)
    with tempfile.TemporaryDirectory() as folder:
        times = [_figure(code, NUMBA_CACHE_DIR=folder) for _ in range(1 if cache == "cold" else 3)]
    return min(times)


track_first_fit_seconds.params = (["given", "defaults"], ["cold", "filled"])


def track_working_megabytes() -> float:
    return _figure(_MEMORY + _IN_MEMORY)


def track_process_megabytes_for_a_file(gigabytes: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return _figure(_MEMORY + _ON_DISK.format(folder=folder, rows=int(gigabytes * 2.5e6)))


track_process_megabytes_for_a_file.params = ([0.4, 4],)
track_process_megabytes_for_a_file.timeout = 600

if __name__ == "__main__":
    import itertools

    for name, track in list(globals().items()):
        if name.startswith("track_"):
            for arguments in itertools.product(*getattr(track, "params", ())):
                print(
                    name.removeprefix("track_"), *arguments, f"{track(*arguments):.3g}", flush=True
                )
