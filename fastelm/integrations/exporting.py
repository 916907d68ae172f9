"""Models as ONNX graphs."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..calibration import SCORE_FLOOR
from ..classifier import Classifier
from ..ensemble import Vote
from ..inputs.checks import Array
from ..kernels.compiling import F32, F64
from ..layers.layer import HiddenLayer
from ..layers.neurons import describe
from ..layers.packed import origin_of, term_matrix
from ..model import Model
from . import needs_extra

with needs_extra("onnx"):
    from onnx import ModelProto, helper, numpy_helper

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    """`graph("Add", a, b)` adds a node and gives its output's name. Numbers become constants."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self.dtype: np.dtype[Any] = F64

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, list(map(self._name, inputs)), [name], **attributes)
        )
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def output(self, name: str, value: str, dtype: DTypeLike, tail: tuple[int, ...]) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["N", *tail]))


_ACTIVATIONS: dict[str, Callable[[_Graph, str], str]] = {
    "linear": lambda g, z: z,
    "sigmoid": lambda g, z: g("Sigmoid", z),  # the clip at 50 moves it by less than 2e-22
    "tanh": lambda g, z: g("Tanh", z),
    "relu": lambda g, z: g("Relu", z),
    "sin": lambda g, z: g("Sin", z),
    "hardlim": lambda g, z: g.cast(g("GreaterOrEqual", z, 0.0), g.dtype),
    "tribas": lambda g, z: g("Relu", g("Sub", 1.0, g("Abs", z))),
    "radbas": lambda g, z: g("Exp", g("Neg", g("Mul", z, z))),
    "rbf": lambda g, z: g("Exp", g("Min", z, 0.0)),
}


def _hidden(graph: _Graph, layer: HiddenLayer, dtype: np.dtype[Any]) -> tuple[str, Array]:
    """H, with neurons of one activation together, and the layer's neuron for each column."""
    x = graph("Div", graph("Sub", graph.cast("X", F64), layer.shift), layer.scale)
    if layer.limits is not None:
        x = graph("Min", graph("Max", x, layer.limits[0]), layer.limits[1])
    graph.dtype, x, d = dtype, graph.cast(x, dtype), layer.n_inputs
    if layer.is_identity:
        return x, np.arange(d)
    for group in layer.groups:
        if callable(group.activation):
            raise ValueError(f"your own activation, {describe(group.activation)}, has no ONNX form")
    matrix = term_matrix(layer.groups, d)
    terms = np.delete(matrix, d, axis=0)
    if (origin := origin_of(layer.groups)) is not None:
        x = graph("Concat", x, graph("ReduceSumSquare", graph("Sub", x, origin), axes=[1]), axis=1)
    names = np.repeat(
        [str(group.activation) for group in layer.groups], [g.size for g in layer.groups]
    )
    columns = {str(name): np.flatnonzero(names == name) for name in np.unique(names)}
    parts = [
        _ACTIVATIONS[name](graph, graph("Gemm", x, terms[:, own], matrix[d, own]))
        for name, own in columns.items()
    ]
    H = parts[0] if len(parts) == 1 else graph("Concat", *parts, axis=1)
    return H, np.concatenate(list(columns.values()))


def _classify(graph: _Graph, classifier: Classifier, scores: str, dtype: np.dtype[Any]) -> None:
    (linear, logarithmic), classes = classifier.calibration, classifier.classes

    def logits(scores: str) -> str:
        logarithm = graph("Log", graph("Max", scores, SCORE_FLOOR))
        return graph("Add", graph("Mul", scores, linear), graph("Mul", logarithm, logarithmic))

    if classifier.kind == "multi-label":
        P = graph("Sigmoid", graph("Sub", logits(scores), logits(graph("Sub", 1.0, scores))))
        graph.output(
            "label", graph.cast(graph("Greater", scores, 0.5), np.int64), np.int64, classes.shape
        )
    else:
        P = graph("Softmax", logits(scores), axis=1)
        if classes.dtype.kind == "O" and not any(isinstance(c, str | bytes) for c in classes):
            classes = np.array(classes.tolist())
        if classifier.kind == "one-hot":
            classes = np.eye(len(classes), dtype=np.int64)
        elif classes.dtype.kind not in "biuf":
            classes = np.array(
                [c.decode() if isinstance(c, bytes) else str(c) for c in classes], object
            )
        graph.dtype = classes.dtype if classes.dtype.kind == "f" else graph.dtype
        labels = graph("Gather", classes, graph("ArgMax", scores, axis=1, keepdims=0))
        graph.output("label", labels, classes.dtype, classes.shape[1:])
    graph.output("probabilities", graph.cast(P, dtype), dtype, classifier.classes.shape)


def export(model: HiddenLayer | Model | Classifier, dtype: DTypeLike) -> ModelProto:
    if not isinstance(model, HiddenLayer | Model | Classifier):
        raise TypeError(
            f"model must be a layer, a model or a classifier, not {type(model).__name__}"
        )
    if (dtype := np.dtype(dtype)) not in (F32, F64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype}")
    graph, inner = _Graph(), model.model if isinstance(model, Classifier) else model
    if isinstance(inner, Vote):
        raise ValueError("a voting ensemble has no ONNX form: fit it with vote=False")
    layer = inner if isinstance(inner, HiddenLayer) else inner.layer
    # A step turns the least rounding into a whole unit.
    cheapest = F64 if any(group.activation == "hardlim" for group in layer.groups) else dtype
    if isinstance(inner, HiddenLayer):
        H, order = _hidden(graph, layer, cheapest)
        H = graph.cast(H, dtype)
        graph.output("H", graph("Gather", H, np.argsort(order), axis=1), dtype, (layer.n_hidden,))
    else:
        # Without the training rows, only a learned scaling says what rows will look like.
        scaled = np.random.default_rng(0).uniform(-1, 1, (64, layer.n_inputs))
        narrow = (
            cheapest == F32
            and layer.shift.any()
            and inner.float32_reach(layer.shift + layer.scale * scaled) > 0
        )
        H, order = _hidden(graph, layer, F32 if narrow else F64)
        y = graph.cast(graph("MatMul", H, inner.coef[order]), F64)
        graph.dtype = F64
        y = graph("Add", y, inner.intercept)
        if isinstance(model, Classifier):
            _classify(graph, model, y, dtype)
        else:
            graph.output("y", graph.cast(y, dtype), dtype, inner.coef.shape[1:])
    X = helper.make_tensor_value_info(
        "X", helper.np_dtype_to_tensor_dtype(dtype), ["N", layer.n_inputs]
    )
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "fastelm", [X], graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="fastelm",
    )
    if inner.columns:
        helper.set_model_props(proto, {"columns": json.dumps(inner.columns)})
    return proto
