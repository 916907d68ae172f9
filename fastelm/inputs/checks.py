"""Checks on options and sizes. Each error names the argument and the cause."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Seed = int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None

_ALWAYS_FITS = 2**28


def is_auto(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value == "auto"


def choice(value: Any, name: str, options: Collection[str | None]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(map(repr, options))}")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _require_kind(value: Any, name: str, kind: type, words: str) -> None:
    if isinstance(value, bool) or not isinstance(value, kind):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} must be {words}, not {value!r}")


def count(value: Any, name: str, least: int = 1) -> int:
    _require_kind(value, name, numbers.Integral, "an integer")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def non_negative(value: Any, name: str) -> float:
    _require_kind(value, name, numbers.Real, "a number")
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def positive(value: Any, name: str, most: float = math.inf) -> float:
    if not 0 < non_negative(value, name) <= most:
        bound = "" if most == math.inf else f" and at most {most:g}"
        raise ValueError(f"{name} must be above 0{bound}, not {value}")
    return float(value)


def generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_state must be None, an integer from 0 or a Generator, not {random_state!r}"
        ) from None


def require_memory(n_bytes: float, purpose: str, advice: str) -> None:
    """Refuse now what the system would kill the process for later."""
    if n_bytes > _ALWAYS_FITS:
        import psutil

        available = psutil.virtual_memory().available
        if n_bytes > available:
            raise MemoryError(
                f"{purpose} needs about {n_bytes / 1e9:,.1f} GB of memory, "
                f"and {available / 1e9:,.1f} GB is available: {advice}"
            )
