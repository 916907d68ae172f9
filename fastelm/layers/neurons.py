"""Groups of neurons. Each kind says how it is a projection, so one kernel computes them all."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..inputs import checks
from ..inputs.checks import Array
from ..kernels.activations import ACTIVATIONS
from ..kernels.custom import name_of, takes_arrays
from ..values import Value

Activation = str | Callable[[Any], Any]


def check_activation(activation: Any) -> Activation:
    if callable(activation):
        takes_arrays(activation)
        return activation
    return str(checks.choice(activation, "activation", ACTIVATIONS))


def describe(activation: Any) -> str:
    if isinstance(activation, list | tuple):
        return "+".join(map(describe, activation))
    return name_of(activation) if callable(activation) else str(activation)


class Projection(Value):
    """`g(x @ weights + bias)`."""

    _fields = ("weights", "bias", "activation")
    weights: Array
    bias: Array
    activation: Activation

    @property
    def size(self) -> int:
        return len(self.bias)

    def take(self, neurons: Array) -> Self:
        return self._replace(weights=self.weights[:, neurons], bias=self.bias[neurons])

    def parameters(self, d: int) -> tuple[Array, Array]:
        return self.weights, self.bias

    def terms(self, origin: Array) -> tuple[Array, Array, Array]:
        """The argument's factors of x, of 1 and of `|x - origin|²`."""
        return self.weights, self.bias, np.zeros(self.size)


class Distance(Projection):
    """`exp(-bias * |x - centre|²)`, with the centres as the columns of `weights`."""

    def terms(self, origin: Array) -> tuple[Array, Array, Array]:
        offsets = self.weights - origin[:, None]
        slopes = 2 * self.bias * offsets
        constants = (slopes * (origin[:, None] + offsets / 2)).cumsum(axis=0)[-1]
        return slopes, -constants, -self.bias


class Link(Value):
    """The chosen scaled inputs themselves."""

    _fields = ("inputs",)
    inputs: Array
    activation = "linear"

    @property
    def size(self) -> int:
        return len(self.inputs)

    def take(self, neurons: Array) -> Self:
        return self._replace(inputs=self.inputs[neurons])

    def parameters(self, d: int) -> tuple[Array, Array]:
        return (np.arange(d)[:, None] == self.inputs).astype(float), np.zeros(self.size)

    def terms(self, origin: Array) -> tuple[Array, Array, Array]:
        return *self.parameters(len(origin)), np.zeros(self.size)


Group = Projection | Link


def neurons(weights: Array, bias: Array, activation: Activation) -> Projection:
    kind = Distance if activation == "rbf" else Projection
    if kind is Distance and (bias < 0).any():
        raise ValueError("for activation='rbf', bias holds 1 / width² and must not be negative")
    return kind._from_fields(weights=weights, bias=bias, activation=activation)


def link(inputs: Array) -> Link:
    return Link._from_fields(inputs=inputs)
