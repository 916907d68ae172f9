"""The benchmark that decides whether a commit is slower than another.

A shared machine's speed drifts by more than the slowdowns worth catching. So each call is timed in
turn with a fixed product on as many threads, and the figure is the median ratio of the two.
"""

import os
import statistics
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from . import races, workflow_races

_RACES = {
    "fit, narrow": partial(races.fit, "60000x8x256"),
    "fit, broad": partial(races.fit, "12000x54x1024", "float32"),
    "fit, defaults": partial(workflow_races.defaults, "200x4x256"),
    "transform": partial(races.transform, "3000x300x1024"),
    "predict": partial(races.predict, "30000x54x1024"),
}
_SECONDS = 3


def track_slowness(workload: str) -> float:
    call, n_threads = _RACES[workload]().calls["fastelm"], os.cpu_count() or 1
    squares = [np.ones((160, 160))] * 40
    with ThreadPoolExecutor(n_threads) as pool, threadpool_limits(1):

        def yardstick() -> None:
            list(pool.map(lambda _: [(A @ A.copy()).item(0) for A in squares], range(n_threads)))

        call()  # compiles
        ratios, end = [], time.perf_counter() + _SECONDS
        while time.perf_counter() < end:
            ratios.append(timeit.timeit(call, number=1) / timeit.timeit(yardstick, number=1))
    return statistics.median(ratios)


track_slowness.params = (list(_RACES),)
track_slowness.param_names = ("workload",)
track_slowness.unit = "time over a fixed product's"
track_slowness.timeout = 300
