"""Drawing a layer's random numbers, and learning its scaling."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np

from ..caching import cached_property
from ..inputs import checks
from ..inputs.checks import Array, Seed, is_auto
from ..inputs.rows import Rows
from ..inputs.table import dense
from .guide import Guide, Spread
from .neurons import Activation, Group, Projection, check_activation, link, neurons
from .summary import robust_scaling, survey_rows

OVERSHOOT = 0.5  # inputs are clipped this share of their training range outside it
# The spread of a neuron's argument over the rows, where it is not 1.
_NATURAL_SCALE: dict[Activation, float] = {"sigmoid": 2.5, "tanh": 1.25}


class DrawingOptions(TypedDict, total=False):
    activation: Activation | Sequence[Activation]
    direct_link: bool
    init: Literal["auto", "uniform", "normal"]
    weight_scale: float | Literal["auto"]
    scaling: Literal["auto", "minmax", "standard"] | None
    random_state: Seed


@dataclass(frozen=True)
class Drawing:
    activation: Any = "sigmoid"
    direct_link: bool = False
    init: str = "auto"
    weight_scale: float | str = "auto"
    scaling: str | None = "auto"
    random_state: Seed = None

    def __post_init__(self) -> None:
        if not self.mixture:
            raise ValueError("activation is an empty list")
        for activation in self.mixture:
            check_activation(activation)
        checks.flag(self.direct_link, "direct_link")
        checks.choice(self.init, "init", ("auto", "uniform", "normal"))
        checks.choice(self.scaling, "scaling", ("auto", "minmax", "standard", None))
        if not is_auto(self.weight_scale):
            checks.positive(self.weight_scale, "weight_scale")

    @property
    def mixture(self) -> tuple[Activation, ...]:
        several = isinstance(self.activation, list | tuple)
        return tuple(self.activation) if several else (self.activation,)


class Survey:
    """What a layer needs to know of X, learned once for any number of layers."""

    def __init__(self, rows: Rows, drawing: Drawing, n_threads: int) -> None:
        self.drawing, self.d = drawing, rows.X.width
        self._rows, self._n_threads = rows.without_targets(), n_threads
        summary, self.sample = survey_rows(self._rows, n_threads)
        self.varies, limits = summary.varies, None
        if drawing.scaling is None:
            shift, scale = np.zeros(self.d), np.ones(self.d)
        elif drawing.scaling == "standard":
            shift, scale = summary.standard()
        elif drawing.scaling == "minmax" or drawing.init != "auto":
            shift, scale = summary.minmax()
        else:
            shift, scale = self._robust
            scale = np.where(self.varies & (scale > 0), scale, summary.minmax()[1])
            low, high = (summary.low - shift) / scale, (summary.high - shift) / scale
            limits = np.array([low - OVERSHOOT * (high - low), high + OVERSHOOT * (high - low)])
        self.shift, self.scale = shift, scale
        self._limits = limits

    @cached_property
    def _points(self) -> Array:
        return dense(self.sample.rows_in(self._rows).X)

    @cached_property
    def _robust(self) -> tuple[Array, Array]:
        return robust_scaling(self._points, self._n_threads)

    @cached_property
    def plain_guide(self) -> Guide:
        scaled = self._points - self.shift
        scaled /= self.scale
        return Guide.plain(scaled, self.varies)

    @cached_property
    def spread(self) -> Spread:
        (centre, deviation), anchors = self._robust, self.plain_guide.anchors
        return Spread(anchors, (centre - self.shift) / self.scale, deviation / self.scale)

    def for_drawing(self, drawing: Drawing) -> "Survey":
        """The same knowledge, for other activations or another weight scale."""
        if drawing.init == "auto":
            _ = self.spread  # found now, so that all twins share it
        twin = copy.copy(self)
        twin.drawing = drawing
        return twin

    @property
    def inputs(self) -> dict[str, Any]:
        """The fields of a layer that say how it sees X."""
        drawing, limits = self.drawing, self._limits
        if limits is None or drawing.direct_link or "linear" in drawing.mixture:  # they extrapolate
            limits = None
            # These neurons have no weight to set to 0, so a constant column is pinned instead.
            unweighted = drawing.direct_link or "rbf" in drawing.mixture
            if unweighted and drawing.scaling is not None and not self.varies.all():
                limits = np.where(self.varies, [[-np.inf], [np.inf]], 0.0)
        return {
            "shift": self.shift,
            "scale": self.scale,
            "limits": limits,
            "columns": self._rows.X.columns,
        }

    def _draw(
        self,
        L: int,
        activation: Activation,
        rng: np.random.Generator,
        guide: Guide | None,
        gain: float,
    ) -> Projection:
        d, drawing = self.d, self.drawing
        natural = _NATURAL_SCALE.get(activation, 1.0) if drawing.init == "auto" else 1.0
        gain *= natural if is_auto(drawing.weight_scale) else float(drawing.weight_scale)
        if activation == "rbf":
            weights, bias = (guide or self.plain_guide).draw_centres(
                L, self.plain_guide.anchors, gain, rng
            )
        elif drawing.init == "auto":
            weights, bias = (guide or self.plain_guide).draw(
                L, self.spread, gain, rng, self._n_threads
            )
        else:
            size = (L, d + 1)  # neuron by neuron, so that a wider layer begins with a narrower one
            drawn = rng.uniform(-1, 1, size) if drawing.init == "uniform" else rng.normal(size=size)
            weights, bias = np.multiply(drawn[:, :d].T, gain, order="C"), gain * drawn[:, d]
            if drawing.scaling is not None:
                weights[~self.varies] = 0  # nothing can be learned of them, so they must not matter
        return neurons(weights, bias, activation)

    def neurons(
        self, L: int, rng: np.random.Generator, guide: Guide | None = None, gain: float = 1.0
    ) -> tuple[Group, ...]:
        """Any direct links, then L neurons `gain` times as steep as `weight_scale` makes them."""
        checks.require_memory(
            48 * (self.d + 100) * L, f"a layer of {L:,} neurons", "lower n_hidden"
        )
        links, mixture = (link(np.arange(self.d)),) * self.drawing.direct_link, self.drawing.mixture
        if len(mixture) == 1:
            return (*links, self._draw(L, mixture[0], rng, guide, gain))
        runs = list(_deal(L, len(mixture)))
        counts = {kind: run[-1] + 1 for kind, run in runs}
        streams = rng.spawn(len(mixture))
        drawn = {k: self._draw(n, mixture[k], streams[k], guide, gain) for k, n in counts.items()}
        return (*links, *(drawn[kind].take(run) for kind, run in runs))


def _deal(L: int, n_kinds: int) -> Iterator[tuple[int, Array]]:
    """Kinds take turns, so every prefix is a fair mixture. Runs grow, so vectors are filled."""
    done = 0
    while L > 0:
        size = min(64, 2 ** max(0, done.bit_length() - 3))
        for kind in range(n_kinds):
            if L > 0:
                yield kind, np.arange(done, done + min(size, L))
            L -= size
        done += size
