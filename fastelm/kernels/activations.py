"""The activations, each one function of a `Vector`, and the loop that applies them.

All are within 8 eps of the exact value: absolute below 1, relative above.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from .compiling import Kernel, c_loop
from .vector import Builder, Pointer, Vector, emitted, loop

ACTIVATIONS: dict[str, Callable[[Vector], Vector]] = {}
BOUNDED: set[str] = set()

_MANTISSA_BITS = {32: 23, 64: 52}
_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
_SIN_VECTOR_LIMIT = 1e4  # keeps multiples of pi within the 12 bits that `_reduce` leaves free
_INTERLEAVE = 4  # registers in flight; one alone would wait on its own long dependency chain


def activation(function: Callable[[Vector], Vector]) -> Callable[[Vector], Vector]:
    ACTIVATIONS[function.__name__] = function
    return function


def bounded_activation(function: Callable[[Vector], Vector]) -> Callable[[Vector], Vector]:
    """One that stays within ±1, so that streams need not guard it against wild inputs."""
    BOUNDED.add(function.__name__)
    return activation(function)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's rule, constant term first."""
    result = x.fma(coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        result = result.fma(x, coefficient)
    return result


def _reduce(z: Vector, period: Fraction, pieces: int) -> tuple[Vector, Vector]:
    """Split z into `k * period + r`. Returns r, and a float whose lowest bits are the integer k.

    All but the last piece of the period are short enough that k times them is exact, with or
    without fused multiply-add.
    """
    mantissa = _MANTISSA_BITS[z.bits]
    rounder = 1.5 * 2.0**mantissa
    low_bits = z.fma(float(1 / period), rounder)
    k = low_bits - rounder
    for _ in range(pieces - 1):
        unit = Fraction(2) ** (math.frexp(period)[1] - (mantissa - 11))
        piece = round(period / unit) * unit
        z, period = k.fma(float(-piece), z), period - piece
    return k.fma(float(-period), z), low_bits


def _exp_fraction(z: Vector, pieces: int = 1) -> tuple[Vector, Vector]:
    """exp(z) as numerator and denominator, for |z| <= 80.

    A Padé approximant takes half the terms of a polynomial, and sigmoid and tanh divide anyway.
    One piece of ln 2 costs |z| eps / 2 of relative error, which an absolute bound does not feel.
    """
    r, k = _reduce(z, _LN2, pieces)
    order = 6 if z.bits == 64 else 3
    terms = [math.comb(order, i) / math.perm(2 * order, i) for i in range(order + 1)]
    square = r * r
    even, odd = _polynomial(square, terms[::2]), _polynomial(square, terms[1::2]) * r
    return (even + odd).plus_bits(k, _MANTISSA_BITS[z.bits]), even - odd


@activation
def linear(z: Vector) -> Vector:
    return z


@bounded_activation
def sigmoid(z: Vector) -> Vector:
    above, below = _exp_fraction(z.at_least(-50).at_most(50))
    return above / (above + below)


@bounded_activation
def tanh(z: Vector) -> Vector:
    above, below = _exp_fraction((z + z).at_least(-50).at_most(50))
    return (above - below) / (above + below)


@activation
def relu(z: Vector) -> Vector:
    return z.at_least(0)


@bounded_activation
def hardlim(z: Vector) -> Vector:
    return z.where(z.compare(">=", 0), 1, 0)


@bounded_activation
def tribas(z: Vector) -> Vector:
    return (1 - abs(z)).at_least(0)


@bounded_activation
def radbas(z: Vector) -> Vector:
    return rbf(0 - z * z)


@bounded_activation
def sin(z: Vector) -> Vector:
    r, k = _reduce(z, _PI, pieces=2 if z.bits == 64 else 3)
    n_terms = 10 if z.bits == 64 else 6
    taylor = [(-1) ** i / math.factorial(2 * i + 1) for i in range(1, n_terms + 1)]
    square = r * r
    near = (r * square).fma(_polynomial(square, taylor), r).plus_bits(k, z.bits - 1)
    return near.patched(abs(z).compare(">", _SIN_VECTOR_LIMIT), lambda: z.call("sin"))


@bounded_activation
def rbf(z: Vector) -> Vector:
    """Of minus a squared distance, which rounding can leave just above 0."""
    above, below = _exp_fraction(z.at_least(-80).at_most(0))
    return z.where(z.compare(">", -80), above / below, 0)


OVERREAD = 16 * _INTERLEAVE


def _loop(function: Callable[[Vector], Vector]) -> Kernel:
    """`out[:count] = g(z[:count])`. It may read, but ignores, `OVERREAD` more elements of z."""

    def emit(builder: Builder, z: Pointer, out: Pointer, count: Any) -> None:
        lanes = z.lanes * _INTERLEAVE
        with loop(builder, count, lanes) as i:
            (out + i).store_first(function((z + i).load(lanes)), builder.sub(count, i))

    return c_loop(function.__name__, emitted(emit))


# Kernels call these by address, once for a row of a strip, so only those in use get compiled.
LOOPS = {name: _loop(function) for name, function in ACTIVATIONS.items()}
