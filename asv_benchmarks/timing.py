"""Timing contenders side by side on a noisy machine."""

import time
from collections.abc import Callable
from typing import Any

_SETTLE = 0.15  # idle BLAS threads spin for 0.1 s and would slow the next contender
_BURST = 0.1


def burst(call: Callable[[], Any]) -> float:
    """The fastest of as many calls as fit in a short burst, in seconds."""
    time.sleep(_SETTLE)
    best, end = float("inf"), time.perf_counter() + _BURST
    while (started := time.perf_counter()) < end or best == float("inf"):
        call()
        best = min(best, time.perf_counter() - started)
    return best


def side_by_side(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each contender's best time. They take turns, so that a slow spell hits them all."""
    times = [{name: burst(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in times) for name in calls}
