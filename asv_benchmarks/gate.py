"""The benchmark that decides whether a commit is slower than another.

A shared machine's speed drifts by more than the slowdowns worth catching. So each call is timed on
one thread, in turn with a fixed product, and the figure is the median ratio of the two.
"""

import os
import statistics
import time
import timeit
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from . import races

_RACES = {
    "fit, narrow": partial(races.fit, "60000x8x256"),
    "fit, broad": partial(races.fit, "12000x54x1024", "float32"),
    "transform": partial(races.transform, "3000x300x1024"),
    "predict": partial(races.predict, "30000x54x1024"),
}
_SECONDS = 3


def track_slowness(workload: str) -> float:
    os.environ["NUMBA_NUM_THREADS"] = "1"  # asv gives each benchmark a process of its own
    call, square = _RACES[workload]().calls["fastelm"], np.ones((160, 160))
    call()  # compiles
    yardstick = timeit.Timer(lambda: square @ square.copy())
    ratios, end = [], time.perf_counter() + _SECONDS
    with threadpool_limits(1):
        while time.perf_counter() < end:
            ratios.append(timeit.timeit(call, number=1) / yardstick.timeit(40))
    return statistics.median(ratios)


track_slowness.params = (list(_RACES),)
track_slowness.param_names = ("workload",)
track_slowness.unit = "time over a fixed product's"
track_slowness.timeout = 300
