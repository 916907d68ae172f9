"""Drawing a layer's random numbers, and learning its scaling."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict

import numpy as np

from ..inputs import checks
from ..inputs.checks import Array, Seed, is_auto
from ..inputs.rows import Rows
from ..inputs.sampling import Sample, sample_inputs
from ..inputs.table import Matrix, dense
from .guide import Guide, typical_rows
from .neurons import Activation, Group, Projection, check_activation
from .summary import robust_scaling, summarise_rows

_MARGIN = 0.5  # inputs are clipped this share of their training range outside it
# The spread of a neuron's argument over the rows, where it is not 1.
_NATURAL_SCALE = {"sigmoid": 2.5, "tanh": 1.25}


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


class Survey:
    """What a layer needs to know of X, learned once for any number of layers."""

    def __init__(self, rows: Rows, drawing: Drawing, n_threads: int) -> None:
        self.drawing, self.d = drawing, rows.X.width
        self._rows, self._n_threads = rows.without_targets(), n_threads
        summary = summarise_rows(self._rows, n_threads)
        self.varies, limits = summary.varies, None
        if drawing.scaling is None:
            shift, scale = np.zeros(self.d), np.ones(self.d)
        elif drawing.scaling == "standard":
            shift, scale = summary.standard()
        elif drawing.scaling == "minmax" or drawing.init != "auto":
            shift, scale = summary.minmax()
        else:
            shift, scale = robust_scaling(dense(self.sample.block.X))
            scale = np.where(self.varies & (scale > 0), scale, summary.minmax()[1])
            low, high = (summary.low - shift) / scale, (summary.high - shift) / scale
            limits = np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])
        self.shift, self.scale = shift, scale
        self.inputs = {"shift": shift, "scale": scale, "limits": limits, "columns": rows.X.columns}

    @cached_property
    def sample(self) -> Sample:
        return sample_inputs(self._rows, self._n_threads)

    def scaled(self, X: Matrix) -> Array:
        return (dense(X) - self.shift) / self.scale

    @cached_property
    def plain_guide(self) -> Guide:
        return Guide.plain(self.scaled(self.sample.block.X), self.varies)

    @cached_property
    def typical(self) -> Array:
        return typical_rows(self.plain_guide.anchors)

    def neurons(
        self, L: int, rng: np.random.Generator, guide: Guide | None = None, gain: float = 1.0
    ) -> tuple[Group, ...]:
        """L neurons, `gain` times as steep as `weight_scale` makes them."""
        d, drawing = self.d, self.drawing
        checks.require_memory(48 * (d + 100) * L, f"a layer of {L:,} neurons", "lower n_hidden")
        natural = _NATURAL_SCALE.get(drawing.activation, 1.0) if drawing.init == "auto" else 1.0
        gain *= natural if is_auto(drawing.weight_scale) else float(drawing.weight_scale)
        if drawing.init == "auto":
            weights, bias = (guide or self.plain_guide).draw(L, self.typical, gain, rng)
        else:
            size = (L, d + 1)  # neuron by neuron, so that a wider layer begins with a narrower one
            drawn = rng.uniform(-1, 1, size) if drawing.init == "uniform" else rng.normal(size=size)
            weights, bias = np.multiply(drawn[:, :d].T, gain, order="C"), gain * drawn[:, d]
            if drawing.scaling is not None:
                weights[~self.varies] = 0  # nothing can be learned of them, so they must not matter
        return (Projection.of(weights, bias, drawing.activation),)
