"""The one list of workloads. Every race has the contenders "fastelm" and "NumPy"."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from . import races, stream_races, workflow_races
from .problems import REAL_WIDTHS, SHAPES

WORKLOADS: dict[str, Callable[[], races.Race]] = {
    **{
        f"{race.__name__}/{shape}/{dtype}": partial(race, shape, dtype)
        for race in (races.fit, races.predict)
        for shape in SHAPES
        for dtype in ("float64", "float32")
    },
    **{
        f"real/{name}/{dtype}": partial(races.real, name, dtype)
        for name in REAL_WIDTHS
        for dtype in ("float64", "float32")
        if "FASTELM_DATA" in os.environ
    },
    "transform/medium/float64": partial(races.transform, "medium"),
    "transform/medium/float32": partial(races.transform, "medium", "float32"),
    "unregularised/medium": partial(races.unregularised, "medium"),
    "stream/online/update": partial(stream_races.online, 100),
    "stream/online/update+predict": partial(stream_races.online, 1),
    "stream/batches/tall": partial(stream_races.batches, "tall"),
    "stream/batches/medium": partial(stream_races.batches, "medium"),
    "stream/hdf5": stream_races.hdf5,
    "stream/dask": stream_races.on_dask,
    "workflow/defaults": workflow_races.defaults,
    "workflow/search": workflow_races.search,
    "workflow/ensemble/fit": partial(workflow_races.ensemble, "fit"),
    "workflow/ensemble/predict": partial(workflow_races.ensemble, "predict"),
    "workflow/prune": workflow_races.prune,
    "layers/mixed": partial(workflow_races.richer, {"activation": ["sigmoid", "relu", "sin"]}),
    "layers/rbf": partial(workflow_races.richer, {"activation": "rbf"}),
    "layers/direct_link": partial(workflow_races.richer, {"direct_link": True}),
    "layers/own": partial(workflow_races.richer, {"activation": lambda z: z / (1 + np.abs(z))}),
    "row/core": partial(workflow_races.one_row, "core"),
    "row/estimator": partial(workflow_races.one_row, "estimator"),
}

# Short enough for a first look.
QUICK = [
    "fit/small/float64",
    "fit/tall/float64",
    "transform/medium/float32",
    "predict/tall/float64",
]
