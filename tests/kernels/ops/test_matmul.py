import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearnet.kernels.ops.matmul import matmul, matmul_options

FLOATS = [np.float32, np.float64]
sizes = st.sampled_from([1, 2, 3, 5, 7, 8, 13, 16, 17, 33, 50, 64, 100, 128, 130, 257, 400])
densities = st.sampled_from([1.0, 0.5, 0.1, 0.0])
layouts = st.sampled_from(["rows", "columns", "gaps", "strided"])


def draw(random, shape, dtype, density=1.0, layout="rows"):
    values = (random.normal(size=shape) * (random.random(shape) < density)).astype(dtype)
    if layout in ("gaps", "strided"):
        # NaN around the values shows any that are used by mistake.
        space = np.full((shape[0], 2 * shape[1]), np.nan, dtype)
        view = space[:, ::2] if layout == "strided" else space[:, : shape[1]]
        view[:] = values
        return view
    return np.asfortranarray(values) if layout == "columns" else values


@pytest.mark.parametrize("dtype", FLOATS)
@settings(max_examples=400)
@given(sizes, sizes, sizes, densities, densities, layouts, layouts, st.booleans())
def test_product_is_numpys_and_writes_only_its_own_cells(
    dtype, rows, depth, columns, a_density, b_density, a_layout, b_layout, has_bias
):
    random = np.random.default_rng(0)
    a = draw(random, (rows, depth), dtype, a_density, a_layout)
    b = draw(random, (depth, columns), dtype, b_density, b_layout)
    bias = random.normal(size=columns).astype(dtype) if has_bias else None
    space = np.full((rows + 2, columns + 2), np.nan, dtype)
    with matmul_options(skip_zeros=True):
        out = matmul(a, b, space[1:-1, 1:-1], bias=bias)
    expected = np.einsum("ik,kj", a, b, dtype=float) + (bias if has_bias else 0)
    np.testing.assert_allclose(out, expected, rtol=0, atol=4 * np.finfo(dtype).eps * (depth + 9))
    assert np.isnan(space).sum() == space.size - out.size


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize(("a_density", "b_density"), [(1, 1), (0.2, 1), (1, 0.2)])
def test_a_row_alone_gives_the_same_bits_whether_or_not_zeros_are_skipped(
    dtype, layout, a_density, b_density
):
    random = np.random.default_rng(0)
    a = draw(random, (300, 1100), dtype, a_density, layout)
    b = draw(random, (1100, 270), dtype, b_density)
    alone = np.concatenate([matmul(row[np.newaxis], b) for row in a])
    np.testing.assert_array_equal(matmul(a, b), alone)
    with matmul_options(skip_zeros=True):
        np.testing.assert_array_equal(matmul(a, b), alone)


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("columns", [1, 3, 11])
def test_a_row_alone_gives_the_same_bits_in_a_narrow_product(layout, columns):
    random = np.random.default_rng(0)
    a, b = draw(random, (70, 300), np.float32, 1, layout), draw(random, (301, columns), np.float32)
    alone = [matmul(row[np.newaxis], b[1:], bias=b[0])[0] for row in a]
    np.testing.assert_array_equal(matmul(a, b[1:], bias=b[0]), alone)


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_nan_is_not_skipped_as_a_zero(layout):
    a = draw(np.random.default_rng(0), (64, 64), np.float32, 0.1, layout)
    a[3, 40] = np.nan
    with matmul_options(skip_zeros=True):
        is_nan = np.isnan(matmul(a, np.ones((64, 128), np.float32)))
    assert is_nan[3].all()
    assert is_nan.sum() == 128


def test_shapes_that_do_not_fit_are_refused():
    a, b = np.ones((2, 3)), np.ones((3, 4))
    with pytest.raises(ValueError, match="cannot multiply"):
        matmul(b, a)
    with pytest.raises(ValueError, match="bias"):
        matmul(a, b, bias=np.ones(3))
    with pytest.raises(ValueError, match="contiguous rows"):
        matmul(a, b, np.empty((4, 2)).T)
