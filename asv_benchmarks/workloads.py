"""The one list of workloads. Every race has the contenders "fastelm" and "NumPy"."""

from collections.abc import Callable
from functools import partial

from . import races
from .problems import SHAPES

WORKLOADS: dict[str, Callable[[], races.Race]] = {
    **{
        f"{race.__name__}/{shape}/{dtype}": partial(race, shape, dtype)
        for race in (races.fit, races.predict)
        for shape in SHAPES
        for dtype in ("float64", "float32")
    },
    "transform/medium/float64": partial(races.transform, "medium"),
    "transform/medium/float32": partial(races.transform, "medium", "float32"),
    "unregularised/medium": partial(races.unregularised, "medium"),
}

# Short enough for a first look, and for comparing two commits.
QUICK = [
    "fit/small/float64",
    "fit/tall/float64",
    "transform/medium/float32",
    "predict/tall/float64",
]
