"""Groups of neurons. Each kind says how it is a projection, so one kernel computes them all."""

from typing import Any, Self

import numpy as np

from ..inputs import checks
from ..inputs.checks import Array
from ..kernels.activations import ACTIVATIONS
from ..values import Value

Activation = str
BOUNDED = frozenset(ACTIVATIONS) - {"linear", "relu"}


def check_activation(activation: Any) -> Activation:
    return str(checks.choice(activation, "activation", ACTIVATIONS))


class Projection(Value):
    """`g(x @ weights + bias)`."""

    _fields = ("weights", "bias", "activation")
    weights: Array
    bias: Array
    activation: Activation

    @classmethod
    def of(cls, weights: Array, bias: Array, activation: Activation) -> Self:
        return cls._from_fields(weights=weights, bias=bias, activation=activation)

    @property
    def size(self) -> int:
        return len(self.bias)

    def as_projection(self, d: int) -> tuple[Array, Array]:
        return self.weights, self.bias


class Link(Value):
    """The chosen scaled inputs themselves."""

    _fields = ("inputs",)
    inputs: Array
    activation = "linear"

    @classmethod
    def of(cls, inputs: Array) -> Self:
        return cls._from_fields(inputs=inputs)

    @property
    def size(self) -> int:
        return len(self.inputs)

    def as_projection(self, d: int) -> tuple[Array, Array]:
        return (np.arange(d)[:, None] == self.inputs).astype(float), np.zeros(self.size)


Group = Projection | Link
