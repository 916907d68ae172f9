"""The CPU that Numba compiles for, and the register tile that suits it."""

import math
import platform
from functools import partial
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
from numba.core import codegen, config
from numpy.typing import DTypeLike, NDArray


class Tile(NamedTuple):
    """`rows * vectors` accumulators, `vectors` loads and one broadcast fit in the registers.

    `rows` divides the panel width, so the Gram kernel reads both operands from one packing.
    """

    vector_bytes: int
    rows: int
    vectors: int


TILES = {
    "avx512": Tile(64, 8, 3),
    "avx": Tile(32, 4, 3),
    "neon": Tile(16, 4, 6),
    "sse": Tile(16, 4, 2),
}

_settings = vars(config)
CPU_NAME: str = _settings["CPU_NAME"] or llvmlite.binding.get_host_cpu_name()
CPU_FEATURES: str = (
    codegen.get_host_cpu_features()
    if _settings["CPU_FEATURES"] is None
    else _settings["CPU_FEATURES"]
)


def instruction_set(machine: str, features: str) -> str:
    if machine.lower() in ("arm64", "aarch64"):
        return "neon"
    present = features.split(",")
    return "avx512" if "+avx512f" in present else "avx" if "+avx" in present else "sse"


def integer_gain(features: str) -> float:
    """How much faster 16-bit integers are multiplied and summed than float32."""
    present = features.split(",")
    if "+avx512f" in present:
        return 2.0 if "+avx512vnni" in present else 1.0
    return 2.0 if "+avxvnni" in present else 1.6 if "+avx2" in present else 1.0


TILE = TILES[instruction_set(platform.machine(), CPU_FEATURES)]
INTEGER_GAIN = integer_gain(CPU_FEATURES)

# Operands that are reused should fill at most half of the smallest common L2 cache.
CACHE_BYTES = 256 * 1024
LINE_BYTES = 64


def panel_width(itemsize: int) -> int:
    """Columns in one tile."""
    return TILE.vectors * TILE.vector_bytes // itemsize


def slice_width(itemsize: int) -> int:
    """A tile at an edge computes only the slices that it needs: a third of a panel, or a half."""
    return math.ceil(TILE.vectors / 3) * TILE.vector_bytes // itemsize


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector load straddles two."""
    memory = allocate(math.prod(shape) * np.dtype(dtype).itemsize + LINE_BYTES, "u1")
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % LINE_BYTES)


aligned_empty, aligned_zeros = partial(_aligned, np.empty), partial(_aligned, np.zeros)
