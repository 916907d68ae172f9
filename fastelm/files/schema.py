"""What each kind of object is in a file. Reading trusts nothing: kernels do not check bounds."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..classifier import Classifier
from ..ensemble import Ensemble, Vote
from ..inputs import checks
from ..inputs.arrays import Names
from ..inputs.checks import Array
from ..inputs.rows import Block
from ..inputs.table import dense
from ..kernels.compiling import F64
from ..layers.layer import HiddenLayer
from ..layers.neurons import Group, Link, check_activation, describe, link, neurons
from ..model import Model, Report
from ..solvers.sums import Sums
from ..streams.accumulator import Accumulator
from ..streams.ledger import Ledger
from ..streams.online import OnlineELM
from ..streams.shape import StreamShape
from ..validation.folds import N_FOLDS
from .archive import Refusal

Saveable = HiddenLayer | Model | Classifier | Accumulator | OnlineELM
Tree = dict[str, Any]

_MODELS: dict[str, type[Model]] = {"model": Model, "ensemble": Ensemble, "vote": Vote}


def _group_tree(group: Group) -> Tree:
    if isinstance(group, Link):
        return {"inputs": group.inputs}
    key = "function" if callable(group.activation) else "activation"
    return {key: describe(group.activation), "weights": group.weights, "bias": group.bias}


def _sums_tree(sums: Sums) -> Tree:
    saved = {k: v for k, v in vars(sums).items() if k not in ("dtype", "coarseness")}
    return saved | {"hh": np.triu(sums.hh)}


def _rows_tree(block: Block) -> Tree:
    return {"X": dense(block.X), "Y": block.Y, "weights": block.weights}


def to_tree(obj: Any) -> Tree:
    if isinstance(obj, HiddenLayer):
        own = {group.activation for group in obj.groups if callable(group.activation)}
        if len({describe(function) for function in own}) < len(own):
            raise ValueError("two of this layer's own activations have one name: rename one")
        return obj.__getstate__() | {"type": "layer", "groups": list(map(_group_tree, obj.groups))}
    if isinstance(obj, Model):
        report = dataclasses.asdict(obj.report) if obj.report else None
        return obj.__getstate__() | {
            "type": next(name for name, kind in reversed(_MODELS.items()) if isinstance(obj, kind)),
            "layer": to_tree(obj.layer),
            "target_deviations": report and report.pop("target_deviations"),
            "report": report,
            "kept": obj.kept and list(map(_sums_tree, obj.kept)),
        }
    if isinstance(obj, Classifier):
        classes = obj.classes.tolist() if obj.classes.dtype.kind in "OT" else obj.classes
        if isinstance(classes, list) and all(isinstance(label, bytes) for label in classes):
            classes = np.array(classes)  # as HDF5's text is read; JSON has no bytes
        if isinstance(classes, list) and not all(np.isscalar(label) for label in classes):
            raise TypeError("only labels that are text, numbers or NumPy dates can be saved")
        return obj.__getstate__() | {
            "type": "classifier",
            "model": to_tree(obj.model),
            "classes": classes,
        }
    if isinstance(obj, Accumulator):
        shape, ledger = obj.settle()
        return {
            "type": "accumulator",
            "layer": to_tree(obj.layer),
            "shape": shape._asdict(),
            "weight": ledger.weight,
            "parts": list(map(_sums_tree, ledger.parts)),
            "held": list(map(_rows_tree, ledger.held)),
            "waiting": list(map(_rows_tree, ledger.waiting)),
        }
    if isinstance(obj, OnlineELM):
        state = obj.__getstate__()
        return state | {
            "type": "online",
            "layer": to_tree(obj.layer),
            "shape": state["shape"]._asdict(),
        }
    raise TypeError(
        f"cannot save a {type(obj).__name__}: save takes a layer, model, classifier, ensemble, "
        "Accumulator or OnlineELM (estimators persist by pickle or joblib)"
    )


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise Refusal(f"its contents are inconsistent: {problem}")


def _floats(tree: Tree, name: str, *shape: int | None, finite: bool = True) -> Array:
    """The float64 array of this name. None in `shape` is any length above 0."""
    array = tree[name]
    fits = isinstance(array, np.ndarray) and array.dtype == float and array.ndim == len(shape)
    fits = fits and all(
        n > 0 and want in (None, n) for n, want in zip(array.shape, shape, strict=True)
    )
    _require(fits, f"{name} is not a float64 array of shape {shape}")
    _require(
        np.isfinite(array).all() if finite else not np.isnan(array).any(), f"{name} is not finite"
    )
    return array


def _names(names: Any, count: int | None) -> Names:
    if names is None:
        return None
    _require(len(names) == count and all(isinstance(name, str) for name in names), "column names")
    return tuple(names)


def _parts(trees: list[Tree], L: int, m: int) -> tuple[Sums, ...]:
    _require(len(trees) in (0, N_FOLDS), "the number of folds")
    shapes = {"mean_h": [L], "mean_y": [m], "hh": [L, L], "hy": [L, m], "yy": [m]}
    shapes |= {"magnitude_h": [L], "magnitude_y": [m]}
    return tuple(
        Sums(
            int(tree["n_rows"]),
            _number(tree["weight"]),
            dtype=F64,
            coarseness=0.0,
            **{name: _floats(tree, name, *shape) for name, shape in shapes.items()},
        )
        for tree in trees
    )


def _number(value: Any) -> float:
    _require(isinstance(value, int | float) and np.isfinite(value), f"{value!r} is not a number")
    return float(value)


def _blocks(trees: list[Tree], d: int, m: int) -> tuple[Block, ...]:
    return tuple(
        Block(
            _floats(tree, "X", n, d),
            _floats(tree, "Y", n, m),
            _floats(tree, "weights", n),
            np.arange(n),
        )
        for tree in trees
        if (n := len(tree["weights"]))
    )


class Reader:
    def __init__(self, functions: Mapping[str, Callable[[Any], Any]]) -> None:
        self.functions = functions

    def build(self, tree: Tree) -> Saveable:
        builders: dict[str, Callable[[Tree], Saveable]] = {
            "layer": self._layer,
            "classifier": self._classifier,
            "accumulator": self._accumulator,
            "online": self._online,
            **dict.fromkeys(_MODELS, self._model),
        }
        return builders[tree["type"]](tree)

    def _group(self, tree: Tree, d: int) -> Group:
        if "inputs" in tree:
            inputs = tree["inputs"]
            usable = inputs.dtype.kind == "i" and inputs.ndim == 1 and inputs.size
            _require(usable and inputs.min() >= 0 and inputs.max() < d, "a direct link's inputs")
            return link(inputs)
        if "function" in tree and (name := tree["function"]) not in self.functions:
            raise Refusal(f"it uses your own activation: pass activations={{{name!r}: function}}")
        activation = self.functions[tree["function"]] if "function" in tree else tree["activation"]
        bias = _floats(tree, "bias", None)
        return neurons(_floats(tree, "weights", d, len(bias)), bias, check_activation(activation))

    def _layer(self, tree: Tree) -> HiddenLayer:
        d = len(shift := _floats(tree, "shift", None))
        _require(tree["groups"], "the layer has no neurons")
        limits = None if tree["limits"] is None else _floats(tree, "limits", 2, d, finite=False)
        _require(limits is None or (limits[0] <= limits[1]).all(), "limits")
        return HiddenLayer.identity(d, shift, _floats(tree, "scale", d))._replace(
            groups=tuple(self._group(group, d) for group in tree["groups"]),
            limits=limits,
            columns=_names(tree["columns"], d),
        )

    def _model(self, tree: Tree) -> Model:
        model = Model(self._layer(tree["layer"]), tree["coef"], tree["intercept"])
        (L, *tail), m, alpha = model.coef.shape, model.n_targets, tree["alpha"]
        report = tree["report"] and {
            k: tuple(v) if type(v) is list else v for k, v in tree["report"].items()
        }
        deviations = tuple(map(_number, tree.get("target_deviations") or ()))
        _require(len(deviations) in (0, m), "target_deviations")
        fields = {
            "alpha": _floats(tree, "alpha", m) if np.ndim(alpha) else alpha and _number(alpha),
            "report": report and Report(**report, target_deviations=deviations),
            "columns": _names(tree["columns"], model.layer.n_inputs),
            "target_names": _names(tree["target_names"], m),
            "residuals": None if tree["residuals"] is None else _floats(tree, "residuals", None, m),
            "kept": _parts(tree["kept"] or [], L, m) or None,
        }
        if tree["type"] != "model":
            sizes = tuple(checks.count(size, "sizes") for size in tree["sizes"])
            _require(sum(sizes) == L, "the members' sizes")
            fields |= {"sizes": sizes, "intercepts": _floats(tree, "intercepts", len(sizes), *tail)}
            fields["oob_score"] = tree["oob_score"] and _number(tree["oob_score"])
        return _MODELS[tree["type"]]._from_fields(**model.__getstate__() | fields)

    def _classifier(self, tree: Tree) -> Classifier:
        classes = tree["classes"]
        classes = np.array(classes, object) if isinstance(classes, list) else classes
        return Classifier(self._model(tree["model"]), classes, tree["calibration"], tree["kind"])

    def _stream(self, tree: Tree) -> tuple[HiddenLayer, StreamShape, int]:
        layer, shape = self._layer(tree["layer"]), StreamShape(**tree["shape"])
        m = 0 if shape.n_targets is None else checks.count(shape.n_targets, "n_targets")
        _require(m <= 1 or not checks.flag(shape.flat, "flat"), "the targets' shape")
        names = {
            "columns": _names(shape.columns, layer.n_inputs),
            "target_names": _names(shape.target_names, m),
        }
        return layer, shape._replace(**names), m  # type: ignore[arg-type]

    def _accumulator(self, tree: Tree) -> Accumulator:
        layer, shape, m = self._stream(tree)
        parts = _parts(tree["parts"], layer.n_hidden, m)
        held, waiting = (_blocks(tree[name], layer.n_inputs, m) for name in ("held", "waiting"))
        weight, n_waiting = _number(tree["weight"]), sum(block.size for block in waiting)
        _require(weight == 0 or parts or held or waiting, "it has a weight but no rows")
        return Accumulator.restored(shape, Ledger(layer, parts, held, waiting, n_waiting, weight))

    def _online(self, tree: Tree) -> OnlineELM:
        layer, shape, m = self._stream(tree)
        _require((tree["factor"] is None) == (m == 0), "the factor and the targets")
        L = layer.n_hidden
        checked = {
            "layer": layer,
            "shape": shape,
            "n_rows": checks.count(tree["n_rows"], "n_rows", least=0),
            "penalty": _floats(tree, "penalty", L),
            "factor": np.triu(_floats(tree, "factor", 1 + L, 1 + L + m)) if m else None,
        }
        online = OnlineELM.__new__(OnlineELM)
        online.__setstate__(tree | checked)
        return online
