"""`fit`, `solve` and `fit_classifier`."""

import time
from typing import Any, Literal, Unpack

import numpy as np

from .classifier import Classifier
from .inputs import checks
from .inputs.checks import is_auto
from .inputs.labels import OneHot, encode, label_array
from .inputs.rows import Rows, weight_table
from .inputs.table import Table, features
from .kernels.threads import blas_threads, thread_count
from .layers.drawing import Drawing, DrawingOptions
from .layers.layer import HiddenLayer, draw_layer
from .model import Model, Report, require_layer
from .solvers.gathering import gather
from .solvers.ladder import SOLVERS, require_room, solve_problem
from .solvers.problem import Problem


def fit(
    X: Any,
    y: Any,
    *,
    layer: HiddenLayer | None = None,
    n_hidden: int | Literal["auto"] = "auto",
    alpha: Any = "auto",
    solver: str = "auto",
    fit_intercept: bool = True,
    sample_weight: Any = None,
    n_threads: int | None = None,
    **drawing: Unpack[DrawingOptions],
) -> Model:
    """Train a model on X, N x d, and y, N or N x m."""
    started, n_threads = time.perf_counter(), thread_count(n_threads)
    checks.choice(solver, "solver", SOLVERS)
    checks.flag(fit_intercept, "fit_intercept")
    if layer is None:
        table = features(X)
    elif drawing or not is_auto(n_hidden):
        raise ValueError(f"a given layer is used as it is: drop {list(drawing) or 'n_hidden'}")
    else:
        table = features(X, require_layer(layer).n_inputs, layer.columns)
    targets = y if isinstance(y, OneHot) else Table(y, "y")
    rows = Rows(table, targets, weight_table(sample_weight, table.n_rows))
    rows.require_weight()
    if layer is None:
        L = 256 if is_auto(n_hidden) else checks.count(n_hidden, "n_hidden")
        require_room(table.n_rows, table.width, L, targets.width)
        layer = draw_layer(rows, L, Drawing(**drawing), n_threads)
    require_room(
        table.n_rows, 0 if layer.is_identity else table.width, layer.n_hidden, targets.width
    )
    problem, sums = Problem(layer, rows, fit_intercept, n_threads), None
    with blas_threads(1):
        if is_auto(alpha):
            sums = gather(problem)[0]
            alpha = 1e-2 * sums.system(fit_intercept).alpha_unit
        solution = solve_problem(problem, checks.non_negative(alpha, "alpha"), solver, sums)
    coef, intercept = np.ascontiguousarray(solution.coef), solution.intercept
    report = Report(
        *(solution.solver, solution.rank, rows.totals[0], time.perf_counter() - started),
        *(solution.error, solution.refinements, float(np.sqrt(solution.training_mse.mean()))),
    )
    return Model._from_fields(
        layer=layer,
        coef=coef[:, 0] if targets.flat else coef,
        intercept=float(intercept[0]) if targets.flat else intercept,
        alpha=float(alpha),
        report=report,
        columns=layer.columns or table.columns,
    )


def solve(H: Any, y: Any, **options: Any) -> Model:
    """Output weights for features of your own: `fit` with the identity layer."""
    table = features(Table(H, "H"))
    return fit(table, y, layer=HiddenLayer.identity(table.width), **options)


def fit_classifier(X: Any, labels: Any, **options: Any) -> Classifier:
    """`fit` on one-hot targets."""
    classes, codes = encode(label_array(labels))
    model = fit(X, OneHot(codes, len(classes)), **options)
    return Classifier._from_fields(model=model, classes=classes)
