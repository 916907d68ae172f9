"""Rounding sizes up to whole tiles and blocks, in Python and in compiled code."""

from .compiling import jitable


@jitable
def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


@jitable
def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
