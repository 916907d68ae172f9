"""Drawing a layer's random numbers, and learning its scaling."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from ..inputs import checks
from ..inputs.checks import Array, Seed, is_auto
from ..inputs.rows import Rows
from .neurons import Activation, Group, Projection, check_activation
from .summary import summarise_rows


class DrawingOptions(TypedDict, total=False):
    activation: Activation
    init: Literal["auto", "uniform", "normal"]
    weight_scale: float | Literal["auto"]
    scaling: Literal["auto", "minmax", "standard"] | None
    random_state: Seed


@dataclass(frozen=True)
class Drawing:
    activation: Activation = "sigmoid"
    init: str = "auto"
    weight_scale: float | str = "auto"
    scaling: str | None = "auto"
    random_state: Seed = None

    def __post_init__(self) -> None:
        check_activation(self.activation)
        checks.choice(self.init, "init", ("auto", "uniform", "normal"))
        checks.choice(self.scaling, "scaling", ("auto", "minmax", "standard", None))
        if not is_auto(self.weight_scale):
            checks.positive(self.weight_scale, "weight_scale")

    def draw(self, rows: Rows, L: int, n_threads: int) -> tuple[tuple[Group, ...], Array, Array]:
        d, rng = rows.X.width, checks.generator(self.random_state)
        checks.require_memory(32 * (d + 1) * L, f"a layer of n_hidden={L}", "lower n_hidden")
        # Neuron by neuron, so that a wider layer begins with a narrower one.
        size = (L, d + 1)
        drawn = rng.uniform(-1, 1, size) if self.init == "uniform" else rng.standard_normal(size)
        if not is_auto(self.weight_scale):
            drawn *= float(self.weight_scale)
        weights, bias = drawn[:, :d].T.copy(), drawn[:, d].copy()
        summary = summarise_rows(rows, n_threads)
        if self.init == "auto":
            weights /= np.sqrt(max(1, summary.varies.sum()))
        if self.scaling is None:
            shift, scale = np.zeros(d), np.ones(d)
        else:
            standard = self.scaling == "standard" or self.scaling == self.init == "auto"
            shift, scale = summary.standard() if standard else summary.minmax()
            weights[~summary.varies] = 0  # nothing can be learned of them, so they must not matter
        return (Projection.of(weights, bias, self.activation),), shift, scale
