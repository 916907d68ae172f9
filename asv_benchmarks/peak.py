"""Each kernel's share of one core's peak. Run `python -m asv_benchmarks.peak`.

The peak is measured, by a loop of independent multiply-adds that touches no memory. Kernels are
credited with their useful products only: not with padding, scaling, activating or packing.
"""

from functools import partial
from typing import Any

import numba
import numpy as np

from fastelm.kernels.compiling import F32, F64, I16
from fastelm.kernels.gram import Gram, float_type
from fastelm.kernels.host import TILE
from fastelm.kernels.rounding import PAIRS
from fastelm.kernels.vector import Builder, Pointer, Register, emitted, loop

from .problems import problem
from .timing import side_by_side

_SUMS, _TURNS = 12, 10**6


@emitted
def _spin(builder: Builder, values: Pointer, turns: Any) -> None:
    sums, factor = [Register(values) for _ in range(_SUMS)], values.load()
    for j, register in enumerate(sums):
        register.set((values + j).load())
    with loop(builder, turns):
        for register in sums:
            register.add_product(register.get(), factor)
    for j, register in enumerate(sums):
        (values + j * values.lanes).store(register.get())


@numba.njit
def spin(values: np.ndarray) -> None:
    _spin((values, 0), _TURNS)


def work(dtype: np.dtype) -> dict[str, tuple[Any, float]]:
    """Calls, each with its count of operations."""
    floats, zeros = float_type(dtype), np.zeros(256, PAIRS if dtype == I16 else dtype)
    calls = {
        "peak": (partial(spin, zeros), 2 * _SUMS * _TURNS * TILE.vector_bytes / dtype.itemsize)
    }
    for d, L in (8, 256), (54, 1024), (784, 2048):
        X, y, layer, *_ = problem(f"4096x{d}x{L}")
        H, centre, roots = layer.hidden(X, floats), np.zeros(L, floats), np.ones(len(X), floats)
        add = partial(
            Gram(L, 1, dtype).add, lambda span, _, H=H: H[span], centre, y[:, None], roots, 0, 1
        )
        calls[f"Gram, L={L}"] = add, H.size * L
        if dtype != I16:
            calls[f"projection, d={d}"] = partial(layer.hidden, X, dtype, H), 2 * H.size * d
    return calls


if __name__ == "__main__":
    for dtype in F64, F32, I16:
        calls = work(dtype)
        times = side_by_side({name: call for name, (call, _) in calls.items()}, rounds=4)
        rates = {name: count / times[name] / 1e9 for name, (_, count) in calls.items()}
        for name, rate in rates.items():
            print(f"{dtype!s:<8}{name:<20}{rate:5.0f} GOP/s {rate / rates['peak']:5.0%}")
