"""The compiled code against NumPy. CI runs this file for the host and for a generic CPU."""

import time

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import HiddenLayer, Model, reference
from fastelm.kernels import gram, host, threads
from fastelm.kernels.compiling import I16
from fastelm.kernels.sizes import round_up
from fastelm.kernels.tile import ROWS, multiply_tile, to_panels

from .support import ROOT, exact_hidden, plain_layer, run_python

DTYPES = [np.dtype("float64"), np.dtype("float32")]


def around(*sizes):
    return sorted({1} | {size + step for size in sizes for step in (-1, 0, 1)})


WIDTHS = around(host.panel_width(8), host.panel_width(4), 64, 480, 960)


@numba.njit
def one_tile(a, b, c, columns, add):
    depth, far_off = a.shape[1], (b, 2**40)
    multiply_tile((a, 0), depth, 1, (b, 0), depth, (c, 1), c.shape[1], columns, add, far_off, 5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("accumulate", [False, True])
def test_tile_keeps_its_contract(rng, dtype, accumulate):
    width = host.panel_width(dtype.itemsize)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(ROWS, 7), (7, width)])
    for columns in range(1, width + 2):
        c, expected = np.ones((2, ROWS + 1, width + 2))
        written = min(width, round_up(columns, host.slice_width(dtype.itemsize)))
        expected[:ROWS, 1 : 1 + written] = a @ b[:, :written] + accumulate
        one_tile(a, to_panels(b, dtype), c, columns, accumulate)
        assert_array_equal(c, expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", reference.ACTIVATIONS)
def test_activation_is_within_8_eps_everywhere(rng, name, dtype):
    info = np.finfo(dtype)
    magnitudes = np.concatenate(
        [
            rng.uniform(0, 4, 50_000),
            rng.uniform(0, 60, 50_000),
            rng.uniform(0, 1.1e4, 50_000),
            np.arange(3400) * np.pi / 2,
            np.geomspace(float(info.tiny), float(info.max) / 2, 5000),
            [0, 1, 50, 1e4, info.max, info.smallest_subnormal],
        ]
    )
    z = np.concatenate([magnitudes, -magnitudes]).astype(dtype)[:, None]
    found = HiddenLayer([[1.0]], [0.0], name).transform(z)
    expected = reference.ACTIVATIONS[name](z.astype(float))
    assert found.dtype == dtype
    assert np.max(np.abs(found - expected) / np.maximum(1, np.abs(expected))) <= 8 * info.eps


@given(
    N=st.sampled_from(around(ROWS, 96, 192)),
    d=st.sampled_from([1, 2, 7, 130, 3000]),
    L=st.sampled_from(WIDTHS),
    name=st.sampled_from(sorted(set(reference.ACTIVATIONS) - {"hardlim"})),
    dtype=st.sampled_from(DTYPES),
)
def test_ragged_projection_writes_only_its_own_rows(N, d, L, name, dtype):
    X, layer = np.random.default_rng(N).normal(size=(N, d)).astype(dtype), plain_layer(d, L, name)
    padded = np.full((N + 2, L), 7, dtype)
    layer.transform(X, out=padded[1:-1])
    assert_allclose(padded[1:-1], exact_hidden(layer, X), rtol=0, atol=200 * np.finfo(dtype).eps)
    assert (padded[[0, -1]] == 7).all()


@given(
    N=st.sampled_from(around(ROWS, 96)),
    L=st.sampled_from(WIDTHS),
    m=st.sampled_from(around(3, host.panel_width(8), host.panel_width(4))),
    dtype=st.sampled_from(DTYPES),
)
def test_ragged_prediction(N, L, m, dtype):
    rng = np.random.default_rng(m)
    X, model = rng.normal(size=(N, 3)), Model(plain_layer(3, L), rng.normal(size=(L, m)), range(m))
    H = exact_hidden(model.layer, X)
    rounding = 8 * np.finfo(dtype).eps * (H @ np.abs(model.coef) + model.intercept + 1)
    assert (np.abs(model.outputs(X, dtype) - H @ model.coef - model.intercept) <= rounding).all()


def summed(H, Y, dtype, centre=0.0, roots=1.0, n_threads=1):
    """The Gram kernel's upper triangle, NumPy's, and the norms of the columns."""
    (N, L), floats = H.shape, gram.float_type(dtype)
    H, centre, roots = (
        np.broadcast_to(*a).astype(floats, "C") for a in [(H, H.shape), (centre, L), (roots, N)]
    )
    found = gram.Gram(L, Y.shape[1], dtype)
    found.add(lambda span, _: H[span], centre, Y.copy(), roots, 0, n_threads)
    A = np.column_stack([H - centre, np.ones(N), Y]) * roots[:, None]
    ours = found.matrix[: L + 1, : A.shape[1]]
    return np.triu(ours), np.triu(A[:, : L + 1].T @ A), np.linalg.norm(A, axis=0)


@given(
    N=st.sampled_from(around(gram.DEPTH, 2 * gram.DEPTH, 6 * gram.DEPTH)),
    L=st.sampled_from(WIDTHS),
    m=st.sampled_from([1, 2, 30, 100]),
    dtype=st.sampled_from([*DTYPES, I16]),
    n_threads=st.sampled_from([1, 3, 16]),
)
def test_ragged_gram(N, L, m, dtype, n_threads):
    """Floats are exact on small integers. Rounding to int16 leaves 1.3e-5 of the norms' product."""
    rng = np.random.default_rng(L)
    H, Y, centre, roots = (rng.integers(0, 4, size) * 1.0 for size in [(N, L), (N, m), L, N])
    found, expected, norms = summed(H, Y, dtype, centre, roots, n_threads)
    assert (np.abs(found - expected) <= (dtype == I16) * 1e-4 * norms * norms[: L + 1, None]).all()


def test_int16_sums_neither_overflow_nor_lose_small_columns(rng):
    H = rng.normal(size=(1024, 7)) * [1, 1, 1, 0, 1e-15, 1e12, 1]
    H[:, 0], H[:, 1], H[5, 2] = -3, np.arange(1024) == 9, 1e6
    found, expected, norms = summed(H, H[:, 6:] * 1e-19, I16)
    assert (np.abs(found - expected) <= 1e-4 * norms * norms[:8, None]).all()


def test_int16_errors_average_out_even_over_one_repeated_row(rng):
    H = np.tile(rng.uniform(1, 2, 40), (100 * 512, 1))
    found, expected, norms = summed(H, H[:, :1], I16)
    assert np.abs((found - expected) / norms / norms[:41, None]).max() < 1e-5


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_int16_does_not_hide_what_is_not_finite(rng, value):
    H = rng.normal(size=(100, 3))
    H[50, 1] = value
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(summed(H, H[:, :1], I16)[0][1, 1])


@pytest.mark.parametrize(
    ("machine", "features", "expected"),
    [
        ("x86_64", "+avx,+avx2,+avx512f", "avx512"),
        ("AMD64", "+avx,+avx2,-avx512f", "avx"),
        ("x86_64", "", "sse"),
        ("arm64", "", "neon"),
    ],
)
def test_tile_follows_the_host_and_fits_its_registers(machine, features, expected):
    assert host.instruction_set(machine, features) == expected
    size, rows, vectors = host.TILES[expected]
    assert rows * vectors + vectors + 1 <= (32 if expected in ("avx512", "neon") else 16)
    assert vectors * size // 8 % rows == 0


@pytest.mark.parametrize("name", ["avx512", "avx", "neon"])
def test_other_hosts_tiles_give_the_same_answers(name):
    """LLVM splits vectors that are too wide for this CPU, so their geometry can be run anywhere."""
    code = f"""
        import pathlib, sys, types
        import numba
        for package in ("fastelm", "fastelm.kernels"):  # only so that host loads before the rest
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [str(pathlib.Path(*package.split(".")).absolute())]
        import fastelm.kernels.host as host
        del sys.modules["fastelm"], sys.modules["fastelm.kernels"]
        host.TILE = host.TILES["{name}"]
        from tests import conftest, test_kernels as tests
        assert tests.gram.PANEL_BYTES == host.panel_width(1)
        tests.test_ragged_prediction()
        tests.test_ragged_gram()
        print("agreed")
    """
    assert run_python(code, cwd=ROOT) == "agreed\n"


def test_work_on_threads_may_itself_ask_for_threads():
    def row(i):
        return threads.run_all(lambda j: 10 * i + j, range(10), 2)

    assert threads.run_all(row, range(10), 2) == np.arange(100).reshape(10, 10).tolist()


def test_the_earliest_error_is_raised_whichever_thread_meets_it():
    def fail_late_first(i):
        time.sleep(0.02 * (i == 1))
        if i:
            raise ValueError(i)

    with pytest.raises(ValueError, match="1"):
        threads.run_all(fail_late_first, range(4), 2)
