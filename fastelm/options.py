"""The keywords of `fit`, as users give them and as they are once checked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .inputs import checks
from .inputs.checks import is_auto
from .kernels.threads import thread_count
from .layers.drawing import Drawing, DrawingOptions
from .layers.layer import HiddenLayer
from .model import require_layer
from .solvers.ladder import SOLVERS
from .validation.curve import checked_alphas

Auto = Literal["auto"]
ClassWeight = Mapping[Any, float] | Literal["balanced"] | None


class FitOptions(DrawingOptions, total=False):
    layer: HiddenLayer | None
    n_hidden: int | Auto
    alpha: Any
    solver: Literal["auto", "cholesky", "svd"]
    fit_intercept: bool
    cv: Any
    adapt: int | Auto
    alpha_per_target: bool
    keep_sums: bool | Auto
    n_threads: int | None
    progress: bool


_OWN = FitOptions.__annotations__.keys() - DrawingOptions.__annotations__


@dataclass
class Options:
    """`fit`'s options, checked before any row is read."""

    layer: HiddenLayer | None = None
    n_hidden: Any = "auto"
    alpha: Any = "auto"
    solver: str = "auto"
    fit_intercept: bool = True
    cv: Any = "auto"
    adapt: Any = "auto"
    alpha_per_target: bool = False
    keep_sums: bool | str = False
    n_threads: Any = None
    progress: bool = False
    drawing: dict[str, Any] = field(default_factory=dict)

    recipe: Drawing = field(init=False)
    alphas: list[float] | None = field(init=False)  # the candidates, or None for "auto"
    fixed_alpha: bool = field(init=False)
    rounds: int | None = field(init=False)  # of adapting, or None for as many as gain

    @classmethod
    def of(cls, **given: Any) -> Options:
        own = {name: given.pop(name) for name in list(given) if name in _OWN}
        if unknown := [name for name in given if name not in Drawing.__annotations__]:
            raise TypeError(f"unknown option {unknown[0]!r}")
        return cls(**own, drawing=given)

    def __post_init__(self) -> None:
        checks.choice(self.solver, "solver", SOLVERS)
        for name in "fit_intercept", "alpha_per_target", "progress":
            checks.flag(getattr(self, name), name)
        if isinstance(self.cv, Iterator):
            self.cv = list(self.cv)
        self.n_threads, self.recipe = thread_count(self.n_threads), Drawing(**self.drawing)
        if not is_auto(self.keep_sums):
            checks.flag(self.keep_sums, "keep_sums")
        self.alphas = checked_alphas(self.alpha)
        self.fixed_alpha = self.alphas is not None and len(self.alphas) == 1
        if self.cv is None and not self.fixed_alpha:
            raise ValueError("cv=None turns validation off, so alpha must be one number")
        given = list(self.drawing)
        if not is_auto(self.n_hidden):
            self.n_hidden = checks.count(self.n_hidden, "n_hidden")
            given.append("n_hidden")
        if self.layer is not None and require_layer(self.layer) and given:
            raise ValueError(f"a given layer is used as it is: drop {', '.join(given)}")
        classic = self.layer is not None or self.recipe.init != "auto"
        if is_auto(self.adapt):
            self.rounds = 0 if classic or self.fixed_alpha else None
        else:
            self.rounds = checks.count(self.adapt, "adapt", least=0)
            if self.rounds and classic:
                raise ValueError("adapt redraws the layer, so it cannot go with layer or init")
