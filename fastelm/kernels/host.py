"""The CPU that Numba compiles for, and the register tile that suits it."""

import platform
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


TILE = TILES[instruction_set(platform.machine(), CPU_FEATURES)]

# Operands that are reused should fill at most half of the smallest common L2 cache.
CACHE_BYTES = 256 * 1024
LINE_BYTES = 64


def panel_width(itemsize: int) -> int:
    """Columns in one tile."""
    return TILE.vectors * TILE.vector_bytes // itemsize


def aligned_empty(shape: tuple[int, int, int], dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector load straddles two."""
    memory = np.empty(shape[0] * shape[1] * shape[2] * np.dtype(dtype).itemsize + LINE_BYTES, "u1")
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % LINE_BYTES)
